"""Shared fixtures. Airflow reads its settings on import, so they come first."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from dev import postgres as postgres_cluster
from dev.mailbox import Mailbox
from dev.warehouse import SqliteWarehouse

HOME = tempfile.mkdtemp(prefix="delayjobs-tests-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
for name in [name for name in os.environ if name.startswith("AIRFLOW")]:
    del os.environ[name]
os.environ.update(AIRFLOW_HOME=HOME, AIRFLOW__CORE__LOAD_EXAMPLES="False")

pytest_plugins = ["tests.history_fixtures", "tests.metadata_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def metadata_db():
    """This process's own metadata database, on SQLite: for ``dag.test()`` and for reading directly."""
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True, capture_output=True)


@pytest.fixture(scope="session")
def postgres():
    if not postgres_cluster.binaries():
        pytest.skip("PostgreSQL is not installed")
    with postgres_cluster.Postgres() as cluster:
        yield cluster


@pytest.fixture
def mailbox(monkeypatch):
    """A mailbox behind the connection ``smtp_default``."""
    with Mailbox() as box:
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", box.connection())
        yield box


@pytest.fixture
def sqlite_warehouse(tmp_path, monkeypatch):
    """A database behind the connection ``warehouse``."""
    database = SqliteWarehouse(tmp_path / "warehouse.db")
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", database.connection())
    return database


@pytest.fixture
def dag_files():
    """This process's DAG folder, emptied afterwards."""
    from dev.dag_files import DagFiles

    files = DagFiles(Path(HOME) / "dags")
    yield files
    shutil.rmtree(files.folder)


@pytest.fixture
def run_dag(dag_files, metadata_db):
    """Run a DAG body under ``dag.test()``."""
    return dag_files.run
