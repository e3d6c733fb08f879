"""One real Airflow for all the end-to-end tests.

A module names the files that it needs from ``dags/`` in ``DAG_FILES`` (a dict maps new names to them), and
may add environment variables in ``AIRFLOW_ENV``. To save time, it starts its runs together in one fixture,
and its tests look at them.

A module whose stories mostly wait has ``BACKGROUND``, a function of (request, airflow, inbox, warehouse) that
starts them. It is called as soon as Airflow is up, its result is the fixture ``background``, and the module's
tests come last. ``prepare(dags, warehouse)``, if a module has it, is called before Airflow starts.
"""

import contextlib
import shutil
from pathlib import Path

import pytest

from dev import postgres as postgres_cluster
from dev.local_airflow import LocalAirflow
from dev.mailbox import Mailbox
from dev.warehouse import SqliteWarehouse

DAGS = Path(__file__).parent / "dags"
STARTED = {}


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("airflow")


@pytest.fixture(scope="session")
def inbox():
    """The mailbox behind the running Airflow's ``smtp_default``."""
    with Mailbox() as box:
        yield box


@pytest.fixture(scope="session")
def warehouse(home):
    """The database behind the running Airflow's ``warehouse``."""
    return SqliteWarehouse(home / "warehouse.db")


@pytest.fixture(scope="session")
def airflow(request, home, inbox, warehouse):
    modules = {item.module for item in request.session.items if "airflow" in item.fixturenames}
    env = {name: value for module in modules for name, value in getattr(module, "AIRFLOW_ENV", {}).items()}
    connections = {"smtp_default": inbox.connection(), "warehouse": warehouse.connection()}
    with contextlib.ExitStack() as stack:
        database = None
        if postgres_cluster.binaries():
            cluster = stack.enter_context(postgres_cluster.Postgres())
            cluster.create("airflow")
            database = cluster.uri("airflow", "postgresql+psycopg")
        local = LocalAirflow(home, database=database, connections=connections, env=env, path="/airflow")
        for files in (getattr(module, "DAG_FILES", ()) for module in modules):
            for name in files:
                shutil.copy(
                    DAGS / (files[name] if isinstance(files, dict) else name), local.dags / Path(name).name
                )
        for module in modules:
            if hasattr(module, "prepare"):
                module.prepare(local.dags, warehouse)
        stack.enter_context(local)
        for module in modules:
            if hasattr(module, "BACKGROUND"):
                STARTED[module] = module.BACKGROUND(request, local, inbox, warehouse)
        yield local


@pytest.fixture(scope="module")
def background(request, airflow):
    return STARTED[request.module]


def pytest_collection_modifyitems(items):
    ours = [place for place, item in enumerate(items) if item.path.parent == DAGS.parent]
    in_order = sorted((items[place] for place in ours), key=lambda item: hasattr(item.module, "BACKGROUND"))
    for place, item in zip(ours, in_order, strict=True):
        items[place] = item
