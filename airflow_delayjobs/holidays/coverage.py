"""Compute the last day that holiday lists cover."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import NamedTuple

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
