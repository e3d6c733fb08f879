"""The holidays in a table's rows.

Headers can be in any language, so the date column is found by what it holds. Every other row must then
pass as a title, a header, a heading or a note: a row that may have been meant as a holiday is an error.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection
from datetime import date
from pathlib import Path
from typing import NamedTuple

from airflow_delayjobs.common.tables import Cell, Row
from airflow_delayjobs.holidays.date_spellings import (
    FIRST_YEAR,
    LAST_YEAR,
    DateParts,
    leading_date,
    resembles_date,
)
from airflow_delayjobs.holidays.date_words import is_weekday, month_number

_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?$|#{4,}$)|//|-\*|--")
_STAMP = re.compile(
    r"(?:(?:last )?(?:updated|revised|modified)|printed|generated|exported|issued|as of)(?: on| at)?:?",
    re.IGNORECASE,
)
_NAME = re.compile(r"[^\W\d_]+(?:[-'’. ]+[^\W\d_]+){0,4}")  # a few words, where a note is a sentence
_UP_TO = r"(?i)^(?:(?:to|until|through|thru|au|bis|al?)\b|[&~/])\s*"
MAX_UNDATED_ROWS = 1000


class DatedRow(NamedTuple):
    row: Row
    text: str
    parts: DateParts
    name: str


def dated_rows(rows: list[Row], path: Path) -> list[DatedRow]:
    """The rows of one table that name a holiday."""
    rows = _without_labelled_notes([_rejoined(row) for row in rows if not _is_comment(row)], path)
    dates = [_dates_in(row) for row in rows]
    counts = Counter(column for found in dates for column in found)
    if sum(not found for found in dates) > MAX_UNDATED_ROWS:
        raise ValueError(f"{path} is not a list of holidays: over {MAX_UNDATED_ROWS:,} rows have no date.")
    if len(years := _year_columns(rows, counts)) > 1:
        return [entry for year in years for entry in dated_rows(_blanked(rows, years - {year}), path)]
    if not counts:
        for row in rows:
            for cell in filter(resembles_date, row.cells):
                raise _not_a_date(row, cell, path)
        return []
    column = min(counts, key=lambda column: (-counts[column], column))
    body = [index for index, found in enumerate(dates) if column in found]
    if _is_dated_title(rows, body, column):
        body.pop(0)
    for index, row in enumerate(rows):
        if column not in dates[index]:
            _check_other_row(rows, index, body, column, bool(dates[index]), path)
        elif index >= body[0]:
            _check_one_date(row, dates[index], column, path)
    tabular = 2 * sum(len(_filled(rows[index])) > 1 for index in body) > len(body)
    names = _name_column([rows[index] for index in body], column)
    entries = []
    for index in body:
        row, parts = rows[index], dates[index][column]
        if tabular and len(_filled(row)) == 1 and any(map(str.isalpha, parts.rest)):
            raise _holiday_or_note(row, path)
        name = str(_cell(row, names)) if names is not None else ""
        if len(parts.rest) > 3 or not name:  # A plain list's name, which a comma may have split.
            name = ", ".join(filter(None, [parts.rest, name]))
        entries.append(DatedRow(row, str(row.cells[column]), parts, name))
    return entries


def to_dates(entries: list[DatedRow], date_order: str | None, path: Path) -> list[date]:
    """Each entry's date, with day and month in the order that the whole file shows."""
    order = date_order or _order([entry for entry in entries if entry.parts.either_order], path)
    days = []
    for entry in entries:
        if not (day := entry.parts.as_date(order)):
            read_as = f", read as {order!r}," if entry.parts.either_order else ""
            raise ValueError(
                f"{path}, {entry.row.place}: {entry.text[:60]!r}{read_as} is not a date "
                f"from {FIRST_YEAR} to {LAST_YEAR}. Correct it."
            )
        days.append(day)
    return days


def _order(entries: list[DatedRow], path: Path) -> str:
    short = [entry for entry in entries if entry.parts.short_year]
    if len({entry.parts.month for entry in short}) < len({entry.parts.year for entry in short}):
        raise ValueError(
            f"{path}, {short[0].row.place}: the year in {short[0].text!r} may come first or last. "
            "Write years with four digits, or if it comes last, give date_order='dmy' or 'mdy'."
        )
    dmy = [entry for entry in entries if entry.parts.month > 12 >= entry.parts.day]
    mdy = [entry for entry in entries if entry.parts.day > 12 >= entry.parts.month]
    if dmy and mdy:
        raise ValueError(
            f"{path}, {dmy[0].row.place}: {dmy[0].text!r} has the day first, but {mdy[0].text!r} on "
            f"{mdy[0].row.place} has the month first. Correct the one that is wrong."
        )
    for entry in [] if dmy or mdy else entries:
        if entry.parts.as_date("dmy") != entry.parts.as_date("mdy"):
            raise ValueError(
                f"{path}, {entry.row.place}: {entry.text!r} can be read with the day or the month first, "
                "and no other line settles it. Give date_order='dmy' or date_order='mdy'."
            )
    return "mdy" if mdy else "dmy"


def _cell(row: Row, column: int) -> Cell:
    return row.cells[column] if column < len(row.cells) else ""


def _filled(row: Row) -> list[Cell]:
    return [cell for cell in row.cells if cell != ""]


def _is_comment(row: Row) -> bool:
    return bool(_COMMENT.match(str(_filled(row)[0])))


def _without_labelled_notes(rows: list[Row], path: Path) -> list[Row]:
    """Drop rows like "Updated" or "Stand:" beside a date, unless the whole list is written with colons."""
    rows = [row for row in rows if not _STAMP.fullmatch(str(_filled(row)[0]))]
    labels = {row.line: str(_filled(row)[0]) for row in rows if len(_filled(row)) > 1}
    notes = {line for line, text in labels.items() if re.fullmatch(r"\D+[:：]", text)}
    if not notes or 2 * len(notes) >= len(rows):
        return rows
    columns = {row.line: _dates_in(row).keys() for row in rows}
    for row in rows:
        beside = {row.line - 1, row.line + 1} - notes
        if row.line in notes and any(columns[row.line] & columns.get(line, set()) for line in beside):
            raise _holiday_or_note(row, path)
    return [row for row in rows if row.line not in notes]


def _rejoined(row: Row) -> Row:
    """Mend "January 1, 2027", which a comma-separated file splits unless it is quoted."""
    cells = list(row.cells)
    for column in range(len(cells) - 1, 0, -1):
        before, cell = cells[column - 1 : column + 1]
        if isinstance(before, str) and isinstance(cell, str) and re.match(r"\d{4}( |$)", cell):
            joined = f"{before}, {cell}"
            if not leading_date(before) and leading_date(joined):
                cells[column - 1 : column + 1] = [joined]
                cells.append("")
    return row._replace(cells=cells)


def _dates_in(row: Row) -> dict[int, DateParts]:
    found = ((column, leading_date(cell)) for column, cell in enumerate(row.cells) if cell != "")
    return {column: parts for column, parts in found if parts}


def _year_columns(rows: list[Row], date_columns: Collection[int]) -> set[int]:
    """The date columns, if a header names a year for each."""
    for row in rows:
        if all(re.fullmatch(r"(19|20)\d\d", str(_cell(row, column))) for column in date_columns):
            return set(date_columns)
    return set()


def _blanked(rows: list[Row], columns: set[int]) -> list[Row]:
    kept = ([("" if column in columns else cell) for column, cell in enumerate(row.cells)] for row in rows)
    return list(filter(_filled, (row._replace(cells=cells) for row, cells in zip(rows, kept, strict=True))))


def _is_dated_title(rows: list[Row], body: list[int], column: int) -> bool:
    """Whether the first date stands above the header, as the day on which the list was printed does."""
    if len(body) < 2:
        return False
    first, header = rows[body[0]], rows[body[1] - 1]
    if first is header or re.search(r"\d", str(_cell(header, column)) or "0"):
        return False
    apart = header.line > first.line + 1 or len(_filled(first)) < len(_filled(header))
    has_no_header = all(len(_filled(row)) < 2 for row in rows[: body[0]])
    return apart and has_no_header and len(_filled(header)) >= max(2, len(_filled(rows[body[1]])))


def _check_other_row(
    rows: list[Row], index: int, body: list[int], column: int, has_date: bool, path: Path
) -> None:
    row = rows[index]
    cell, filled = _cell(row, column), _filled(row)
    if resembles_date(cell):
        raise _not_a_date(row, cell, path)
    is_named = cell == "" and (len(row.cells) > column or bool(_NAME.fullmatch(" ".join(map(str, filled)))))
    is_last_entry = is_named and row.line == rows[body[-1]].line + 1
    below_header = (above for above in rows[:index] if len(_filled(above)) > 1 and _cell(above, column))
    if is_named and index < body[0] and any(above.line == row.line - 1 for above in below_header):
        raise _not_a_date(row, cell, path)
    if index < body[0] - 1 or (index > body[-1] and not has_date and not is_last_entry):
        return
    if has_date:
        raise ValueError(
            f"{path}, {row.place}: this date is not in column {column + 1} with the others. "
            "Move it there, or if the line is a note, begin it with '#'."
        )
    if index < body[0] or row.cells in [above.cells for above in rows[: body[0]][-3:]]:
        return
    is_year = re.search(r"\b(19|20)\d\d\b", str(filled[0]))
    if len(filled) > 1 or not (is_year or (cell != "" and len(_filled(rows[body[0]])) > 1)):
        raise _not_a_date(row, cell, path)


def _check_one_date(row: Row, found: dict[int, DateParts], column: int, path: Path) -> None:
    own = found[column]
    others = [parts for parts in found.values() if not parts.rest]
    end = re.sub(_UP_TO, "", own.rest)
    others += filter(None, [leading_date(end)])
    if any(other[:3] != own[:3] for other in others) or _is_short_end(end, own, joined=end != own.rest):
        raise ValueError(
            f"{path}, {row.place} has two different dates, and they may be a range or alternatives. "
            "Keep one column of dates, with one line for each day."
        )


def _is_short_end(text: str, start: DateParts, joined: bool) -> bool:
    """Whether the text after a date is a range's end without its year: "to 31", "- 31/12", "to Dec 31"."""
    numbers = {int(number) for number in re.findall(r"\b\d\d?(?!\d)", text)}
    if not numbers - {start.day, start.month}:  # a name such as "July 4th" repeats the date
        return False
    words = re.findall(r"[^\W\d_]{3,}", text)
    return text[0].isdigit() or resembles_date(text) if joined else all(map(month_number, words))


def _name_column(rows: list[Row], dates: int) -> int | None:
    """The column with the most different words, other than weekdays."""
    words: dict[int, set[str]] = {}
    for row in rows:
        for column, cell in enumerate(row.cells):
            if column != dates and isinstance(cell, str) and any(map(str.isalpha, cell)):
                words.setdefault(column, set()).add(cell)
    if len(words) > 1:
        words = {column: texts for column, texts in words.items() if not all(map(is_weekday, texts))}
    return min(words, key=lambda column: (-len(words[column]), column), default=None)


def _holiday_or_note(row: Row, path: Path) -> ValueError:
    return ValueError(
        f"{path}, {row.place} may be a holiday or a note. "
        "Write it like the other lines, or if it is a note, begin it with '#'."
    )


def _not_a_date(row: Row, cell: Cell, path: Path) -> ValueError:
    if re.fullmatch(r"[3-6]\d{4}", str(cell)):
        return ValueError(
            f"{path}, {row.place}: {cell} looks like Excel's number for a date. "
            "Format the column as dates, and save the file again."
        )
    fault = f"{str(cell)[:60]!r} is not a date" if cell != "" else "the date is missing"
    return ValueError(
        f"{path}, {row.place}: {fault}. Write one like 2027-12-25 or 20271225, "
        "or if the line is a note, begin it with '#'."
    )
