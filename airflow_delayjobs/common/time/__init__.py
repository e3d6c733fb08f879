"""Parsers for times of day, dates and durations, and business day arithmetic.

Nothing here reads the clock. Start with ``walltime.py``.
"""
