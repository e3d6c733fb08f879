"""Turns a report list and its sources into DAGs, and connects the desk to Airflow.

Start with ``report_dags.py``.
"""
