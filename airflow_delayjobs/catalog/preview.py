"""What a DAG file's catalogs would do, read with no database and nothing sent."""

from __future__ import annotations

import runpy
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from airflow.sdk.configuration import conf

from airflow_delayjobs.catalog.catalog import Catalog
from airflow_delayjobs.catalog.dag_builder import CatalogRows, previewed
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sdk.task_sdk import DAG_MODULE_PREFIX
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.transport.addresses import Person, is_mail
from airflow_delayjobs.messaging.transport.recipients import SqlRecipients, ToItem
from airflow_delayjobs.report_list.columns.dependencies import parse_needs
from airflow_delayjobs.report_list.headers.mapping import FOR_OPERATORS
from airflow_delayjobs.report_list.schedule_key import Timing
from airflow_delayjobs.report_list.validation import BadRow, GoodRow, Report, is_active


@dataclass(frozen=True)
class RowPreview:
    """One row, in words.

    :param runs: It is good and switched on.
    :param readers: For each reader, the values of ``burst`` that are theirs.
    :param timetable: As it is stored, with the dates that ``schedule`` does not spell out.
    :param details: Its other settings, by the name of their column.
    """

    catalog: str
    code: str
    name: str
    schedule: str = ""
    next: list[datetime] = field(default_factory=list)
    readers: dict[str, list[str]] = field(default_factory=dict)
    problem: str = ""
    runs: bool = False
    timetable: dict[str, Any] = field(default_factory=dict)
    details: dict[str, str] = field(default_factory=dict)


def read_catalogs(path: Path) -> list[CatalogRows]:
    """Run a DAG file, as Airflow's parser would."""
    if not path.is_file():
        raise RequestError(f"There is no file {path}.")
    readings: list[CatalogRows] = []
    token = previewed.set(readings)
    try:
        with _importing_from(path.absolute().parent), redirect_stdout(sys.stderr):
            runpy.run_path(str(path.absolute()), run_name=f"{DAG_MODULE_PREFIX}preview")
    except Exception as error:
        raise RequestError(f"{path} cannot be loaded. {type(error).__name__}: {error}") from None
    finally:
        previewed.reset(token)
    if not readings:
        raise RequestError(f"{path} does not call report_dags, so it has no list to show.")
    return readings


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """The modules beside a DAG file are forgotten afterwards, as its other version has its own."""
    path, modules, writes_nothing = list(sys.path), set(sys.modules), sys.dont_write_bytecode
    sys.path += [str(folder), conf.get("core", "dags_folder")]
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        for name in set(sys.modules) - modules:
            top = name.partition(".")[0]
            if top not in modules and ((folder / top).is_dir() or (folder / f"{top}.py").is_file()):
                del sys.modules[name]
        sys.path[:], sys.dont_write_bytecode = path, writes_nothing


def preview_rows(reading: CatalogRows, moment: datetime, days: int) -> list[RowPreview]:
    """In the order of the list, with the due times of the ``days`` after ``moment``."""
    catalog = reading.catalog
    good = {row.place: row for row in reading.good}
    bad = {row.place: row for row in reading.bad}
    timings = {row.timing for row in reading.good}
    coming = {timing: _coming(catalog, timing, moment, days) for timing in timings}
    found = []
    for place, report in catalog.listing.read(""):
        if place in good:
            row = good[place]
            found.append(replace(_of_good_row(catalog, row), next=coming[row.timing]))
        elif place in bad:
            found.append(_of_bad_row(catalog, bad[place]))
        elif isinstance(report, Report):
            state = "Switched off" if _is_off(report) else f"Ended on {report.end}"
            found.append(RowPreview(catalog.name, str(report.code), one_line(report.name), state))
    return found


def _is_off(report: Report) -> bool:
    try:
        return not is_active(report)
    except ValueError:
        return False


def _coming(catalog: Catalog, timing: Timing, moment: datetime, days: int) -> list[datetime]:
    zone = catalog.timetable(timing).timezone
    first = moment.astimezone(zone)
    last = first + timedelta(days=days)
    dues = catalog.due_times(timing, first.date(), last.date())
    return [due.astimezone(zone) for day in dues.values() for due in day if first < due <= last]


def _of_good_row(catalog: Catalog, row: GoodRow) -> RowPreview:
    report = row.report
    listing = catalog.listing
    details = {
        **{
            heading: text
            for heading, text in report.extra.items()
            if not listing.is_file or heading in listing.passed_over or heading.casefold() in FOR_OPERATORS
        },
        "name": one_line(report.name),
        "source": ", ".join(row.sources),
        "needs": ", ".join(sorted(parse_needs(report.needs), key=str.casefold)),
        "by": ", ".join(map(str, row.promised)),
        "delivery": "email" if row.arrives_by_mail else report.delivery or "",
        **{column: str(value) for column, value in row.values.items()},
        "parameters": "; ".join(f"{name}={value!r}" for name, value in sorted(row.parameters.items())),
    }
    return RowPreview(
        catalog.name,
        report.code,
        one_line(report.name),
        _schedule(catalog, row.timing),
        readers=_readers(catalog, row),
        runs=True,
        timetable=catalog.timetable(row.timing).serialize(),
        details=details,
    )


def _of_bad_row(catalog: Catalog, row: BadRow) -> RowPreview:
    shown = RowPreview(catalog.name, row.code, row.name, problem=row.problem)
    for readable in catalog.readable([row]):
        shown = replace(
            shown, schedule=_schedule(catalog, readable.timing), readers=_readers(catalog, readable)
        )
    return shown


def _schedule(catalog: Catalog, timing: Timing) -> str:
    """To the timetable, a calendar's dates are holidays. Here they go by the name that the row gives."""
    timetable = catalog.timetable(timing)
    if not timing.calendar:
        return timetable.summary
    holidays = ", skipping holidays" if timing.on_holiday else ""
    return f"{timetable.summary.partition(', only on ')[0]}, on the dates of {timing.calendar}{holidays}"


def _readers(catalog: Catalog, row: GoodRow) -> dict[str, list[str]]:
    values = defaultdict(list)
    for value, people in sorted(row.parts.items()):
        for person in people:
            values[person.key].append(value)
    labels = (_label(catalog, reader) for reader in [*row.people, *catalog.recipients])
    return {label: values[label] for label in labels}


def _label(catalog: Catalog, reader: ToItem) -> str:
    """A query is not run, so it stands for the readers that it would give."""
    if isinstance(reader, SqlRecipients):
        return f"whoever {one_line(reader.sql)!r} gives"
    if not isinstance(reader, Person):
        return reader
    if is_mail(reader.address):
        return reader.key
    return next((name for name, one in catalog.channels.items() if one.key == reader.key), reader.key)
