"""Find a task's log and format its end as readable text, with secrets masked.

Airflow has no public API for a log's location, so its file path and UI link are built here.
"""

from __future__ import annotations

import glob
import itertools
import json
import logging
import os
import re
import secrets
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

if TYPE_CHECKING:
    from airflow.sdk import Context

_FLUSH_SECONDS = 5  # A worker stops a task's callbacks after 20 seconds.
_ANY_TRY = 987_654_321
log = logging.getLogger("airflow.task")
Redact = Callable[[Any], Any]
_STANDARD_FIELDS = {"timestamp", "level", "event", "logger", "error_detail", "filename", "lineno"}
_CONTEXT_FIELDS = {"dag_id", "task_id", "run_id", "map_index", "try_number", "ti_id"}
_HIDDEN_FIELDS = _STANDARD_FIELDS | _CONTEXT_FIELDS
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_NAME = (
    r"(?:password|passwd|pwd|passphrase|secret|token|credentials?|signature|\bsig|\bpass|_pass"
    r"|(?:api|access|account|private|secret|encryption|subscription)[_-]?key)"
)
_QUOTE = r"""\\?['"]"""  # escaped where JSON is logged inside a text
_IS = rf"(?:{_QUOTE})?[ \t]*(?:=>|[:=])[ \t]*"
_VALUE = (
    r"b?'(?:[^'\\\n]|\\.|'')*'"
    r'|b?"(?:[^"\\\n]|\\.)*"|\\".*?\\"'
    r"|\{(?:[^}\n]|\}\})*\}"  # ODBC's quotes
    r"|(?:bearer +)?[^\s;&]+"
)
_SECRETS = re.compile(
    r"(?P<user>://[^\s/:@]*:)[^\s/]+(?=@)"
    rf"""|(?P<header>(?:authorization|cookie){_IS})[^\s'"\\][^\n]*"""
    rf"|(?P<name>(?:{_NAME}|authorization|cookie){_IS}|--[\w-]{{0,40}}{_NAME} +)(?:{_VALUE})",
    re.IGNORECASE,
)


def mask_secrets(text: str, redact: Redact) -> str:
    """Mask the secrets that ``redact`` knows, and likely secrets in URLs, headers and settings."""
    text = redact(_COLOUR.sub("", text))
    return _SECRETS.sub(lambda match: f"{match['user'] or match['header'] or match['name']}***", text)


def tail(path: Path, max_bytes: int) -> tuple[bytes, int]:
    """Return the whole lines in the last ``max_bytes``, and the number of bytes before them.

    A partial line is dropped, because it could hold the end of a secret that would not be recognised.
    """
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        start = file.seek(max(size - max_bytes - 1, 0))
        data = file.read(size - start)
    if size > max_bytes:
        data = data.partition(b"\n")[2]
    return data, size - len(data)


def log_text(paths: Sequence[Path], max_bytes: int, redact: Redact) -> tuple[str, int]:
    """Merge one try's log files into one masked text. Also return the number of bytes omitted."""
    tails = [tail(path, max_bytes // len(paths)) for path in paths]
    records = [redact(_parse_record(line)) for data, _ in tails for line in data.splitlines()]
    if len(paths) > 1:
        records.sort(key=lambda record: str(record.get("timestamp", "")))
    lines = (
        _format_record(record)
        for record in _join_split_secrets(records, redact)
        if not record["event"].startswith(("::group::", "::endgroup::"))
    )
    return mask_secrets("".join(lines), redact), sum(omitted for _, omitted in tails)


def _parse_record(line: bytes) -> dict[str, Any]:
    text = line.decode(errors="replace")
    try:
        record = json.loads(text)
        return {**record, "event": str(record["event"])}
    except (ValueError, TypeError, KeyError):
        return {"event": text}


def _join_split_secrets(records: list[dict[str, Any]], redact: Redact) -> Iterator[dict[str, Any]]:
    """Mask multi-line secrets, such as private keys, which ``print`` splits into several records."""
    for logger, group in itertools.groupby(records, lambda record: record.get("logger")):
        run = list(group)
        joined = "".join(f"{record['event']}\n" for record in run)
        if logger in ("task.stdout", "task.stderr") and (hidden := redact(joined)) != joined:
            run = [{**run[0], "event": hidden.rstrip()}]
        yield from run


def _format_record(record: dict[str, Any]) -> str:
    parts = [record["event"]]
    if "timestamp" in record:
        parts.insert(0, f"[{record['timestamp']}] {str(record.get('level', '')).upper()} -")
    parts += [f"{key}={value}" for key, value in record.items() if key not in _HIDDEN_FIELDS]
    return " ".join(parts) + "\n" + _format_traceback(record.get("error_detail") or [])


def _format_traceback(errors: Any) -> str:
    """Format errors as Python does, with the last error last. Airflow lists it first."""
    if not isinstance(errors, list) or not all(isinstance(error, dict) for error in errors):
        return f"{errors}\n"
    blocks = []
    for error in reversed(errors):
        lines = ["Traceback (most recent call last):"]
        lines += [
            f'  File "{frame.get("filename")}", line {frame.get("lineno")}, in {frame.get("name")}'
            for frame in error.get("frames", ())
        ]
        lines += [f"{error.get('exc_type')}: {error.get('exc_value')}", *(error.get("exc_notes") or ())]
        blocks.append(
            "\n".join(lines) + "\n" + "".join(map(_format_traceback, error.get("exceptions") or ()))
        )
    return "\nThat led to:\n\n".join(blocks)


def redact(value: Any) -> Any:
    """Mask the secrets that are registered in this process."""
    from airflow.sdk.log import redact

    return redact(value)


def run_link(dag_id: str, run_id: str) -> str:
    from airflow.sdk.configuration import conf

    base = conf.get("api", "base_url", fallback=None) or "http://localhost:8080"
    return f"{base.rstrip('/')}/dags/{quote(dag_id)}/runs/{quote(run_id, safe='')}"


@dataclass(frozen=True)
class TaskLog:
    """The log of one try. A ``try_number`` of 0 means that the try is unknown."""

    context: Context
    task_id: str
    map_index: int
    try_number: int

    @classmethod
    def own(cls, context: Context) -> TaskLog:
        ti = context["ti"]
        return cls(context, ti.task_id, -1 if ti.map_index is None else ti.map_index, ti.try_number)

    @property
    def name(self) -> str:
        return f"{self.task_id}[{self.map_index}]" if self.map_index >= 0 else self.task_id

    @property
    def link(self) -> str:
        link = f"{run_link(self.context['dag'].dag_id, self.context['run_id'])}/tasks/{quote(self.task_id)}"
        link += f"/mapped/{self.map_index}" if self.map_index >= 0 else ""
        return f"{link}?try_number={self.try_number}" if self.try_number else link

    def files(self) -> list[Path]:
        """Return the worker's and the triggerer's log files that exist on this machine."""
        path = self._path()
        triggers = sorted(path.parent.glob(f"{glob.escape(path.name)}.trigger.*.log"))
        return [file for file in (path, *triggers) if file.is_file()]

    def latest(self) -> TaskLog:
        """Return the log of the last try that has a file on this machine."""
        pattern = str(replace(self, try_number=_ANY_TRY)._path())
        number = re.compile(re.escape(pattern).replace(str(_ANY_TRY), r"(\d+)"))
        names = glob.glob(glob.escape(pattern).replace(str(_ANY_TRY), "*"))
        tries = [int(match[1]) for name in names if number.groups and (match := number.fullmatch(name))]
        return replace(self, try_number=max(tries, default=0))

    def flush(self) -> None:
        """Wait until the supervisor has written the task's output. Call this in the task's own process."""
        path = self._path()
        if not path.is_file():
            return
        mark = f"::group::Mailing the log ({secrets.token_hex(4)})"
        sys.stderr.flush()
        print(f"{mark}\n::endgroup::", flush=True)  # Printed and logged output have separate queues.
        log.info(mark)
        log.info("::endgroup::")
        deadline = time.monotonic() + _FLUSH_SECONDS
        while tail(path, 1_000_000)[0].count(mark.encode()) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)

    def _path(self) -> Path:
        from airflow.sdk.configuration import conf
        from airflow.utils.helpers import log_filename_template_renderer

        ti, dag_run = self.context["ti"], self.context.get("dag_run")
        fields = {
            **(vars(dag_run) if dag_run else {}),
            **vars(ti),
            "dag_run": dag_run,
            "task_id": self.task_id,
            "map_index": self.map_index,
            "try_number": self.try_number,
        }
        name = log_filename_template_renderer()(ti=SimpleNamespace(**fields))
        return Path(conf.get("logging", "base_log_folder") or "", name)


def failed_tasks(context: Context) -> list[TaskLog]:
    """Return the logs of all failed tasks, for a DAG callback, whose context names only the last."""
    dag, ti = context["dag"], context["ti"]
    try:
        states = ti.get_task_states(dag.dag_id, run_ids=[ti.run_id]).get(ti.run_id, {})
    except Exception as error:  # As under dag.test(). The alert must still be sent.
        log.warning("Could not list the run's failed tasks: %s", error)
        return []
    own = TaskLog.own(context)
    logs = []
    for key in sorted(key for key, state in states.items() if state == "failed"):
        mapped, _, index = key.rpartition("_")
        is_mapped = key not in dag.task_dict and index.isdigit()
        task_log = TaskLog(context, mapped, int(index), 0) if is_mapped else TaskLog(context, key, -1, 0)
        logs.append(own if task_log.name == own.name else task_log)
    return logs
