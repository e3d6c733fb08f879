"""Queries over any common-sql connection, with timeouts and outage detection.

Start with ``query.py``. What is particular to one database is in ``adapters/``.
"""
