"""Maps the headings of a list to our columns, and rejects those that it does not know.

Start with ``mapping.py``.
"""
