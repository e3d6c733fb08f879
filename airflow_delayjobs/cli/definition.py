"""The arguments of ``airflow delayjobs``. Airflow imports this for every command, so it must stay light."""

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

from airflow_delayjobs.admin.actions.registry import ACTIONS, Action, Argument
from airflow_delayjobs.admin.listings.registry import LISTINGS, TIMEZONE

_DAG_ID = Arg(("--dag-id",), action="append", metavar="ID", help="Only this DAG; may be repeated")
_FORECAST = (
    Arg(("--days",), type=int, default=7, help="How many days to cover, at most 366 (default: 7)"),
    Arg(("--start",), metavar="DATE", help="A date, or a date and time (default: now)"),
    _DAG_ID,
    Arg((TIMEZONE.flag,), metavar=TIMEZONE.metavar, help=TIMEZONE.help),
    Arg(("--include-paused",), action="store_true", help="Also forecast paused DAGs, as if unpaused"),
    Arg(("--by-param",), metavar="NAME", help="Estimate durations for each value of this DAG parameter"),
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
    Arg(("--end-column",), metavar="COLUMN", help="The column of each range's last day: heading or number"),
)
_YES = Arg(("-y", "--yes"), action="store_true", help="Do not ask for confirmation")
_SAVE = Arg(("--save",), metavar="FOLDER", help="Copy the files out of the archive, and verify them")
_PREVIEW = (
    Arg(("dag_file",), metavar="DAG_FILE", help="A DAG file that calls report_dags"),
    Arg(("--days",), type=int, default=7, help="How many days of due times, at most 366 (default: 7)"),
    Arg(("--against",), metavar="OTHER_DAG_FILE", help="List only what differs from this earlier version"),
)


def get_cli_commands() -> list[Any]:
    subcommands = (
        _build_query("forecast", "List future runs and their expected ends", *_FORECAST),
        _build_listing("waiting"),
        _build_listing("reports"),
        _build_listing("sent", _SAVE),
        *map(_build_action, ACTIONS.values()),
        _build_query("holidays", "List the dates in a holiday file", *_HOLIDAYS),
        _build_query(
            "preview",
            "Show what a DAG file's lists would do, with no database and nothing sent",
            *_PREVIEW,
            module="preview",
        ),
        _build_query("check", "Check catalogs, schedules, lists and connections; exit with 1 on a problem"),
    )
    summary = "See what is late and what will run, and act on late or wrong data"
    return [GroupCommand(name="delayjobs", help=summary, subcommands=subcommands)]


def _build_query(name: str, summary: str, *args: Arg, module: str = "commands") -> ActionCommand:
    """Build a command that prints rows and changes nothing."""
    function = lazy_load_command(f"airflow_delayjobs.cli.{module}.{name}")
    return ActionCommand(name=name, help=summary, func=function, args=(*args, ARG_OUTPUT, ARG_VERBOSE))


def _build_listing(name: str, *args: Arg) -> ActionCommand:
    """Build a command with a listing's filters, and any options that only the command has."""
    listing = LISTINGS[name]
    return _build_query(name, listing.help, *map(_build_arg, listing.filters), *args)


def _build_action(action: Action) -> ActionCommand:
    function = lazy_load_command("airflow_delayjobs.cli.commands.admin_action")
    args = (*map(_build_arg, action.arguments), _YES, ARG_VERBOSE)
    return ActionCommand(
        name=action.name, help=action.help, description=action.description or None, func=function, args=args
    )


def _build_arg(argument: Argument) -> Arg:
    if argument.flag:
        return Arg((argument.flag,), dest=argument.name, metavar=argument.metavar, help=argument.help)
    nargs = None if argument.is_required else "?"
    return Arg((argument.name,), nargs=nargs, metavar=argument.metavar, help=argument.help)
