"""The rows of a report catalog, and what makes one bad."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import time

from airflow_delayjobs.catalog.timing import Timing
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.common.walltime import parse_clock
from airflow_delayjobs.schedules.values import parse_on_holiday, parse_weekdays
from airflow_delayjobs.sending.people import Person, parse_people

MAX_REPORTS = 10_000
OWN_TASKS = ("wait__", "delay__", "ending__", "owner_delay__", "owner_ending__")
"""How the ids of the catalog's own tasks start."""

_CODE = re.compile(r"(?!.*\.\.)[\w.-]{1,200}")
_SWITCH = {
    **dict.fromkeys(("", "1", "y", "yes", "t", "true", "on", "active"), True),
    **dict.fromkeys(("0", "n", "no", "f", "false", "off", "inactive"), False),
}


@dataclass(frozen=True)
class Report:
    """One row of a catalog.

    :param code: The id of the report's task.
    :param name: What readers call it.
    :param source: The key in ``sources`` of what it waits for, or several.
    :param at: When it is due: a time of day, or several.
    :param days: Weekdays, such as "mon-fri". Every day by default.
    :param on_holiday: Where it differs from the catalog's.
    :param delivery: "email" if the report reaches its readers by mail, so that they need no "ready".
    :param recipients: Who is told when it is late.
    :param active: False leaves it out.
    :param extra: The row's other columns, as text, by their headings.
    """

    code: str
    name: str
    source: str | Sequence[str]
    at: str | time | Sequence[str | time]
    days: str | Sequence[str] | None = None
    on_holiday: str | None = None
    delivery: str | None = None
    recipients: str | Sequence[str] | None = None
    active: bool | str = True
    extra: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class BadRow:
    """``code`` is empty where the row could not be read far enough to have one."""

    code: str
    problem: str

    @classmethod
    def of(cls, place: str, report: Report | str, error: object) -> BadRow:
        code = str(report.code) if isinstance(report, Report) else ""
        return cls(code, one_line(f"{place}: {error}")[:500])


@dataclass(frozen=True)
class GoodRow:
    """A good row."""

    place: str
    report: Report
    timing: Timing
    sources: tuple[str, ...]
    people: tuple[Person, ...]

    @property
    def arrives_by_mail(self) -> bool:
        return (self.report.delivery or "").strip().lower() in ("email", "e-mail")


def check_reports(
    rows: Iterable[tuple[str, Report | str]], sources: Collection[str], on_holiday: str | None
) -> tuple[list[GoodRow], list[BadRow]]:
    """The good rows that are active, and the bad ones.

    :param rows: Each row's place, and its report or what is wrong with it.
    """
    spelling = {source.casefold(): source for source in sources}
    entries: dict[str, GoodRow] = {}
    problems = []
    for place, report in rows:
        try:
            if isinstance(report, str):
                raise ValueError(report)
            if not _is_active(report):
                continue
            entry = _check(place, report, spelling, on_holiday)
            if (first := entries.setdefault(report.code.casefold(), entry)) is not entry:
                raise ValueError(f"the code {report.code!r} is already that of {first.place}.")
        except ValueError as error:
            problems.append(BadRow.of(place, report, error))
    return list(entries.values()), problems


def _is_active(report: Report) -> bool:
    if (active := _SWITCH.get(str(report.active).strip().lower())) is None:
        raise ValueError(f"active={report.active!r} must be yes or no.")
    return active


def _check(place: str, report: Report, spelling: Mapping[str, str], on_holiday: str | None) -> GoodRow:
    if not (isinstance(report.code, str) and _CODE.fullmatch(report.code)):
        raise ValueError(f"code={report.code!r} must be text of letters, digits, '-', '_' and '.' alone.")
    if report.code.startswith(OWN_TASKS):
        raise ValueError(f"code={report.code!r} starts like one of the catalog's own tasks. Rename it.")
    if not (isinstance(report.name, str) and one_line(report.name)):
        raise ValueError(f"the report {report.code!r} has no name.")
    sources: set[str] = set()
    for name in _items(report.source, r"[,;+|&\n]", whole=spelling) or [""]:
        words = [name] if name.casefold() in spelling else name.split() or [""]
        if not all(word.casefold() in spelling for word in words):
            raise ValueError(f"source={name!r} is not one of {', '.join(sorted(spelling.values()))}.")
        sources.update(spelling[word.casefold()] for word in words)
    clocks = [report.at] if isinstance(report.at, time) else _items(report.at, r"[,;\n]") or [""]
    policy = parse_on_holiday(report.on_holiday) if report.on_holiday else ""
    timing = Timing(
        tuple(sorted({parse_clock(clock, "at") for clock in clocks})),
        parse_weekdays(report.days or "daily", "days"),
        "" if policy == on_holiday else policy,
    )
    people = parse_people("\n".join(_items(report.recipients or "", r"\n")), "recipients")
    return GoodRow(place, replace(report, active=True), timing, tuple(sorted(sources)), tuple(people))


def _items(value: object, separators: str, whole: Collection[str] = ()) -> list[str]:
    if isinstance(value, list | tuple | set | frozenset):
        texts = [str(item) for item in value]
    else:
        texts = [str(value)] if str(value).casefold() in whole else re.split(separators, str(value))
    return [text.strip() for text in texts if text.strip()]
