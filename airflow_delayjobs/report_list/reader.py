"""Convert the rows of a catalog's file to reports."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow_delayjobs.common.tables import TableRow
from airflow_delayjobs.common.time.date_words import MONTHS
from airflow_delayjobs.report_list.cells import NumericTimes, format_cell, format_time_cell
from airflow_delayjobs.report_list.columns.codes import code_key
from airflow_delayjobs.report_list.columns.dates import DATE_COLUMNS, detect_date_order, disambiguate_dates
from airflow_delayjobs.report_list.columns.days import parse_days
from airflow_delayjobs.report_list.columns.switches import read_switch
from airflow_delayjobs.report_list.columns.table import parse_cell, parse_value
from airflow_delayjobs.report_list.columns.times import is_time
from airflow_delayjobs.report_list.columns.zones import apply_cron_zone, find_zone_in_heading
from airflow_delayjobs.report_list.headers.frequency import WEEKDAYS, apply_frequency, apply_ticks
from airflow_delayjobs.report_list.headers.mapping import (
    EXTRA,
    FOR_OPERATORS,
    REQUIRED,
    Heading,
    check_columns,
    read_headings,
)
from airflow_delayjobs.report_list.report import Report
from airflow_delayjobs.report_list.schedule import find_calendar
from airflow_delayjobs.report_list.sheet import ListTable
from airflow_delayjobs.report_list.validation import UnreadableRow, check_size


def _is_days(text: str) -> bool:
    """Check whether a word names days. FR, SA and "All" are more often a country or a region."""
    word = text.lower()
    if len(word) <= 2:
        return word in ("w", "f", "t", "th", "tu", "we")
    if len(word) >= 80 or word in ("all", "first", "second", "third", "fourth", "fifth"):
        return False
    try:
        return bool(parse_days(word))
    except ValueError:
        return False


_IS_LIST_ITEM: dict[str, Callable[[str], object]] = {
    "days": _is_days,
    "at": is_time,
    "by": is_time,
    "source": re.compile(r"[^\W\d]\w*").fullmatch,
    "recipients": re.compile(r"\w@\w|^#\w").search,
    "months": lambda text: any(month.startswith(text.lower()) for month in MONTHS) and len(text) > 2,
    "needs": re.compile(r"[\w.-]+").fullmatch,
    "monthdays": re.compile(r"-?\d\d?(?:st|nd|rd|th)?|last").fullmatch,
}
_IS_LIST_ITEM["business_days"] = _IS_LIST_ITEM["monthdays"]
_NOTES = re.compile(r"notes?|comments?|remarks?|description", re.IGNORECASE)


class CatalogFile:
    """The current contents of a list's file. Raises a ValueError if the file as a whole is unusable.

    :param columns: Maps a custom heading to the column that it stands for, or to "extra".
    :param calendars: The names that ``days`` may hold.
    :param has_own_run: The catalog's ``run`` makes the reports.
    :param table: The file's cells, if they have been read already.
    """

    def __init__(
        self,
        path: Path,
        encoding: str | None = None,
        columns: Mapping[str, str] | None = None,
        calendars: Collection[str] = (),
        has_own_run: bool = False,
        table: ListTable | None = None,
    ) -> None:
        given = {} if columns is None else columns
        check_columns(given)
        table = table or ListTable(path, encoding, given)
        header, body, texts = table.header, table.body, table.headings
        # A line with too many cells is a bad row. Its shifted cells must not make a column count as filled.
        aligned = (row for row in body if len(row.cells) <= len(texts))
        self._filled = {index for row in aligned for index, cell in enumerate(row.cells) if cell != ""}
        try:
            layout = read_headings(texts, self._filled, given, has_own_run)
        except ValueError as error:
            raise ValueError(f"{path}, {header.place}: {error}") from None
        if not body:
            raise ValueError(f"{path} lists no reports below its header.")
        check_size(len(body))
        self._table, self._layout = table, layout
        self._calendars = calendars
        self._code_column = [heading.column for heading in layout].index("code")
        timed = [index for index, heading in enumerate(layout) if heading.column in ("at", "by")]
        self._numbers = NumericTimes.from_cells(row.cell(index) for row in body for index in timed)
        dated = [index for index, heading in enumerate(layout) if heading.column in DATE_COLUMNS]
        # All lines count, even when a worker needs only one task's rows.
        self._date_order = detect_date_order(row.cell(index) for row in body for index in dated)
        self._badly_quoted: dict[int, Report | str] = {}
        for line, message in table.quote_errors.items():
            cells = _read_cells_before_error(table.lines[line - 1], table.separator)
            self._badly_quoted[line] = UnreadableRow.of(message, _find_code(cells, layout))

    @property
    def extra_headings(self) -> list[str]:
        """Return the headings of the columns that are only copied to ``report.extra``."""
        return [heading.text for heading in self._layout if heading.column == EXTRA and heading.text]

    def find_filled(self, columns: Collection[str]) -> list[str]:
        """Find the headings of those of these columns that have a filled cell."""
        filled = (self._layout[index] for index in sorted(self._filled))
        return [heading.text for heading in filled if heading.column in columns]

    def rows(self, task_id: str = "") -> list[tuple[str, Report | str]]:
        """Return each row's location, and its report or error message.

        :param task_id: If given, lines that cannot be this task's may be omitted, which saves most of the
            time.
        """
        lines = (
            row
            for row in self._table.body
            if not task_id or code_key(self._get_code(row)) == task_id.casefold()
        )
        reports = {row.line: self._read_row(row) for row in lines} | self._badly_quoted
        return [(self._table.place(line), reports[line]) for line in sorted(reports)]

    def _get_code(self, row: TableRow) -> str:
        return self._table.text(row, self._code_column)

    def _read_row(self, row: TableRow) -> Report | str:
        try:
            report = _build_report(row, self._layout, self._table, self._numbers, self._calendars)
        except ValueError as error:
            return UnreadableRow.of(str(error), self._get_code(row))
        if isinstance(report, Report) and (
            message := _find_unquoted_list_error(row, self._table.header, self._layout)
        ):
            return UnreadableRow.of(message, _find_code(_to_texts(row), self._layout))
        return disambiguate_dates(report, self._date_order) if isinstance(report, Report) else report


def _to_texts(row: TableRow) -> list[str]:
    return [str(cell) for cell in row.cells]


def _build_report(
    row: TableRow,
    layout: Sequence[Heading],
    table: ListTable,
    numbers: NumericTimes,
    calendars: Collection[str],
) -> Report | str:
    if len(row.cells) > len(layout):
        message = (
            f"it has {len(row.cells)} cells and the header {len(layout)}. Put quotes around a cell's list."
        )
        return UnreadableRow.of(message, _find_code(_to_texts(row), layout))
    fields: dict[str, Any] = dict.fromkeys(REQUIRED, "")
    extra, ticks, frequencies, times = {}, {}, {}, {}
    cron_heading = ""
    for index, (heading, column, extra_keys) in enumerate(layout):
        text = table.text(row, index)
        extra.update(dict.fromkeys(extra_keys, text))
        if column in WEEKDAYS:
            ticks[column] = text
        elif not text or column in (EXTRA, *FOR_OPERATORS):
            continue
        elif column == "frequency":
            frequencies[heading] = text
        elif column in ("active", "inactive"):
            if read_switch(fields.get("active", "")):  # Any one column switches a row off.
                fields["active"] = parse_value(column, text) if column == "inactive" else text
        elif column == "recipients" and column in fields:
            fields[column] += f"; {text}"
        elif column in ("at", "by"):
            padded = table.widths.get((row.line, index), 0) > 2
            times[column] = (text if padded else row.cell(index), heading)
        elif column == "cron":
            fields[column], cron_heading = text, heading
        else:
            fields[column] = text
    is_off = read_switch(fields.get("active", "")) is False
    for column, (cell, heading) in times.items():
        if is_off:  # An inactive row's cells are not checked.
            fields[column] = format_cell(cell)
        else:
            fields[column] = f"{format_time_cell(cell, numbers)} {find_zone_in_heading(heading)}".strip()
    if cron_heading and not is_off and (zone := find_zone_in_heading(cron_heading)):
        fields["timezone"] = apply_cron_zone(zone, fields.get("timezone", ""))
    report = Report(**fields, extra=extra)
    if (ticks or frequencies) and parse_cell(report, "active"):
        report = apply_ticks(report, ticks) if ticks else report
        if not find_calendar(report, calendars):  # Its dates are listed, whatever their frequency is called.
            for heading, text in frequencies.items():
                report = apply_frequency(report, heading, text)
    return report


def _find_unquoted_list_error(row: TableRow, header: TableRow, layout: Sequence[Heading]) -> str:
    """Return an error if an unquoted list such as ``Mon, Thu`` has spilled into the next column, or ""."""
    if row.sheet:
        return ""
    cells, separator = _to_texts(row), max("\t;|,", key=header.typed.count)
    # If the file's separators are not followed by a space, a separator with a space belongs to a list.
    tight = all(line.count(separator) > 2 * line.count(f"{separator} ") for line in (header.typed, row.typed))
    for heading, after, cell, rest in zip(layout, layout[1:], cells, cells[1:], strict=False):
        if not (cell and rest and heading.column in _IS_LIST_ITEM):
            continue
        spaced = tight and f"{cell}{separator} {rest}" in row.typed
        misplaced = (
            after.column in (EXTRA, "delivery", "dag_id", "task_id")
            and (
                heading.column in ("days", "months")
                or (heading.column in ("at", "by", "recipients") and _NOTES.fullmatch(after.text))
            )
            and separator == ","
            and re.search(f"{re.escape(cell)} *, *{re.escape(rest)}", row.typed)
        )
        if (spaced or misplaced) and _IS_LIST_ITEM[heading.column](rest):
            return (
                f"{rest!r} is under {after.text!r}, but seems to belong to {heading.text!r}. "
                f'Put quotes around the list, "{cell}, {rest}", or around "{rest}" if it is in its place.'
            )
    return ""


def _read_cells_before_error(line: str, separator: str) -> list[str]:
    """Return the cells of a badly quoted line, except the last, which may include others."""
    return [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=separator), [])[:-1]]


def _find_code(cells: Sequence[str], layout: Sequence[Heading]) -> str:
    """Find the code in a line with shifted cells. It must come first, or before a time that is in place."""
    columns = [heading.column for heading in layout]
    code, at = columns.index("code"), columns.index("at")
    in_place = code == 0 or (code < at < len(cells) and is_time(cells[at]))
    return cells[code] if cells and in_place else ""
