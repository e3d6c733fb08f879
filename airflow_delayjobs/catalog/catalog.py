"""A catalog, as ``report_dags`` was given it, and the plan that the desk makes of it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.catalog.reports import BadRow, GoodRow, Report, check_reports, own_task_id
from airflow_delayjobs.catalog.sources import Source
from airflow_delayjobs.catalog.timing import Timing, slug
from airflow_delayjobs.common.dag_folder import dag_file
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.common.walltime import to_instant
from airflow_delayjobs.desk.plan import Dues, Plan, Row, SourcePlan, Terms
from airflow_delayjobs.notices.letters import Templates
from airflow_delayjobs.sending.channels import Channel
from airflow_delayjobs.sending.recipients import SqlRecipients, ToItem, by_mail
from airflow_delayjobs.timetables.holiday import HolidayTimetable

if TYPE_CHECKING:
    from airflow_delayjobs.sensors.waiting import WaitingSensor

Rows = Sequence[tuple[str, Report | str]]


@dataclass
class Catalog:
    """The arguments are ``report_dags``'s, checked."""

    name: str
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
    file: Path = field(default_factory=dag_file)
    language: str = "en"
    channels: Mapping[str, Channel] = field(default_factory=dict)
    templates: Templates = field(default_factory=lambda: Templates({}, {}))
    _timetables: dict[Timing, HolidayTimetable] = field(default_factory=dict)
    _schedules: dict[Timing, str] = field(default_factory=dict)

    def check(self, rows: Rows) -> tuple[list[GoodRow], list[BadRow]]:
        calendar = self.calendar
        return check_reports(
            rows,
            self.sources,
            calendar["on_holiday"],
            timezone=str(calendar["timezone"]),
            deadlines={key: source.until for key, source in self.sources.items() if source.until},
            has_holidays=calendar["holidays"] is not None,
            channels=self.channels,
        )

    def dag_id(self, timing: Timing) -> str:
        return f"{self.name}_{timing.id}"

    def timetable(self, timing: Timing) -> HolidayTimetable:
        if timing not in self._timetables:
            self._timetables[timing] = HolidayTimetable(**timing.arguments(self.calendar))
        return self._timetables[timing]

    def sensor_id(self, source: str) -> str:
        return f"wait__{slug(source)}"

    def make_sensor(self, source: str) -> WaitingSensor:
        return self.sources[source].make_sensor(source, self.sensor_id(source), self.calendar)

    def shared_readers(self, code: str) -> list[ToItem]:
        """A report's readers besides its row's own."""
        return [
            replace(one, parameters=dict(one.parameters or {}) | {"code": code})
            if isinstance(one, SqlRecipients)
            else one
            for one in self.recipients
        ]

    def mail_readers(self, row: GoodRow) -> list[ToItem]:
        return by_mail([*row.people, *self.shared_readers(row.report.code)])

    def terms(self, row: GoodRow) -> Terms:
        dag_id = self.dag_id(row.timing)
        if row.timing not in self._schedules:
            self._schedules[row.timing] = f"{dag_id}:{_digest(self.timetable(row.timing).serialize())[:6]}"
        if row.dag_id:
            return Terms(
                row.dag_id, row.task_id, self._schedules[row.timing], list(row.sources), watched=True
            )
        return Terms(dag_id, row.own_task_id, self._schedules[row.timing], list(row.sources))

    def planned(self, row: GoodRow) -> Row:
        zone = self.timetable(row.timing).timezone.key
        name = one_line(row.report.name)
        promised = [str(clock) for clock in row.promised]
        return Row(
            row.report.code,
            name,
            self.terms(row),
            zone,
            list(row.people),
            row.arrives_by_mail,
            promised,
            row.language,
        )

    def dues(self, timing: Timing, first: date, last: date) -> Dues:
        """A schedule's due times on these run dates, within the DAGs' own start and end."""
        import pendulum
        from airflow.sdk.timezone import coerce_datetime
        from airflow.timetables.base import TimeRestriction

        timetable = self.timetable(timing)
        days = [first + timedelta(days=count) for count in range((last - first).days + 2)]
        low, high = (to_instant(day, time.min, timetable.timezone) for day in (days[0], days[-1]))
        given = {**(self.dag_args.get("default_args") or {}), **self.dag_args}
        start, end = (coerce_datetime(given.get(name)) for name in ("start_date", "end_date"))
        low, high = max(filter(None, [low, start])), min(filter(None, [high - timedelta(seconds=1), end]))
        restriction = TimeRestriction(pendulum.instance(low), pendulum.instance(high), catchup=True)
        dues: Dues = {str(day): [] for day in days[:-1]}
        interval = None
        while info := timetable.next_dagrun_info(
            last_automated_data_interval=interval, restriction=restriction
        ):
            due = datetime.fromisoformat(info.run_after.isoformat())
            dues[str(due.astimezone(timetable.timezone).date())].append(due)
            interval = info.data_interval
        return dues

    def plan(self, good: Sequence[GoodRow], bad: Sequence[BadRow], sensors: Mapping[str, Any]) -> Plan:
        """Without due times, which would change its digest every day.

        :param sensors: One for each source that some row needs.
        """
        rows = {row.own_task_id.casefold(): self.planned(row) for row in good}
        sources = {
            key: SourcePlan(
                one_line(sensor.source),
                sensor.task_id,
                sensor.poke_interval,
                self.sources[key].escalate_at if self.sources[key].owner else None,
                str(self.sources[key].expected_by or ""),
            )
            for key, sensor in sorted(sensors.items())
        }
        codes = frozenset(row.code and own_task_id(row.code).casefold() for row in bad)
        zone = str(self.calendar["timezone"])
        digest = _digest([sorted(map(repr, rows.values())), sorted(codes), repr(sources), zone, self.after])
        return Plan(rows, codes, sources, zone, self.after, {}, digest)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
