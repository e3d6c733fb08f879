"""Access to stored DAGs, runs and books. Only this package touches the metadata database."""
