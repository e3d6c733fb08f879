"""Decide who is notified of a delay or an outcome, for hand-written DAGs and catalogs alike.

Start with ``events.py``.
"""
