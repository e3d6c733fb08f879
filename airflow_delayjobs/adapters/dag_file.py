import inspect
from pathlib import Path


def dag_file() -> Path:
    callers = []
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        module = frame.f_globals.get("__name__", "")
        if module.partition(".")[0] != "airflow_delayjobs":
            callers.append((module, frame.f_globals.get("__file__") or frame.f_code.co_filename))
    return Path(next((file for module, file in callers if module.startswith("unusual_prefix_")), callers[0][1])).absolute()
