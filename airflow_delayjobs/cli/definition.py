"""``airflow delayjobs``. Airflow builds this for every command, so the commands load only when run."""

from __future__ import annotations

from typing import Any

from airflow.cli.cli_config import (
    ARG_OUTPUT,
    ARG_VERBOSE,
    ActionCommand,
    Arg,
    GroupCommand,
    lazy_load_command,
)

_DAG_ID = Arg(("--dag-id",), action="append", metavar="ID", help="Only this DAG; may be repeated")
_TIMEZONE = Arg(("--timezone",), metavar="ZONE", help="The zone of times (default: [core] default_timezone)")
_FORECAST = (
    Arg(("--days",), type=int, default=7, help="How many days to cover, at most 366 (default: 7)"),
    Arg(("--start",), metavar="DATE", help="A date, or a date and time (default: now)"),
    _DAG_ID,
    _TIMEZONE,
    Arg(("--include-paused",), action="store_true", help="Also forecast paused DAGs, as if unpaused"),
    Arg(("--by-param",), metavar="NAME", help="Keep durations apart by this DAG parameter"),
    Arg(("--export",), metavar="FILE", help="Write past and future runs: .csv, .sqlite, .ics or .html"),
    Arg(("--past-days",), type=int, default=30, help="How many days of past runs to export (default: 30)"),
    Arg(("--bods-conn-id",), metavar="ID", help="Add the jobs of this SAP Data Services repository"),
    Arg(("--bods-timezone",), metavar="ZONE", help="The zone of the Data Services job server"),
    Arg(("--bods-schema",), metavar="NAME", help="The schema of the repository's tables (default: none)"),
)
_HOLIDAYS = (
    Arg(("file",), metavar="FILE", help="A holiday file"),
    Arg(("--encoding",), help="The file's encoding, as for Holidays.file"),
    Arg(("--date-order",), metavar="ORDER", help="How to read 01/02/2027, as for Holidays.file"),
    Arg(("--date-column",), metavar="COLUMN", help="The column of dates: its heading, or its number from 1"),
    Arg(("--end-column",), metavar="COLUMN", help="The column of each range's last day, named likewise"),
)
_DATE = Arg(("--date",), metavar="DATE", help="Only this run date, such as 2027-03-01")
_YES = Arg(("-y", "--yes"), action="store_true", help="Do not ask before going ahead")
_FORGET = (Arg(("name",), metavar="NAME", help="The catalog's name: how its DAG ids started"), _YES)
_CATALOG = Arg(("--catalog",), metavar="NAME", help="The catalog, if several have such a source or report")
_SOURCE_HELP = "Its key in the catalog, or its name"
_ACT = (Arg(("source",), metavar="SOURCE", help=_SOURCE_HELP), _CATALOG, _DATE, _YES)
_SOURCE_OR_REPORT = (
    Arg(("source",), metavar="SOURCE", nargs="?", default="", help=_SOURCE_HELP),
    Arg(("--report",), metavar="CODE", help="One report, in place of all that were made from a source"),
    _CATALOG,
    _YES,
)
_CORRECT = (
    *_SOURCE_OR_REPORT,
    Arg(("--date",), metavar="DATE", help="The run date: any of the last 31 days (default: today)"),
    Arg(("--note",), metavar="TEXT", help="What was wrong, for the readers"),
)
_SENT = (
    _DATE,
    Arg(("--month",), metavar="MONTH", help="All run dates of this month, such as 2027-03"),
    Arg(("--search",), metavar="WORDS", help="Only rows with these in their recipient, report, kind or file"),
    _TIMEZONE,
)
_ANNOUNCE = (
    Arg(("--eta",), metavar="TIME", help="When the data is expected, in the catalog's zone: 11:00, or none"),
    Arg(("--note",), metavar="TEXT", help="What the readers should know, or none"),
)
_REPORTS = (
    _DATE,
    Arg(("--month",), metavar="MONTH", help="How each report did in this month, such as 2027-03"),
    Arg(("--code",), metavar="CODE", help="With --month: this report's days, in place of the counts"),
    Arg(("--search",), metavar="WORDS", help="Only reports with these in their code, name or readers"),
    _TIMEZONE,
)
_PREVIEW = (
    Arg(("dag_file",), metavar="DAG_FILE", help="A DAG file that calls report_dags"),
    Arg(("--days",), type=int, default=7, help="How many days of due times, at most 366 (default: 7)"),
    Arg(("--against",), metavar="OTHER_DAG_FILE", help="List only what differs from this earlier version"),
)


def get_cli_commands() -> list[Any]:
    def command(name: str, text: str, *args: Arg, rows: bool = True) -> ActionCommand:
        function = lazy_load_command(f"airflow_delayjobs.cli.commands.{name}")
        output = (ARG_OUTPUT,) if rows else ()
        return ActionCommand(name=name, help=text, func=function, args=(*args, *output, ARG_VERBOSE))

    return [
        GroupCommand(
            name="delayjobs",
            help="See what is late and what will run, and act on late or wrong data",
            subcommands=(
                command("forecast", "List future runs and their expected ends", *_FORECAST),
                command("waiting", "List the sources and reports that are in trouble today", _TIMEZONE),
                command("reports", "List what became of the catalogs' reports", *_REPORTS),
                command("sent", "List who was sent which report and notice", *_SENT),
                command(
                    "announce",
                    "Tell readers of a late source, or of an outage",
                    *_ACT,
                    *_ANNOUNCE,
                    rows=False,
                ),
                command("release", "Send a source's held reports without its data", *_ACT, rows=False),
                command(
                    "cancel", "Call off held reports, or end a recall", *_SOURCE_OR_REPORT, _DATE, rows=False
                ),
                command("retry", "Check a missed source again, and send what is owed", *_ACT, rows=False),
                command("accept", "Say that a source's small load is right", *_ACT, rows=False),
                command("recall", "Tell readers not to use what they were sent", *_CORRECT, rows=False),
                command("reissue", "Send reports again, as corrections", *_CORRECT, rows=False),
                command("forget", "Erase the book of a catalog that is gone", *_FORGET, rows=False),
                command("holidays", "List the dates in a holiday file", *_HOLIDAYS),
                ActionCommand(
                    name="preview",
                    help="Show what a DAG file's lists would do, with no database and nothing sent",
                    func=lazy_load_command("airflow_delayjobs.cli.preview.preview"),
                    args=(*_PREVIEW, ARG_OUTPUT, ARG_VERBOSE),
                ),
                command("check", "Exit with 1 if a catalog, schedule, list or connection needs care"),
            ),
        )
    ]
