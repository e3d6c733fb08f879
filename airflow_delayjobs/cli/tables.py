"""Reduce the listings' rows to the columns that fit a terminal."""

from __future__ import annotations

from datetime import date
from typing import Any

from airflow_delayjobs.cli.output import drop_columns, format_short_time
from airflow_delayjobs.readiness.result import format_value

Row = dict[str, Any]
_OPTIONAL_REPORT_COLUMNS = ("promised", "under_way", "correction", "corrected")


def shorten_waiting_rows(rows: list[Row], today: date) -> list[Row]:
    hidden = set() if any(row["cause"] for row in rows) else {"cause"}
    return drop_columns([_shorten_waiting_row(row, today) for row in rows], hidden)


def _shorten_waiting_row(row: Row, today: date) -> Row:
    is_report = row["source"] is None
    value = "no answer" if row["problem"] else format_value(row["value"])
    if row["run_date"]:  # Only rows for wrong data have a run date.
        value = f"for {row['run_date']}: {row['note']}"
    elif is_report:
        value = row["problem"]
    return {
        "source": f"(report) {row['reports'][0]}" if is_report else row["source"],
        "state": row["state"],
        "cause": row["cause"],
        "since": format_short_time(row["since"], str(today)),
        "last_check": format_short_time(row["last_check"], str(today)),
        "value": value,
        "deadline": format_short_time(row["deadline"], str(today)),
        "expected": format_short_time(row["eta"] or row["usual_landing"], str(today)),
        "reports": len(row["reports"]),
        "at_risk": len(row["at_risk"]),
        "told": row["told"],
        "untold": row["untold"],
    }


def shorten_sent_rows(rows: list[Row]) -> list[Row]:
    optional = [name for name in ("part", "reason") if any(row[name] for row in rows)]
    return [_shorten_sent_row(row) | {name: row[name] for name in optional} for row in rows]


def _shorten_sent_row(row: Row) -> Row:
    short = {
        name: row[name]
        for name in ("at", "to", "code", "name", "kind", "evidence", "revision", "why", "file")
    }
    return short | {"at": format_short_time(row["at"], ""), "sha256": row["sha256"] and row["sha256"][:12]}


def shorten_report_rows(rows: list[Row]) -> list[Row]:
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
