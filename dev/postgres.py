"""A private PostgreSQL cluster on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg

from dev.support import HOST, free_port

USER, PASSWORD = "postgres", "postgres"


def binaries():
    """The folder that holds ``initdb``, or None where PostgreSQL is not installed."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


class Postgres:
    def __init__(self, **settings):
        self.port = free_port()
        self.home = Path(tempfile.mkdtemp(prefix="delayjobs-pg-"))
        self.log = self.home / "server.log"
        self.settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": self.home,
            "fsync": "off",
            "max_connections": 200,
            **settings,
        }
        self._owner = "postgres" if os.geteuid() == 0 else None  # initdb refuses root

    def __enter__(self):
        (self.home / "password").write_text(PASSWORD)
        if self._owner:
            shutil.chown(self.home, self._owner)
        self._run("initdb", "-U", USER, "-A", "md5", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N")
        with (self.home / "data" / "postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in self.settings.items())
        self.start()
        return self

    def __exit__(self, *_):
        if (self.home / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.home)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", self.log)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-m", "fast")

    def create(self, database):
        self.execute("postgres", f'CREATE DATABASE "{database}"')

    def connect(self, database):
        return psycopg.connect(self.uri(database), autocommit=True)

    def execute(self, database, sql, parameters=None):
        with self.connect(database) as connection:
            cursor = connection.execute(sql, parameters)
            return cursor.fetchall() if cursor.description else None

    def uri(self, database, scheme="postgresql"):
        """Use ``scheme="postgres"`` for an Airflow connection."""
        return f"{scheme}://{USER}:{PASSWORD}@{HOST}:{self.port}/{database}"

    def _run(self, program, *arguments):
        command = [binaries() / program, *arguments, "-D", self.home / "data"]
        subprocess.run(command, user=self._owner, cwd=self.home, check=True, stdout=subprocess.DEVNULL)
