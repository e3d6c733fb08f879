"""The implementations of the ``airflow delayjobs`` commands."""

from __future__ import annotations

import functools
import os
import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Any

from airflow import settings
from airflow.configuration import conf
from airflow.utils.cli import suppress_logs_and_warning
from airflow.utils.platform import getuser
from airflow.utils.providers_configuration_loader import providers_configuration_loaded

from airflow_delayjobs.admin.actions.execute import run_action
from airflow_delayjobs.admin.actions.registry import ACTIONS, ActionRequest
from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS, Access
from airflow_delayjobs.admin.forecast import exports, service
from airflow_delayjobs.admin.forecast.jobs import DAY, MAX_DAYS, Job
from airflow_delayjobs.admin.forecast.sap_data_services import PREFIX, Repository, RepositoryError
from airflow_delayjobs.admin.health_checks import find_all_problems, find_book_errors
from airflow_delayjobs.admin.views import sent_log
from airflow_delayjobs.admin.views.now import build_now_view
from airflow_delayjobs.admin.views.reports import (
    parse_day,
    parse_month,
    rows_for_day,
    rows_for_month,
    rows_for_report,
)
from airflow_delayjobs.admin.views.rows import row_to_dict
from airflow_delayjobs.cli import waiting_rows
from airflow_delayjobs.cli.output import drop_columns, format_short_time, print_note, print_rows
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.common.time.dates import AmbiguousDateError, parse_datetime
from airflow_delayjobs.common.time.durations import format_duration
from airflow_delayjobs.common.time.walltime import parse_zone, to_instant
from airflow_delayjobs.readiness.result import format_value
from airflow_delayjobs.web import page

_REPOSITORY_TIMEOUT_SECONDS = 120
_OPTIONAL_REPORT_COLUMNS = ("promised", "under_way", "correction", "corrected")


def cli_command(function: Callable[[Namespace], None]) -> Callable[[Namespace], None]:
    """Wrap a command, so that a bad request exits with its message and no traceback."""

    @functools.wraps(function)
    def run(args: Namespace) -> None:
        try:
            function(args)
            sys.stdout.flush()
        except BrokenPipeError:  # The output is piped to a command such as "head".
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except (RequestError, RepositoryError) as error:
            raise SystemExit(str(error)) from None

    return suppress_logs_and_warning(providers_configuration_loaded(run))


@cli_command
def forecast(args: Namespace) -> None:
    current_time, zone = now(), _parse_zone(args)
    start, end = _parse_range(args, zone, current_time)
    if args.export:
        page.parse_export_format(args.export)
    repository = Repository.from_config(args.bods_conn_id or "", args.bods_timezone, args.bods_schema)
    first = min(start, current_time.timestamp()) - args.past_days * DAY if args.export else start
    by_param = args.by_param or conf.get("delayjobs", "by_param", fallback="") or None
    access = Access(args.dag_id)
    paused = args.include_paused or bool(args.dag_id)
    jobs = service.build_forecast(
        start, end, current_time, access, paused=paused, by_param=by_param, past_from=first
    )
    if repository:
        future_start = max(start, current_time.timestamp())
        added = (
            job.between(repository.zone, future_start, end)
            for job in repository.read(_REPOSITORY_TIMEOUT_SECONDS)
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
            page.export(Path(args.export), jobs, (first, end), zone, current_time, opens_at=start)
        except OSError as error:
            raise RequestError(f"Cannot write {args.export}: {error.strerror}.") from None
        print_note(f"Wrote {sum(len(job.past) + len(job.starts) for job in jobs):,} runs to {args.export}.")
    else:
        rows = [row._asdict() for row in exports.iter_rows(jobs, zone, start)]
        if args.output in ("table", "plain"):
            rows = _drop_unused_columns(rows)
        hint = "" if paused else " Paused DAGs are left out without --include-paused."
        print_rows(rows, args.output, f"No runs in that range.{hint}")
    _print_job_notes(jobs, by_param)


def _parse_zone(args: Namespace) -> tzinfo:
    try:
        return parse_zone(args.timezone or settings.TIMEZONE.name, "--timezone")
    except ValueError as error:
        raise RequestError(str(error)) from None


def _parse_range(args: Namespace, zone: tzinfo, current_time: datetime) -> tuple[float, float]:
    for name, days, minimum in (("--days", args.days, 1), ("--past-days", args.past_days, 0)):
        if not minimum <= days <= MAX_DAYS:
            raise RequestError(f"{name} must be from {minimum} to {MAX_DAYS}, not {days}.")
    try:
        start = parse_datetime(args.start, "--start") if args.start else current_time.astimezone(zone)
        start = start if start.tzinfo else to_instant(start.date(), start.time(), zone).astimezone(zone)
        return start.timestamp(), (start + timedelta(days=args.days)).timestamp()
    except AmbiguousDateError as error:
        raise RequestError(str(error)) from None
    except (OverflowError, ValueError):
        raise RequestError(
            f"--start {args.start!r} is not a date. Write it like 2027-03-01 or 2027-03-01T06:00-05:00."
        ) from None


def _drop_unused_columns(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    optional = ("state", "end", "run_id", "param", "first_run_only")
    unused = {name for name in optional if all(row[name] in (None, False, "forecast") for row in rows)}
    return drop_columns(rows, unused)


def _print_job_notes(jobs: Sequence[Job], by_param: str | None) -> None:
    """Print the jobs' notes, problems and durations by parameter to standard error."""
    dag_ids_by_note = defaultdict(list)
    for job in jobs:
        if job.note or job.paused:
            dag_ids_by_note[job.note or "Paused, and shown as if it were not"].append(job.dag_id)
        if job.problem:
            print_note(f"{job.dag_id}: {job.problem}")
        if by_param and set(job.estimates) - {None}:
            for value, estimate in sorted(job.estimates.items(), key=str):
                print_note(
                    f"{job.dag_id} with {by_param}={value}: median {format_duration(estimate.median)}, "
                    f"90th percentile {format_duration(estimate.p90)}, sample of {estimate.samples}."
                )
    if by_param and not any(set(job.estimates) - {None} for job in jobs):
        print_note(f"No successful run has a parameter {by_param!r}, so nothing is kept apart.")
    for note, dag_ids in sorted(dag_ids_by_note.items()):
        print_note(f"{note}: {', '.join(dag_ids)}")


@cli_command
def waiting(args: Namespace) -> None:
    zone, current_time = _parse_zone(args), now()
    rows = waiting_rows.build_rows(build_now_view(FULL_ACCESS, current_time), zone)
    if args.output == "table":
        rows = [waiting_rows.shorten_row(row, current_time.astimezone(zone).date()) for row in rows]
    elif args.output == "plain":
        rows = [row | {"value": row["source"] and format_value(row["value"])} for row in rows]
    print_rows(rows, args.output, "No source is late.")
    _print_book_errors()


@cli_command
def admin_action(args: Namespace) -> None:
    """Print the preview of the action that the subcommand names, and apply it once confirmed."""
    action = ACTIONS[args.subcommand]
    values = {
        argument.name: value for argument in action.arguments if (value := getattr(args, argument.name))
    }
    if "day" in values:
        values["day"] = parse_day(values["day"])
    request = ActionRequest(action.name, **values)
    preview = run_action(request, now())
    details = [f"  {one_line(line)}" for line in (*preview["reports"], *preview["runs"])]
    print(one_line(preview["summary"]), *details, *preview["remarks"], sep="\n")
    if not (args.yes or _confirm()):
        raise RequestError("Nothing was done. --yes skips the question.")
    run_action(request, now(), agreed=preview["digest"], user=getuser())
    print("Done.")


def _confirm() -> bool:
    try:
        return input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


@cli_command
def reports(args: Namespace) -> None:
    day, month = _parse_period(args)
    if args.code and not month:
        raise RequestError("--code lists one report's days in a month. Give --month too.")
    zone, search = _parse_zone(args), args.search or ""
    if not month:
        result = rows_for_day(FULL_ACCESS, now(), day, search)
    elif args.code:
        result = rows_for_report(FULL_ACCESS, now(), month, args.code)
    else:
        result = rows_for_month(FULL_ACCESS, now(), month, search)
    rows = [row_to_dict(row, zone) for row in result.rows]
    if args.output == "table":
        rows = _shorten_report_rows(rows)
    print_rows(rows, args.output, result.note or "No catalog has such a report for then.")
    _print_book_errors()


@cli_command
def sent(args: Namespace) -> None:
    (day, month), zone = _parse_period(args), _parse_zone(args)
    sent_rows = sent_log.find_sent_rows(FULL_ACCESS, now(), day, month, args.search or "")
    rows = [row_to_dict(row, zone) for row in sent_rows]
    if args.output == "table":
        has_parts = any(row["part"] for row in rows)
        rows = [_shorten_sent_row(row) | ({"part": row["part"]} if has_parts else {}) for row in rows]
    print_rows(rows, args.output, "The books have no such sending for then.")
    _print_book_errors()


def _parse_period(args: Namespace) -> tuple[date | None, date | None]:
    """Parse ``--date`` and ``--month``."""
    if args.date and args.month:
        raise RequestError("Give --date or --month, not both.")
    return parse_day(args.date) if args.date else None, parse_month(args.month) if args.month else None


def _print_book_errors() -> None:
    for error in find_book_errors():
        print_note(error)


def _shorten_sent_row(row: dict[str, Any]) -> dict[str, Any]:
    short = {name: row[name] for name in ("at", "to", "code", "name", "kind", "revision", "why", "file")}
    return short | {"at": format_short_time(row["at"], ""), "sha256": row["sha256"] and row["sha256"][:12]}


def _shorten_report_rows(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Shorten times and drop uninformative columns, so that the table fits a terminal."""
    hidden = {name for name in _OPTIONAL_REPORT_COLUMNS if not any(row.get(name) for row in rows)}
    if all(row.get("revisions", 0) <= 1 for row in rows):
        hidden.add("revisions")
    if len({row["catalog"] for row in rows}) == 1:
        hidden.add("catalog")
    for row in (row for row in rows if "due" in row):
        hidden |= {"run_date", "on_time", "to_blame"}
        day = row["due"][:10] if row["due"] else ""
        row |= {name: format_short_time(row[name], day) for name in ("promised", "sent")}
        row["due"] = format_short_time(row["due"], "")
    return drop_columns(rows, hidden)


@cli_command
def holidays(args: Namespace) -> None:
    from airflow_delayjobs.scheduling.holidays.loader import read_holiday_file

    try:
        days = read_holiday_file(
            Path(args.file), args.encoding, args.date_order, args.date_column, args.end_column
        )
    except (OSError, ValueError) as error:
        raise RequestError(str(error)) from None
    rows = [{"date": f"{day}", "weekday": f"{day:%A}", "name": name} for day, name in sorted(days.items())]
    print_rows(rows, args.output, "The file has no dates.")


@cli_command
def check(args: Namespace) -> None:
    problems = find_all_problems(now())
    rows = [
        {name: getattr(problem, name) for name in ("check", "problem", "dag_ids")} for problem in problems
    ]
    print_rows(rows, args.output, "No problems found.")
    if any(problem.is_error for problem in problems):
        raise SystemExit(1)
