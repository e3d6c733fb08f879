"""Forecast future runs, export them with past runs, and read SAP Data Services jobs."""
