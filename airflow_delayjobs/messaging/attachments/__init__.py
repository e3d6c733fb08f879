"""Write query results and task logs to files, split results by reader, and save them.

Start with ``files.py``.
"""
