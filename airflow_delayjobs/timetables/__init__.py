"""Timetables, and the holidays that they keep.

Airflow stores their class paths, so they must not move. Start with ``holiday.py``.
"""
