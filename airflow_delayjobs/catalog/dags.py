"""The DAGs and tasks that a catalog's rows become."""

from __future__ import annotations

from collections import UserList, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from airflow.sdk import DAG, BaseOperator, get_parsing_context

from airflow_delayjobs.catalog.reports import BadRow, GoodRow, Report, check_reports
from airflow_delayjobs.catalog.tasks import BadRowsOperator, ReportOperator
from airflow_delayjobs.catalog.timing import Timing, slug
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.sending.recipients import SqlRecipients, ToItem
from airflow_delayjobs.timetables.holiday import HolidayTimetable

if TYPE_CHECKING:
    from airflow_delayjobs.catalog.sources import Source
    from airflow_delayjobs.sensors.data_ready import DataReadySensor


class _BuiltOnUse(UserList[DAG]):
    """A list of DAGs that costs nothing unless the DAG file looks into it."""

    def __init__(self, dags: Iterable[DAG] = (), build: Callable[[], list[DAG]] | None = None) -> None:
        self._build = build or list(dags).copy

    @cached_property
    def data(self) -> list[DAG]:  # type: ignore[override]
        return self._build()


@dataclass
class CatalogDags:
    """The arguments are ``report_dags``'s, checked."""

    name: str
    rows: Sequence[tuple[str, Report | str]]
    sources: Mapping[str, Source]
    calendar: dict[str, Any]
    dag_args: dict[str, Any]
    run: Any
    operator: Any
    task_args: Mapping[str, Any] | Callable[[Report], Mapping[str, Any]]
    recipients: list[ToItem]
    after: timedelta | str | None
    mail: dict[str, Any]
    _dags: dict[Timing, DAG] = field(default_factory=dict)
    _tasks: dict[str, BaseOperator] = field(default_factory=dict)

    def build(self) -> list[DAG]:
        """A worker parses the file anew for each report, so there the others are built only on demand."""
        asked = get_parsing_context()
        code = (asked.task_id or "").casefold()
        rows = [
            (place, row)
            for place, row in self.rows
            if isinstance(row, Report) and str(row.code).casefold() == code
        ]
        for entry in check_reports(rows, self.sources, self.calendar["on_holiday"])[0]:
            if self._dag_id(entry.timing) == asked.dag_id:
                with self._dag(entry.timing):
                    self._report_task(entry.report)
                return cast("list[DAG]", _BuiltOnUse(build=self._build_all))
        return self._build_all()

    def _build_all(self) -> list[DAG]:
        entries, problems = check_reports(self.rows, self.sources, self.calendar["on_holiday"])
        by_timing: dict[Timing, list[GoodRow]] = defaultdict(list)
        for entry in sorted(entries, key=lambda entry: entry.report.code):
            by_timing[entry.timing].append(entry)
        dags = []
        for timing, members in sorted(by_timing.items()):
            try:
                self._schedule(timing)
            except ValueError as error:
                problems += [BadRow.of(entry.place, entry.report, error) for entry in members]
                continue
            with self._dag(timing) as dag:
                self._fill(members)
            dags.append(dag)
        return [*dags, self._bad_rows(problems)] if problems else dags

    def _dag_id(self, timing: Timing) -> str:
        return f"{self.name}_{timing.id}"

    def _schedule(self, timing: Timing) -> HolidayTimetable:
        return HolidayTimetable(**timing.arguments(self.calendar))

    def _dag(self, timing: Timing) -> DAG:
        if timing not in self._dags:
            self._dags[timing] = DAG(self._dag_id(timing), schedule=self._schedule(timing), **self.dag_args)
        return self._dags[timing]

    def _bad_rows(self, problems: list[BadRow]) -> DAG:
        from airflow.sdk import CronTriggerTimetable

        hourly = CronTriggerTimetable("0 * * * *", timezone=self.calendar["timezone"], run_immediately=True)
        with DAG(f"{self.name}_bad_rows", schedule=hourly, **{**self.dag_args, "catchup": False}) as dag:
            BadRowsOperator(task_id="bad_rows", problems=[row.problem for row in problems])
        return dag

    def _fill(self, entries: Sequence[GoodRow]) -> None:
        from airflow_delayjobs.operators.completion_email import CompletionEmailOperator
        from airflow_delayjobs.operators.delay_email import DelayEmailOperator
        from airflow_delayjobs.sensors.data_ready import DataReadySensor

        sensors = {
            key: DataReadySensor(task_id=f"wait__{slug(key)}", **{"source": key, **source.sensor_arguments})
            for key, source in sorted(self.sources.items())
            if any(key in entry.sources for entry in entries)
        }
        by_sources: dict[tuple[str, ...], list[GoodRow]] = defaultdict(list)
        for entry in entries:
            by_sources[entry.sources].append(entry)
        for keys, group in sorted(by_sources.items()):
            tasks = {entry.report.code: self._report_task(entry.report) for entry in group}
            for key in keys:
                sensors[key].set_downstream(list(tasks.values()))
            if to := {entry.report.code: readers for entry in group if (readers := self._readers(entry))}:
                suffix = slug("__".join(map(slug, keys)))
                watched = [sensors[key] for key in keys]
                delay = DelayEmailOperator(
                    task_id=f"delay__{suffix}", sensor=watched, to=to, after=self.after, **self.mail
                )
                announced = to.keys() - {entry.report.code for entry in group if entry.arrives_by_mail}
                ending = CompletionEmailOperator(
                    task_id=f"ending__{suffix}", delay_email=delay, notify_ready=announced
                )
                ending.set_upstream([tasks[code] for code in to])
        for key, sensor in sensors.items():
            self._tell_owner(key, sensor, [entry.report.name for entry in entries if key in entry.sources])

    def _report_task(self, report: Report) -> BaseOperator:
        if report.code not in self._tasks:
            self._tasks[report.code] = self._new_report_task(report)
        return self._tasks[report.code]

    def _new_report_task(self, report: Report) -> BaseOperator:
        more = self.task_args(report) if callable(self.task_args) else self.task_args
        arguments = {"task_id": report.code, "task_display_name": one_line(report.name)[:250], **more}
        if self.run:
            return ReportOperator(report=report, deliver=self.run, **arguments)
        task = self.operator(report, **arguments)
        task = getattr(task, "operator", task)  # a call of a @task function gives its output
        if getattr(task, "task_id", None) != report.code:
            raise ValueError(
                "operator must pass its keyword arguments on: lambda report, **task: Op(..., **task)."
            )
        return task

    def _readers(self, entry: GoodRow) -> list[ToItem]:
        code = {"code": entry.report.code}
        shared = [
            replace(one, parameters=dict(one.parameters or {}) | code)
            if isinstance(one, SqlRecipients)
            else one
            for one in self.recipients
        ]
        return [*entry.people, *shared]

    def _tell_owner(self, key: str, sensor: DataReadySensor, held: list[str]) -> None:
        from airflow_delayjobs.notices.wording import OWNER_BODIES, OWNER_SUBJECTS
        from airflow_delayjobs.operators.completion_email import CompletionEmailOperator
        from airflow_delayjobs.operators.delay_email import DelayEmailOperator

        source = self.sources[key]
        if not source.owner:
            return
        subjects, bodies = dict(OWNER_SUBJECTS), dict(OWNER_BODIES)
        delay = DelayEmailOperator(
            task_id=f"owner_delay__{slug(key)}",
            sensor=sensor,
            to=source.owner,
            after=source.escalate_at,
            report=held,
            subject=subjects.pop("delayed"),
            body=bodies.pop("delayed"),
            **self.mail,
        )
        ending = CompletionEmailOperator(
            task_id=f"owner_ending__{slug(key)}", delay_email=delay, subject=subjects, body=bodies
        )
        ending.about_source = True
        sensor >> ending
