"""Detect a text file that was cut off inside a row, by comparing it with the last good list.

Such a row can still parse: ``store=12`` becomes ``store=1``, and ``orders + ledger`` becomes ``orders``.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from airflow_delayjobs.report_list.headers.mapping import normalize_heading
from airflow_delayjobs.report_list.report import Report
from airflow_delayjobs.report_list.sheet import Cells, ListTable

_TEXT_FIELDS = ("code", "name", "source", "at", "days", "on_holiday", "delivery", "recipients", "active")


class Truncation(NamedTuple):
    """Where a file is truncated.

    :param table: The file, up to its last whole character.
    :param line: The line on which the truncated row begins.
    :param saved_place: That row's location in the last good list.
    """

    table: ListTable
    line: int
    saved_place: str


def may_be_truncated(table: ListTable) -> bool:
    """Check whether the file ends without a line break, or perhaps inside quotes."""
    return bool(table.quote_errors) or _lacks_line_break(table)


def find_truncation(table: ListTable, saved: Mapping[str, Cells]) -> Truncation | None:
    """Find out whether the file ends in a shortened form of a saved row.

    :param saved: The rows of the last good list, by place.
    """
    table = table.without_partial_character()
    if "code" not in table.columns:
        return None
    code_index = table.columns.index("code")
    for line, cells in _iter_unfinished_records(table):
        # A row that lacks only its closing quote is cut too.
        ends_in_quotes = line in table.quote_errors and _lacks_line_break(table)
        matches = {
            place: texts
            for place, texts in _iter_remaining_saved_rows(line, table, saved)
            if _could_continue_as(cells, texts, code_index)
        }
        if matches and (ends_in_quotes or all(_is_shorter(cells, texts) for texts in matches.values())):
            return Truncation(table, line, next(iter(matches)))
    return None


def approximate_cells(report: Report) -> Cells:
    """Recover the cells of a row that was saved without them, as releases up to 0.3.0 did."""
    fields = {name: getattr(report, name) for name in _TEXT_FIELDS}
    texts = {name: value if isinstance(value, str) else "" for name, value in fields.items()}
    return texts | {normalize_heading(heading): text for heading, text in report.extra.items()}


def _lacks_line_break(table: ListTable) -> bool:
    return bool(table.lines) and bool(table.lines[-1].strip()) and not table.lines[-1].endswith("\n")


def _iter_unfinished_records(table: ListTable) -> Iterator[tuple[int, list[str]]]:
    """Yield each way to read the end of the file as one row. A quoted cell may span several lines."""
    starts = set(table.quote_errors)
    if _lacks_line_break(table):
        starts.update([len(table.lines), *(row.line for row in table.body[-1:])])
    for line in sorted(starts):
        cells = table.read_last_record(line) if line > table.header.line else None
        if cells and len(cells) <= len(table.keys):
            yield line, cells


def _iter_remaining_saved_rows(
    line: int, table: ListTable, saved: Mapping[str, Cells]
) -> Iterator[tuple[str, list[str | None]]]:
    """Yield the saved rows that the file does not have before this line, in the file's order of columns."""
    index = table.columns.index("code")
    above = Counter(table.text(row, index).casefold() for row in table.body if row.line < line)
    for place, cells in saved.items():
        texts = _align(cells, table.keys)
        code = (texts[index] or "").casefold()
        above[code] -= 1
        if code and above[code] < 0:
            yield place, texts


def _align(cells: Cells, keys: Sequence[str]) -> list[str | None]:
    """List a saved row's text under each heading. A new column has None, and a renamed one keeps its text."""
    old_keys = list(cells) if len(cells) == len(keys) else keys
    return [
        cells.get(key, None if old in keys else cells.get(old))
        for key, old in zip(keys, old_keys, strict=True)
    ]


def _could_continue_as(cells: Sequence[str], saved: Sequence[str | None], code_index: int) -> bool:
    """Check whether the cells begin a saved row. After a whole code, earlier cells may have been edited."""
    last = len(cells) - 1
    if code_index < last:
        is_same_row = cells[code_index].casefold() == (saved[code_index] or "").casefold()
        return is_same_row and _starts_with(saved[last], cells[last])
    return all(map(_starts_with, saved, cells))


def _starts_with(saved: str | None, cell: str) -> bool:
    # 0.3.0 saved the time 900 as 0900.
    return saved is None or saved.startswith(cell) or (cell.isdigit() and saved.startswith(f"0{cell}"))


def _is_shorter(cells: Sequence[str], saved: Sequence[str | None]) -> bool:
    last, *later = saved[len(cells) - 1 :]
    return any(later) or last not in (None, cells[-1], f"0{cells[-1]}")
