"""Maps the headings of a list to our columns, and rejects unknown ones.

Start with ``mapping.py``.
"""
