"""Timetables. Their class paths are stored in users' databases and must not move."""
