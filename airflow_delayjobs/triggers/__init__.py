"""The triggers behind our sensors, delay tasks and desks.

Airflow stores their class paths and arguments, so neither may change. Start with ``data_ready.py``.
"""
