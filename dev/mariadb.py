"""A private MariaDB server on loopback."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pymysql

from dev.support import HOST, free_port

USER, PASSWORD = "tester", "tester"
START_SECONDS = 60


def binary():
    """Return the path of ``mariadbd``, or None where MariaDB is not installed."""
    return shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")


class MariaDB:
    def __init__(self, **settings):
        self.port = free_port()
        self.home = Path(tempfile.mkdtemp(prefix="delayjobs-mariadb-"))
        self.log = self.home / "server.log"
        self.settings = {
            "bind_address": HOST,
            "port": self.port,
            "socket": self.home / "socket",
            "datadir": self.home / "data",
            "log_error": self.log,
            "skip_name_resolve": 1,
            "character_set_server": "utf8mb4",
            "innodb_log_file_size": "8M",
            "innodb_flush_log_at_trx_commit": 0,
            **({"user": "root"} if os.geteuid() == 0 else {}),
            **settings,
        }
        self._options = ["--no-defaults", *(f"--{name}={value}" for name, value in self.settings.items())]

    def __enter__(self):
        subprocess.run(
            ["mariadb-install-db", *self._options, "--skip-test-db"], check=True, capture_output=True
        )
        (self.home / "init.sql").write_text(
            f"GRANT ALL ON *.* TO '{USER}'@'{HOST}' IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;\n"
        )
        self.start()
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.home)

    def start(self):
        command = [binary(), *self._options, f"--init-file={self.home / 'init.sql'}"]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                self.connect().close()
                return
            except pymysql.OperationalError:
                time.sleep(0.05)
        self._process.kill()
        raise RuntimeError(f"MariaDB did not start:\n{self.log.read_text()}")

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def create(self, database):
        self.execute(None, f"CREATE DATABASE `{database}`")

    def connect(self, database=None):
        return pymysql.connect(
            host=HOST,
            port=self.port,
            user=USER,
            password=PASSWORD,
            database=database,
            autocommit=True,
            ssl_disabled=True,
        )

    def execute(self, database, sql, parameters=None):
        with self.connect(database) as connection, connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            return list(cursor.fetchall()) if cursor.description else None

    def uri(self, database, scheme="mysql"):
        """Return the URI of an Airflow connection. Use ``scheme="mysql+pymysql"`` for SQLAlchemy."""
        return f"{scheme}://{USER}:{PASSWORD}@{HOST}:{self.port}/{database}"
