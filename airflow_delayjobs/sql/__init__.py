"""Queries that end on time, and their errors."""
