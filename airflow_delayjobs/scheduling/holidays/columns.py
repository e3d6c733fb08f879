"""Recognise a holiday file's headers, titles and notes, and select its date columns and rows."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from airflow_delayjobs.common.tables import Cell, TableRow
from airflow_delayjobs.scheduling.holidays.date_spellings import is_undecided, is_vague_date, resembles_date

# These also match inside a word, as in "HOLDATE" or "Startdatum".
_DATE_STEMS = re.compile(
    r"dat[aeou]|d[aá]tum|dagsetning|fecha|tarih|tarikh|tanggal|tarehe|petsa|päivä|kuupäev|ngày|yyyy|\bdt\b"
    r"|дат[аыиу]|ημερομην|תאריך|تاريخ|تاریخ|तारीख|दिनांक|তারিখ|วันที่|日付|日期|月日|日にち|날짜|일자"
)
_DATE_WORDS = re.compile(
    r"days?|dt|ds|dtstart|when|from|start|starts|begin|day (and|&) month"
    r"|observed|observance|closed|closures?|off"
    r"|(19|20)\d\d|tag|von|beginn|wann|jour|du|début|quand|d[ií]a|desde|inicio|início|giorno|dal|dag|van"
    r"|dzień|den|pvm|gün|день|日"
)
_NAME_WORDS = re.compile(
    r"((public|bank|company|holiday|event) )?(name|holiday)|description|event|occasion|title|subject|summary"
    r"|reason|comments?|notes?|weekday|feiertag|bezeichnung|nom|fête|jour férié|libellé|nombre|festivo"
    r"|feriado|nome|festività|naam|feestdag|namn|navn|nimi|nazwa|název|název svátku|név|название|праздник"
    r"|назва|名称|名前|祝日名?|休日|节日|節日|假日|이름|공휴일"
)
_TITLE_WORDS = re.compile(
    r"holidays|calendar|closures|closed|days off|dates|schedule|list|feiertage|kalender|fériés|calendrier"
    r"|festivos|feriados|calendario|festività|feestdagen|祝日|休日|假日",
    re.IGNORECASE,
)
STAMP = re.compile(
    r"(?:(?:last )?(?:updated|revised|modified)|printed|generated|exported|issued|as of|effective|approved"
    r"|published)(?: on| at| date| from)?:?",
    re.IGNORECASE,
)
_NOTE = re.compile(
    r"[*†‡¹²³※©]|\(?\d\) |(?:notes?|n\.?b\.?|sources?|contact|version|stand|page|hinweis|quelle"
    r"|(?:prepared|approved|created) by|(?:grand )?total|count|sum|summe|gesamt|合計)(?![^\W\d])",
    re.IGNORECASE,
)
_MAX_COLUMN_NUMBER = 999  # A larger number is a heading, such as 2027.


def heading_key(cell: Cell) -> str:
    """Normalize a heading for comparison."""
    return " ".join(unicodedata.normalize("NFC", str(cell)).casefold().replace("_", " ").split())


def is_header(cells: list[Cell], date_cell: Cell) -> bool:
    """Check whether a row with no date is the header. ``date_cell`` is its cell in the date column."""
    text = heading_key(re.sub(r"\(.*\)", "", str(date_cell)) or date_cell)
    words = re.findall(r"\w+", text)
    if is_undecided(date_cell) or is_vague_date(date_cell) or resembles_date(date_cell):
        return False
    if len(words) <= 6 and (_DATE_STEMS.search(text) or _DATE_WORDS.fullmatch(text)):
        return True
    names = [cell for cell in cells if _NAME_WORDS.fullmatch(heading_key(cell))]
    return len(words) <= 2 and len(cells) > 1 and bool(names)


def is_date_heading(cell: Cell) -> bool:
    """Check whether a heading labels the holiday's date, rather than only its first day."""
    text = heading_key(cell)
    return bool(_DATE_STEMS.search(text)) and not re.search(r"start|begin|from|first|début|in[ií]cio", text)


def is_title(text: str) -> bool:
    return bool(_TITLE_WORDS.search(text))


def is_marked_note(text: str) -> bool:
    """Check whether the text begins like a footnote, a total or a signature."""
    return bool(_NOTE.match(text) or STAMP.match(text))


Keep = Callable[[dict[Any, str]], object]


@dataclass(frozen=True)
class Selection:
    """The ``date_column``, ``end_column`` and ``keep`` arguments for a holiday file."""

    date_column: str | int | None = None
    end_column: str | int | None = None
    keep: Keep | None = None

    def __post_init__(self) -> None:
        for argument, value in self.columns.items():
            if type(value) not in (str, int) or str(value).strip()[:1] in ("", "0", "-"):
                raise ValueError(f"{argument}={value!r} must be a heading, or a column's number from 1.")
        if self.keep is not None and not callable(self.keep):
            raise ValueError(
                f"keep={self.keep!r} must be a function, like lambda row: row['day_off'] == '1'."
            )

    @property
    def columns(self) -> dict[str, str | int]:
        given = {"date_column": self.date_column, "end_column": self.end_column}
        return {argument: value for argument, value in given.items() if value is not None}

    def find_column(self, argument: str, undated: list[TableRow], path: Path) -> int | None:
        """Return the index of the column that ``argument`` names, or None if it was not given."""
        if (value := self.columns.get(argument)) is None:
            return None
        if _is_column_number(value):
            return int(value) - 1
        # Try the widest rows first: a title may be the same word as a heading, but has fewer cells.
        for row in sorted(undated, key=lambda row: -len(row.cells)):
            matches = [
                index for index, cell in enumerate(row.cells) if heading_key(cell) == heading_key(value)
            ]
            if len(matches) > 1:
                raise ValueError(
                    f"{path}, {row.place} has {value!r} twice. Give {argument}= a column's number."
                )
            if matches:
                return matches[0]
        widest = max(undated, key=lambda row: len(row.cells), default=TableRow(0, []))
        known = f"one of {', '.join(map(repr, widest.cells[:20]))}, or " if len(widest.cells) > 1 else ""
        raise ValueError(
            f"{path} has no heading {value!r}. Give {argument}= {known}a column's number from 1."
        )

    def is_named_in(self, row: TableRow) -> bool:
        named = {heading_key(value) for value in self.columns.values() if not _is_column_number(value)}
        return not named.isdisjoint(map(heading_key, row.cells))

    def should_keep(self, cells: dict[Any, str], place: str) -> bool:
        if self.keep is None:
            return True
        try:
            result = self.keep(cells)
        except Exception as error:
            raise ValueError(f"{place}: keep= failed with {error!r}. It was given {cells!r:.300}.") from error
        if isinstance(result, str) and result.lower() in ("0", "n", "no", "f", "false"):
            raise ValueError(
                f"{place}: keep= returned the text {result!r}, which Python treats as true. "
                "Compare it, like row['day_off'] == '1'."
            )
        return bool(result)


class _RowCells(dict[Any, str]):
    """A row whose lookups ignore case and underscores, so that "day_off" finds the heading "Day Off"."""

    def __missing__(self, heading: Any) -> str:
        for known, text in self.items():
            if heading_key(known) == heading_key(heading):
                return text
        raise KeyError(heading)

    def get(self, heading: Any, default: Any = None) -> Any:
        try:
            return self[heading]
        except KeyError:
            return default


def map_cells_by_heading(row: TableRow, header: TableRow | None, width: int) -> dict[Any, str]:
    """Map a row's headings to its cells. A column with no heading, or a repeated one, uses its number.

    Cells are converted to text, so that the same ``keep`` works for CSV and Excel.
    """
    cells = _RowCells()
    for column in range(width):
        heading = _format_cell(header.cell(column)) if header else ""
        cells[heading if heading and heading not in cells else column + 1] = _format_cell(row.cell(column))
    return cells


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, datetime):
        return cell.isoformat(" ", "seconds")
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _is_column_number(value: str | int) -> bool:
    return str(value).strip().isdecimal() and int(value) <= _MAX_COLUMN_NUMBER
