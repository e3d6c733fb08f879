"""Sensors that hold a report until its data is there.

Airflow stores their class paths, so they must not move. Start with ``base.py``.
"""
