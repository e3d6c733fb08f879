"""DAGs for a whole list of reports."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, time, timedelta
from os import PathLike
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, BaseOperator, CronTriggerTimetable
from airflow.sdk.configuration import conf

from airflow_delayjobs.adapters.dag_folder import dag_file, from_dag_folder
from airflow_delayjobs.adapters.recipients import Entry as Recipient
from airflow_delayjobs.adapters.recipients import SqlRecipients, To, parse_to
from airflow_delayjobs.core.lateness import parse_after
from airflow_delayjobs.core.people import one_line
from airflow_delayjobs.core.reports import MAX_REPORTS, Entry, Report, Timing, check_reports
from airflow_delayjobs.core.schedule_values import parse_on_holiday
from airflow_delayjobs.core.wording import OWNER_BODIES, OWNER_SUBJECTS
from airflow_delayjobs.formats.catalog_rows import read_catalog
from airflow_delayjobs.operators.catalog_tasks import BadRowsOperator, ReportOperator
from airflow_delayjobs.operators.completion_email import CompletionEmailOperator
from airflow_delayjobs.operators.delay_email import DelayEmailOperator
from airflow_delayjobs.sensors.data_ready import DataReadySensor
from airflow_delayjobs.timetables.holiday import HolidayTimetable
from airflow_delayjobs.timetables.holidays import Holidays

_DAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


class Source:
    """Something that reports wait for.

    :param conn_id: As for ``DataReadySensor``, like ``sql`` and all other keyword arguments.
    :param owner: Who is told that it holds reports, and how that ended.
    :param escalate_at: When the owner is told: a time on the run date, or a timedelta. At once by default.
    """

    def __init__(
        self,
        conn_id: str,
        sql: str,
        *,
        owner: To | None = None,
        escalate_at: str | time | timedelta | None = None,
        **sensor_arguments: Any,
    ) -> None:
        if escalate_at is not None and owner is None:
            raise ValueError("escalate_at needs an owner to tell. Add owner='etl@example.com'.")
        parse_after(escalate_at, "escalate_at")
        self.owner = None if owner is None else parse_to(owner, "owner")
        self.escalate_at = escalate_at
        self.sensor_arguments = {"conn_id": conn_id, "sql": sql, **sensor_arguments}


def report_dags(
    reports: str | PathLike[str] | Iterable[Report],
    *,
    sources: Mapping[str, Source],
    timezone: str,
    run: Callable[[Report, date], Any] | None = None,
    operator: Callable[..., BaseOperator] | None = None,
    holidays: Holidays | None = None,
    on_holiday: str | None = None,
    recipients: To | None = None,
    name: str | None = None,
    dag_args: Mapping[str, Any] | None = None,
    task_args: Mapping[str, Any] | Callable[[Report], Mapping[str, Any]] | None = None,
    after: timedelta | str | None = None,
    smtp_conn_id: str = "smtp_default",
    from_email: str | None = None,
    encoding: str | None = None,
) -> list[DAG]:
    """Build one DAG per distinct schedule, with a sensor per source, a task per report, and the mails.

    Bad rows are left out, and listed by a DAG of their own that fails every hour.

    :param reports: A CSV or Excel file, relative to the DAG file, or a list of ``Report``.
    :param sources: What the rows' ``source`` column may name.
    :param timezone: An IANA name, for every time in the catalog.
    :param run: Makes and sends one report: ``run(report, run_date)``.
    :param operator: In place of ``run``: ``operator(report, **task)`` gives any operator, made with ``task``.
    :param holidays: As for ``HolidayTimetable``, like ``on_holiday``, from which a row may differ.
    :param recipients: Readers besides each row's own. A ``SqlRecipients`` gets the parameter ``code``.
    :param name: How the DAG ids start. By default, from the names of the DAG file and the catalog.
    :param dag_args: More arguments for each DAG, such as ``tags`` and ``default_args``.
    :param task_args: More arguments for each report's task, or a function of the report that gives them.
    :param after: The readers' grace period, as for ``DelayEmailOperator``, like the next two.
    :param encoding: Of a CSV file, where it is guessed wrongly.
    """
    if not callable(run or operator) or (run and operator):
        raise ValueError("Give either run=, a function of (report, run_date), or operator=.")
    if not (isinstance(sources, Mapping) and sources) or not all(
        isinstance(key, str) and isinstance(source, Source) for key, source in sources.items()
    ):
        raise ValueError(
            "sources must map names to Source(...), such as {'sales': Source('dw', 'SELECT ...')}."
        )
    if len({key.casefold() for key in sources}) < len(sources):
        raise ValueError("Two keys of sources differ only in case, which rows cannot tell apart. Rename one.")
    if taken := sorted({"dag_id", "schedule"}.intersection(dag_args or ())):
        raise ValueError(f"dag_args cannot hold {taken[0]!r}: it comes from name= and from the rows.")
    on_holiday = on_holiday and parse_on_holiday(on_holiday)
    # Here a mistake in the call is an import error. Later it would pass for every row's fault.
    HolidayTimetable(at="00:00", timezone=timezone, holidays=holidays, on_holiday=on_holiday)
    shared = [] if recipients is None else parse_to(recipients, "recipients")
    if any(
        isinstance(one, SqlRecipients) and not isinstance(one.parameters, Mapping | None) for one in shared
    ):
        raise ValueError("The parameters of recipients must be a dict, so that code can be added to them.")

    path = from_dag_folder(reports) if isinstance(reports, str | PathLike) else None
    rows = read_catalog(path, encoding) if path else _listed(reports)
    if len(rows) > MAX_REPORTS:
        raise ValueError(f"The catalog has {len(rows):,} rows, and the limit is {MAX_REPORTS:,}. Split it.")
    entries, problems = check_reports(rows, sources, on_holiday)
    by_timing: dict[Timing, list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: entry.report.code):
        by_timing[entry.timing].append(entry)

    name = name or _default_name(path)
    mail = {"smtp_conn_id": smtp_conn_id, "from_email": from_email}
    builder = _Builder(sources, run, operator, task_args or {}, shared, after, mail)
    # Set here, because a deployment's defaults could pause a changed row, or queue today behind yesterday.
    common: dict[str, Any] = {
        "is_paused_upon_creation": False,
        "catchup": False,
        "max_active_runs": 16,
        **(dag_args or {}),
    }
    dags = []
    for timing, members in sorted(by_timing.items()):
        try:
            schedule = HolidayTimetable(
                at=timing.at,
                weekdays=[_DAYS[day] for day in timing.weekdays],
                timezone=timezone,
                holidays=holidays,
                on_holiday=timing.on_holiday or on_holiday,
            )
        except ValueError as error:
            problems += [one_line(f"{entry.place}: {error}") for entry in members]
            continue
        with DAG(f"{name}_{_timing_id(timing)}", schedule=schedule, **common) as dag:
            builder.fill(members)
        dags.append(dag)
    if problems:
        hourly = CronTriggerTimetable("0 * * * *", timezone=timezone, run_immediately=True)
        with DAG(f"{name}_bad_rows", schedule=hourly, **{**common, "catchup": False}) as dag:
            BadRowsOperator(task_id="bad_rows", problems=problems)
        dags.append(dag)
    return dags


@dataclass
class _Builder:
    """Adds one schedule's tasks to the current DAG."""

    sources: Mapping[str, Source]
    run: Any
    operator: Any
    task_args: Mapping[str, Any] | Callable[[Report], Mapping[str, Any]]
    recipients: list[Recipient]
    after: timedelta | str | None
    mail: dict[str, Any]

    def fill(self, entries: Sequence[Entry]) -> None:
        sensors = {
            key: DataReadySensor(task_id=f"wait__{_slug(key)}", **{"source": key, **source.sensor_arguments})
            for key, source in sorted(self.sources.items())
            if any(key in entry.sources for entry in entries)
        }
        by_sources: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        for entry in entries:
            by_sources[entry.sources].append(entry)
        for keys, group in sorted(by_sources.items()):
            tasks = {entry.report.code: self._report_task(entry.report) for entry in group}
            for key in keys:
                sensors[key].set_downstream(list(tasks.values()))
            if to := {entry.report.code: readers for entry in group if (readers := self._readers(entry))}:
                suffix = _slug("__".join(map(_slug, keys)))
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

    def _readers(self, entry: Entry) -> list[Recipient]:
        code = {"code": entry.report.code}
        shared = [
            replace(one, parameters=dict(one.parameters or {}) | code)
            if isinstance(one, SqlRecipients)
            else one
            for one in self.recipients
        ]
        return [*entry.people, *shared]

    def _tell_owner(self, key: str, sensor: DataReadySensor, held: list[str]) -> None:
        source = self.sources[key]
        if not source.owner:
            return
        subjects, bodies = dict(OWNER_SUBJECTS), dict(OWNER_BODIES)
        delay = DelayEmailOperator(
            task_id=f"owner_delay__{_slug(key)}",
            sensor=sensor,
            to=source.owner,
            after=source.escalate_at,
            report=held,
            subject=subjects.pop("delayed"),
            body=bodies.pop("delayed"),
            **self.mail,
        )
        sensor >> CompletionEmailOperator(
            task_id=f"owner_ending__{_slug(key)}", delay_email=delay, subject=subjects, body=bodies
        )


def _listed(reports: Any) -> list[tuple[str, Report | str]]:
    rows: list[Any] = list(reports) if isinstance(reports, Iterable) else [None]
    if not all(isinstance(row, Report) for row in rows):
        raise ValueError("reports must be the path of a CSV or Excel file, or a list of Report(...).")
    return [(f"report {number} of the list", row) for number, row in enumerate(rows, 1)]


def _default_name(catalog: Path | None) -> str:
    """Distinct for each catalog: Airflow lets one file's DAG silently replace another's of the same id."""
    file = dag_file()
    folder = Path(conf.get("core", "dags_folder")).absolute()
    parts = list(
        (file.relative_to(folder) if file.is_relative_to(folder) else Path(file.name)).with_suffix("").parts
    )
    if catalog and catalog.is_relative_to(file.parent):
        own = catalog.relative_to(file.parent).with_suffix("").parts
        parts += [] if own == (file.stem,) else own
    elif catalog:
        parts += [catalog.parent.name, catalog.stem]
    return _slug("_".join(parts))


def _timing_id(timing: Timing) -> str:
    times = "_".join(clock.strftime("%H%M%S" if clock.second else "%H%M") for clock in timing.at)
    days = [_DAYS[day] for day in timing.weekdays]
    run_on = len(days) > 2 and timing.weekdays[-1] - timing.weekdays[0] == len(days) - 1
    named = "daily" if len(days) == 7 else f"{days[0]}-{days[-1]}" if run_on else "_".join(days)
    return _slug("_".join(filter(None, [times, named, timing.on_holiday])))


def _slug(text: str) -> str:
    """Part of an id. Where characters are lost, a hash keeps different texts apart."""
    slug = re.sub(r"[^\w-]", "_", text)[:100]
    return slug if slug == text else f"{slug}_{hashlib.sha256(text.encode()).hexdigest()[:6]}"
