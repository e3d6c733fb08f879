"""A catalog file's rows, as reports."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow_delayjobs.common.tables import TableRow
from airflow_delayjobs.common.time.date_words import MONTHS
from airflow_delayjobs.report_list.cells import Numbers, cell_text, time_text
from airflow_delayjobs.report_list.columns.dates import DATE_COLUMNS, date_order, settle_dates
from airflow_delayjobs.report_list.columns.days import parse_days
from airflow_delayjobs.report_list.columns.times import is_time
from airflow_delayjobs.report_list.columns.zones import apply_cron_zone, zone_in_heading
from airflow_delayjobs.report_list.headers.frequency import TICKS, WEEKDAYS, with_frequency, with_ticks
from airflow_delayjobs.report_list.headers.mapping import (
    EXTRA,
    FOR_OPERATORS,
    REQUIRED,
    Heading,
    check_columns,
    read_headings,
)
from airflow_delayjobs.report_list.schedule import calendar_of
from airflow_delayjobs.report_list.sheet import ListTable
from airflow_delayjobs.report_list.validation import (
    STATES,
    SWITCH,
    Report,
    Unreadable,
    check_size,
    is_active,
    is_code_of,
)


def _is_days(text: str) -> bool:
    """Tell days from other words. FR, SA and "All" are more often a country or a region."""
    word = text.lower()
    if len(word) <= 2:
        return word in ("w", "f", "t", "th", "tu", "we")
    if len(word) >= 80 or word in ("all", "first", "second", "third", "fourth", "fifth"):
        return False
    try:
        return bool(parse_days(word))
    except ValueError:
        return False


_LIST_ITEM: dict[str, Callable[[str], object]] = {
    "days": _is_days,
    "at": is_time,
    "by": is_time,
    "source": re.compile(r"[^\W\d]\w*").fullmatch,
    "recipients": re.compile(r"\w@\w|^#\w").search,
    "months": lambda text: any(month.startswith(text.lower()) for month in MONTHS) and len(text) > 2,
    "needs": re.compile(r"[\w.-]+").fullmatch,
    "monthdays": re.compile(r"-?\d\d?(?:st|nd|rd|th)?|last").fullmatch,
}
_LIST_ITEM["business_days"] = _LIST_ITEM["monthdays"]
_NOTES = re.compile(r"notes?|comments?|remarks?|description", re.IGNORECASE)


class CatalogFile:
    """The file as it is now. Raises if the whole of it is unusable.

    :param columns: For a heading that is not ours, the column that it stands for, or "extra".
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
        # A line with too many cells is a bad row, and says nothing about the columns that it slipped into.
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
        self._numbers = Numbers.of(row.cell(index) for row in body for index in timed)
        dated = [index for index, heading in enumerate(layout) if heading.column in DATE_COLUMNS]
        # All lines count, even where a worker asks for one task's rows alone.
        self._date_order = date_order(row.cell(index) for row in body for index in dated)
        self._badly_quoted: dict[int, Report | str] = {}
        for line, fault in table.faults.items():
            cells = _cells_before_fault(table.lines[line - 1], table.separator)
            self._badly_quoted[line] = Unreadable.of(fault, _code_among(cells, layout))

    @property
    def passed_over(self) -> list[str]:
        """The headings of the columns that only reach ``report.extra``."""
        return [heading.text for heading in self._layout if heading.column == EXTRA and heading.text]

    def find_filled(self, columns: Collection[str]) -> list[str]:
        """Find the headings of those of these columns that have a filled cell."""
        filled = (self._layout[index] for index in sorted(self._filled))
        return [heading.text for heading in filled if heading.column in columns]

    def rows(self, task_id: str = "") -> list[tuple[str, Report | str]]:
        """Each row's place, and its report or what is wrong with it.

        :param task_id: Lines that cannot be this task's may be left out, which saves most of the time.
        """
        lines = (row for row in self._table.body if not task_id or is_code_of(task_id, self._code(row)))
        found = {row.line: self._read(row) for row in lines} | self._badly_quoted
        return [(self._table.place(line), found[line]) for line in sorted(found)]

    def _code(self, row: TableRow) -> str:
        return self._table.text(row, self._code_column)

    def _read(self, row: TableRow) -> Report | str:
        try:
            report = _report(row, self._layout, self._table, self._numbers, self._calendars)
        except ValueError as error:
            return Unreadable.of(str(error), self._code(row))
        if isinstance(report, Report) and (fault := _split_list(row, self._table.header, self._layout)):
            return Unreadable.of(fault, _code_among(_texts(row), self._layout))
        return settle_dates(report, self._date_order) if isinstance(report, Report) else report


def _texts(row: TableRow) -> list[str]:
    return [str(cell) for cell in row.cells]


def _report(
    row: TableRow,
    layout: Sequence[Heading],
    table: ListTable,
    numbers: Numbers,
    calendars: Collection[str],
) -> Report | str:
    if len(row.cells) > len(layout):
        fault = (
            f"it has {len(row.cells)} cells and the header {len(layout)}. Put quotes around a cell's list."
        )
        return Unreadable.of(fault, _code_among(_texts(row), layout))
    known: dict[str, Any] = dict.fromkeys(REQUIRED, "")
    extra, ticks, frequencies, times = {}, {}, {}, {}
    cron_heading = ""
    for index, (heading, means, extra_keys) in enumerate(layout):
        text = table.text(row, index)
        extra.update(dict.fromkeys(extra_keys, text))
        if means in WEEKDAYS:
            ticks[means] = text
        elif not text or means in (EXTRA, *FOR_OPERATORS):
            continue
        elif means == "frequency":
            frequencies[heading] = text
        elif means in ("active", "inactive"):
            if SWITCH.get(str(known.get("active", "")).lower()):  # Any one column switches a row off.
                known["active"] = _opposite(text) if means == "inactive" else text
        elif means == "recipients" and means in known:
            known[means] += f"; {text}"
        elif means in ("at", "by"):
            padded = table.widths.get((row.line, index), 0) > 2
            times[means] = (text if padded else row.cell(index), heading)
        elif means == "cron":
            known[means], cron_heading = text, heading
        else:
            known[means] = text
    is_off = SWITCH.get(str(known.get("active", "")).lower()) is False
    for means, (cell, heading) in times.items():
        if is_off:  # An inactive row's cells are not checked.
            known[means] = cell_text(cell)
        else:
            known[means] = f"{time_text(cell, numbers)} {zone_in_heading(heading)}".strip()
    if cron_heading and not is_off and (zone := zone_in_heading(cron_heading)):
        known["timezone"] = apply_cron_zone(zone, known.get("timezone", ""))
    report = Report(**known, extra=extra)
    if (ticks or frequencies) and is_active(report):
        report = with_ticks(report, ticks) if ticks else report
        if not calendar_of(report, calendars):  # Its dates are listed, whatever their frequency is called.
            for heading, text in frequencies.items():
                report = with_frequency(report, heading, text)
    return report


def _split_list(row: TableRow, header: TableRow, layout: Sequence[Heading]) -> str:
    """The fault of a line whose unquoted ``Mon, Thu`` has put Thu into the next column, or ""."""
    if row.sheet:
        return ""
    cells, separator = _texts(row), max("\t;|,", key=header.typed.count)
    # Where no space follows the file's own separators, one that has a space is a list's.
    tight = all(line.count(separator) > 2 * line.count(f"{separator} ") for line in (header.typed, row.typed))
    for heading, after, cell, rest in zip(layout, layout[1:], cells, cells[1:], strict=False):
        if not (cell and rest and heading.column in _LIST_ITEM):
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
        if (spaced or misplaced) and _LIST_ITEM[heading.column](rest):
            return (
                f"{rest!r} is under {after.text!r}, but seems to belong to {heading.text!r}. "
                f'Put quotes around the list, "{cell}, {rest}", or around "{rest}" if it is in its place.'
            )
    return ""


def _opposite(text: str) -> bool | str:
    """Under "Disabled", a yes is off, and so is the word "disabled"."""
    word = text.lower()
    return text if word not in TICKS or word in STATES else not TICKS[word]


def _cells_before_fault(line: str, separator: str) -> list[str]:
    """The cells of a line with bad quotes, but for the last, which may have swallowed others."""
    return [cell.strip() for cell in next(csv.reader([line[:10_000]], delimiter=separator), [])[:-1]]


def _code_among(cells: Sequence[str], layout: Sequence[Heading]) -> str:
    """The code of a line whose cells may have slipped: it comes first, or before a time that is in place."""
    meanings = [heading.column for heading in layout]
    code, at = meanings.index("code"), meanings.index("at")
    in_place = code == 0 or (code < at < len(cells) and is_time(cells[at]))
    return cells[code] if cells and in_place else ""
