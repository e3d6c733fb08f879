"""Sets of holidays, and the readers of holiday files.

Start with ``sets.py``, or with ``loader.py`` for files.
"""
