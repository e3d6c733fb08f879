"""Timetables and their holidays.

Airflow stores their class paths, so they must not move. Start with ``holiday.py``.
"""
