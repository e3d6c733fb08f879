"""The filters of each listing. Airflow imports this module for every CLI command, so it must stay light."""

from __future__ import annotations

from typing import NamedTuple

from airflow_delayjobs.admin.actions.registry import Argument


class Listing(NamedTuple):
    """A command that lists rows, and the ``GET`` route of the same name."""

    help: str
    filters: tuple[Argument, ...]


TIMEZONE = Argument("timezone", "--timezone", "ZONE", "The zone of times (default: [core] default_timezone)")
_DATE = Argument("date", "--date", "DATE", "Only this run date, such as 2027-03-01")
_CATALOG = Argument("catalog", "--catalog", "NAME", "Only this catalog")

LISTINGS = {
    "waiting": Listing("List today's late sources and reports, and open recalls", (TIMEZONE,)),
    "reports": Listing(
        "List the state and outcome of each report",
        (
            _DATE,
            Argument("month", "--month", "MONTH", "Each report's totals for this month, such as 2027-03"),
            Argument("code", "--code", "CODE", "With a month: this report's days, in place of the counts"),
            _CATALOG,
            Argument("search", "--search", "WORDS", "Only reports whose code, name or readers contain these"),
            TIMEZONE,
        ),
    ),
    "sent": Listing(
        "List who was sent which report and notice",
        (
            _DATE,
            Argument("month", "--month", "MONTH", "All run dates of this month, such as 2027-03"),
            Argument("code", "--code", "CODE", "Only this report"),
            _CATALOG,
            Argument(
                "search", "--search", "WORDS", "Only rows whose recipient, report, kind or file has these"
            ),
            TIMEZONE,
        ),
    ),
}
