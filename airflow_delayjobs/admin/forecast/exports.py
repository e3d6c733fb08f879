"""Export past and forecast runs as rows, and as CSV, SQLite and iCalendar files."""

from __future__ import annotations

import contextlib
import csv
import hashlib
import os
import re
import secrets
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from airflow_delayjobs.admin.forecast.jobs import Estimate, Job
from airflow_delayjobs.messaging.attachments.cells import csv_text

VERSION = 1
_DUE = "due"
ReportNames = Mapping[str, str]
"""The names of the reports that matched a search, by DAG id. If there are any, exports add ``reports``."""


class ExportRow(NamedTuple):
    """One exported run. ``state`` is Airflow's, or "forecast". A forecast run's seconds are medians.

    After a search by report, a row with the state "due" gives the due time of a watched report.

    The ending of an export's file name sets its format:

    - ``.csv`` has these fields, in UTF-8 with a byte order mark for Excel. Text that Excel would run as a
      formula gets a leading ``'``.
    - ``.sqlite`` has the table ``runs`` with these fields, and the table ``dags`` with ``dag_id``, ``name``,
      ``schedule``, ``tags``, ``paused``, ``note`` and ``problem``. ``PRAGMA user_version`` is 1.
    - ``.ics`` has an event for each run, in UTC.
    - ``.html`` is the Delays page's timeline, in one file that needs no server.

    :param dag_id: The DAG.
    :param start: When the run starts.
    :param expected_end: Its median end.
    :param p90_end: Its 90th-percentile end.
    :param samples: How many earlier runs these estimates are based on.
    :param wait_seconds: The time spent waiting for data.
    :param work_seconds: The rest of its duration.
    :param state: ``forecast``, or the state of a real run.
    :param end: The end of a real run.
    :param run_id: The id of a real run.
    :param param: Its value of the ``--by-param`` parameter.
    :param first_run_only: Whether it is the first run of a Data Services job that may repeat.
    """

    dag_id: str
    start: str
    expected_end: str | None
    p90_end: str | None
    samples: int
    wait_seconds: int | None
    work_seconds: int | None
    state: str
    end: str | None
    run_id: str | None
    param: str | None
    first_run_only: bool


def iter_rows(jobs: Iterable[Job], zone: tzinfo, since: float = 0) -> Iterator[ExportRow]:
    """Yield the past runs that start at or after ``since``, and all forecast runs, sorted by start."""

    def iso(timestamp: float) -> str:
        return datetime.fromtimestamp(round(timestamp), zone).isoformat()

    runs: list[tuple[float, Job, Any]] = []
    for job in jobs:
        runs += [(run.start, job, run) for run in job.past if run.start >= since]
        runs += [(start, job, None) for start in job.starts]
        runs += [(due, job, _DUE) for due in {due for report in job.matched for due in report.dues}]
    runs.sort(key=lambda entry: entry[0])
    for start, job, run in runs:
        if run is _DUE:
            yield ExportRow(job.dag_id, iso(start), None, None, 0, None, None, _DUE, None, None, None, False)
            continue
        estimate: Estimate | None = job.estimates.get(run.variant) if run else job.estimate
        if run:
            expected, latest = run.expected_end, None
            wait = run.waited + sum(until - since for since, until in run.earlier_waits)
            work = run.end and run.end - start - run.waited
        elif estimate:
            expected, latest, wait, work = (
                start + estimate.median,
                start + estimate.p90,
                estimate.wait,
                estimate.work,
            )
        else:
            expected = latest = wait = work = None
        yield ExportRow(
            dag_id=job.dag_id,
            start=iso(start),
            expected_end=expected and iso(expected),
            p90_end=iso(latest) if latest else None,
            samples=estimate.samples if estimate else 0,
            wait_seconds=None if wait is None else round(wait),
            work_seconds=None if work is None else round(work),
            state=run.state if run else "forecast",
            end=iso(run.end) if run and run.end else None,
            run_id=run and run.run_id,
            param=run.variant if run else job.variant,
            first_run_only=start in job.first_run_only,
        )


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary file to write, which replaces ``path`` only once it is complete."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        draft.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, draft)
        yield draft
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def get_matched_names(jobs: Iterable[Job]) -> ReportNames:
    return {job.dag_id: ", ".join(report.name for report in job.matched) for job in jobs if job.matched}


def _build_table(
    runs: Iterable[ExportRow], names: ReportNames
) -> tuple[tuple[str, ...], Iterable[tuple[Any, ...]]]:
    """Return the column names and the rows."""
    if not names:
        return ExportRow._fields, runs
    return (*ExportRow._fields, "reports"), ((*run, names.get(run.dag_id)) for run in runs)


def write_csv(path: Path, runs: Iterable[ExportRow], names: ReportNames) -> None:
    fields, table = _build_table(runs, names)
    # Excel needs the byte order mark to read the file as UTF-8.
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.writer(file)
        writer.writerow(fields)
        writer.writerows(map(csv_text, run) for run in table)


def write_sqlite(path: Path, runs: Iterable[ExportRow], jobs: Iterable[Job], names: ReportNames) -> None:
    fields, table = _build_table(runs, names)
    numbers = ("samples", "wait_seconds", "work_seconds", "first_run_only")
    columns = ", ".join(f'"{name}" {"INTEGER" if name in numbers else "TEXT"}' for name in fields)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA user_version = {VERSION}; CREATE TABLE runs ({columns});"
            "CREATE TABLE dags (dag_id TEXT PRIMARY KEY, name TEXT, schedule TEXT, tags TEXT, "
            "paused INTEGER, note TEXT, problem TEXT);"
        )
        database.executemany(f"INSERT INTO runs VALUES ({', '.join('?' * len(fields))})", table)
        database.executemany(
            "INSERT INTO dags VALUES (?, ?, ?, ?, ?, ?, ?)",
            ((j.dag_id, j.name, j.schedule, ", ".join(j.tags), j.paused, j.note, j.problem) for j in jobs),
        )


def write_ics(path: Path, runs: Iterable[ExportRow], now: datetime, names: ReportNames) -> None:
    with path.open("wb") as file:
        file.writelines(map(_fold_line, _iter_ics_lines(runs, now, names)))


def _iter_ics_lines(runs: Iterable[ExportRow], now: datetime, names: ReportNames) -> Iterator[str]:
    def stamp(iso: str) -> str:
        return f"{datetime.fromisoformat(iso).astimezone(UTC):%Y%m%dT%H%M%SZ}"

    yield from ("BEGIN:VCALENDAR", "VERSION:2.0", f"PRODID:-//airflow-provider-delayjobs//{VERSION}//EN")
    written, used = stamp(now.isoformat()), set()
    for run in runs:
        start, end = stamp(run.start), run.end or run.expected_end
        uid = f"{run.dag_id} {run.run_id or start}"
        while uid in used:  # two schedules of one job can coincide
            uid += "+"
        used.add(uid)
        title = f"{names[run.dag_id]} ({run.dag_id})" if run.dag_id in names else run.dag_id
        description = [f"Run {run.run_id}: {run.state}." if run.run_id else f"{run.state.capitalize()}."]
        if run.p90_end:
            description.append(f"Nine in ten end by {run.p90_end}, going by {run.samples} runs.")
        if not end and run.state != _DUE:
            description.append("Its end is unknown.")
        if run.first_run_only:
            description.append("First run only: it may repeat during the day.")
        yield "BEGIN:VEVENT"
        yield f"UID:{hashlib.sha256(uid.encode()).hexdigest()[:32]}@delayjobs"
        yield from (f"DTSTAMP:{written}", f"DTSTART:{start}")
        if end and stamp(end) > start:
            yield f"DTEND:{stamp(end)}"
        yield from (
            f"SUMMARY:{_escape_ics_text(title)}",
            f"DESCRIPTION:{_escape_ics_text(' '.join(description))}",
        )
        yield from ("TRANSP:TRANSPARENT", "END:VEVENT")
    yield "END:VCALENDAR"


def _escape_ics_text(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]+", " ", re.sub(r"([\\;,])", r"\\\1", text))


def _fold_line(line: str) -> bytes:
    """Fold a line to RFC 5545's limit of 75 bytes, without splitting a character."""
    return b"\r\n ".join(re.findall(rb".{1,74}(?![\x80-\xbf])", line.encode())) + b"\r\n"
