"""Import modules once in a service, so that the processes that it forks do not each import them.

Imports are most of a report task's overhead. In a triggerer, an import pauses every trigger.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

_TASK_MODULES = (
    "catalog.report_dags",
    "catalog.desk_task",
    "sensors.data_ready",
    "operators.completion_email",
)
_TRIGGER_MODULES = ("triggers.data_ready", "triggers.delay_watch", "triggers.desk", "triggers.file_ready")
_SAMPLE_LIST = (
    "code,name,source,at,days,recipients\nsales,Daily sales,sales,09:00,mon-fri,reader@example.com\n"
)


def preload(command: Sequence[str]) -> None:
    """Load what a service needs, given the arguments of its ``airflow`` command."""
    parses_dags = command[:1] in (["scheduler"], ["dag-processor"]) or command[:2] == ["celery", "worker"]
    if not parses_dags and command[:1] != ["triggerer"]:
        return
    for module in (*_TRIGGER_MODULES, *(_TASK_MODULES if parses_dags else ())):
        import_module(f"airflow_delayjobs.{module}")

    from airflow_delayjobs.common.storage.record import prepare_records

    prepare_records()
    if parses_dags:
        _warm_up_list_reader()


def _warm_up_list_reader() -> None:
    """Read a sample list, which loads chardet's models and compiles dozens of patterns."""
    from airflow_delayjobs.report_list.reader import CatalogFile
    from airflow_delayjobs.report_list.validation import check_reports

    with TemporaryDirectory() as folder:
        path = Path(folder, "list.csv")
        path.write_text(_SAMPLE_LIST)
        check_reports(CatalogFile(path).rows(), ["sales"], None)
