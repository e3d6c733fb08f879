"""``airflow delayjobs preview``: the only command that reads a DAG file and needs no database."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import Any

from airflow_delayjobs.admin.forecast.jobs import MAX_DAYS
from airflow_delayjobs.catalog.dag_builder import CatalogRows
from airflow_delayjobs.catalog.diff import diff_rows
from airflow_delayjobs.catalog.preview import RowPreview, preview_rows, read_catalogs
from airflow_delayjobs.cli.commands import cli_command
from airflow_delayjobs.cli.output import drop_columns, print_note, print_rows
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.desk.book.book import desk_id
from airflow_delayjobs.messaging.transport import redirect
from airflow_delayjobs.messaging.transport.domains import find_allowed
from airflow_delayjobs.messaging.transport.smtp import SendError

_MAX_TIMES_IN_TABLE = 3
_COLUMNS_HIDDEN_IN_DIFF = ("schedule", "next", "readers", "problem")


@cli_command
def preview(args: Namespace) -> None:
    if not 1 <= args.days <= MAX_DAYS:
        raise RequestError(f"--days must be from 1 to {MAX_DAYS}, not {args.days}.")
    current_time = now()
    readings = read_catalogs(Path(args.dag_file))
    rows = [row for reading in readings for row in preview_rows(reading, current_time, args.days)]

    def to_dict(row: RowPreview) -> dict[str, Any]:
        catalog = {"catalog": row.catalog} if len(readings) > 1 else {}
        return catalog | _format_row(row, is_table=args.output == "table")

    if args.against:
        old = [
            row
            for reading in read_catalogs(Path(args.against))
            for row in preview_rows(reading, current_time, 0)
        ]
        changed = [to_dict(row) | {"change": change} for row, change in diff_rows(old, rows)]
        if args.output == "table":  # The "change" column describes the dropped ones.
            changed = drop_columns(changed, _COLUMNS_HIDDEN_IN_DIFF)
        print_rows(changed, args.output, "No report differs.")
    else:
        print_rows([to_dict(row) for row in rows], args.output, "The list has no reports.")
    are_allowed = [_report_domains(reading) for reading in readings]
    for reading in readings:
        if headings := reading.catalog.listing.extra_headings:
            print_note(f"Columns of {reading.catalog.name} that were passed over: {', '.join(headings)}.")
    problems = [row.problem for row in rows if row.problem]
    # With --against, a row that was already invalid is not listed, so its error is printed here.
    for problem in problems if args.against else ():
        print_note(problem)
    if problems or not all(are_allowed):
        raise SystemExit(1)


def _report_domains(reading: CatalogRows) -> bool:
    """Print the refused addresses, or the domains in use if all are allowed. Return whether all is well."""
    name = reading.catalog.name
    try:
        allowed = find_allowed(desk_id(name))
        if redirect.is_enabled():
            redirect.target(allowed)
    except SendError as error:
        print_note(str(error))
        return False
    if not allowed:
        counts = Counter(address.rpartition("@")[2] for address in reading.addresses)
        if in_use := ", ".join(f"{domain} ({count})" for domain, count in counts.most_common()):
            print_note(f"allowed_domains is not set. Addresses of {name} by domain: {in_use}.")
        return True
    refused = {to: places for to, places in reading.addresses.items() if not allowed.allows(to)}
    for to, places in refused.items():
        print_note(f"{to} ({name}: {', '.join(places)}) is not in {allowed.name}, so it gets no mail.")
    return not refused


def _format_row(row: RowPreview, is_table: bool) -> dict[str, Any]:
    times = [due.isoformat() for due in row.next]
    if is_table:  # The table must fit a terminal.
        more = len(times) - _MAX_TIMES_IN_TABLE
        times = [f"{due:%a %Y-%m-%d %H:%M}" for due in row.next[:_MAX_TIMES_IN_TABLE]]
        times += [f"and {more:,} more"] if more > 0 else []
    return {
        "code": row.code,
        "name": row.name,
        "schedule": row.schedule or None,
        "next": times,
        "readers": [f"{to} ({', '.join(values)})" if values else to for to, values in row.readers.items()],
        "problem": row.problem or None,
    }
