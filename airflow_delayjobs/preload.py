"""Load once, in a service, what each process that it forks would otherwise load for itself.

That is most of what a report's task costs beyond a bare one. In a triggerer, an import pauses every trigger.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

_FOR_TASKS = (
    "catalog.report_dags",
    "catalog.desk_task",
    "sensors.data_ready",
    "operators.completion_email",
)
_FOR_TRIGGERS = ("triggers.data_ready", "triggers.delay_watch", "triggers.desk", "triggers.file_ready")
_LIST = "code,name,source,at,days,recipients\nsales,Daily sales,sales,09:00,mon-fri,reader@example.com\n"


def preload(command: Sequence[str]) -> None:
    """Load what a service will need, going by the words after ``airflow`` in its command."""
    parses_dags = command[:1] in (["scheduler"], ["dag-processor"]) or command[:2] == ["celery", "worker"]
    if not parses_dags and command[:1] != ["triggerer"]:
        return
    for module in (*_FOR_TRIGGERS, *(_FOR_TASKS if parses_dags else ())):
        import_module(f"airflow_delayjobs.{module}")

    from airflow_delayjobs.common.storage.record import prepare_records

    prepare_records()
    if parses_dags:
        _read_a_list()


def _read_a_list() -> None:
    """The first reading loads chardet's models, and compiles dozens of patterns."""
    from airflow_delayjobs.report_list.reader import CatalogFile
    from airflow_delayjobs.report_list.validation import check_reports

    with TemporaryDirectory() as folder:
        path = Path(folder, "list.csv")
        path.write_text(_LIST)
        check_reports(CatalogFile(path).rows(), ["sales"], None)
