"""What a process has loaded once Airflow has loaded its plugins."""

import json
import subprocess
import sys

import pytest

SCRIPT = """
import json, sys
from airflow import plugins_manager
from airflow.listeners.listener import get_listener_manager

assert plugins_manager.get_timetables_plugins() and not get_listener_manager().has_listeners
print(json.dumps(list(sys.modules)))
"""
WATCHED = {"chardet", "airflow_delayjobs.catalog.report_dags", "airflow_delayjobs.triggers.data_ready"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "loaded"),
    [
        ("scheduler --skip-serve-logs", WATCHED),
        ("celery worker", WATCHED),
        ("triggerer", {"airflow_delayjobs.triggers.data_ready"}),
        ("dags list", set()),
    ],
)
def test_only_services_load_ahead_and_no_listener_is_added(command, loaded):
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, *command.split()], text=True)
    assert WATCHED.intersection(json.loads(output.splitlines()[-1])) == loaded


@pytest.mark.slow
def test_a_triggerers_garbage_collection_is_left_as_it_is():
    script = f"import gc\nfrozen = gc.get_freeze_count(){SCRIPT}print(gc.get_freeze_count() == frozen)"
    assert subprocess.check_output([sys.executable, "-c", script, "triggerer"], text=True).endswith("True\n")
