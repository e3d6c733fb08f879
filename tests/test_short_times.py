"""The mechanism by which the end-to-end and fault tests shorten the provider's pauses."""

import json
import os
import subprocess
import sys

import pytest

from dev import short_times

PRINT_SECONDS = """
import json, sys
import airflow_delayjobs.catalog.report_dags, airflow_delayjobs.catalog.desk_task
import airflow_delayjobs.triggers.desk

modules = [vars(module) for name, module in sys.modules.items() if name.startswith("airflow_delayjobs")]
found = [(name, module[name]) for name in sys.argv[1:] for module in modules if name in module]
print(json.dumps(found, default=lambda period: period.total_seconds()))
"""


@pytest.mark.slow
def test_every_module_of_a_new_process_has_the_short_values():
    command = [sys.executable, "-c", PRINT_SECONDS, *short_times.SECONDS]
    output = subprocess.check_output(command, env=os.environ | short_times.environment(), text=True)
    pairs = json.loads(output.splitlines()[-1])
    found = {(name, tuple(value) if isinstance(value, list) else value) for name, value in pairs}
    assert found == set(short_times.SECONDS.items())


def test_a_constant_that_is_gone_is_an_error():
    with pytest.raises(LookupError, match="NO_SUCH_DELAY"):
        short_times.environment({"NO_SUCH_DELAY": 1})
