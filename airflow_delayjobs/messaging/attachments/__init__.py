"""Query results and task logs as files: written, split by reader and saved.

Start with ``files.py``.
"""
