"""The columns of a report list, and the parsers of their cells.

Start with ``table.py``, which defines each column once.
"""
