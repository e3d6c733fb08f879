"""A list of reports: its rows, its sources and the DAGs that they become."""
