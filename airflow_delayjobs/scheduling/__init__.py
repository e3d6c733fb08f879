"""When a DAG runs: schedules, their recurrence and their holidays.

``HolidayTimetable`` is a thin layer over this package. Start with ``recurrence.py``.
"""
