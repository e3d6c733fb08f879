"""The operators that send notices and query results from hand-written DAGs.

Airflow stores their class paths, so they must not move. Start with ``delay_email.py``.
"""
