"""A catalog's validated arguments, and the specs that the desk receives from them."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter

from airflow_delayjobs.catalog.list_loader import Listing
from airflow_delayjobs.catalog.size_history import SizesInBook
from airflow_delayjobs.catalog.sources import Source
from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.sdk.dag_folder import dag_file
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.common.time.walltime import to_instant
from airflow_delayjobs.desk.guard.request import SendRequest, TaskAttempt
from airflow_delayjobs.desk.model.catalog_spec import (
    CatalogSpec,
    DueTimes,
    ReportSetup,
    ReportSpec,
    SourceSpec,
)
from airflow_delayjobs.desk.sync.duplicate_codes import as_duplicate
from airflow_delayjobs.messaging.attachments.archive import Archive
from airflow_delayjobs.messaging.notices.render import NoticeTemplates
from airflow_delayjobs.messaging.transport.channels import Channel
from airflow_delayjobs.messaging.transport.recipients import SqlRecipients, ToItem, mail_entries
from airflow_delayjobs.report_list import sharding
from airflow_delayjobs.report_list.columns.codes import code_key
from airflow_delayjobs.report_list.report import MAIL_FIELDS, Report
from airflow_delayjobs.report_list.schedule_key import Timing, slug
from airflow_delayjobs.report_list.validation import BadRow, GoodRow, Rows, check_reports
from airflow_delayjobs.scheduling.arguments import limit_to_months
from airflow_delayjobs.scheduling.schedule import Schedule
from airflow_delayjobs.timetables.holiday import HolidayTimetable
from airflow_delayjobs.timetables.holidays import Holidays

if TYPE_CHECKING:
    from airflow_delayjobs.sensors.base import WaitingSensor

_MAX_HOLIDAY_MOVE = timedelta(days=31)
_LINE_NUMBER = re.compile(r"line \d+|report \d+ of the list")
_SPECS_ADAPTER = TypeAdapter(tuple[dict[str, ReportSpec], dict[str, SourceSpec]])
"""Converts specs to their stored JSON, whose keys are never renamed."""


@dataclass
class Catalog:
    """The validated arguments of ``report_dags``.

    :param calendar: The catalog's ``timezone``, ``holidays`` and ``on_holiday``.
    :param calendars: The named sets of dates that a row's ``days`` may refer to.
    """

    name: str
    listing: Listing
    sources: Mapping[str, Source]
    calendar: dict[str, Any]
    dag_args: dict[str, Any]
    run: Any
    operator: Any
    task_args: Mapping[str, Any] | Callable[[Report], Mapping[str, Any]]
    recipients: list[ToItem]
    after: float | str
    smtp_conn_id: str
    from_email: str | None
    contact: str = ""
    admin: list[ToItem] = field(default_factory=list)
    summary_at: str = ""
    summary_to: list[ToItem] = field(default_factory=list)
    file: Path = field(default_factory=dag_file)
    language: str = "en"
    channels: Mapping[str, Channel] = field(default_factory=dict)
    templates: NoticeTemplates = field(default_factory=lambda: NoticeTemplates({}, {}))
    calendars: Mapping[str, Holidays] = field(default_factory=dict)
    archive: Archive | None = None
    _timetables: dict[Timing, HolidayTimetable] = field(default_factory=dict)
    _schedules: dict[Timing, str] = field(default_factory=dict)

    def validate_rows(self, rows: Rows, is_whole_list: bool = True) -> tuple[list[GoodRow], list[BadRow]]:
        """Validate rows against this catalog, and assign the good ones to their shards."""
        calendar = self.calendar
        good, bad = check_reports(
            rows,
            self.sources,
            calendar["on_holiday"],
            timezone=str(calendar["timezone"]),
            deadlines={key: source.until for key, source in self.sources.items() if source.until},
            has_holidays=calendar["holidays"] is not None,
            channels=self.channels,
            calendars=self.calendars,
            is_whole_list=is_whole_list,
        )
        return sharding.shard_rows(good), bad

    def has_ended(self, row: BadRow, now: datetime) -> bool:
        """Check whether a bad row is past its ``end``, so that its errors no longer matter.

        A good row needs no such check: it keeps its DAG, which has no more runs, so its last run can finish.
        """
        if row.end is None:
            return False
        for readable in self.salvage_rows([row]):
            today = now.astimezone(self.timetable(readable.timing).timezone).date()
            # A holiday may have moved its last run past its end.
            return row.end < today and not any(
                self.due_times(readable.timing, today, today + _MAX_HOLIDAY_MOVE).values()
            )
        return row.end < now.astimezone(HolidayTimetable(at="00:00", **self.calendar).timezone).date()

    def dag_id(self, timing: Timing) -> str:
        return f"{self.name}_{timing.id}"

    def timetable(self, timing: Timing) -> HolidayTimetable:
        if timing not in self._timetables:
            self._timetables[timing] = _build_timetable(timing.arguments(self.calendar, self.calendars))
        return self._timetables[timing]

    def sensor_id(self, source: str) -> str:
        return f"wait__{slug(source)}"

    def make_sensor(self, source: str) -> WaitingSensor:
        history = SizesInBook(self.name, source, self.calendar["holidays"])
        return self.sources[source].make_sensor(source, self.sensor_id(source), self.calendar, history)

    def shared_readers(self, code: str) -> list[ToItem]:
        """Return the catalog-wide readers of a report. SQL lookups get its ``code`` as a parameter."""
        return [
            replace(entry, parameters=dict(entry.parameters or {}) | {"code": code})
            if isinstance(entry, SqlRecipients)
            else entry
            for entry in self.recipients
        ]

    def readers(self, row: GoodRow) -> list[ToItem]:
        return [*row.readers, *self.shared_readers(row.report.code)]

    def mail_readers(self, row: GoodRow) -> list[ToItem]:
        return mail_entries(self.readers(row))

    def build_setup(self, row: GoodRow) -> ReportSetup:
        dag_id = self.dag_id(row.timing)
        if row.timing not in self._schedules:
            self._schedules[row.timing] = f"{dag_id}:{_digest(self.timetable(row.timing).serialize())[:6]}"
        schedule, sources, needs = self._schedules[row.timing], list(row.sources), list(row.needs)
        if row.dag_id:
            return ReportSetup(row.dag_id, row.task_id, schedule, sources, watched=True, needs=needs)
        return ReportSetup(dag_id, row.own_task_id, schedule, sources, needs=needs)

    def build_report_spec(self, row: GoodRow) -> ReportSpec:
        # A list built in Python is never truncated, and its other cells may differ at each parse.
        cells: object = dict(row.report.extra) if self.listing.is_file else {}
        if texts := {name: text for name in MAIL_FIELDS if (text := getattr(row.report, name))}:
            parts = {
                value: sorted({person.key for person in people})
                for value, people in row.readers_by_value.items()
            }
            cells = [cells, texts, parts]
        return ReportSpec(
            code=row.report.code,
            name=one_line(str(row.report.name or "")) or row.report.code,
            setup=self.build_setup(row),
            zone=self.timetable(row.timing).timezone.key,
            readers=list(row.readers),
            by_mail=row.arrives_by_mail,
            promised=[str(clock) for clock in row.promised],
            language=row.language,
            has_details=bool(row.burst or row.report.save_to),
            cells=_digest(cells)[:8] if cells else "",
        )

    def build_request(self, row: GoodRow, run: Run, attempt: TaskAttempt) -> SendRequest:
        """Build the request with which a row's task asks for permission to send."""
        return SendRequest(
            code=code_key(row.report.code),
            row=self.build_report_spec(row),
            run=run,
            due_times=self.due_times(row.timing, run.date, run.date)[str(run.date)],
            sensors={source: self.sensor_id(source) for source in row.sources},
            attempt=attempt,
        )

    def salvage_rows(self, bad: Sequence[BadRow]) -> list[GoodRow]:
        """Return the parsable part of each bad row that has a valid schedule."""
        rows = []
        for row in filter(None, (bad_row.salvaged for bad_row in bad)):
            with suppress(ValueError):
                self.timetable(row.timing)
                rows.append(replace(row, sources=(), needs=()))
        return rows

    def due_times(self, timing: Timing, first: date, last: date) -> DueTimes:
        """Return a schedule's due times on these run dates, within the DAGs' own start and end."""
        import pendulum
        from airflow.timetables.base import TimeRestriction

        timetable = self.timetable(timing)
        days = [first + timedelta(days=count) for count in range((last - first).days + 2)]
        low, high = (to_instant(day, time.min, timetable.timezone) for day in (days[0], days[-1]))
        start, end = self._get_start_and_end()
        low, high = max(filter(None, [low, start])), min(filter(None, [high - timedelta(seconds=1), end]))
        restriction = TimeRestriction(pendulum.instance(low), pendulum.instance(high), catchup=True)
        due_times: DueTimes = {str(day): [] for day in days[:-1]}
        interval = None
        while info := timetable.next_dagrun_info(
            last_automated_data_interval=interval, restriction=restriction
        ):
            due = datetime.fromisoformat(info.run_after.isoformat())
            due_times[str(due.astimezone(timetable.timezone).date())].append(due)
            interval = info.data_interval
        return due_times

    def build_spec(
        self, good: Sequence[GoodRow], bad: Sequence[BadRow], sensors: Mapping[str, Any]
    ) -> CatalogSpec:
        """Return the catalog as plain data. Due times are left out, as they would change the digest daily.

        :param sensors: One for each source that some row needs.
        """
        rows = {code_key(row.report.code): self.build_report_spec(row) for row in good}
        for row in self.salvage_rows(bad):
            key, spec = code_key(row.report.code), replace(self.build_report_spec(row), is_bad=True)
            if key in rows:
                spec = as_duplicate(spec)
                key = spec.setup.task_id.casefold()
            rows[key] = spec
        sources = {
            key: SourceSpec(
                one_line(sensor.source),
                sensor.task_id,
                sensor.poke_interval,
                self.sources[key].escalate_at if self.sources[key].owner else None,
                str(self.sources[key].expected_by or ""),
                _digest(self.sources[key].check)[:8],
                str(self.sources[key].until or ""),
                getattr(sensor, "external_dag_id", ""),
                self.sources[key].recheck,
                self.sources[key].needs_size_history,
                self.sources[key].loaded_by,
                self.sources[key].load_task,
                str(self.sources[key].load_starts),
            )
            for key, sensor in sorted(sensors.items())
        }
        names = {row.code and code_key(row.code): row.name for row in bad}
        problems = {row.code or _LINE_NUMBER.sub("", row.problem): row.problem for row in bad}
        zone, unreadable = str(self.calendar["timezone"]), self.listing.unreadable
        # The digest omits the error messages and the checks, which may differ between processes.
        errors = [sorted(names), len(problems), bool(unreadable)]
        digested = {key: _reduce_for_digest(source) for key, source in sources.items()}
        specs = _SPECS_ADAPTER.dump_python((rows, digested), warnings=False, exclude_defaults=True)
        archive = [self.archive.folder.address] if self.archive else []
        digest = _digest([specs, errors, zone, self.after, self.summary_at, *archive])
        return CatalogSpec(
            rows=rows,
            bad=names,
            sources=sources,
            zone=zone,
            after=self.after,
            due_times={},
            digest=digest,
            problems=problems,
            unreadable=unreadable,
            summary_at=self.summary_at,
            declared=frozenset(self.sources),
            holidays_end=self._find_holidays_end(),
        )

    def _find_holidays_end(self) -> tuple[str, date] | None:
        """Return the name and last day of the holiday or calendar list that expires first while in use."""
        timetable = HolidayTimetable(at="00:00", **self.calendar)
        ends = [(timetable.holidays_end, timetable.holidays_label or "")] if timetable.holidays_end else []
        for timing in (timing for timing in self._timetables if timing.calendar):
            last = self.calendars[timing.calendar].days.coverage_end
            if last and (not timing.end or last < date.fromisoformat(timing.end)):
                ends.append((last, timing.calendar))
        if not ends:
            return None
        last, name = min(ends)
        end = self._get_start_and_end()[1]
        return None if end and end.astimezone(timetable.timezone).date() <= last else (name, last)

    def _get_start_and_end(self) -> tuple[datetime | None, datetime | None]:
        from airflow.sdk.timezone import coerce_datetime

        arguments = {**(self.dag_args.get("default_args") or {}), **self.dag_args}
        return coerce_datetime(arguments.get("start_date")), coerce_datetime(arguments.get("end_date"))


def _build_timetable(arguments: dict[str, Any]) -> HolidayTimetable:
    """Build a timetable. ``HolidayTimetable`` has no argument for months, so they are added afterwards."""
    months = arguments.pop("months", ())
    timetable = HolidayTimetable(**arguments)
    if not months:
        return timetable
    return HolidayTimetable.deserialize(
        limit_to_months(Schedule.from_json(timetable.serialize()), months).to_json()
    )


def _reduce_for_digest(source: SourceSpec) -> SourceSpec:
    """Leave out the check, and the load that ``Source.dag`` implies, so that an upgrade is not an edit."""
    loaded_by = "" if source.loaded_by == source.awaited_dag else source.loaded_by
    return replace(source, check="", loaded_by=loaded_by, load_task="")


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
