"""Pure functions that compute the state of each delivery, incident and correction on a run date.

The planner, the notices and the page all read the result. Start with ``day.py``.
"""
