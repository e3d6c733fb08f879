"""The end of a task's log, as text for people, with secrets masked."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

Redact = Callable[[Any], Any]
_PLUMBING = {"timestamp", "level", "event", "logger", "error_detail", "filename", "lineno"}
_CONTEXT = {"dag_id", "task_id", "run_id", "map_index", "try_number", "ti_id"}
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
    """Without the secrets that ``redact`` knows, nor what reads as one in a URL, a header or a setting."""
    text = redact(_COLOUR.sub("", text))
    return _SECRETS.sub(lambda found: f"{found['user'] or found['header'] or found['name']}***", text)


def tail(path: Path, most: int) -> tuple[bytes, int]:
    """The whole lines in the last ``most`` bytes, and how many bytes precede them.

    A cut line could hold the end of a secret, which no mask would know.
    """
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        start = file.seek(max(size - most - 1, 0))
        data = file.read(size - start)
    if size > most:
        data = data.partition(b"\n")[2]
    return data, size - len(data)


def log_text(paths: Sequence[Path], most: int, redact: Redact) -> tuple[str, int]:
    """One try's log files as one text, and how many bytes of their beginnings are left out."""
    tails = [tail(path, most // len(paths)) for path in paths]
    records = [redact(_record(line)) for data, _ in tails for line in data.splitlines()]
    if len(paths) > 1:
        records.sort(key=lambda record: str(record.get("timestamp", "")))
    lines = (
        _line(record)
        for record in _join_split_secrets(records, redact)
        if not record["event"].startswith(("::group::", "::endgroup::"))
    )
    return mask_secrets("".join(lines), redact), sum(left_out for _, left_out in tails)


def _record(line: bytes) -> dict[str, Any]:
    text = line.decode(errors="replace")
    try:
        record = json.loads(text)
        return {**record, "event": str(record["event"])}
    except (ValueError, TypeError, KeyError):
        return {"event": text}


def _join_split_secrets(records: list[dict[str, Any]], redact: Redact) -> Iterator[dict[str, Any]]:
    """``print`` turns a secret of several lines, such as a private key, into several records."""
    for logger, group in itertools.groupby(records, lambda record: record.get("logger")):
        run = list(group)
        joined = "".join(f"{record['event']}\n" for record in run)
        if logger in ("task.stdout", "task.stderr") and (hidden := redact(joined)) != joined:
            run = [{**run[0], "event": hidden.rstrip()}]
        yield from run


def _line(record: dict[str, Any]) -> str:
    words = [record["event"]]
    if "timestamp" in record:
        words.insert(0, f"[{record['timestamp']}] {str(record.get('level', '')).upper()} -")
    words += [f"{key}={value}" for key, value in record.items() if not (key in _PLUMBING or key in _CONTEXT)]
    return " ".join(words) + "\n" + _traceback(record.get("error_detail") or [])


def _traceback(errors: Any) -> str:
    """Airflow lists the last error first; Python prints it last."""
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
        blocks.append("\n".join(lines) + "\n" + "".join(map(_traceback, error.get("exceptions") or ())))
    return "\nThat led to:\n\n".join(blocks)
