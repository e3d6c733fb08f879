"""Parse and validate the arguments of the operators that mail a report, when the DAG is parsed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow_delayjobs.messaging.attachments.audience import Share, parse_burst_to, parse_unsplit_to
from airflow_delayjobs.messaging.attachments.dated_folders import folder_template
from airflow_delayjobs.messaging.attachments.formats import check_sheet_names, file_name
from airflow_delayjobs.messaging.attachments.storage import Folder
from airflow_delayjobs.messaging.transport.addresses import parse_people


def parse_sheets(sql: str | Mapping[str, str]) -> dict[str, str]:
    if not isinstance(sql, Mapping):
        return {"Results": sql}
    if not sql:
        raise ValueError("sql={} names no sheet. Give it a query, or a dict of sheet names and queries.")
    check_sheet_names(sql)
    return dict(sql)


def parse_readers(to: Any, burst: Any, save_to: Any) -> list[Share]:
    """Parse ``to`` into entries, which have values only in a burst."""
    if burst is not None:
        if not isinstance(burst, str) or not burst.strip():
            raise ValueError(f"burst={burst!r} must be the name of one column of the result.")
        if save_to is not None:
            raise ValueError(
                "burst and save_to do not go together: whoever can open the folder would see everyone's "
                "rows. Save the whole result in a report of its own."
            )
        return parse_burst_to([] if to is None else to)
    if isinstance(to, Mapping):
        raise ValueError("to maps values to readers, so it needs burst: the column that has those values.")
    if to is None and save_to is None:
        raise ValueError("Give to, save_to or both: the result has nowhere to go.")
    return [] if to is None else parse_unsplit_to(to)


def parse_folder(save_to: Any) -> tuple[Any, str | None]:
    """Return the folder's address, which may be a template, and its connection id if already known."""
    from airflow.sdk import ObjectStoragePath

    conn_id = None
    if isinstance(save_to, ObjectStoragePath):
        save_to, conn_id = str(save_to), save_to.conn_id
    elif hasattr(save_to, "__fspath__"):
        save_to = str(save_to)
    if isinstance(save_to, str):
        folder = Folder(save_to, conn_id)
        if not is_runtime_value(save_to):
            conn_id = folder.locate("results.csv").conn_id
        return folder_template(save_to), conn_id
    if save_to is None or is_runtime_value(save_to):
        return save_to, conn_id
    raise ValueError("save_to must be a folder's address, as a text or an ObjectStoragePath.")


def check_mail(subject: Any, from_email: Any) -> None:
    if not is_runtime_value(subject) and not (isinstance(subject, str) and subject.strip()):
        raise ValueError(f"subject={subject!r} must be a text that is not empty.")
    if from_email and not is_runtime_value(from_email):
        parse_people(from_email, "from_email")


def check_result_file(attachment: Any, sheets: int, max_rows: Any) -> None:
    if not is_runtime_value(attachment) or (isinstance(attachment, str) and not attachment.endswith("}")):
        file_name(attachment, sheets)
    if type(max_rows) is not int or max_rows < 1:
        raise ValueError(f"max_rows={max_rows!r} must be a whole number, 1 or more.")


def check_limits(if_empty: Any, max_attachment_mb: Any) -> None:
    if if_empty not in ("send", "skip"):
        raise ValueError(f"if_empty={if_empty!r} must be 'send' or 'skip'.")
    if type(max_attachment_mb) not in (int, float) or not max_attachment_mb > 0:
        raise ValueError(f"max_attachment_mb={max_attachment_mb!r} must be a number above 0.")


def is_runtime_value(value: object) -> bool:
    """Check whether a value is a template or another task's output, and so known only at run time."""
    return "{{" in value or "{%" in value if isinstance(value, str) else hasattr(value, "operator")
