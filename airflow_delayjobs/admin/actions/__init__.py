"""The actions that an admin can take on a source or a report, such as release and recall.

Each is previewed first, and then applied in one transaction. Start with ``execute.py``.
"""
