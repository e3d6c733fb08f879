"""Find dates inside a holiday file's text, and recognise incomplete or mistyped ones."""

from __future__ import annotations

import re

from airflow_delayjobs.common.tables import Cell
from airflow_delayjobs.common.time.date_words import MONTHS, is_weekday, month_number, resembles_date_word
from airflow_delayjobs.common.time.dates import (
    DAY,
    GAP,
    LEADING_WORD,
    NAME,
    OF,
    SPELLINGS,
    WORD,
    DateParts,
    normalize,
    parts_from_match,
)

_YEARS = re.compile(r"(?:19|20)(\d\d)(?:[-/](?:(?:19|20)\d\d|(\d\d)))?\W?")
_PARTIAL = [
    re.compile(rf"{DAY}(?:{GAP})?{OF}{NAME}"),
    re.compile(rf"{NAME}{GAP}(?:{WORD}{GAP})?{DAY}(?!\d)"),
    re.compile(rf"{NAME}{GAP}\d{{4}}[-/.]?\d"),
]
# "7.5" and "9-12" are hours.
_YEARLESS = [
    re.compile(spelling + rf"\.?(?:,? ?\(?(?P<weekday>{WORD})\.?\)?)?", re.IGNORECASE)
    for spelling in (
        r"(?P<day>\d\d?)/(?P<month>\d\d?)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\.",
        r"(?P<day>\d\d)[-.](?P<month>\d\d)",
        r"(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일]",
        rf"{DAY}(?:{GAP})?{OF}{NAME}",
        rf"{NAME}{GAP}{DAY}",
    )
]
# Excel's error values, its marker for a too narrow column, and placeholders for an unknown date.
_PLACEHOLDER = re.compile(r"#[A-Z/0]+[!?]?|#{5,}|\?+|TB[ACD]", re.IGNORECASE)
_UNDECIDED = re.compile(
    r"\b(?:tb[acd]|to be \w+|to follow|not (?:yet|set|known|fixed)|no (?:fixed )?date|unknown|pending|varies"
    r"|unconfirmed|offen|folgt|à (?:confirmer|définir)|por (?:confirmar|definir))\b|未定|\?\?",
    re.IGNORECASE,
)
_IN_WORDS = re.compile(
    r"(?:the )?(?:[a-z-]*(?:first|second|third|th|last) (?:[a-z]*day )?(?:of|in) |[a-z]+day,? (?:\w+ )?)"
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?(?: \d{4})?",
    re.IGNORECASE,
)
# A date after these words is not another holiday, as in "in lieu of 2027-12-25".
_MENTION = re.compile(
    r"(?:\bfor|lieu of|instead of|(?:moved|substituted) from|falls on|replaces|added|updated)"
    r"\W*(?:[a-z]+day\W+)?$",
    re.IGNORECASE,
)


def parse_yearless_date(cell: Cell) -> tuple[int, int] | None:
    """Parse the day and month, in either order, from a cell like "12/31", "31.12." or "Mon Jul 5"."""
    text = normalize(cell).strip("()*") if isinstance(cell, str) else ""
    if len(text) > 40 or not re.search(r"\d", text):
        return None
    word = LEADING_WORD.match(text)
    for rest in [text, text[word.end() :]] if word else [text]:
        for match in filter(None, (form.fullmatch(rest) for form in _YEARLESS)):
            groups = match.groupdict()
            day, month = int(groups["day"]), int(groups.get("month") or month_number(groups["name"]) or 0)
            is_day = 1 <= min(day, month) <= 12 and max(day, month) <= 31
            if is_day and (not match["weekday"] or is_weekday(match["weekday"])):
                return day, month
    return None


def find_dates_in_text(cell: Cell, unless_mentioned: bool = False) -> list[DateParts]:
    """Find the valid dates anywhere in a text. "1 May 10" is ignored, since 10 may not be a year."""
    if not isinstance(cell, str) or not re.search(r"\d{4}|\d[-/.]\d", cell):
        return []
    text = normalize(cell)
    return [
        parts
        for spelling in SPELLINGS
        for match in spelling.finditer(text)
        if (parts := parts_from_match(match))
        and (parts.either_order or not parts.short_year)
        and (parts.as_date("dmy") or parts.as_date("mdy"))
        if not (unless_mentioned and _MENTION.search(text[max(match.start() - 40, 0) : match.start()]))
    ]


def is_undecided(cell: Cell) -> bool:
    """Check whether a text says that a date is not known yet."""
    return bool(_UNDECIDED.search(str(cell)))


def is_vague_date(cell: Cell) -> bool:
    """Check whether a cell has words instead of a date, like "late December" or "to be confirmed"."""
    words = re.findall(r"[^\W\d_]+", str(cell).lower())
    return len(words) <= 4 and (is_undecided(cell) or not set(words).isdisjoint(MONTHS))


def resembles_date(cell: Cell) -> bool:
    """Check whether a cell is a mistyped date. "2027 holidays" and "1) Offices close" are not."""
    text = normalize(cell)
    text = re.sub(r"_(?=[^\W\d])", " ", text)  # as in the heading "2028_date"
    token = text.partition(" ")[0]
    if _PLACEHOLDER.fullmatch(text) or _IN_WORDS.fullmatch(text):
        return True
    if years := _YEARS.fullmatch(token):
        is_span = years[2] is None or int(years[2]) == int(years[1]) + 1
        return not is_span or bool(re.match(rf"\S+ (?:\d\d?\W?\d|{WORD}\W+\d\d?$)", text))
    if sum(map(str.isdigit, token)) >= 5 and sum(map(str.isalpha, token)) <= 3:
        return True
    if re.match(r"\d{3}|\d+(?:st|nd|rd|th)?(?: ?[-/.&+,] ?| (?:and|to|or) | |月)\d", text):
        return True
    if re.match(rf"(?:\d\d?{GAP}[^\W\d_]{{3}}|[^\W\d_]{{3}}{GAP}\d\d?){GAP}(?:19|20)\d\d", text):
        return True
    # A number next to a month or weekday name ("Dec 25", "Mondy 4 Janury 2027"), unless a sentence follows.
    words = text.split()
    if len(words) > 5 and not re.search(r"\d{4}", " ".join(words[:5])):
        return False
    return any(resembles_date_word(match["name"]) for form in _PARTIAL if (match := form.match(text)))
