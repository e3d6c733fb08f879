"""Validate the rows of a report list, and sort them into good and bad ones."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.common.time.walltime import DayClock, format_clock
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.report_list.columns.codes import code_key, is_printable_code, own_task_id
from airflow_delayjobs.report_list.columns.dates import try_parse_date
from airflow_delayjobs.report_list.columns.dependencies import find_cycles
from airflow_delayjobs.report_list.columns.recipients import parse_readers, salvage_readers
from airflow_delayjobs.report_list.columns.table import parse_cell, parse_settings
from airflow_delayjobs.report_list.columns.times import pair_promises
from airflow_delayjobs.report_list.report import Report, custom_column_hint, is_given, split_cell
from airflow_delayjobs.report_list.schedule import Defaults, build_timing, resolve_times
from airflow_delayjobs.report_list.schedule_key import Timing

MAX_REPORTS = 10_000


class UnreadableRow(str):
    """The error message for a line that yields no report, with its ``code`` if that can be read."""

    code: str = ""

    @classmethod
    def of(cls, message: str, code: str) -> UnreadableRow:
        unreadable = cls(message)
        unreadable.code = code
        return unreadable


Rows = Sequence[tuple[str, Report | str]]
"""Each row's location, and its report or error message."""


@dataclass(frozen=True)
class BadRow:
    """A row that failed validation.

    :param code: Empty if the code could not be read.
    :param readable: Its schedule and whichever readers can be parsed, or None if its schedule is invalid.
    :param end: Its last day, if it has a valid one.
    :param place: Its location, such as "reports.csv, line 4".
    """

    code: str
    problem: str
    name: str = ""
    salvaged: GoodRow | None = None
    end: date | None = None
    place: str = ""

    @classmethod
    def from_error(
        cls, place: str, report: Report | str, error: object, readable: GoodRow | None = None
    ) -> BadRow:
        code = str(report.code) if isinstance(report, Report | UnreadableRow) else ""
        name = one_line(str(report.name or "")) if isinstance(report, Report) else ""
        end = try_parse_date(report.end) if isinstance(report, Report) else None
        return cls(code, one_line(f"{place}: {error}")[:500], name or one_line(code), readable, end, place)


@dataclass(frozen=True)
class GoodRow:
    """An active row that has passed every check. A text field is empty if the row does not set it."""

    place: str
    report: Report
    timing: Timing
    sources: tuple[str, ...]
    readers: tuple[Person, ...]
    language: str = ""
    promised: tuple[DayClock, ...] = ()
    """Empty, or one for each of ``timing.at``, in the row's zone."""
    dag_id: str = ""
    task_id: str = ""
    """A task of the external DAG ``dag_id``."""
    needs: tuple[str, ...] = ()
    """The ``code_key`` of each report that must be sent first, sorted."""
    burst: str = ""
    readers_by_value: dict[str, list[Person]] = field(default_factory=dict)
    """With ``burst``, the mail readers of each value. Those of "*" get all rows."""
    parameters: dict[str, int | float | str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """The parsed value of each ``Setting`` column, by name."""

    @property
    def own_task_id(self) -> str:
        """Return the id of the task that the catalog creates for this report."""
        return own_task_id(self.report.code)

    @property
    def arrives_by_mail(self) -> bool:
        return parse_cell(self.report, "delivery")


def check_size(rows: int) -> None:
    if rows > MAX_REPORTS:
        raise ValueError(f"The catalog has {rows:,} rows, and the limit is {MAX_REPORTS:,}. Split it.")


def check_reports(
    rows: Iterable[tuple[str, Report | str]],
    sources: Collection[str],
    on_holiday: str | None,
    *,
    timezone: str | None = None,
    deadlines: Mapping[str, DayClock] | None = None,
    has_holidays: bool = True,
    channels: Mapping[str, Person] | None = None,
    calendars: Collection[str] = (),
    is_whole_list: bool = True,
) -> tuple[list[GoodRow], list[BadRow]]:
    """Return the active good rows and the bad rows. Good rows have distinct codes and task ids.

    :param rows: Each row's location, and its report or error message.
    :param on_holiday: The catalog's default, like ``timezone``. A catalog without one has no holidays.
    :param deadlines: The ``until`` of each source that has one, by its key.
    :param channels: By name, in lower case.
    :param calendars: The names that ``days`` may hold.
    :param is_whole_list: If False, the codes in ``needs`` are not checked against the rows.
    """
    rows, channels = list(rows), channels or {}
    source_keys = {source.casefold(): source for source in sources}
    defaults = Defaults(on_holiday, timezone, has_holidays and on_holiday is not None, calendars)
    all_keys = {code_key(getattr(report, "code", "")) for _, report in rows} if is_whole_list else None
    good: dict[str, GoodRow] = {}
    bad = []
    for place, report in rows:
        try:
            if isinstance(report, str):
                raise ValueError(report)
            if not parse_cell(report, "active"):
                continue
            row = _validate_row(place, report, source_keys, defaults, channels, all_keys)
            _check_deadlines(row, deadlines or {})
            if (first := good.setdefault(code_key(report.code), row)) is not row:
                raise ValueError(f"the code {report.code!r} is already that of {first.place}. Use another.")
        except ValueError as error:
            readable = _parse_partially(place, report, defaults, channels)
            bad.append(BadRow.from_error(place, report, error, readable))
    for cycle in find_cycles({key: row.needs for key, row in good.items() if row.needs}):
        members = [good.pop(key) for key in cycle]
        codes = ", ".join(member.report.code for member in members[:10])
        message = f"needs forms a cycle: {codes} wait for each other. Take one of them out of a row's needs."
        for member in members:
            readable = _parse_partially(member.place, member.report, defaults, channels)
            bad.append(BadRow.from_error(member.place, member.report, message, readable))
    return list(good.values()), bad


def _validate_row(
    place: str,
    report: Report,
    source_keys: Mapping[str, str],
    defaults: Defaults,
    channels: Mapping[str, Person],
    all_keys: Collection[str] | None,
) -> GoodRow:
    code = parse_cell(report, "code")
    if not parse_cell(report, "name"):
        raise ValueError(f"the report {code!r} has no name.")
    values = parse_settings(report)
    dag_id, task_id, burst = values["dag_id"], values["task_id"], values["burst"]
    if task_id and not dag_id:
        raise ValueError(f"task_id={task_id!r} needs the dag_id of the DAG that has this task.")
    needs = _resolve_needs(report, all_keys)
    has_source = is_given(report.source) or not (dag_id or needs)
    sources = _resolve_sources(report.source, source_keys) if has_source else ()
    timing = build_timing(report, defaults)
    people, parts = parse_readers(report.recipients, burst, channels)
    promises = parse_cell(report, "by")
    return GoodRow(
        place,
        report if report.active is True else replace(report, active=True),
        timing,
        sources,
        people,
        values["language"],
        pair_promises(promises, report.by, resolve_times(report)) if promises else (),
        dag_id,
        task_id,
        needs,
        burst,
        parts,
        values["parameters"] or {},
        values,
    )


def _parse_partially(
    place: str, report: Report | str, defaults: Defaults, channels: Mapping[str, Person]
) -> GoodRow | None:
    """Parse enough of a bad row to notify its readers. Return None if it may not be due at all."""
    if isinstance(report, str) or not is_printable_code(report.code):
        return None
    try:
        parse_cell(report, "active")
        timing = build_timing(report, defaults)
    except ValueError:
        return None
    try:
        language = parse_cell(report, "language")
    except ValueError:
        language = ""
    return GoodRow(place, report, timing, (), salvage_readers(report.recipients, channels), language)


def _resolve_needs(report: Report, all_keys: Collection[str] | None) -> tuple[str, ...]:
    """Return the sorted keys of the reports that a row needs.

    :param all_keys: The keys of all rows, including inactive and bad ones. None skips that check.
    """
    codes = {code_key(code): code for code in parse_cell(report, "needs")}
    if code_key(report.code) in codes:
        raise ValueError(f"needs holds the row's own code, {report.code!r}. Take it out.")
    for key, code in codes.items():
        if all_keys is not None and key not in all_keys:
            raise ValueError(
                f"needs: no row has the code {code!r}. Write codes of this list, with commas between "
                f"several. {custom_column_hint('needs')}"
            )
    return tuple(sorted(codes))


def _resolve_sources(value: object, source_keys: Mapping[str, str]) -> tuple[str, ...]:
    sources: set[str] = set()
    for name in split_cell(value, r"[,;+|&\n]", whole=source_keys) or [""]:
        words = [name] if name.casefold() in source_keys else name.split() or [""]
        if not all(word.casefold() in source_keys for word in words):
            raise ValueError(f"source={name!r} is not one of {', '.join(sorted(source_keys.values()))}.")
        sources.update(source_keys[word.casefold()] for word in words)
    return tuple(sorted(sources))


def _check_deadlines(row: GoodRow, deadlines: Mapping[str, DayClock]) -> None:
    """Reject a row that is due after a source's ``until``. An external DAG has its own sensors."""
    due = row.timing.at[-1]
    for key in () if row.dag_id else row.sources:
        if (until := deadlines.get(key)) and not until.days and until.clock < due:
            raise ValueError(
                f"at='{format_clock(due)}' is after until='{until}' of the source {key!r}, so the report "
                f"could not wait. Make it earlier, or until later: '+1 {until}' is on the day after."
            )
