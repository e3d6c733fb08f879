"""Two real Airflows for all the end-to-end tests.

Most modules share one on which the provider's pauses are shortened (see ``dev.short_times``). Those with
``REAL_TIMES = True`` share the other. The fixtures ``airflow``, ``inbox`` and ``warehouse`` are the module's.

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
from typing import NamedTuple

import pytest

from dev import postgres, short_times
from dev.local_airflow import LocalAirflow
from dev.mailbox import Mailbox
from dev.warehouse import SqliteWarehouse

DAGS = Path(__file__).parent / "dags"
STARTED = {}


class Site(NamedTuple):
    airflow: LocalAirflow
    inbox: Mailbox
    warehouse: SqliteWarehouse


@contextlib.contextmanager
def start_site(home, modules, env):
    """Start an Airflow with the DAG files and the settings of these modules."""
    for module in modules:
        env = env | getattr(module, "AIRFLOW_ENV", {})
    with contextlib.ExitStack() as stack:
        inbox, warehouse = stack.enter_context(Mailbox()), SqliteWarehouse(home / "warehouse.db")
        connections = {"smtp_default": inbox.connection(), "warehouse": warehouse.connection()}
        database = None
        if postgres.binaries():
            cluster = stack.enter_context(postgres.Postgres())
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
        yield Site(stack.enter_context(local), inbox, warehouse)


def needs_airflow(item):
    is_skipped = any(mark.args[0] for mark in item.iter_markers("skipif"))
    return "sites" in item.fixturenames and not is_skipped


@pytest.fixture(scope="session")
def sites(request, tmp_path_factory):
    """Start the Airflows that the selected modules need, and their background stories."""
    modules = {item.module for item in request.session.items if needs_airflow(item)}
    real = {module for module in modules if getattr(module, "REAL_TIMES", False)}
    groups = [
        ("real_times", real, {"AIRFLOW__CORE__PARALLELISM": "2"}),
        ("short_times", modules - real, short_times.environment()),
    ]
    by_module = {}
    with contextlib.ExitStack() as stack:
        for name, group, env in groups:
            if not group:
                continue
            site = stack.enter_context(start_site(tmp_path_factory.mktemp(name), group, env))
            for module in group:
                by_module[module] = site
                if hasattr(module, "BACKGROUND"):
                    STARTED[module] = module.BACKGROUND(request, *site)
        yield by_module


@pytest.fixture(scope="module")
def airflow(request, sites):
    return sites[request.module].airflow


@pytest.fixture(scope="module")
def inbox(request, sites):
    """The mailbox behind the running Airflow's ``smtp_default``."""
    return sites[request.module].inbox


@pytest.fixture(scope="module")
def warehouse(request, sites):
    """The database behind the running Airflow's ``warehouse``."""
    return sites[request.module].warehouse


@pytest.fixture(scope="module")
def background(request, sites):
    return STARTED[request.module]


def pytest_collection_modifyitems(items):
    ours = [place for place, item in enumerate(items) if item.path.parent == DAGS.parent]
    in_order = sorted((items[place] for place in ours), key=lambda item: hasattr(item.module, "BACKGROUND"))
    for place, item in zip(ours, in_order, strict=True):
        items[place] = item
