"""The rows of a report catalog, and what makes one bad."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.common.time.walltime import DayClock, format_clock
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.report_list.columns.dates import legible_date
from airflow_delayjobs.report_list.columns.dependencies import find_cycles, parse_needs
from airflow_delayjobs.report_list.columns.recipients import legible_readers, parse_readers
from airflow_delayjobs.report_list.columns.table import parse_cell, parse_cells
from airflow_delayjobs.report_list.columns.times import parse_by
from airflow_delayjobs.report_list.report import Report as Report
from airflow_delayjobs.report_list.report import if_not_ours, is_given, items_of
from airflow_delayjobs.report_list.schedule import Defaults, times_of, timing_of
from airflow_delayjobs.report_list.schedule_key import Timing

MAX_REPORTS = 10_000
OWN_TASKS = ("wait__", "delay__", "ending__", "owner_delay__", "owner_ending__")
"""How the ids of the catalog's own tasks start."""

STATES = {
    **dict.fromkeys(("active", "enabled", "live", "in use", "production", "in production"), True),
    **dict.fromkeys(("inactive", "disabled", "retired", "paused", "suspended", "on hold", "stopped"), False),
    **dict.fromkeys(
        ("obsolete", "archived", "cancelled", "canceled", "discontinued", "decommissioned"), False
    ),
    **dict.fromkeys(("deleted", "removed", "expired", "deactivated"), False),
}
SWITCH = {
    **dict.fromkeys(("", "1", "y", "yes", "t", "true", "on"), True),
    **dict.fromkeys(("0", "n", "no", "f", "false", "off"), False),
    **STATES,
}

_TASK_ID = re.compile(r"(?!.*\.\.)[\w.-]{1,200}")
_CODE = re.compile(r"(?=.*[^\W_])[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,200}")


class Unreadable(str):
    """What is wrong with a line that gives no report, and its ``code`` if that much can be read."""

    code: str = ""

    @classmethod
    def of(cls, fault: str, code: str) -> Unreadable:
        unreadable = cls(fault)
        unreadable.code = code
        return unreadable


Rows = Sequence[tuple[str, Report | str]]
"""Each row's place, and its report or what is wrong with it."""


@dataclass(frozen=True)
class BadRow:
    """A row that makes no report.

    :param code: Empty where the row could not be read far enough to have one.
    :param readable: Its times and such readers as can be read, if it is known when it would be due.
    :param end: Its last day, if it has one that can be read.
    """

    code: str
    problem: str
    name: str = ""
    readable: GoodRow | None = None
    end: date | None = None
    place: str = ""

    @classmethod
    def of(cls, place: str, report: Report | str, error: object, readable: GoodRow | None = None) -> BadRow:
        code = str(report.code) if isinstance(report, Report | Unreadable) else ""
        name = one_line(str(report.name or "")) if isinstance(report, Report) else ""
        end = legible_date(report.end) if isinstance(report, Report) else None
        return cls(code, one_line(f"{place}: {error}")[:500], name or one_line(code), readable, end, place)


@dataclass(frozen=True)
class GoodRow:
    """A row that is active and has passed every check. Its texts are empty where the row gives none."""

    place: str
    report: Report
    timing: Timing
    sources: tuple[str, ...]
    people: tuple[Person, ...]
    language: str = ""
    promised: tuple[DayClock, ...] = ()
    """Empty, or one for each of ``timing.at``, in the row's zone."""
    dag_id: str = ""
    task_id: str = ""
    """In the DAG ``dag_id``."""
    needs: tuple[str, ...] = ()
    """The ``code_key`` of each report that must go first, sorted."""
    burst: str = ""
    parts: dict[str, list[Person]] = field(default_factory=dict)
    """With ``burst``, the mail readers of each value. Those of "*" get all rows."""
    parameters: dict[str, int | float | str] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    """By name, the value of each column that has a parser in ``COLUMNS``, or "" for an empty cell."""

    @property
    def own_task_id(self) -> str:
        """The id of the task that the catalog makes for this report."""
        return own_task_id(self.report.code)

    @property
    def arrives_by_mail(self) -> bool:
        return (self.report.delivery or "").strip().lower() in ("email", "e-mail")


def check_size(rows: int) -> None:
    if rows > MAX_REPORTS:
        raise ValueError(f"The catalog has {rows:,} rows, and the limit is {MAX_REPORTS:,}. Split it.")


def own_task_id(code: str) -> str:
    """The code itself where Airflow allows it. Otherwise a hash keeps ``RPT 001`` apart from ``RPT/001``."""
    if _TASK_ID.fullmatch(code):
        return code
    stem = "_".join(re.findall(r"[^\W_]+", code))[:100]
    return f"{stem}_{hashlib.sha256(one_line(code).casefold().encode()).hexdigest()[:8]}"


def is_code_of(task_id: str, code: str) -> bool:
    """Codes that differ only in case are the same."""
    return own_task_id(code).casefold() == task_id.casefold()


def code_key(code: object) -> str:
    """What a report is known by, in ``needs`` and in the book."""
    return own_task_id(str(code)).casefold()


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
    """The good rows that are active, and the bad ones. No two good rows have one code or one task id.

    :param rows: Each row's place, and its report or what is wrong with it.
    :param on_holiday: The catalog's, like ``timezone``. A catalog without one has no holidays.
    :param deadlines: The ``until`` of each source that has one, by its key.
    :param channels: By name, in lower case.
    :param calendars: The names that ``days`` may hold.
    :param is_whole_list: If not, the codes in ``needs`` are taken on trust.
    """
    rows, channels = list(rows), channels or {}
    spelling = {source.casefold(): source for source in sources}
    defaults = Defaults(on_holiday, timezone, has_holidays and on_holiday is not None, calendars)
    known = {code_key(getattr(report, "code", "")) for _, report in rows} if is_whole_list else None
    entries: dict[str, GoodRow] = {}
    problems = []
    for place, report in rows:
        try:
            if isinstance(report, str):
                raise ValueError(report)
            if not is_active(report):
                continue
            entry = _good_row(place, report, spelling, defaults, channels, known)
            _check_deadlines(entry, deadlines or {})
            if (first := entries.setdefault(code_key(report.code), entry)) is not entry:
                raise ValueError(f"the code {report.code!r} is already that of {first.place}.")
        except ValueError as error:
            readable = _as_far_as_readable(place, report, defaults, channels)
            problems.append(BadRow.of(place, report, error, readable))
    for cycle in find_cycles({key: entry.needs for key, entry in entries.items() if entry.needs}):
        members = [entries.pop(key) for key in cycle]
        codes = ", ".join(member.report.code for member in members[:10])
        why = f"needs forms a cycle: {codes} wait for each other. Take one of them out of a row's needs."
        for member in members:
            readable = _as_far_as_readable(member.place, member.report, defaults, channels)
            problems.append(BadRow.of(member.place, member.report, why, readable))
    return list(entries.values()), problems


def _good_row(
    place: str,
    report: Report,
    spelling: Mapping[str, str],
    defaults: Defaults,
    channels: Mapping[str, Person],
    known: Collection[str] | None,
) -> GoodRow:
    _check_names(report)
    values = parse_cells(report)
    dag_id, task_id, burst = values["dag_id"], values["task_id"], values["burst"]
    if task_id and not dag_id:
        raise ValueError(f"task_id={task_id!r} needs the dag_id of the DAG that has this task.")
    needs = _needs(report, known)
    has_source = is_given(report.source) or not (dag_id or needs)
    sources = _sources(report.source, spelling) if has_source else ()
    timing = timing_of(report, defaults)
    people, parts = parse_readers(report.recipients, burst, channels)
    return GoodRow(
        place,
        report if report.active is True else replace(report, active=True),
        timing,
        sources,
        people,
        values["language"],
        parse_by(report.by, times_of(report)) if is_given(report.by) else (),
        dag_id,
        task_id,
        needs,
        burst,
        parts,
        values["parameters"] or {},
        values,
    )


def _as_far_as_readable(
    place: str, report: Report | str, defaults: Defaults, channels: Mapping[str, Person]
) -> GoodRow | None:
    """Enough of a bad row to tell its readers that it is not coming. None if it may not be due at all."""
    if isinstance(report, str) or not (isinstance(report.code, str) and _CODE.fullmatch(report.code)):
        return None
    try:
        is_active(report)
        timing = timing_of(report, defaults)
    except ValueError:
        return None
    try:
        language = parse_cell(report, "language")
    except ValueError:
        language = ""
    return GoodRow(place, report, timing, (), legible_readers(report.recipients, channels), language)


def _needs(report: Report, known: Collection[str] | None) -> tuple[str, ...]:
    """:param known: The keys of all rows, also of those that are switched off or bad."""
    codes = {code_key(code): code for code in parse_needs(report.needs)}
    if code_key(report.code) in codes:
        raise ValueError(f"needs holds the row's own code, {report.code!r}. Take it out.")
    for key, code in codes.items():
        if known is not None and key not in known:
            raise ValueError(
                f"needs: no row has the code {code!r}. Write codes of this list, with commas between "
                f"several. {if_not_ours('needs')}"
            )
    return tuple(sorted(codes))


def is_active(report: Report) -> bool:
    if (active := SWITCH.get(str(report.active).strip().lower())) is None:
        raise ValueError(f"active={report.active!r} must be yes or no.")
    return active


def _check_names(report: Report) -> None:
    if not (
        isinstance(report.code, str) and (_TASK_ID.fullmatch(report.code) or _CODE.fullmatch(report.code))
    ):
        raise ValueError(
            f"code={report.code!r} must be text on one line, up to 200 characters, with a letter or digit."
        )
    if own_task_id(report.code).startswith(OWN_TASKS):
        raise ValueError(f"code={report.code!r} starts like one of the catalog's own tasks. Rename it.")
    if not (isinstance(report.name, str) and one_line(report.name)):
        raise ValueError(f"the report {report.code!r} has no name.")


def _sources(value: object, spelling: Mapping[str, str]) -> tuple[str, ...]:
    sources: set[str] = set()
    for name in items_of(value, r"[,;+|&\n]", whole=spelling) or [""]:
        words = [name] if name.casefold() in spelling else name.split() or [""]
        if not all(word.casefold() in spelling for word in words):
            raise ValueError(f"source={name!r} is not one of {', '.join(sorted(spelling.values()))}.")
        sources.update(spelling[word.casefold()] for word in words)
    return tuple(sorted(sources))


def _check_deadlines(entry: GoodRow, deadlines: Mapping[str, DayClock]) -> None:
    """A watched DAG waits by its own sensors, so no source's ``until`` binds it."""
    due = entry.timing.at[-1]
    for key in () if entry.dag_id else entry.sources:
        if (until := deadlines.get(key)) and not until.days and until.clock < due:
            raise ValueError(
                f"at='{format_clock(due)}' is after until='{until}' of the source {key!r}, so the report "
                f"could not wait. Make it earlier, or until later: '+1 {until}' is on the day after."
            )
