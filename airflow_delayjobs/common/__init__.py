"""Code that several features use, and that knows none of them.

Start with ``run.py``, which describes one DAG run.
"""
