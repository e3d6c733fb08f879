"""Queries about the past runs of a DAG, through the Task SDK or the REST API.

Start with ``api.py``.
"""
