"""All access to Airflow's metadata database: serialized DAGs, runs, task states and books.

Only ``writes.py`` changes it. Start with ``catalogs.py``.
"""
