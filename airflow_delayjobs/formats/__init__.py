"""Files in and out. No Airflow."""
