"""Sets of holidays: lists of dates, published calendars, and their unions and differences.

The fields of each set are its stored format. ``kind`` has no default, because defaults are not stored.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, lru_cache
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, SkipValidation

from airflow_delayjobs.common.text import one_line

LAST_YEAR = 2100
"""The last year of published calendars, and of iCalendar rules that have no end."""
INLINE_LABEL = "listed"
"""The label of dates that are written directly in a DAG file."""
EXPIRY_WARNING_PERIOD = timedelta(days=60)
"""How long before a holiday list ends the warnings start."""
_MAX_OVERLAP = timedelta(days=31)  # Next year's file often repeats this year's last holidays.


class BaseHolidaySet(ABC):
    """An immutable set of named days. Deserializing one takes constant time."""

    @abstractmethod
    def name(self, day: date) -> str | None:
        """Return the holiday's name, which may be empty, or None if the day is not a holiday."""

    @property
    def lists(self) -> list[DateList]:
        return []

    @cached_property
    def coverage_end(self) -> date | None:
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


@dataclass(frozen=True, eq=False)
class ListedHolidays(BaseHolidaySet):
    """An explicit list of dates. They are kept as stored, in ISO format, so loading converts nothing."""

    kind: Literal["dates"]
    label: str
    dates: SkipValidation[dict[str, str]]
    end: str | None = None

    @classmethod
    def from_dates(cls, names: Mapping[date, str], label: str, end: date | None = None) -> ListedHolidays:
        # one_line removes NUL characters, which PostgreSQL rejects in JSON.
        dates = {day.isoformat(): one_line(names[day]) for day in sorted(names)}
        return cls("dates", label, dates, end.isoformat() if end else None)

    def name(self, day: date) -> str | None:
        return self.dates.get(day.isoformat())

    @property
    def lists(self) -> list[DateList]:
        days = sorted(map(date.fromisoformat, self.dates))
        end = date.fromisoformat(self.end) if self.end else None
        return [DateList(days, self.label != INLINE_LABEL, end)] if days else []

    @cached_property
    def last_year(self) -> int:
        return int(max(self.dates, default="0001")[:4])


@dataclass(frozen=True, eq=False)
class PublishedHolidays(BaseHolidaySet):
    """A country's or market's calendar from the ``holidays`` package, computed one year at a time."""

    kind: Literal["country", "market"]
    code: str
    subdiv: str | None

    @property
    def label(self) -> str:
        return f"{self.code}-{self.subdiv}" if self.subdiv else self.code

    def exists(self) -> bool:
        try:
            _load_published_year(self.kind, self.code, self.subdiv, None)
        except NotImplementedError:
            return False
        return True

    def name(self, day: date) -> str | None:
        return _load_published_year(self.kind, self.code, self.subdiv, day.year).get(day)


@lru_cache(maxsize=4096)
def _load_published_year(kind: str, code: str, subdiv: str | None, year: int | None) -> dict[date, str]:
    import holidays

    calendar = holidays.country_holidays if kind == "country" else holidays.financial_holidays
    # With no language, names would follow each machine's locale.
    return dict(calendar(code, subdiv=subdiv, years=year, expand=False, language="en_US"))


@dataclass(frozen=True, eq=False)
class HolidayUnion(BaseHolidaySet):
    """The days that are in any of ``parts``."""

    kind: Literal["union"]
    parts: tuple[HolidaySet, ...]

    @classmethod
    def from_sets(cls, *sets: HolidaySet) -> HolidayUnion:
        """Join sets, flattening those that are unions themselves."""
        parts: list[HolidaySet] = []
        for part in sets:
            parts += part.parts if isinstance(part, HolidayUnion) else [part]
        return cls("union", tuple(parts))

    @property
    def label(self) -> str:
        return " + ".join(dict.fromkeys(part.label for part in self.parts))

    def name(self, day: date) -> str | None:
        names = [name for part in self.parts if (name := part.name(day)) is not None]
        return next(filter(None, names), "") if names else None

    @property
    def lists(self) -> list[DateList]:
        return [date_list for part in self.parts for date_list in part.lists]

    @property
    def last_year(self) -> int:
        return max(part.last_year for part in self.parts)


@dataclass(frozen=True, eq=False)
class HolidayDifference(BaseHolidaySet):
    """The days of the first of ``parts`` that are not in the second."""

    kind: Literal["difference"]
    parts: tuple[HolidaySet, HolidaySet]

    @property
    def label(self) -> str:
        kept, removed = self.parts
        return f"{kept.label} (except {removed.label})"

    def name(self, day: date) -> str | None:
        kept, removed = self.parts
        return kept.name(day) if removed.name(day) is None else None

    @property
    def lists(self) -> list[DateList]:
        return self.parts[0].lists

    @property
    def last_year(self) -> int:
        return self.parts[0].last_year


HolidaySet = Annotated[
    ListedHolidays | PublishedHolidays | HolidayUnion | HolidayDifference, Field(discriminator="kind")
]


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
