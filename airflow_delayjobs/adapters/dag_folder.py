"""Paths that a DAG file names."""

from __future__ import annotations

import inspect
from os import PathLike
from pathlib import Path

# Airflow's private prefix for the module that it makes of a DAG file.
_DAG_MODULE = "unusual_prefix_"


def from_dag_folder(path: str | PathLike[str]) -> Path:
    """``path``, with a relative one taken from the folder of the DAG file that is being parsed.

    That holds when the DAG file calls through a helper module, too. Outside Airflow's parser, as in a
    script or a test, the folder is that of the nearest caller outside this package.
    """
    given = Path(path).expanduser()
    if given.is_absolute():
        return given
    callers = []
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] != "airflow_delayjobs":
            callers.append((module, frame.f_globals.get("__file__") or frame.f_code.co_filename))
    file = next((file for module, file in callers if module.startswith(_DAG_MODULE)), callers[0][1])
    return Path(file).absolute().parent / given
