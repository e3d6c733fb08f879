"""The desk's data types: the catalog spec, the stored records and the states.

Field names of stored records are JSON keys, and must not change. Start with ``day_records.py``.
"""
