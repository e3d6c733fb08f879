"""A pure function from the status of each open day to the work that the desk must do.

Start with ``build_plan`` in ``planner.py``.
"""
