"""What the ``airflow delayjobs`` commands do."""

from __future__ import annotations

import functools
import os
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import Any

from airflow import settings
from airflow.configuration import conf
from airflow.utils.cli import suppress_logs_and_warning
from airflow.utils.platform import getuser
from airflow.utils.providers_configuration_loader import providers_configuration_loaded

from airflow_delayjobs.admin.actions import execute
from airflow_delayjobs.admin.actions import forget as forgetting
from airflow_delayjobs.admin.actions.types import ActionRequest
from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS, Access
from airflow_delayjobs.admin.forecast import exports, service
from airflow_delayjobs.admin.forecast.jobs import DAY, MAX_DAYS, Job
from airflow_delayjobs.admin.forecast.sap_data_services import PREFIX, Repository, RepositoryError
from airflow_delayjobs.admin.health_checks import all_problems, book_problems
from airflow_delayjobs.admin.views import reports as reporting
from airflow_delayjobs.admin.views import sent_log
from airflow_delayjobs.admin.views.now import build_now_view
from airflow_delayjobs.admin.views.rows import row_to_dict
from airflow_delayjobs.cli import waiting_rows
from airflow_delayjobs.cli.output import print_note, short_time, show
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.common.time.dates import AmbiguousDateError, parse_datetime
from airflow_delayjobs.common.time.durations import format_duration
from airflow_delayjobs.common.time.walltime import parse_zone, to_instant
from airflow_delayjobs.readiness.result import format_value
from airflow_delayjobs.web import page

_REPOSITORY_PATIENCE_SECONDS = 120
_MOSTLY_EMPTY = ("promised", "under_way", "correction", "corrected")


def _command(function: Callable[[Namespace], None]) -> Callable[[Namespace], None]:
    @functools.wraps(function)
    def run(args: Namespace) -> None:
        try:
            function(args)
            sys.stdout.flush()
        except BrokenPipeError:  # "| head"
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (RequestError, RepositoryError) as error:
            raise SystemExit(str(error)) from None

    return suppress_logs_and_warning(providers_configuration_loaded(run))


@_command
def forecast(args: Namespace) -> None:
    moment, zone = now(), _zone(args)
    start, end = _range(args, zone, moment)
    if args.export:
        page.export_format(args.export)
    repository = Repository.from_config(args.bods_conn_id or "", args.bods_timezone, args.bods_schema)
    first = min(start, moment.timestamp()) - args.past_days * DAY if args.export else start
    by_param = args.by_param or conf.get("delayjobs", "by_param", fallback="") or None
    access = Access(args.dag_id)
    paused = args.include_paused or bool(args.dag_id)
    jobs = service.build_forecast(
        start, end, moment, access, paused=paused, by_param=by_param, past_from=first
    )
    if repository:
        low = max(start, moment.timestamp())
        added = (
            job.between(repository.zone, low, end) for job in repository.read(_REPOSITORY_PATIENCE_SECONDS)
        )
        jobs += [job for job in added if not args.dag_id or job.dag_id in args.dag_id]
    if unknown := set(args.dag_id or ()) - {job.dag_id for job in jobs}:
        hint = (
            "Check the job's name and --bods-conn-id"
            if min(unknown).startswith(PREFIX)
            else "See: airflow dags list"
        )
        raise RequestError(f"There is no active DAG {min(unknown)!r}. {hint}")
    if args.export:
        try:
            page.export(Path(args.export), jobs, (first, end), zone, moment, opens_at=start)
        except OSError as error:
            raise RequestError(f"Cannot write {args.export}: {error.strerror}.") from None
        print_note(f"Wrote {sum(len(job.past) + len(job.starts) for job in jobs):,} runs to {args.export}.")
    else:
        rows = [row._asdict() for row in exports.iter_rows(jobs, zone, start)]
        if args.output in ("table", "plain"):
            rows = _without_idle_columns(rows)
        hint = "" if paused else " Paused DAGs are left out without --include-paused."
        show(rows, args.output, f"No runs in that range.{hint}")
    _remark_on(jobs, by_param)


def _zone(args: Namespace) -> tzinfo:
    try:
        return parse_zone(args.timezone or settings.TIMEZONE.name, "--timezone")
    except ValueError as error:
        raise RequestError(str(error)) from None


def _range(args: Namespace, zone: tzinfo, moment: datetime) -> tuple[float, float]:
    for name, days, least in (("--days", args.days, 1), ("--past-days", args.past_days, 0)):
        if not least <= days <= MAX_DAYS:
            raise RequestError(f"{name} must be from {least} to {MAX_DAYS}, not {days}.")
    try:
        start = parse_datetime(args.start, "--start") if args.start else moment.astimezone(zone)
        start = start if start.tzinfo else to_instant(start.date(), start.time(), zone).astimezone(zone)
        return start.timestamp(), (start + timedelta(days=args.days)).timestamp()
    except AmbiguousDateError as error:
        raise RequestError(str(error)) from None
    except (OverflowError, ValueError):
        raise RequestError(
            f"--start {args.start!r} is not a date. Write it like 2027-03-01 or 2027-03-01T06:00-05:00."
        ) from None


def _without_idle_columns(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    optional = ("state", "end", "run_id", "param", "first_run_only")
    idle = {name for name in optional if all(row[name] in (None, False, "forecast") for row in rows)}
    return [{name: value for name, value in row.items() if name not in idle} for row in rows]


def _remark_on(jobs: Sequence[Job], by_param: str | None) -> None:
    noted = defaultdict(list)
    for job in jobs:
        if job.note or job.paused:
            noted[job.note or "Paused, and shown as if it were not"].append(job.dag_id)
        if job.problem:
            print_note(f"{job.dag_id}: {job.problem}")
        if by_param and set(job.estimates) - {None}:
            for value, usual in sorted(job.estimates.items(), key=str):
                print_note(
                    f"{job.dag_id} with {by_param}={value}: median {format_duration(usual.median)}, "
                    f"90th percentile {format_duration(usual.p90)}, sample of {usual.samples}."
                )
    if by_param and not any(set(job.estimates) - {None} for job in jobs):
        print_note(f"No successful run has a parameter {by_param!r}, so nothing is kept apart.")
    for note, dag_ids in sorted(noted.items()):
        print_note(f"{note}: {', '.join(dag_ids)}")


@_command
def waiting(args: Namespace) -> None:
    zone, moment = _zone(args), now()
    rows = waiting_rows.rows(build_now_view(FULL_ACCESS, moment), zone)
    if args.output == "table":  # It has to fit a terminal.
        rows = [waiting_rows.brief(row, moment.astimezone(zone).date()) for row in rows]
    elif args.output == "plain":
        rows = [row | {"value": row["source"] and format_value(row["value"])} for row in rows]
    show(rows, args.output, "No source is late.")
    for problem in book_problems():
        print_note(problem)


def _act(verb: str, args: Namespace) -> None:
    request = ActionRequest(
        verb,
        args.source,
        args.catalog,
        reporting.parse_day(args.date) if args.date else None,
        eta=getattr(args, "eta", None) or "",
        note=getattr(args, "note", None) or "",
        report=getattr(args, "report", None) or "",
    )
    preview = execute.run_action(request, now())
    details = [f"  {one_line(line)}" for line in (*preview["reports"], *preview["runs"])]
    print(*[one_line(preview["summary"]), *details, *preview["remarks"]], sep="\n")
    if not (args.yes or _agrees()):
        raise RequestError("Nothing was done. --yes skips the question.")
    execute.run_action(request, now(), agreed=preview["digest"], user=getuser())
    print("Done.")


def _agrees() -> bool:
    try:
        return input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


def _act_command(verb: str) -> Callable[[Namespace], None]:
    return _command(functools.partial(_act, verb))


announce, release, cancel, retry = map(_act_command, ("announce", "release", "cancel", "retry"))
accept, recall, reissue = map(_act_command, ("accept", "recall", "reissue"))


@_command
def forget(args: Namespace) -> None:
    print(forgetting.forget(args.name, now()))
    if not (args.yes or _agrees()):
        raise RequestError("Nothing was done. --yes skips the question.")
    forgetting.forget(args.name, now(), for_real=True, user=getuser())
    print("Done.")


@_command
def reports(args: Namespace) -> None:
    if args.date and args.month:
        raise RequestError("Give --date or --month, not both.")
    if args.code and not args.month:
        raise RequestError("--code lists one report's days in a month. Give --month too.")
    zone, search = _zone(args), args.search or ""
    if args.code:
        found = reporting.rows_for_report(FULL_ACCESS, now(), reporting.parse_month(args.month), args.code)
    elif args.month:
        found = reporting.rows_for_month(FULL_ACCESS, now(), reporting.parse_month(args.month), search)
    else:
        found = reporting.rows_for_day(
            FULL_ACCESS, now(), reporting.parse_day(args.date) if args.date else None, search
        )
    rows = [row_to_dict(row, zone) for row in found.rows]
    if args.output == "table":
        rows = _to_fit_a_terminal(rows)
    show(rows, args.output, found.note or "No catalog has such a report for then.")
    for problem in book_problems():
        print_note(problem)


@_command
def sent(args: Namespace) -> None:
    if args.date and args.month:
        raise RequestError("Give --date or --month, not both.")
    day = reporting.parse_day(args.date) if args.date else None
    month = reporting.parse_month(args.month) if args.month else None
    rows = [
        row_to_dict(row, _zone(args))
        for row in sent_log.find_sent_rows(FULL_ACCESS, now(), day, month, args.search or "")
    ]
    if args.output == "table":
        has_parts = any(row["part"] for row in rows)
        rows = [_brief_sending(row) | ({"part": row["part"]} if has_parts else {}) for row in rows]
    show(rows, args.output, "The books have no such sending for then.")
    for problem in book_problems():
        print_note(problem)


def _brief_sending(row: dict[str, Any]) -> dict[str, Any]:
    brief = {name: row[name] for name in ("at", "to", "code", "name", "kind", "revision", "why", "file")}
    return brief | {"at": short_time(row["at"], ""), "sha256": row["sha256"] and row["sha256"][:12]}


def _to_fit_a_terminal(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    idle = {name for name in _MOSTLY_EMPTY if not any(row.get(name) for row in rows)}
    if all(row.get("revisions", 0) <= 1 for row in rows):
        idle.add("revisions")
    if len({row["catalog"] for row in rows}) == 1:
        idle.add("catalog")
    for row in (row for row in rows if "due" in row):
        idle |= {"run_date", "on_time", "to_blame"}
        day = row["due"][:10] if row["due"] else ""
        row |= {name: short_time(row[name], day) for name in ("promised", "sent")}
        row["due"] = short_time(row["due"], "")
    return [{name: value for name, value in row.items() if name not in idle} for row in rows]


@_command
def holidays(args: Namespace) -> None:
    from airflow_delayjobs.scheduling.holidays.loader import read_holiday_file

    try:
        days = read_holiday_file(
            Path(args.file), args.encoding, args.date_order, args.date_column, args.end_column
        )
    except (OSError, ValueError) as error:
        raise RequestError(str(error)) from None
    rows = [{"date": f"{day}", "weekday": f"{day:%A}", "name": name} for day, name in sorted(days.items())]
    show(rows, args.output, "The file has no dates.")


@_command
def check(args: Namespace) -> None:
    problems = all_problems(now())
    found = [{"check": one.check, "problem": one.problem, "dag_ids": one.dag_ids} for one in problems]
    show(found, args.output, "No problems found.")
    if any(one.is_fault for one in problems):
        raise SystemExit(1)
