"""A catalog's mornings in simulated time, with the product's own rules and a model of Airflow."""
