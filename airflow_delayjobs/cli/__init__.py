"""The ``airflow delayjobs`` commands."""
