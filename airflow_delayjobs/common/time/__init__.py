"""The one parser each for clock times, dates and durations, and business day arithmetic.

Nothing here reads the clock. Start with ``walltime.py``.
"""
