"""The Delays page in the Airflow UI."""
