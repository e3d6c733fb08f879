"""``airflow delayjobs preview``: the one command that reads a DAG file, and no database."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import Any

from airflow_delayjobs.admin.forecast.jobs import MAX_DAYS
from airflow_delayjobs.catalog.diff import diff_rows
from airflow_delayjobs.catalog.preview import RowPreview, preview_rows, read_catalogs
from airflow_delayjobs.cli.commands import _command
from airflow_delayjobs.cli.output import print_note, show
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sdk.context import now

_TIMES_IN_A_TABLE = 3
_NOT_BESIDE_A_CHANGE = ("schedule", "next", "readers", "problem")


@_command
def preview(args: Namespace) -> None:
    if not 1 <= args.days <= MAX_DAYS:
        raise RequestError(f"--days must be from 1 to {MAX_DAYS}, not {args.days}.")
    moment = now()
    readings = read_catalogs(Path(args.dag_file))
    rows = [row for reading in readings for row in preview_rows(reading, moment, args.days)]

    def fields(row: RowPreview) -> dict[str, Any]:
        catalog = {"catalog": row.catalog} if len(readings) > 1 else {}
        return catalog | _fields(row, is_table=args.output == "table")

    if args.against:
        old = [
            row for reading in read_catalogs(Path(args.against)) for row in preview_rows(reading, moment, 0)
        ]
        shown = [fields(row) | {"change": change} for row, change in diff_rows(old, rows)]
        if args.output == "table":  # The change says the rest.
            shown = [{name: row[name] for name in row if name not in _NOT_BESIDE_A_CHANGE} for row in shown]
        show(shown, args.output, "No report differs.")
    else:
        show([fields(row) for row in rows], args.output, "The list has no reports.")
    for reading in readings:
        if headings := reading.catalog.listing.passed_over:
            print_note(f"Columns of {reading.catalog.name} that were passed over: {', '.join(headings)}.")
    if problems := [row.problem for row in rows if row.problem]:
        # With --against, a row that was bad before is not among those shown.
        for problem in problems if args.against else ():
            print_note(problem)
        raise SystemExit(1)


def _fields(row: RowPreview, is_table: bool) -> dict[str, Any]:
    times = [due.isoformat() for due in row.next]
    if is_table:  # It has to fit a terminal.
        more = len(times) - _TIMES_IN_A_TABLE
        times = [f"{due:%a %Y-%m-%d %H:%M}" for due in row.next[:_TIMES_IN_A_TABLE]]
        times += [f"and {more:,} more"] if more > 0 else []
    return {
        "code": row.code,
        "name": row.name,
        "schedule": row.schedule or None,
        "next": times,
        "readers": [f"{who} ({', '.join(values)})" if values else who for who, values in row.readers.items()],
        "problem": row.problem or None,
    }
