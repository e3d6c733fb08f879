"""The public class for a timetable's holidays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from os import PathLike
from typing import Any

from airflow_delayjobs.common.time.dates import parse_date
from airflow_delayjobs.common.time.walltime import to_date
from airflow_delayjobs.scheduling.holidays.sets import (
    INLINE_LABEL,
    BaseHolidaySet,
    HolidayDifference,
    HolidaySet,
    HolidayUnion,
    ListedHolidays,
    PublishedHolidays,
)


class Holidays:
    """A set of named days. Make one with ``country``, ``market``, ``dates`` or ``file``.

    ``a | b`` has the days of both, and ``a - b`` those of ``a`` that are not in ``b``.
    """

    def __init__(self, days: HolidaySet) -> None:
        if not isinstance(days, BaseHolidaySet):
            raise TypeError("Use Holidays.country, Holidays.market, Holidays.dates or Holidays.file.")
        self.days = days

    @classmethod
    def country(cls, code: str, subdiv: str | None = None) -> Holidays:
        """Return a country's public holidays, including the days on which they are observed.

        :param code: An ISO 3166 code, such as "CA".
        :param subdiv: A province, state or region, such as "QC".
        """
        import holidays

        code = str(code).strip().upper()
        if not PublishedHolidays("country", code, None).exists():
            raise ValueError(
                f"Holidays.country does not know {code!r}. Use an ISO code such as 'CA' or 'GB'."
            )
        for spelling in [None] if subdiv is None else [str(subdiv), str(subdiv).strip().upper()]:
            if (days := PublishedHolidays("country", code, spelling)).exists():
                return cls(days)
        supported = ", ".join(holidays.country_holidays(code).subdivisions)
        fix = f"Use one of {supported}." if supported else "It has none: leave subdiv out."
        raise ValueError(f"subdiv={subdiv!r} is not a subdivision of {code}. {fix}")

    @classmethod
    def market(cls, code: str) -> Holidays:
        """Return the days on which a financial market is closed.

        :param code: The market's code, such as "NYSE".
        """
        import holidays

        if (days := PublishedHolidays("market", str(code).strip().upper(), None)).exists():
            return cls(days)
        supported = ", ".join(sorted(holidays.list_supported_financial()))
        raise ValueError(f"Holidays.market does not know {code!r}. Use one of {supported}.")

    @classmethod
    def dates(cls, dates: Iterable[date | str] | Mapping[date | str, str]) -> Holidays:
        """Return a set of the given dates.

        :param dates: Dates or strings such as "2027-12-24", or a dict that maps them to names.
        """
        if isinstance(dates, str | date):
            dates = [dates]
        named = dates if isinstance(dates, Mapping) else dict.fromkeys(dates, "")
        return cls(
            ListedHolidays.from_dates(
                {_to_date(day, "dates"): str(name or "") for day, name in named.items()}, INLINE_LABEL
            )
        )

    @classmethod
    def file(
        cls,
        path: str | PathLike[str],
        encoding: str | None = None,
        date_order: str | None = None,
        *,
        date_column: str | int | None = None,
        end_column: str | int | None = None,
        keep: Callable[[dict[Any, str]], object] | None = None,
    ) -> Holidays:
        """Read the dates in a WebFOCUS holiday file, a CSV or Excel list, or an iCalendar file.

        :param path: If relative, it is taken from the DAG file's folder.
        :param encoding: A text file's encoding, such as "cp1252"; detected by default.
        :param date_order: "dmy" or "mdy", for a file whose dates can all be read both ways.
        :param date_column: The heading of the column that holds the dates, or its number from 1.
        :param end_column: Likewise for each row's last day. It is included, unless its time is midnight. An
            empty cell means a single day.
        :param keep: Returns whether a row is a holiday: ``lambda row: row["day_off"] == "1"``. It gets each
            cell as text, by heading or number. For an iCalendar event it gets ``{"name": ...}``.
        """
        from airflow_delayjobs.common.sdk.dag_folder import from_dag_folder
        from airflow_delayjobs.scheduling.holidays.loader import read_holiday_file

        resolved = from_dag_folder(path)
        days = read_holiday_file(resolved, encoding, date_order, date_column, end_column, keep)
        return cls(ListedHolidays.from_dates(days, resolved.name, days.end))

    def between(self, first: date | str, last: date | str) -> dict[date, str]:
        """Return the holidays in a date range, in order, with their names.

        :param first: The first day, included.
        :param last: The last day, included.
        """
        return self.days.between(_to_date(first, "first"), _to_date(last, "last"))

    def __contains__(self, day: date | str) -> bool:
        return self.days.name(_to_date(day, "day")) is not None

    def __or__(self, other: Holidays) -> Holidays:
        if not isinstance(other, Holidays):
            return NotImplemented
        return Holidays(HolidayUnion.from_sets(self.days, other.days))

    def __sub__(self, other: Holidays) -> Holidays:
        if not isinstance(other, Holidays):
            return NotImplemented
        return Holidays(HolidayDifference("difference", (self.days, other.days)))

    def __repr__(self) -> str:
        return f"<Holidays: {self.days.label}>"


def _to_date(value: date | str, argument: str) -> date:
    return to_date(value) if isinstance(value, date) else parse_date(value, argument)
