"""What a report's task checks before it sends, and records afterwards.

Start with ``lifecycle.py``, and then read ``preconditions.py``.
"""
