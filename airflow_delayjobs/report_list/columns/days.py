"""Parse the days and months on which a row runs, as users type them."""

from __future__ import annotations

import re
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from airflow_delayjobs.report_list.report import custom_column_hint, is_given
from airflow_delayjobs.scheduling.parsing import parse_months, parse_positions, parse_weekdays, split_items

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
_PERIOD_ADVERBS = {"day": "daily", "week": "weekly", "month": "monthly"}
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5, "last": -1}
_ORDINAL = rf"(?:\d\d?(?:st|nd|rd|th)|{'|'.join(_ORDINALS)})"
_IN_MONTH = re.compile(rf"(?P<places>{_ORDINAL}(?:(?: ?[,;&] ?|,? and ){_ORDINAL})*)(?: (?P<kind>[a-z ]+))?")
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
    """A row's day rules, all of which must hold. Monday is 0, and -1 is the last day of a month."""

    weekdays: tuple[int, ...] = EVERY_DAY
    monthdays: tuple[int, ...] = ()
    business_days: tuple[int, ...] = ()
    never_on_holidays: bool = False
    period: Period | None = None
    months: tuple[int, ...] = ()
    """Set for a day of the calendar quarter. The row's own ``months`` override it."""


def normalize_wording(text: str) -> str:
    """Normalize the wording that schedulers export: "Nightly" and "Every 1 day(s)" become "daily"."""
    text = " ".join(text.lower().replace("(s)", "s").split())
    text = re.sub(r"\bnightly|every night", "daily", text).replace("weeknight", "weekday")
    return re.sub(r"^every (?:1|one) (day|week|month)s?\b", lambda match: _PERIOD_ADVERBS[match[1]], text)


def split_period(text: str) -> tuple[Period | None, str]:
    """Split "Fortnightly on Mon" or "Every other Monday" into its period and the remaining words."""
    text = normalize_wording(text)
    for words, plain in _NAMED_PERIODS.items():
        text = re.sub(rf"\b(?:{words})\b", plain, text)
    text = re.sub(r"\bevery other (?=(?:mon|tue|wed|thu|fri|sat|sun)(?!th)[a-z]*$)", "every 2 weeks ", text)
    match = _PERIOD.search(text)
    if not match:
        return None, text
    length, unit = _COUNTS.get(match[1]) or int(match[1]), match[2]
    period = Period(12 * length, "month") if unit == "year" else Period(length, unit)
    return period, f"{text[: match.start()]} {text[match.end() :]}".strip(" ,:-")


def parse_days(value: object) -> Days:
    """Parse "mon-fri", "MWF", "Business days", "1st of month", "Fortnightly on Mon" and the like."""
    text = normalize_wording(", ".join(map(str, split_items(value))))
    if re.fullmatch(MONTHLY_WORDS, text):
        return Days(period=MONTHLY)
    if in_quarter := _parse_day_of_quarter(text):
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
        if (
            days := _parse_days_of_week(text)
            if may_be_a_step
            else _parse_days_of_month(text) or _parse_days_of_week(text)
        ):
            return days
    raise ValueError(
        f"days={value!r} does not say on which days. Write it like 'mon-fri', 'Tue, Thu', 'Business days', "
        "'1st of month', 'First Monday of month', 'Last business day', 'End of quarter' or "
        "'Every 2 weeks on Mon'. For some months only, name those in a column 'months'."
    )


def parse_month_positions(value: object, column: str) -> tuple[int, ...]:
    """Parse positions in a month as ``HolidayTimetable`` does, and also "1st and 15th" or "1-7"."""
    positions: list[object] = []
    for item in split_items(value):
        for word in re.split(r"&|\band\b", str(item).lower()):
            word = re.sub(r"(?: day|\.0?)$", "", word.strip())  # "last day", a German "15.", pandas' "15.0"
            span = re.fullmatch(r"(\d\d?) ?[-–] ?(\d\d?)", word)
            if span and int(span[1]) < int(span[2]):
                positions += range(int(span[1]), int(span[2]) + 1)
            elif word:
                positions.append(_parse_ordinal(word) if re.fullmatch(_ORDINAL, word) else word)
    try:
        return parse_positions(positions, column)
    except ValueError:
        raise ValueError(
            f"{column}={value!r} does not name days of a month. Write it like '1, 15, last': "
            "1 to 31, or -1 to -31 to count from the end."
        ) from None


def parse_months_cell(value: object, column: str) -> tuple[int, ...]:
    """Return the months in which a row runs, or () if it runs in all of them."""
    if not is_given(value) or str(value).strip().lower() in ("all", "*"):
        return ()
    if isinstance(value, str) and value.strip().isdigit():
        raise ValueError(
            f"{column}={value!r} may be a month or a number of months. Write its name, like 'Dec'. "
            + custom_column_hint(column)
        )
    try:
        months = parse_months(value, column)
    except ValueError as error:
        raise ValueError(f"{error} {custom_column_hint(column)}") from None
    return () if len(months) == 12 else months


def _parse_ordinal(position: str) -> int:
    return _ORDINALS.get(position) or int(position[:-2])


def _parse_days_of_month(text: str) -> Days | None:
    if re.fullmatch(r"month[ -]?end|end of month", text):
        return Days(monthdays=(-1,))
    match = _IN_MONTH.fullmatch(_MONTH.sub("", text).strip(" ,"))
    if not match or text == "last":
        return None
    positions = parse_month_positions(match["places"], "days")
    if match["kind"] in (None, "day", "days", "calendar day"):
        return Days(monthdays=positions)
    if re.fullmatch(_BUSINESS_DAY, match["kind"]):
        return Days(business_days=positions)
    weekdays = parse_weekdays(match["kind"])
    if len(weekdays) > 1 or max(positions) > 5:
        return None
    weeks = (
        range(-7, 0) if position < 0 else range(7 * position - 6, min(7 * position, 31) + 1)
        for position in positions
    )
    return Days(weekdays, monthdays=tuple(day for week in weeks for day in week))


def _parse_day_of_quarter(text: str) -> Days | None:
    """Parse a day that is sure to fall in a quarter's first month, or in its last."""
    match = _IN_QUARTER.fullmatch(" ".join(_FILLER.sub(" ", text).split()))
    if not match:
        return None
    day = match["day"] or match["edge"]
    try:
        days = _parse_days_of_month(f"{_QUARTER_EDGES.get(day, day)} of month")
    except ValueError:
        return None
    if not days or "month" in day:
        return None
    positions = days.monthdays or days.business_days
    if max(positions) < 0:
        return days._replace(period=Period(3, "month"), months=(3, 6, 9, 12))
    if min(positions) > 0 and max(positions) <= (28 if days.monthdays else 15):
        return days._replace(period=Period(3, "month"), months=(1, 4, 7, 10))
    return None


def _parse_days_of_week(text: str) -> Days | None:
    text = re.sub(r"\bweek (?=day|end)", "week", text).removeprefix("weekly").strip(" ,:-")
    # A lone M or W, and Mth, also stand for monthly and weekly.
    if len(text) < 2 or text == "mth":
        return None
    with suppress(ValueError):
        named = re.sub(r"\b[mwf]\b", lambda initial: _INITIALS[initial[0]], text)
        return Days(parse_weekdays("daily" if text == "day" else named))
    return _parse_initials(text)


def _parse_initials(text: str) -> Days | None:
    """Parse initials such as MTWTF, using their order to identify each T and S. None if ambiguous."""
    between = "-" if text.count("-") > 1 and "--" not in text else "[ ,/&]*"
    if len(text) > 30 or not re.fullmatch(rf"(?:{_LETTER})(?:{between}(?:{_LETTER})){{1,6}}", text):
        return None
    candidates = {
        tuple(sorted(day % 7 for day in days))
        for days in product(*(_LETTERS[letter] for letter in re.findall(_LETTER, text)))
        if list(days) == sorted(set(days)) and days[-1] - days[0] < 7
    }
    return Days(candidates.pop()) if len(candidates) == 1 else None
