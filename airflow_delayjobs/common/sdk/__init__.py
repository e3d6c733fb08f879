"""Helpers for code that runs inside an Airflow task or trigger.

``task_sdk.py`` holds every private name of Airflow's that such code uses. Start with ``context.py``.
"""
