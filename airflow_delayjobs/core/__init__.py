"""The rules. No Airflow, no I/O and no clock: ``now`` is an argument."""
