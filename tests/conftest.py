"""Shared fixtures. Airflow reads its settings on import, so they come first."""

import atexit
import gc
import logging
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from dev import dag_test_speedups
from dev import mariadb as mariadb_server
from dev import postgres as postgres_cluster
from dev.mailbox import Mailbox
from dev.warehouse import SqliteWarehouse

HOME = tempfile.mkdtemp(prefix="delayjobs-tests-")
atexit.register(shutil.rmtree, HOME, ignore_errors=True)
for name in [name for name in os.environ if name.startswith("AIRFLOW")]:
    del os.environ[name]
os.environ.update(AIRFLOW_HOME=HOME, AIRFLOW__CORE__LOAD_EXAMPLES="False")

# Airflow's modules and models are millions of objects, which the default thresholds would scan over and over.
gc.set_threshold(50_000, 20, 20)

collect_ignore = ["warehouses"]  # `make test-warehouses` names the folder, in a venv that has its drivers
pytest_plugins = ["tests.history_fixtures", "tests.metadata_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

DATABASE_FIXTURES = {"metadata_db", "postgres", "mariadb"}


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    """Mark as ``unit`` each test that needs no database or running Airflow, and is not marked ``slow``."""
    for item in items:
        needs_airflow = item.path.parent.name in ("e2e", "faults")
        needs_database = DATABASE_FIXTURES.intersection(item.fixturenames)
        if not (needs_airflow or needs_database or item.get_closest_marker("slow")):
            item.add_marker("unit")


def pytest_unconfigure():
    logging.disable()  # At exit, Airflow logs a harmless error as it closes its database.


@pytest.fixture(autouse=True)
def unit_tests_use_no_database(request):
    """Catch what collection cannot see: a fixture that is requested with ``getfixturevalue``."""
    yield
    if request.node.get_closest_marker("unit") and DATABASE_FIXTURES.intersection(request.fixturenames):
        pytest.fail("This test requests a database as it runs. Mark it with pytest.mark.slow.")


@pytest.fixture(scope="session")
def metadata_db():
    """This process's own metadata database, on SQLite: for ``dag.test()`` and for reading directly."""
    subprocess.run([sys.executable, "-m", "airflow", "db", "migrate"], check=True, capture_output=True)
    dag_test_speedups.install()


@pytest.fixture(scope="session")
def postgres():
    if not postgres_cluster.binaries():
        pytest.skip("PostgreSQL is not installed")
    with postgres_cluster.Postgres() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def mariadb():
    if not mariadb_server.binary():
        pytest.skip("MariaDB is not installed")
    with mariadb_server.MariaDB() as server:
        yield server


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
