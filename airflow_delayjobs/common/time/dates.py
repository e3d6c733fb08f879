"""Parse dates as people write them, with or without a time of day."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime, time
from typing import NamedTuple

from airflow_delayjobs.common.time.date_words import is_weekday, month_number, weekday_numbers
from airflow_delayjobs.common.time.walltime import parse_clock, to_date

FIRST_YEAR, LAST_YEAR = 1900, 2199
"""The years that a holiday file may hold."""

WORD = r"[^\W\d_]{2,20}"
GAP = r"[-/., ]{1,3}"
_MARK = r" ?[-/.] ?"
DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|[oº°])?"
NAME = rf"(?P<name>{WORD})"
OF = r"(?:(?:of|del?) )?"
_TIME = r"(?:[T ,]{1,2}(?P<time>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m\b)?)(?:Z| ?UTC|[-+]\d\d:?\d\d)?)?"
_END = r"(?![^\W_]|[-/.]\d)"
SPELLINGS = [
    re.compile(r"(?<![^\W_])" + spelling + "(?P<date_end>)" + _TIME + _END, re.IGNORECASE)
    for spelling in (
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?:\.0\b)?",
        rf"(?P<year>\d{{4}}){_MARK}(?P<month>\d\d?){_MARK}(?P<day>\d\d?)",
        r"(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일]",
        rf"(?P<first>\d\d?){_MARK}(?P<second>\d\d?){_MARK}(?P<year>\d{{4}}|\d\d)",
        rf"{DAY}(?:{GAP})?{OF}{NAME}(?:{GAP})?{OF}(?P<year>\d{{4}}|\d\d)",
        rf"{NAME}{GAP}{DAY}{GAP}(?P<year>\d{{4}})",
        rf"(?P<year>\d{{4}}){GAP}{NAME}{GAP}{DAY}",
    )
]
LEADING_WORD = re.compile(rf"({WORD}(?:-feira)?)[., ]+(?:(?:den|the|le) )?", re.IGNORECASE)
_NORMALIZED_CHARACTERS = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], ord("-")),
    **dict.fromkeys([0, 0x200B, 0x200E, 0x200F, 0xFEFF]),
}


class AmbiguousDateError(ValueError):
    """A text can be read as more than one date."""


class DateParts(NamedTuple):
    """A date's numbers, not yet checked. If ``either_order``, ``month`` and ``day`` may be swapped."""

    year: int
    month: int
    day: int
    either_order: bool = False
    short_year: bool = False
    rest: str = ""
    """The text after the date."""
    midnight: bool = False
    """Whether it has a time, and that time is 00:00."""
    weekday: str = ""
    """The weekday's name before the date."""
    tail: str = ""
    """Like ``rest``, but with the time."""

    def same_day(self, other: DateParts) -> bool:
        swapped = self.either_order != other.either_order and self[:3] == (other.year, other.day, other.month)
        return self[:3] == other[:3] or swapped

    @property
    def order(self) -> str:
        """Return "dmy" or "mdy" if a number above 12 shows which comes first, else ""."""
        if not self.either_order or (self.month > 12) == (self.day > 12):
            return ""
        return "dmy" if self.month > 12 else "mdy"

    def candidate_dates(self, order: str = "") -> list[date]:
        """List the real dates that these numbers may mean. ``order`` decides between several."""
        if self.short_year and self.year < 2000:  # 99 may be 1999, 2099 or the 9999 that means "never".
            return []
        numbers = {"mdy": (self.year, self.month, self.day)}
        if self.either_order:
            numbers["dmy"] = (self.year, self.day, self.month)
        if self.either_order and self.short_year:
            numbers["ymd"] = (2000 + self.month, self.day, self.year % 100)
        days = {}
        for name, (year, month, day) in numbers.items():
            with suppress(ValueError):
                days[name] = date(year, month, day)
        candidates = {days[order]} if order in days else set(days.values())
        return sorted(
            day for day in candidates if not self.weekday or day.weekday() in weekday_numbers(self.weekday)
        )

    def as_date(self, order: str) -> date | None:
        swapped = self.either_order and order == "dmy"
        month, day = (self.day, self.month) if swapped else (self.month, self.day)
        try:
            return date(self.year, month, day) if FIRST_YEAR <= self.year <= LAST_YEAR else None
        except ValueError:
            return None


def parse_date(value: object, argument: str, order: str = "") -> date:
    """Parse a whole day. A database may add the time at which that day begins or ends."""
    parsed = parse_date_or_datetime(value, argument, order)
    if isinstance(parsed, datetime) and (parsed.tzinfo or time.min < parsed.time() < time(23, 59, 59)):
        raise ValueError(f"{argument}={value!r} is not a date alone. Write '{to_date(parsed)}'.")
    return to_date(parsed)


def parse_datetime(value: object, argument: str) -> datetime:
    """Parse a date and time. A date alone means its midnight."""
    parsed = parse_date_or_datetime(value, argument)
    return parsed if isinstance(parsed, datetime) else datetime.combine(parsed, time.min)


def parse_date_or_datetime(value: object, argument: str, order: str = "") -> date:
    """Parse a date, or a datetime if a time follows it.

    :param order: "dmy" or "mdy", to decide a date such as 01/02/2027, which is otherwise rejected.
    """
    if isinstance(value, date):
        return value if isinstance(value, datetime) else to_date(value)
    text = re.sub(r"(?<=\d)[Tt](?=\d)", " ", normalize(value))
    text = re.sub(r"^(\d+),? (\d\d?),? (\d+)\b", r"\1-\2-\3", text)
    parts = parse_leading_date(text)
    days = parts.candidate_dates(order) if parts else []
    if len(days) > 1:
        raise AmbiguousDateError(
            f"{argument}={value!r} may be {' or '.join(map(str, days))}. Write one of those."
        )
    if parts and days:
        if not parts.tail:
            return days[0]
        with suppress(ValueError):
            return datetime.combine(days[0], parse_clock(parts.tail, argument))
        if ":" in parts.tail[:3]:
            with suppress(ValueError):  # It may have an offset, or a fraction of a second.
                return datetime.combine(days[0], time.fromisoformat(parts.tail.upper()))
    # ISO 8601 also has week dates, and times without colons.
    for kind in (date, datetime):
        with suppress(ValueError):
            return kind.fromisoformat(text.upper())
    raise ValueError(f"{argument}={value!r} is not a date. Write it like '2027-03-01'.")


def parse_leading_date(cell: object) -> DateParts | None:
    """Parse the date at the start of a cell. A weekday may precede it, and a time may follow it."""
    if isinstance(cell, date):
        midnight = isinstance(cell, datetime) and is_midnight(cell.time())
        return DateParts(cell.year, cell.month, cell.day, midnight=midnight)
    text = normalize(cell)
    if not re.search(r"\d", text):
        return None
    if parts := _match_date(text):
        return parts
    word = LEADING_WORD.match(text)
    if word and (parts := _match_date(text[word.end() :])) and is_weekday(word[1]):
        return parts._replace(weekday=word[1])
    return None


def is_midnight(cell: object) -> bool:
    try:
        return parse_clock(cell if isinstance(cell, time) else normalize(cell), "time") == time.min
    except ValueError:
        return False


def _match_date(text: str) -> DateParts | None:
    for spelling in SPELLINGS:
        if (match := spelling.match(text)) and (parts := parts_from_match(match)):
            rest = text[match.end() :].strip().lstrip(".,;:|- ")
            return parts._replace(rest=rest, tail=text[match.end("date_end") :].lstrip("., "))
    return None


def parts_from_match(match: re.Match[str]) -> DateParts | None:
    groups = match.groupdict()
    month = month_number(groups["name"]) if "name" in groups else int(groups.get("month") or groups["first"])
    if month is None:
        return None
    year, short = int(groups["year"]), len(groups["year"]) == 2
    year += (2000 if year < 69 else 1900) if short else 0
    day, midnight = (
        int(groups.get("day") or groups["second"]),
        bool(groups["time"] and is_midnight(groups["time"])),
    )
    return DateParts(year, month, day, "first" in groups, short, midnight=midnight)


def normalize(cell: object) -> str:
    """Normalize full-width digits, typographic dashes and spaces, and remove Excel's text markers."""
    text = str(cell).translate(_NORMALIZED_CHARACTERS)
    return " ".join(re.sub(r"""^'|^="(.*)"$""", r"\1", text).split())
