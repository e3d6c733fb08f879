"""How records are versioned, serialized and split to fit Airflow's stores.

Start with ``record.py``.
"""
