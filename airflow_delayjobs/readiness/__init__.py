"""The checks that say whether a source's data is there, and the rules for how long to wait.

Sensors and triggers share them. Start with ``wait_state.py``.
"""
