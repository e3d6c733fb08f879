"""The app that the plugin gives to the API server."""

import asyncio
import subprocess
import sys
import threading

import pytest
from fastapi import FastAPI

from airflow_delayjobs.plugin import DelayJobsPlugin
from dev.support import wait_for


def watchdog_threads():
    return [thread for thread in threading.enumerate() if thread.name == "delayjobs-watchdog"]


@pytest.mark.parametrize(("setting", "threads"), [(None, 1), ("False", 0), ("flase", 1)])
def test_the_watchdog_lives_as_long_as_the_server(monkeypatch, setting, threads):
    if setting:
        monkeypatch.setenv("AIRFLOW__DELAYJOBS__WATCHDOG", setting)
    app = DelayJobsPlugin().fastapi_apps[0]["app"]
    assert isinstance(app, FastAPI)

    async def serve():
        async with app.router.lifespan_context(app):
            return len(watchdog_threads())

    assert asyncio.run(serve()) == threads
    wait_for(lambda: not watchdog_threads(), "the watchdog to stop", 5)


@pytest.mark.slow
def test_a_task_loads_the_plugin_without_the_web_app_or_the_watchdog():
    code = (
        "import sys; from airflow import plugins_manager; plugins_manager.integrate_macros_plugins(); "
        "print(*(name for name in sys.modules if name.startswith('airflow_delayjobs.')))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "airflow_delayjobs.plugin" in loaded
    assert not {"airflow_delayjobs.web", "airflow_delayjobs.admin"}.intersection(loaded)
