"""Preview a DAG file's catalogs, without using a database or sending anything."""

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
from airflow_delayjobs.catalog.dag_builder import CatalogRows, previewed_catalogs
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sdk.task_sdk import DAG_MODULE_PREFIX
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.transport.addresses import Person, is_mail
from airflow_delayjobs.messaging.transport.recipients import SqlRecipients, ToItem
from airflow_delayjobs.report_list.columns.switches import read_switch
from airflow_delayjobs.report_list.columns.table import parse_cell
from airflow_delayjobs.report_list.headers.mapping import FOR_OPERATORS
from airflow_delayjobs.report_list.report import Report
from airflow_delayjobs.report_list.schedule_key import Timing
from airflow_delayjobs.report_list.validation import BadRow, GoodRow


@dataclass(frozen=True)
class RowPreview:
    """One row, described for display.

    :param runs: The row is good and active.
    :param readers: The values of ``burst`` that each reader receives.
    :param timetable: Its stored form, which includes the dates that ``schedule`` omits.
    :param details: Its other settings, by column name.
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
    """Execute a DAG file as Airflow's parser would, and return its catalogs."""
    if not path.is_file():
        raise RequestError(f"There is no file {path}.")
    catalogs: list[CatalogRows] = []
    token = previewed_catalogs.set(catalogs)
    try:
        with _importing_from(path.absolute().parent), redirect_stdout(sys.stderr):
            runpy.run_path(str(path.absolute()), run_name=f"{DAG_MODULE_PREFIX}preview")
    except Exception as error:
        raise RequestError(f"{path} cannot be loaded. {type(error).__name__}: {error}") from None
    finally:
        previewed_catalogs.reset(token)
    if not catalogs:
        raise RequestError(f"{path} does not call report_dags, so it has no list to show.")
    return catalogs


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Allow imports from a folder, and unload them afterwards: the file's other version has its own."""
    path, modules, dont_write_bytecode = list(sys.path), set(sys.modules), sys.dont_write_bytecode
    sys.path += [str(folder), conf.get("core", "dags_folder")]
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        for name in set(sys.modules) - modules:
            top = name.partition(".")[0]
            if top not in modules and ((folder / top).is_dir() or (folder / f"{top}.py").is_file()):
                del sys.modules[name]
        sys.path[:], sys.dont_write_bytecode = path, dont_write_bytecode


def preview_rows(loaded: CatalogRows, now: datetime, days: int) -> list[RowPreview]:
    """Describe the rows in list order, with their due times in the ``days`` after ``now``."""
    catalog = loaded.catalog
    good = {row.place: row for row in loaded.good}
    bad = {row.place: row for row in loaded.bad}
    timings = {row.timing for row in loaded.good}
    upcoming = {timing: _list_upcoming(catalog, timing, now, days) for timing in timings}
    previews = []
    for place, report in catalog.listing.read(""):
        if place in good:
            row = good[place]
            previews.append(replace(_preview_good_row(catalog, row), next=upcoming[row.timing]))
        elif place in bad:
            previews.append(_preview_bad_row(catalog, bad[place]))
        elif isinstance(report, Report):
            state = "Switched off" if read_switch(report.active) is False else f"Ended on {report.end}"
            previews.append(RowPreview(catalog.name, str(report.code), one_line(report.name), state))
    return previews


def _list_upcoming(catalog: Catalog, timing: Timing, now: datetime, days: int) -> list[datetime]:
    zone = catalog.timetable(timing).timezone
    first = now.astimezone(zone)
    last = first + timedelta(days=days)
    due_times = catalog.due_times(timing, first.date(), last.date())
    return [due.astimezone(zone) for day in due_times.values() for due in day if first < due <= last]


def _preview_good_row(catalog: Catalog, row: GoodRow) -> RowPreview:
    report = row.report
    listing = catalog.listing
    details = {
        **{
            heading: text
            for heading, text in report.extra.items()
            if not listing.is_file or heading in listing.extra_headings or heading.casefold() in FOR_OPERATORS
        },
        "name": one_line(report.name),
        "source": ", ".join(row.sources),
        "needs": ", ".join(sorted(parse_cell(report, "needs"), key=str.casefold)),
        "by": ", ".join(map(str, row.promised)),
        "delivery": "email" if row.arrives_by_mail else report.delivery or "",
        **{column: str(value) for column, value in row.settings.items()},
        "parameters": "; ".join(f"{name}={value!r}" for name, value in sorted(row.parameters.items())),
    }
    return RowPreview(
        catalog.name,
        report.code,
        one_line(report.name),
        _describe_schedule(catalog, row.timing),
        readers=_list_readers(catalog, row),
        runs=True,
        timetable=catalog.timetable(row.timing).serialize(),
        details=details,
    )


def _preview_bad_row(catalog: Catalog, row: BadRow) -> RowPreview:
    preview = RowPreview(catalog.name, row.code, row.name, problem=row.problem)
    for readable in catalog.salvage_rows([row]):
        preview = replace(
            preview,
            schedule=_describe_schedule(catalog, readable.timing),
            readers=_list_readers(catalog, readable),
        )
    return preview


def _describe_schedule(catalog: Catalog, timing: Timing) -> str:
    """Describe a schedule. The timetable calls a calendar's dates holidays, so use the calendar's name."""
    timetable = catalog.timetable(timing)
    if not timing.calendar:
        return timetable.summary
    holidays = ", skipping holidays" if timing.on_holiday else ""
    return f"{timetable.summary.partition(', only on ')[0]}, on the dates of {timing.calendar}{holidays}"


def _list_readers(catalog: Catalog, row: GoodRow) -> dict[str, list[str]]:
    values = defaultdict(list)
    for value, people in sorted(row.readers_by_value.items()):
        for person in people:
            values[person.key].append(value)
    labels = (_label_reader(catalog, reader) for reader in [*row.readers, *catalog.recipients])
    return {label: values[label] for label in labels}


def _label_reader(catalog: Catalog, reader: ToItem) -> str:
    """Name a reader. A SQL lookup is not run, so its query is shown instead."""
    if isinstance(reader, SqlRecipients):
        return f"whoever {one_line(reader.sql)!r} gives"
    if not isinstance(reader, Person):
        return reader
    if is_mail(reader.address):
        return reader.key
    return next((name for name, channel in catalog.channels.items() if channel.key == reader.key), reader.key)
