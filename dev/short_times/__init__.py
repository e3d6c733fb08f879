"""Shorten the provider's time constants in every process of a test's Airflow.

``environment`` finds each constant by name, and puts this folder on ``PYTHONPATH``. Python then runs
``sitecustomize.py`` from here at the start of each process.
"""

import ast
import functools
import json
import os
from collections import defaultdict
from pathlib import Path

import airflow_delayjobs

SECONDS = {
    "EDIT_DEBOUNCE": 45,  # longer than the 30 seconds that Airflow leaves between two versions of a DAG
    "BATCH_WINDOW": 15,
    "GUARD_RETRY_DELAY": 15,
    "START_RETRY_DELAY": 15,
    "TRANSFER_POLL_INTERVALS": (10, 30),
    "MAX_RESULT_AGE": 30,
}
"""Only pauses are shortened. A short deadline, such as SCHEDULER_GRACE, would pass on a busy machine."""


def environment(seconds=SECONDS):
    """Return the environment variables that give each named constant that many seconds."""
    by_module = defaultdict(dict)
    for name, value in seconds.items():
        modules = _find_definitions().get(name, [])
        if len(modules) != 1:
            raise LookupError(f"To be shortened, {name} must be defined in one module. It is in {modules}.")
        by_module[modules[0]][name] = value
    path = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(path), "DELAYJOBS_TEST_TIMES": json.dumps(by_module)}


@functools.cache
def _find_definitions():
    """Map each name that the package assigns at module level to the modules that do so."""
    package = Path(airflow_delayjobs.__file__).parent
    modules = defaultdict(list)
    for file in package.rglob("*.py"):
        module = ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        for statement in ast.parse(file.read_bytes()).body:
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                for node in ast.walk(statement):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        modules[node.id].append(module)
    return dict(modules)
