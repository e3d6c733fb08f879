"""Queries on a DAG's past runs."""
