"""The book: a catalog's records in the state store of one asset, and the desk's interfaces to Airflow.

Start with ``book.py``, which lists the keys and who writes each.
"""
