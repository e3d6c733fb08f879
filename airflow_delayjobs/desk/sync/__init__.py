"""Updates the book when the list is edited, or reports are transferred between catalogs.

Start with ``catalog_sync.py``.
"""
