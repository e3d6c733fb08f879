"""Resolve paths relative to the DAG file."""

from __future__ import annotations

import inspect
from os import PathLike
from pathlib import Path

from airflow_delayjobs.common.sdk.task_sdk import DAG_MODULE_PREFIX


def dag_file() -> Path:
    """Return the DAG file that is being parsed, even when called through a helper module.

    Outside Airflow's parser, as in a script or a test, it is the nearest caller outside this package.
    """
    callers = []
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] != "airflow_delayjobs":
            callers.append((module, frame.f_globals.get("__file__") or frame.f_code.co_filename))
    return Path(
        next((file for module, file in callers if module.startswith(DAG_MODULE_PREFIX)), callers[0][1])
    ).absolute()


def from_dag_folder(path: str | PathLike[str]) -> Path:
    """Resolve a relative path against the folder of :func:`dag_file`."""
    given = Path(path).expanduser()
    return given if given.is_absolute() else dag_file().parent / given
