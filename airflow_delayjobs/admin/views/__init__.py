"""The data behind the Now, Lateness and Reports views and the matching commands.

Views only read. Start with ``now.py``.
"""
