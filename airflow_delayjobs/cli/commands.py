"""The implementations of the ``airflow delayjobs`` commands."""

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

from airflow.configuration import conf
from airflow.utils.cli import suppress_logs_and_warning
from airflow.utils.platform import getuser
from airflow.utils.providers_configuration_loader import providers_configuration_loaded

from airflow_delayjobs.admin.actions.execute import parse_request, run_action
from airflow_delayjobs.admin.actions.registry import ACTIONS
from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS, Access
from airflow_delayjobs.admin.forecast import exports, service
from airflow_delayjobs.admin.forecast.jobs import DAY, MAX_DAYS, Job
from airflow_delayjobs.admin.forecast.sap_data_services import PREFIX, Repository, RepositoryError
from airflow_delayjobs.admin.listings import queries
from airflow_delayjobs.admin.listings.registry import LISTINGS
from airflow_delayjobs.cli import tables
from airflow_delayjobs.cli.output import drop_columns, print_note, print_rows
from airflow_delayjobs.cli.saved_files import save_sent_files
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.common.time.dates import AmbiguousDateError, parse_datetime
from airflow_delayjobs.common.time.durations import format_duration
from airflow_delayjobs.common.time.walltime import to_instant
from airflow_delayjobs.readiness.result import format_value
from airflow_delayjobs.web import page

_REPOSITORY_TIMEOUT_SECONDS = 120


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
    current_time, zone = now(), queries.parse_timezone(args.timezone, "--timezone")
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
    result = queries.list_waiting(FULL_ACCESS, _parse_filters(args))
    rows = result.to_dicts()
    if args.output == "table":
        rows = tables.shorten_waiting_rows(rows, now().astimezone(result.zone).date())
    elif args.output == "plain":
        rows = [row | {"value": row["source"] and format_value(row["value"])} for row in rows]
    print_rows(rows, args.output, "No source is late.")
    _print_book_errors()


@cli_command
def admin_action(args: Namespace) -> None:
    """Print the preview of the action that the subcommand names, and apply it once confirmed."""
    action = ACTIONS[args.subcommand]
    request = parse_request(action, {item.public_name: getattr(args, item.name) for item in action.arguments})
    preview = run_action(request, now(), dry_run=True)
    details = [f"  {one_line(line)}" for line in (*preview.reports, *preview.runs)]
    print(one_line(preview.summary), *details, *preview.remarks, sep="\n")
    if not (args.yes or _confirm()):
        raise RequestError("Nothing was done. --yes skips the question.")
    run_action(request, now(), digest=preview.digest, user=getuser())
    print("Done.")


def _confirm() -> bool:
    try:
        return input("Go ahead? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False


@cli_command
def reports(args: Namespace) -> None:
    result = queries.list_reports(FULL_ACCESS, _parse_filters(args))
    rows = result.to_dicts()
    if args.output == "table":
        rows = tables.shorten_report_rows(rows)
    print_rows(rows, args.output, result.note or "No catalog has such a report for then.")
    _print_book_errors()


@cli_command
def sent(args: Namespace) -> None:
    if args.save is not None:
        save_sent_files(_parse_filters(args), args.save, args.output)
        return
    rows = queries.list_sent(FULL_ACCESS, _parse_filters(args)).to_dicts()
    if args.output == "table":
        rows = tables.shorten_sent_rows(rows)
    print_rows(rows, args.output, "The books have no such sending for then.")
    _print_book_errors()


def _parse_filters(args: Namespace) -> queries.Filters:
    filters = LISTINGS[args.subcommand].filters
    return queries.parse_filters({item.public_name: getattr(args, item.name) for item in filters}, "--")


def _print_book_errors() -> None:
    for error in queries.find_book_errors(FULL_ACCESS):
        print_note(error)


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
    result = queries.list_problems(FULL_ACCESS)
    rows = result.to_dicts()
    if args.output in ("table", "plain"):
        rows = drop_columns(rows, ("run_id",))  # The message names the run.
    print_rows(rows, args.output, "No problems found.")
    if any(problem.is_error for problem in result.rows):
        raise SystemExit(1)
