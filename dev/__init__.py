"""A throw-away local Airflow, shared by the demo, the end-to-end tests and the benchmarks."""
