"""Past and future runs of all DAGs, for the timeline and its exports, and sources' arrival times.

Start with ``service.py``.
"""
