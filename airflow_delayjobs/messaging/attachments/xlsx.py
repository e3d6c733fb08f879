"""Write XLSX sheets in constant memory. A value that Excel cannot hold exactly is written as text."""

from __future__ import annotations

import math
import tempfile
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any, Self

from airflow_delayjobs.messaging.attachments.cells import EXCEL_DIGITS, cell_text, is_number

EXCEL_ROWS = 1_048_576
_MIN_DATE = date(1900, 3, 1)  # Spreadsheets disagree on the serial numbers of earlier dates.
_MAX_DATETIME = datetime(9999, 12, 31, 23, 59, 59, 999_000)
_MIN_WIDTH, _MAX_WIDTH = 8, 60
_FILTER_BUTTON_WIDTH = 2
_ROWS_PER_SIZE_CHECK = 100


class TooLargeError(Exception):
    """The result exceeds a limit, so no part of it may be sent."""


class Workbook:
    """An XLSX writer that calls ``check_size`` with a lower bound of the file's size as rows are added."""

    def __init__(self, path: Path, check_size: Callable[[int], None]) -> None:
        import xlsxwriter

        self._check_size = check_size
        self._compressor = zlib.compressobj()
        self._compressed_bytes = 0
        self._measured: dict[Path, int] = {}
        self._scratch = tempfile.TemporaryDirectory(dir=path.parent)
        options = {"constant_memory": True, "tmpdir": self._scratch.name, "use_zip64": True}
        self._book = xlsxwriter.Workbook(path, options)
        self._header = self._book.add_format({"bold": True, "bg_color": "#E2E8F0", "bottom": 1})
        self._long_number = self._book.add_format({"num_format": "@", "align": "right"})
        self._format = cache(lambda pattern: self._book.add_format({"num_format": pattern}))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._scratch:
            if failure is None:
                self._book.close()

    def add_sheet(self, name: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        sheet = self._book.add_worksheet(name)
        widths = [_width(column) + _FILTER_BUTTON_WIDTH for column in columns]
        for index, column in enumerate(columns):
            if _write_text(sheet, 0, index, column, self._header):
                raise TooLargeError(f"The sheet {name!r} has more columns than Excel's 16,384. Use .csv.")
        number = 0
        for number, row in enumerate(rows, 1):
            if number >= EXCEL_ROWS:
                raise TooLargeError(
                    f"The sheet {name!r} needs more than Excel's {EXCEL_ROWS:,} rows, with its header. "
                    "Narrow the query, split it over several sheets, or use .csv."
                )
            for index, value in enumerate(row):
                if value is None:
                    continue
                text = cell_text(value)
                if self._write(sheet, number, index, value, text):
                    raise TooLargeError(
                        f"In the sheet {name!r}, {columns[index]!r} of row {number:,} has more than the "
                        "32,767 characters that Excel allows a cell. Shorten it in the query, or use .csv."
                    )
                if 2 * len(text) > widths[index] < _MAX_WIDTH:
                    widths[index] = max(widths[index], _width(text))
            if number % _ROWS_PER_SIZE_CHECK == 0:
                self._measure()
        for index, width in enumerate(widths):
            sheet.set_column(index, index, min(max(width * 1.1 + 1, _MIN_WIDTH), _MAX_WIDTH))
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, number, len(columns) - 1)

    def _measure(self) -> None:
        """Estimate the file's size by compressing the scratch files in which XlsxWriter keeps the rows."""
        for path in Path(self._scratch.name).iterdir():
            with path.open("rb") as file:
                file.seek(self._measured.get(path, 0))
                self._compressed_bytes += len(self._compressor.compress(file.read()))
                self._measured[path] = file.tell()
        self._check_size(int(self._compressed_bytes * 0.98))  # Allow for differences in compression.

    def _write(self, sheet: Any, row: int, column: int, value: Any, text: str) -> int:
        """Write one cell. Return XlsxWriter's status, which is not 0 if the value was truncated."""
        if isinstance(value, str):
            return _write_text(sheet, row, column, text)
        if isinstance(value, bool):
            return sheet.write_boolean(row, column, value)
        if is_number(value):
            if pattern := _number_pattern(value, text):
                return sheet.write_number(row, column, float(value), self._format(pattern))
            return sheet.write_string(row, column, text, self._long_number)
        if pattern := _time_pattern(value):
            naive = value.replace(tzinfo=None) if isinstance(value, datetime) else value
            return sheet.write_datetime(row, column, naive, self._format(pattern))
        return _write_text(sheet, row, column, text)


def _write_text(sheet: Any, row: int, column: int, text: str, *style: Any) -> int:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter 3.2 would copy it into the file as XML
        return sheet.write_rich_string(row, column, text[0], text[1], text[2:], *style)
    return sheet.write_string(row, column, text, *style)


def _number_pattern(value: int | float | Decimal, text: str) -> str | None:
    if isinstance(value, float):
        return "General" if math.isfinite(value) else None
    whole, _, fraction = text.lstrip("-").partition(".")
    digits = (whole + fraction.rstrip("0")).lstrip("0")
    if not whole.isdigit() or len(digits) > EXCEL_DIGITS or len(fraction.rstrip("0")) > 30:
        return None
    return f"0.{'0' * min(len(fraction), 30)}" if fraction else "0"


def _time_pattern(value: Any) -> str | None:
    if isinstance(value, datetime):
        naive = value.replace(tzinfo=None)
        if naive.date() < _MIN_DATE or naive > _MAX_DATETIME:
            return None
        offset = value.isoformat().removeprefix(naive.isoformat())  # a cell has no zone, but its format can
        return f"yyyy-mm-dd hh:mm:ss{'.000' if value.microsecond else ''}" + (offset and f' "{offset}"')
    if isinstance(value, date):
        return "yyyy-mm-dd" if value >= _MIN_DATE else None
    if isinstance(value, time) and not value.tzinfo:
        return "hh:mm:ss.000" if value.microsecond else "hh:mm:ss"
    if isinstance(value, timedelta) and value.days >= 0:
        return "[h]:mm:ss.000" if value.microseconds else "[h]:mm:ss"
    return None


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text[:_MAX_WIDTH])
