"""Query results and logs, as files to mail."""
