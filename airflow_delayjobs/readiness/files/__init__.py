"""Finds files in any store, and decides whether their upload is complete.

Start with ``poller.py``.
"""
