"""Airflow notifiers.

There is one, in ``log_email.py``.
"""
