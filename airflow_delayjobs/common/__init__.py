"""Feature-independent code that several features use.

Start with ``run.py``, which describes one DAG run.
"""
