"""Sets of holidays: lists of dates, published calendars, and their unions and differences.

Compute the last day that holiday lists cover.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from airflow_delayjobs.common.text import one_line

LAST_YEAR = 2100
"""The last year of published calendars, and of iCalendar rules that have no end."""
INLINE_LABEL = "listed"
"""The label of dates that are written directly in a DAG file."""


class HolidaySet(ABC):
    """An immutable set of named days. Deserializing one takes constant time."""

    label: str

    @abstractmethod
    def name(self, day: date) -> str | None:
        """Return the holiday's name, which may be empty, or None if the day is not a holiday."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    @property
    def lists(self) -> list[DateList]:
        return []

    @cached_property
    def end(self) -> date | None:
        """Return the last day that the set's lists cover, or None if it has no list."""
        return find_coverage_end(self.lists)

    @property
    def last_year(self) -> int:
        """Return a year after which the set has no holidays."""
        return LAST_YEAR

    def between(self, first: date, last: date) -> dict[date, str]:
        final = min(last, date(self.last_year, 12, 31))
        days = map(date.fromordinal, range(first.toordinal(), final.toordinal() + 1))
        return {day: name for day in days if (name := self.name(day)) is not None}


class ListedHolidays(HolidaySet):
    """An explicit list of dates. They are kept as stored, in ISO format, so loading converts nothing."""

    def __init__(self, names: Mapping[str, str], label: str, end: str | None = None) -> None:
        self._names, self.label, self._end = names, label, end

    @classmethod
    def from_dates(cls, names: Mapping[date, str], label: str, end: date | None = None) -> ListedHolidays:
        # one_line removes NUL characters, which PostgreSQL rejects in JSON.
        return cls(
            {day.isoformat(): one_line(names[day]) for day in sorted(names)},
            label,
            end.isoformat() if end else None,
        )

    def name(self, day: date) -> str | None:
        return self._names.get(day.isoformat())

    def to_json(self) -> dict[str, Any]:
        end = {"end": self._end} if self._end else {}
        return {"kind": "dates", "label": self.label, "dates": dict(self._names), **end}

    @property
    def lists(self) -> list[DateList]:
        days = sorted(map(date.fromisoformat, self._names))
        end = date.fromisoformat(self._end) if self._end else None
        return [DateList(days, self.label != INLINE_LABEL, end)] if days else []

    @cached_property
    def last_year(self) -> int:
        return int(max(self._names, default="0001")[:4])


class PublishedHolidays(HolidaySet):
    """A country's or market's calendar from the ``holidays`` package, computed one year at a time."""

    def __init__(self, kind: str, code: str, subdiv: str | None) -> None:
        self._key = kind, code, subdiv
        self.label = f"{code}-{subdiv}" if subdiv else code

    def exists(self) -> bool:
        try:
            _load_published_year(*self._key, None)
        except NotImplementedError:
            return False
        return True

    def name(self, day: date) -> str | None:
        return _load_published_year(*self._key, day.year).get(day)

    def to_json(self) -> dict[str, Any]:
        return dict(zip(("kind", "code", "subdiv"), self._key, strict=True))


@lru_cache(maxsize=4096)
def _load_published_year(kind: str, code: str, subdiv: str | None, year: int | None) -> dict[date, str]:
    import holidays

    calendar = holidays.country_holidays if kind == "country" else holidays.financial_holidays
    # With no language, names would follow each machine's locale.
    return dict(calendar(code, subdiv=subdiv, years=year, expand=False, language="en_US"))


class HolidayUnion(HolidaySet):
    def __init__(self, *parts: HolidaySet) -> None:
        self._parts: list[HolidaySet] = []
        for part in parts:
            self._parts += part._parts if isinstance(part, HolidayUnion) else [part]
        self.label = " + ".join(dict.fromkeys(part.label for part in self._parts))

    def name(self, day: date) -> str | None:
        names = [name for part in self._parts if (name := part.name(day)) is not None]
        return next(filter(None, names), "") if names else None

    def to_json(self) -> dict[str, Any]:
        return {"kind": "union", "parts": [part.to_json() for part in self._parts]}

    @property
    def lists(self) -> list[DateList]:
        return [date_list for part in self._parts for date_list in part.lists]

    @property
    def last_year(self) -> int:
        return max(part.last_year for part in self._parts)


class HolidayDifference(HolidaySet):
    def __init__(self, kept: HolidaySet, removed: HolidaySet) -> None:
        self._kept, self._removed = kept, removed
        self.label = f"{kept.label} (except {removed.label})"

    def name(self, day: date) -> str | None:
        return self._kept.name(day) if self._removed.name(day) is None else None

    def to_json(self) -> dict[str, Any]:
        return {"kind": "difference", "parts": [self._kept.to_json(), self._removed.to_json()]}

    @property
    def lists(self) -> list[DateList]:
        return self._kept.lists

    @property
    def last_year(self) -> int:
        return self._kept.last_year


def holidays_from_json(data: Mapping[str, Any]) -> HolidaySet:
    match data["kind"]:
        case "dates":
            return ListedHolidays(data["dates"], data["label"], data.get("end"))
        case "union":
            return HolidayUnion(*map(holidays_from_json, data["parts"]))
        case "difference":
            return HolidayDifference(*map(holidays_from_json, data["parts"]))
    return PublishedHolidays(data["kind"], data["code"], data["subdiv"])


EXPIRY_WARNING_PERIOD = timedelta(days=60)
"""How long before a holiday list ends the warnings start."""
_MAX_OVERLAP = timedelta(days=31)  # Next year's file often repeats this year's last holidays.


class DateList(NamedTuple):
    """The dates of one holiday list.

    :param days: Sorted, and never empty.
    :param end: The last day covered, if the file determines it. Otherwise it is inferred from ``days``.
    """

    days: Sequence[date]
    is_file: bool
    end: date | None = None


def find_coverage_end(lists: Iterable[DateList]) -> date | None:
    """Return the last day that the lists cover.

    Consecutive lists are joined first. The result is the earliest end of a list that includes a file or, if
    there is no file, the latest end of any list.
    """
    joined: list[DateList] = []
    for item in sorted(lists, key=lambda item: item.days[0]):
        for index, earlier in enumerate(joined):
            if earlier.days[-1] - item.days[0] <= _MAX_OVERLAP and earlier.days[-1] < item.days[-1]:
                days = sorted([*earlier.days, *item.days])
                joined[index] = DateList(days, earlier.is_file or item.is_file, item.end)
                break
        else:
            joined.append(item)
    ends = [(item.end or _infer_end(item.days), item.is_file) for item in joined]
    files = [end for end, is_file in ends if is_file]
    return min(files) if files else max((end for end, _ in ends), default=None)


def _infer_end(days: Sequence[date]) -> date:
    """Infer where a list ends: with its last reasonably complete year, or where its final year stops."""
    months: dict[int, set[int]] = {}
    for day in days:
        months.setdefault(day.year, set()).add(day.month)
    years = list(months)
    while any(2 * len(months[years[-1]]) < len(months[year]) for year in years[-6:-1]):
        years.pop()
    year = years[-1]
    if next_year_months := months.get(year + 1):
        gap = min(months[year] - next_year_months, default=13)
        return max([date(year, 12, 31), *(day for day in days if (day.year, day.month) < (year + 1, gap))])
    # A movable feast can come a month earlier than it did the year before.
    if max(months.get(year - 1, [0])) > max(months[year]) + 1:
        return max(day for day in days if day.year == year)
    return date(year, 12, 31)
