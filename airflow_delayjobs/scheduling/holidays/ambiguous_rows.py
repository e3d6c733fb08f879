"""Detect rows with a valid date that may still not be a holiday, or may mean another day."""

from __future__ import annotations

from collections import Counter
from datetime import date
from itertools import groupby, pairwise
from pathlib import Path

from airflow_delayjobs.common.tables import TableRow
from airflow_delayjobs.common.time.date_words import is_surely_weekday, is_weekday, weekday_numbers
from airflow_delayjobs.common.time.walltime import WEEKDAYS
from airflow_delayjobs.scheduling.holidays.table_parser import DatedRow

SheetHolidays = list[tuple[DatedRow, date]]
"""One sheet's holidays, with their first days."""

_MAX_FOOTER_ROWS = 4


def check_weekdays(holidays: SheetHolidays, other_columns: bool, path: Path) -> None:
    """Reject a date that is not on the weekday written with it, since one of the two is mistyped."""
    named = [(row, day, row.start.parts.weekday) for row, day in holidays if row.start.parts.weekday]
    named += [
        (row, day, row.start.parts.rest) for row, day in holidays if is_surely_weekday(row.start.parts.rest)
    ]
    columns: dict[int, list[tuple[DatedRow, date, str]]] = {}
    for row, day in holidays if other_columns else []:
        for column, cell in enumerate(row.start.row.cells):
            if cell != "":
                columns.setdefault(column, []).append((row, day, str(cell)))
    for cells in columns.values():
        if all(word.strip("().").isalpha() and is_weekday(word) for *_, word in cells):
            agree = sum(day.weekday() in weekday_numbers(word) for _, day, word in cells)
            named += [cell for cell in cells if 2 * agree > len(cells) or is_surely_weekday(cell[2])]
    for row, day, word in named:
        if day.weekday() not in weekday_numbers(word):
            raise ValueError(
                f"{path}, {row.start.row.place} says {word!r}, but {day} is a "
                f"{WEEKDAYS[day.weekday()].title()}. Correct the one that is wrong."
            )


def check_no_dated_notes(holidays: SheetHolidays, rows: list[TableRow], path: Path) -> None:
    """Reject a few named dates that a blank line separates from the list, such as "Next review"."""
    block_of = _number_blocks(rows)
    in_order = sorted(holidays, key=lambda pair: pair[0].start.row.line)
    blocks = [list(block) for _, block in groupby(in_order, lambda pair: block_of[pair[0].start.row.line])]
    names = Counter(name for block in blocks for name in {row.name for row, _ in block})
    ambiguous = None
    for earlier, block in reversed(list(pairwise(blocks))):
        continues = max(day for _, day in earlier) < min(day for _, day in block)
        is_group = continues and (len(block) > 2 or len(blocks) > 3)  # as in a list by quarters or months
        is_known = any(names[row.name] > 1 or not row.name for row, _ in block)
        if is_group or is_known or len(block) > _MAX_FOOTER_ROWS:
            break
        ambiguous = block[0][0]
    if len(blocks) == 2 and len(blocks[0]) < min(3, len(blocks[1])):
        top = blocks[0][0][0]
        has_header = any(len(row.filled) > 1 for row in rows if row.line < top.start.row.line)
        if top.name and names[top.name] == 1 and not has_header:
            ambiguous = top
    if ambiguous and len(ambiguous.start.row.filled) > 1:
        raise ValueError(
            f"{path}, {ambiguous.start.row.place}: {ambiguous.name[:60]!r} is set apart by a blank line, "
            "and may be a holiday or a note. For holidays, delete the blank line. "
            "For notes, begin each with '#', or leave them out with keep=."
        )


def _number_blocks(rows: list[TableRow]) -> dict[int, int]:
    """Return each line's block number, where gaps separate blocks.

    In a double-spaced file, only a gap wider than the usual spacing counts.
    """
    steps = [
        # In a text file, a cell with line breaks takes several lines.
        row.line - above.line - (0 if row.sheet else sum(str(cell).count("\n") for cell in above.cells))
        for above, row in pairwise(rows)
    ]
    usual, blocks = max(1, min(steps, default=1)), {rows[0].line: 0}
    for (above, row), step in zip(pairwise(rows), steps, strict=True):
        blocks[row.line] = blocks[above.line] + (step > usual)
    return blocks
