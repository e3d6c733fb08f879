"""The package as it is installed, and the names that it borrows from Airflow."""

import importlib
import json
import os
import subprocess
import sys
from datetime import UTC, timedelta

import pendulum
import pytest
from airflow.sdk import DAG, BaseOperator
from airflow.timetables.trigger import CronTriggerTimetable, MultipleCronTriggerTimetable

import airflow_delayjobs
from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.context import dag_zone
from dev import wheel


@pytest.mark.slow
def test_a_wheel_works_outside_the_checkout(tmp_path):
    wheel.install(tmp_path / "site")

    def python(*arguments):
        env = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, env=env, text=True)

    package = tmp_path / "site" / "airflow_delayjobs"
    assert python(
        "-c", "from airflow_delayjobs import *; print(__import__('airflow_delayjobs').__file__)"
    ).endswith(f"{package / '__init__.py'}\n")
    providers = json.loads(python("-m", "airflow", "providers", "list", "-o", "json").splitlines()[-1])
    assert "airflow-provider-delayjobs" in [provider["package_name"] for provider in providers]
    source = wheel.ROOT / "airflow_delayjobs"
    files = [path.relative_to(source) for path in source.rglob("*.*") if path.suffix != ".pyc"]
    assert "py.typed" in map(str, files) and all((package / file).exists() for file in files)


@pytest.mark.slow
def test_installing_changes_no_package_of_the_oldest_airflow(tmp_path):
    """The pins stand for Airflow's constraints file: they are what it and its providers got on its day."""
    pins = tmp_path / "pins.txt"

    def resolve(requirements):
        """Like an installation, this keeps what is in ``pins`` unless it has to change it."""
        command = [sys.executable, "-m", "uv", "pip", "compile", "-", "-o", pins]
        command += ["--exclude-newer", "2026-07-08", "--no-header", "--no-annotate"]
        return subprocess.run(command, input=requirements, cwd=tmp_path, capture_output=True, text=True)

    airflow = "apache-airflow[microsoft-mssql]==3.3.0\nchardet\nholidays\npython-calamine\nxlsxwriter\n"
    if (alone := resolve(airflow)).returncode:
        pytest.skip(f"No package index answers for Airflow alone: {alone.stderr}")
    before = set(pins.read_text().splitlines())
    assert "croniter==6.2.3" in before
    with_us = resolve(
        f"{airflow}airflow-provider-delayjobs[ics,chat] @ {wheel.build(tmp_path / 'dist').as_uri()}"
    )
    assert with_us.returncode == 0, with_us.stderr
    assert before < set(pins.read_text().splitlines())


def test_names_are_imported_lazily():
    code = "import sys, airflow_delayjobs; print([m for m in sys.modules if m.startswith('airflow')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['airflow_delayjobs']\n"
    with pytest.raises(AttributeError, match="Typo"):
        airflow_delayjobs.Typo  # noqa: B018


def test_the_zone_of_a_deserialized_timetable_is_found():
    for timetable in (CronTriggerTimetable, MultipleCronTriggerTimetable):
        assert (
            dag_zone(DAG("dag", schedule=timetable("0 9 * * *", timezone="Asia/Tokyo"))).key == "Asia/Tokyo"
        )
    assert dag_zone(DAG("dag", start_date=pendulum.datetime(2026, 1, 1, tz="Asia/Dubai"))).key == "Asia/Dubai"
    assert dag_zone(DAG("dag")).utcoffset(pendulum.now(UTC)) == timedelta(0)


def test_hooks_and_listeners_are_noticed():
    from airflow.sdk.listener import get_listener_manager
    from pluggy import HookimplMarker

    assert task_sdk.has_post_execute(BaseOperator(task_id="task", post_execute=print))

    class Listener:
        @HookimplMarker("airflow")
        def on_task_instance_success(self):
            pass

    assert not task_sdk.has_listeners()
    get_listener_manager().add_listener(Listener())
    try:
        assert task_sdk.has_listeners()
    finally:
        get_listener_manager().clear()


def test_airflow_knows_the_providers_classes():
    from airflow.providers_manager import ProvidersManager

    manager = ProvidersManager()
    info = manager.providers["airflow-provider-delayjobs"].data
    listed = [
        name for kind in ("operators", "sensors", "triggers") for name in info[kind][0]["python-modules"]
    ]
    for name in listed:
        importlib.import_module(name)
    public = [getattr(airflow_delayjobs, name) for name in airflow_delayjobs.__all__]
    tasks = [one.__module__ for one in public if one.__name__.endswith(("Operator", "Sensor"))]
    assert set(tasks) <= set(listed)
    assert any(name.endswith("LogEmailNotifier") for name in manager.notification)
