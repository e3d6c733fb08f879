"""A SQLite warehouse with the tables that the example DAGs read."""

import contextlib
import json
import sqlite3


class SqliteWarehouse:
    def __init__(self, path):
        self.path = path
        self.execute("CREATE TABLE IF NOT EXISTS load_log (source TEXT, load_date TEXT)")

    def connection(self):
        """The Airflow connection to it, as JSON."""
        return json.dumps({"conn_type": "sqlite", "host": str(self.path)})

    def execute(self, sql, parameters=()):
        with contextlib.closing(sqlite3.connect(self.path, timeout=30)) as connection, connection:
            return connection.execute(sql, parameters).fetchall()

    def load(self, source, day=None):
        """Record that a source's load has landed."""
        self.execute("INSERT INTO load_log VALUES (?, ?)", (source, day and str(day)))
