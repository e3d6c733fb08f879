"""One date as people write it, and what a mistyped one looks like."""

from __future__ import annotations

import re
from datetime import date
from typing import NamedTuple

from airflow_delayjobs.common.tables import Cell
from airflow_delayjobs.holidays.date_words import is_weekday, month_number, resembles_date_word

FIRST_YEAR, LAST_YEAR = 1900, 2199

_WORD = r"[^\W\d_]{2,20}"
_GAP = r"[-/., ]{1,3}"
_MARK = r" ?[-/.] ?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|[oº°])?"
_NAME = rf"(?P<name>{_WORD})"
_OF = r"(?:(?:of|del?) )?"
_TIME = r"(?:[T ,]{1,2}\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m\b)?(?:Z| ?UTC|[-+]\d\d:?\d\d)?)?"
_END = r"(?![^\W_]|[-/.]\d)"
_SPELLINGS = [
    re.compile(spelling + _TIME + _END, re.IGNORECASE)
    for spelling in (
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)(?:\.0\b)?",
        rf"(?P<year>\d{{4}}){_MARK}(?P<month>\d\d?){_MARK}(?P<day>\d\d?)",
        r"(?P<year>\d{4}) ?[年년] ?(?P<month>\d\d?) ?[月월] ?(?P<day>\d\d?) ?[日일]",
        rf"(?P<first>\d\d?){_MARK}(?P<second>\d\d?){_MARK}(?P<year>\d{{4}}|\d\d)",
        rf"{_DAY}(?:{_GAP})?{_OF}{_NAME}(?:{_GAP})?{_OF}(?P<year>\d{{4}}|\d\d)",
        rf"{_NAME}{_GAP}{_DAY}{_GAP}(?P<year>\d{{4}})",
        rf"(?P<year>\d{{4}}){_GAP}{_NAME}{_GAP}{_DAY}",
    )
]
_LEADING_WORD = re.compile(rf"({_WORD}(?:-feira)?)[., ]+(?:(?:den|the|le) )?", re.IGNORECASE)
_YEARS = re.compile(r"(?:19|20)(\d\d)(?:[-/](?:(?:19|20)\d\d|(\d\d)))?\W?")
_PARTIAL = [
    re.compile(rf"{_DAY}(?:{_GAP})?{_OF}{_NAME}"),
    re.compile(rf"{_NAME}{_GAP}(?:{_WORD}{_GAP})?{_DAY}(?!\d)"),
    re.compile(rf"{_NAME}{_GAP}\d{{4}}[-/.]?\d"),
]
# Excel's errors, its mark for too narrow a column, and what people write until they know.
_PLACEHOLDER = re.compile(r"#[A-Z/0]+[!?]?|#{5,}|\?+|TB[ACD]", re.IGNORECASE)
_PLAIN = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], ord("-")),
    **dict.fromkeys([0, 0x200B, 0x200E, 0x200F, 0xFEFF]),
}


class DateParts(NamedTuple):
    """A date's numbers, not yet checked. If ``either_order``, ``month`` and ``day`` may be swapped."""

    year: int
    month: int
    day: int
    either_order: bool = False
    short_year: bool = False
    rest: str = ""
    """The text after the date."""

    def as_date(self, order: str) -> date | None:
        swapped = self.either_order and order == "dmy"
        month, day = (self.day, self.month) if swapped else (self.month, self.day)
        try:
            return date(self.year, month, day) if FIRST_YEAR <= self.year <= LAST_YEAR else None
        except ValueError:
            return None


def leading_date(cell: Cell) -> DateParts | None:
    """The date that a cell is, or begins with. A weekday before it and a time after it are passed over."""
    if isinstance(cell, date):
        return DateParts(cell.year, cell.month, cell.day)
    text = _normal(cell)
    if not re.search(r"\d", text):
        return None
    if found := _match(text):
        return found
    word = _LEADING_WORD.match(text)
    return found if word and (found := _match(text[word.end() :])) and is_weekday(word[1]) else None


def _match(text: str) -> DateParts | None:
    for spelling in _SPELLINGS:
        if not (found := spelling.match(text)):
            continue
        parts = found.groupdict()
        month = month_number(parts["name"]) if "name" in parts else int(parts.get("month") or parts["first"])
        if month is not None:
            year, short = int(parts["year"]), len(parts["year"]) == 2
            year += (2000 if year < 69 else 1900) if short else 0
            rest = text[found.end() :].strip().lstrip(".,;:|- ")
            return DateParts(
                year, month, int(parts.get("day") or parts["second"]), "first" in parts, short, rest
            )
    return None


def resembles_date(cell: Cell) -> bool:
    """Whether a cell that is no date was meant as one. "2027 holidays" and "1) Offices close" were not."""
    text = _normal(cell)
    token = text.partition(" ")[0]
    if _PLACEHOLDER.fullmatch(text):
        return True
    if years := _YEARS.fullmatch(token):
        is_span = years[2] is None or int(years[2]) == int(years[1]) + 1
        return not is_span or bool(re.match(rf"\S+ (?:\d\d?\W?\d|{_WORD}\W+\d\d?$)", text))
    if sum(map(str.isdigit, token)) >= 5 and sum(map(str.isalpha, token)) <= 3:
        return True
    if re.match(r"\d{3}|\d+(?: ?[-/.] ?| |月)\d", text):
        return True
    if re.match(rf"(?:\d\d?{_GAP}[^\W\d_]{{3}}|[^\W\d_]{{3}}{_GAP}\d\d?){_GAP}(?:19|20)\d\d", text):
        return True
    # A day's number beside a date's word, as in "Dec 25" or "Mondy 4 Janury 2027", unless a sentence follows.
    words = text.split()
    if len(words) > 5 and not re.search(r"\d{4}", " ".join(words[:5])):
        return False
    return any(resembles_date_word(found["name"]) for form in _PARTIAL if (found := form.match(text)))


def _normal(cell: Cell) -> str:
    """Full-width digits, typographic dashes, odd spaces and Excel's text marks, made plain."""
    text = str(cell).translate(_PLAIN)
    return " ".join(re.sub(r"""^'|^="(.*)"$""", r"\1", text).split())
