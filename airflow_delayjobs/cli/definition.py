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
    Arg(("--start",), metavar="ISO", help="A date, or a date and time (default: now)"),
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
)


def get_cli_commands() -> list[Any]:
    def command(name: str, text: str, *args: Arg) -> ActionCommand:
        function = lazy_load_command(f"airflow_delayjobs.cli.commands.{name}")
        return ActionCommand(name=name, help=text, func=function, args=(*args, ARG_OUTPUT, ARG_VERBOSE))

    return [
        GroupCommand(
            name="delayjobs",
            help="See what is waiting, what will run and when it will end",
            subcommands=(
                command("forecast", "List future runs and their expected ends", *_FORECAST),
                command("waiting", "List the sources that are late now", _TIMEZONE),
                command("holidays", "List the dates in a holiday file", *_HOLIDAYS),
                command("check", "Exit with 1 if a holiday list, schedule, catalog or connection needs care"),
            ),
        )
    ]
