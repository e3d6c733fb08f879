"""What a DAG's past runs say."""
