"""A row's days, as people type them."""

from __future__ import annotations

import re
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from airflow_delayjobs.scheduling.parsing import items, parse_positions, parse_weekdays

EVERY_DAY = tuple(range(7))
MON_TO_FRI = tuple(range(5))
MONTHLY_WORDS = r"monthly|(?:every|each|once a) month|mensuel(?:le)?|monatlich|mensual"

_BUSINESS_DAY = r"(?:business|working|work) ?days?"
_FILLER = re.compile(r"\b(?:every|each|on|the|only)\b|[()]")
_MONTH = re.compile(r"\b(?:(?:of|in) month|monthly)\b")
_IN_QUARTER = re.compile(
    r"(?:quarterly\W+)?(?:(?P<day>.+) (?:of|in) quarter|quarter[ -]?(?P<edge>start|end))"
)
_QUARTER_EDGES = {"start": "first day", "beginning": "first day", "end": "last day"}
_EACH = {"day": "daily", "week": "weekly", "month": "monthly"}
_PLACES = {"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5, "last": -1}
_PLACE = rf"(?:\d\d?(?:st|nd|rd|th)|{'|'.join(_PLACES)})"
_IN_MONTH = re.compile(rf"(?P<places>{_PLACE}(?:(?: ?[,;&] ?|,? and ){_PLACE})*)(?: (?P<kind>[a-z ]+))?")
_INITIALS = {"m": "mon", "w": "wed", "f": "fri"}
# Sunday is -1 where it starts the week.
_LETTERS = {
    "mo": (0,),
    "tu": (1,),
    "we": (2,),
    "th": (3,),
    "fr": (4,),
    "sa": (5,),
    "su": (-1, 6),
    "m": (0,),
    "t": (1, 3),
    "w": (2,),
    "r": (3,),
    "f": (4,),
    "s": (-1, 5, 6),
}
_LETTER = "|".join(_LETTERS)
_NAMED_PERIODS = {
    "fortnightly|(?:every|once a) fortnight": "every 2 weeks",
    "quarterly|(?:every|each|once a) quarter|trimestriel(?:le)?|trimestral|vierteljährlich": "every 3 months",
    "half[ -]?yearly|semi[ -]?annual(?:ly)?|semestriel(?:le)?|semestral|halbjährlich": "every 6 months",
    "yearly|annual(?:ly)?|(?:every|each|once a) year|annuel(?:le)?|anual|jährlich": "every 12 months",
    "every (?:1|one) years?": "every 12 months",
}
_COUNTS = {"other": 2, "two": 2, "three": 3, "four": 4, "six": 6}
_PERIOD = re.compile(rf"\bevery ([2-9]|[1-9]\d|{'|'.join(_COUNTS)}) (day|week|month|year)s?\b")


class Period(NamedTuple):
    """One day, week or month in every ``length`` of them."""

    length: int
    unit: str

    def __str__(self) -> str:
        return f"{self.length} {self.unit}{'' if self.length == 1 else 's'}"


MONTHLY = Period(1, "month")


class Days(NamedTuple):
    """Every rule that is set must hold. Monday is 0, and -1 is the last of a month."""

    weekdays: tuple[int, ...] = EVERY_DAY
    monthdays: tuple[int, ...] = ()
    business_days: tuple[int, ...] = ()
    never_on_holidays: bool = False
    period: Period | None = None
    months: tuple[int, ...] = ()
    """The months of a day of the calendar quarter. The row's own ``months`` replace them."""


def in_plain_words(text: str) -> str:
    """As schedulers export it: "Nightly" and "Every 1 day(s)" are "daily"."""
    text = " ".join(text.lower().replace("(s)", "s").split())
    text = re.sub(r"\bnightly|every night", "daily", text).replace("weeknight", "weekday")
    return re.sub(r"^every (?:1|one) (day|week|month)s?\b", lambda found: _EACH[found[1]], text)


def split_period(text: str) -> tuple[Period | None, str]:
    """The period in "Fortnightly on Mon" or "Every other Monday", and the words that are left."""
    text = in_plain_words(text)
    for words, plain in _NAMED_PERIODS.items():
        text = re.sub(rf"\b(?:{words})\b", plain, text)
    text = re.sub(r"\bevery other (?=(?:mon|tue|wed|thu|fri|sat|sun)(?!th)[a-z]*$)", "every 2 weeks ", text)
    found = _PERIOD.search(text)
    if not found:
        return None, text
    length, unit = _COUNTS.get(found[1]) or int(found[1]), found[2]
    period = Period(12 * length, "month") if unit == "year" else Period(length, unit)
    return period, f"{text[: found.start()]} {text[found.end() :]}".strip(" ,:-")


def parse_days(value: object) -> Days:
    """Read "mon-fri", "MWF", "Business days", "1st of month", "Last business day" or "Fortnightly on Mon"."""
    text = in_plain_words(", ".join(map(str, items(value))))
    if re.fullmatch(MONTHLY_WORDS, text):
        return Days(period=MONTHLY)
    if in_quarter := _in_quarter(text):
        return in_quarter
    period, rest = split_period(text)
    days = Days() if period and not rest else _parse_plain_days(rest, value)
    return days._replace(period=period)


def _parse_plain_days(typed: str, value: object) -> Days:
    with suppress(ValueError):
        return Days(parse_weekdays(typed))
    text = " ".join(_FILLER.sub(" ", typed).split())
    if re.fullmatch(_BUSINESS_DAY, text):
        return Days(MON_TO_FRI, never_on_holidays=True)
    # "Every 2nd Monday" may be once a fortnight.
    may_be_a_step = typed.startswith(("every", "each")) and not re.search("month|first|1st|last", typed)
    with suppress(ValueError):
        if days := _in_week(text) if may_be_a_step else _in_month(text) or _in_week(text):
            return days
    raise ValueError(
        f"days={value!r} does not say on which days. Write it like 'mon-fri', 'Tue, Thu', 'Business days', "
        "'1st of month', 'First Monday of month', 'Last business day', 'End of quarter' or "
        "'Every 2 weeks on Mon'. For some months only, name those in a column 'months'."
    )


def parse_places(value: object, column: str) -> tuple[int, ...]:
    """Places in a month, as ``HolidayTimetable`` takes them, and also "1st and 15th" or "1-7"."""
    places: list[object] = []
    for item in items(value):
        for word in re.split(r"&|\band\b", str(item).lower()):
            word = re.sub(r"(?: day|\.0?)$", "", word.strip())  # "last day", a German "15.", pandas' "15.0"
            span = re.fullmatch(r"(\d\d?) ?[-–] ?(\d\d?)", word)
            if span and int(span[1]) < int(span[2]):
                places += range(int(span[1]), int(span[2]) + 1)
            elif word:
                places.append(_number(word) if re.fullmatch(_PLACE, word) else word)
    try:
        return parse_positions(places, column)
    except ValueError:
        raise ValueError(
            f"{column}={value!r} does not name days of a month. Write it like '1, 15, last': "
            "1 to 31, or -1 to -31 to count from the end."
        ) from None


def _number(place: str) -> int:
    return _PLACES.get(place) or int(place[:-2])


def _in_month(text: str) -> Days | None:
    if re.fullmatch(r"month[ -]?end|end of month", text):
        return Days(monthdays=(-1,))
    found = _IN_MONTH.fullmatch(_MONTH.sub("", text).strip(" ,"))
    if not found or text == "last":
        return None
    places = parse_places(found["places"], "days")
    if found["kind"] in (None, "day", "days", "calendar day"):
        return Days(monthdays=places)
    if re.fullmatch(_BUSINESS_DAY, found["kind"]):
        return Days(business_days=places)
    weekdays = parse_weekdays(found["kind"])
    if len(weekdays) > 1 or max(places) > 5:
        return None
    weeks = (range(-7, 0) if place < 0 else range(7 * place - 6, min(7 * place, 31) + 1) for place in places)
    return Days(weekdays, monthdays=tuple(day for week in weeks for day in week))


def _in_quarter(text: str) -> Days | None:
    """Parse a day that is sure to fall in a quarter's first month, or in its last."""
    found = _IN_QUARTER.fullmatch(" ".join(_FILLER.sub(" ", text).split()))
    if not found:
        return None
    day = found["day"] or found["edge"]
    try:
        days = _in_month(f"{_QUARTER_EDGES.get(day, day)} of month")
    except ValueError:
        return None
    if not days or "month" in day:
        return None
    places = days.monthdays or days.business_days
    if max(places) < 0:
        return days._replace(period=Period(3, "month"), months=(3, 6, 9, 12))
    if min(places) > 0 and max(places) <= (28 if days.monthdays else 15):
        return days._replace(period=Period(3, "month"), months=(1, 4, 7, 10))
    return None


def _in_week(text: str) -> Days | None:
    text = re.sub(r"\bweek (?=day|end)", "week", text).removeprefix("weekly").strip(" ,:-")
    # A lone M or W, and Mth, also stand for monthly and weekly.
    if len(text) < 2 or text == "mth":
        return None
    with suppress(ValueError):
        named = re.sub(r"\b[mwf]\b", lambda initial: _INITIALS[initial[0]], text)
        return Days(parse_weekdays("daily" if text == "day" else named))
    return _by_letters(text)


def _by_letters(text: str) -> Days | None:
    """Letters such as MTWTF follow the week's order, which tells one T or S from the other, or fails to."""
    between = "-" if text.count("-") > 1 and "--" not in text else "[ ,/&]*"
    if len(text) > 30 or not re.fullmatch(rf"(?:{_LETTER})(?:{between}(?:{_LETTER})){{1,6}}", text):
        return None
    readings = {
        tuple(sorted(day % 7 for day in days))
        for days in product(*(_LETTERS[letter] for letter in re.findall(_LETTER, text)))
        if list(days) == sorted(set(days)) and days[-1] - days[0] < 7
    }
    return Days(readings.pop()) if len(readings) == 1 else None
