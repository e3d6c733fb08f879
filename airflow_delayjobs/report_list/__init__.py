"""Reads a catalog's CSV or Excel file into validated reports, without Airflow.

Start with ``reader.py`` for the file, and ``validation.py`` for its rows.
"""
