"""Write XLSX sheets in constant memory. A value that Excel would alter is written as text.

XlsxWriter writes the workbook around the rows. The rows' XML is built here, a column at a time, because its
cell-by-cell interface takes most of the time of a large report.
"""

from __future__ import annotations

import itertools
import math
import re
import tempfile
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from html import escape
from pathlib import Path
from types import NoneType
from typing import Any, Self

from airflow_delayjobs.messaging.attachments.cells import EXCEL_DIGITS, column_texts

EXCEL_ROWS = 1_048_576
_EXCEL_COLUMNS = 16_384
_EXCEL_CELL_LENGTH = 32_767
_EXCEL_DECIMALS = 30
_EXACT_LIMIT = 10**EXCEL_DIGITS  # From here on, Excel rounds a whole number.
_GENERAL_FORMAT_LIMIT = 1e11  # From here on, the General format shows an exponent.
_EPOCH = datetime(1899, 12, 30)
_DAY = timedelta(days=1)
_MIN_DATETIME = datetime(1900, 3, 1)  # Spreadsheets disagree on the serial numbers of earlier dates.
_LAST_MILLISECOND = 999_000
_MAX_DATETIME = datetime(9999, 12, 31, 23, 59, 59, _LAST_MILLISECOND)
_MIN_WIDTH, _MAX_WIDTH = 8, 60
_FILTER_BUTTON_WIDTH = 2
_SAMPLE_LENGTH = 10_000
_NOT_IN_XML = r"\x00-\x08\x0b-\x1f\ufffe\uffff"
_NEEDS_ESCAPE = re.compile(
    rf"""[{_NOT_IN_XML}]  # The format writes these as _xHHHH_,
    | _(?=x[0-9A-Fa-f]{{4}})  # so a literal _xHHHH_ needs an escape too.
    | _(?=x0?(?:[01]?[0-9A-Fa-f]|5[Ff])_)  # LibreOffice also decodes some short codes, such as _x1_,
    | _(?=x[0-9A-Fa-f]+[{_NOT_IN_XML}])  # and takes the start of an escape as the end of a short code.
    """,
    re.VERBOSE,
)
_IS_PLAIN = re.compile(rf"[^{_NOT_IN_XML}<>&_]*").fullmatch

Batch = Sequence[Sequence[Any]]


class TooLargeError(Exception):
    """The result exceeds a limit, so no part of it may be sent."""


def excel_sheet_name(name: str) -> str:
    """Return the name under which a sheet is written. Excel reserves "History"."""
    return f"{name} (1)" if name.lower() == "history" else name


class Workbook:
    """An XLSX writer. Near ``limit`` bytes, it calls ``check_size`` with a lower bound of the size."""

    def __init__(self, path: Path, limit: float, check_size: Callable[[int], None]) -> None:
        import xlsxwriter

        self._scratch = tempfile.TemporaryDirectory(dir=path.parent)
        options = {"constant_memory": True, "tmpdir": self._scratch.name, "use_zip64": True}
        self._book = xlsxwriter.Workbook(path, options)
        self._cells = _CellEncoder(self._book)
        self._size = _SizeMeter(Path(self._scratch.name), limit, check_size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._scratch:
            if failure is None:
                self._book.close()

    def add_sheet(self, name: str, headings: Sequence[str], batches: Iterable[Batch]) -> None:
        from xlsxwriter.utility import xl_col_to_name

        if len(headings) > _EXCEL_COLUMNS:
            raise TooLargeError(f"The sheet {name!r} has more columns than Excel's 16,384. Use .csv.")
        sheet = self._book.add_worksheet(excel_sheet_name(name))
        letters = [xl_col_to_name(index) for index in range(len(headings))]
        widths = [_max_width([heading]) + _FILTER_BUTTON_WIDTH for heading in headings]
        sheet.fh.write(_rows_xml(1, letters, [[self._cells.heading(heading)] for heading in headings]))
        count = 1
        for batch in batches:
            if count + len(batch) > EXCEL_ROWS:
                raise TooLargeError(
                    f"The sheet {name!r} needs more than Excel's {EXCEL_ROWS:,} rows, with its header. "
                    "Narrow the query, split it over several sheets, or use .csv."
                )
            columns = []
            for index, values in enumerate(zip(*batch, strict=True)):
                texts = column_texts(values)
                if len(longest := max(texts, key=len)) > _EXCEL_CELL_LENGTH:
                    raise TooLargeError(
                        f"In the sheet {name!r}, {headings[index]!r} of row {count + texts.index(longest):,} "
                        "has more than the 32,767 characters that Excel allows a cell. Shorten it in the "
                        "query, or use .csv."
                    )
                if widths[index] < min(2 * len(longest), _MAX_WIDTH):
                    widths[index] = max(widths[index], _max_width(texts))
                columns.append(self._cells.column(values, texts))
            xml = _rows_xml(count + 1, letters, columns)
            sheet.fh.write(xml)
            sheet.fh.flush()
            self._size.add(xml)
            count += len(batch)
        for corner in ((0, 0), (count - 1, len(headings) - 1)):
            sheet._check_dimensions(*corner)  # Despite its name, this records the used range.
        for index, width in enumerate(widths):
            sheet.set_column(index, index, min(max(width * 1.1 + 1, _MIN_WIDTH), _MAX_WIDTH))
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, count - 1, len(headings) - 1)


class _SizeMeter:
    """Estimates the compressed size from samples, and measures it only once the estimate nears the limit."""

    def __init__(self, scratch: Path, limit: float, check_size: Callable[[int], None]) -> None:
        self._scratch, self._limit, self._check_size = scratch, limit, check_size
        self._estimate = self._compressed_bytes = 0.0
        self._compressor = zlib.compressobj()
        self._positions: dict[Path, int] = {}

    def add(self, xml: str) -> None:
        sample = xml[:_SAMPLE_LENGTH]
        self._estimate += len(xml) * len(zlib.compress(sample.encode())) / len(sample)
        if self._estimate > self._limit:
            self._measure()

    def _measure(self) -> None:
        for path in self._scratch.iterdir():
            with path.open("rb") as file:
                file.seek(self._positions.get(path, 0))
                while chunk := file.read(1 << 20):
                    self._compressed_bytes += len(self._compressor.compress(chunk))
                self._positions[path] = file.tell()
        self._check_size(int(self._compressed_bytes * 0.98))  # Allow for differences in compression.


class _CellEncoder:
    """Encodes a value, given with its ``cell_text``, as the XML of a cell from its attributes on."""

    def __init__(self, book: Any) -> None:
        def add_style(**properties: Any) -> str:
            return f' s="{book.add_format(properties)._get_xf_index()}"'

        self._heading = add_style(bold=True, bg_color="#E2E8F0", bottom=1)
        self._number_as_text = add_style(num_format="@", align="right")
        self._style = cache(lambda pattern: add_style(num_format=pattern))
        self._encoders: dict[type, Callable[[Any, str], str]] = {
            NoneType: lambda value, text: "",
            bool: lambda value, text: f' t="b"><v>{value:d}</v></c>',
            int: self._integer,
            Decimal: self._decimal,
            float: self._float,
            datetime: self._datetime,
            date: self._date,
            time: self._time,
            timedelta: self._interval,
            object: lambda value, text: _text_cell(text),
        }

    def heading(self, text: str) -> str:
        return _text_cell(text, self._heading)

    def column(self, values: Sequence[Any], texts: Sequence[str]) -> list[str]:
        encoders = {
            value_type: next(self._encoders[base] for base in value_type.__mro__ if base in self._encoders)
            for value_type in set(map(type, values))
        }
        return [encoders[type(value)](value, text) for value, text in zip(values, texts, strict=True)]

    def _integer(self, value: int, text: str) -> str:
        if abs(value) >= _EXACT_LIMIT:
            return _text_cell(text, self._number_as_text)
        return f"{self._style('0')}><v>{value:d}</v></c>"

    def _decimal(self, value: Decimal | float, text: str) -> str:
        """Encode a number that is written without an exponent. Excel may round it, but not its cents."""
        whole, _, fraction = text.lstrip("-").partition(".")
        if not whole.isdigit() or len(whole + fraction[:2].rstrip("0")) > EXCEL_DIGITS:
            return _text_cell(text, self._number_as_text)
        decimals = len(fraction)
        if len(text) > EXCEL_DIGITS:
            leading_zeros = decimals - len(fraction.lstrip("0")) if value else 0
            decimals = min(decimals, EXCEL_DIGITS + (leading_zeros if whole == "0" else -len(whole)))
            if decimals > _EXCEL_DECIMALS:
                return _text_cell(text, self._number_as_text)
        return f"{self._style('0.' + '0' * decimals if decimals else '0')}><v>{text}</v></c>"

    def _float(self, value: float, text: str) -> str:
        if not math.isfinite(value):
            return _text_cell(text, self._number_as_text)
        if _GENERAL_FORMAT_LIMIT <= abs(value) < _EXACT_LIMIT - 1:
            return self._decimal(value, f"{value:.{EXCEL_DIGITS}g}")
        return f"><v>{text}</v></c>"

    def _datetime(self, value: datetime, text: str) -> str:
        naive = datetime.combine(value, value.time())
        if not _MIN_DATETIME <= naive <= _MAX_DATETIME:
            return _text_cell(text)
        pattern = "yyyy-mm-dd hh:mm:ss.000" if value.microsecond else "yyyy-mm-dd hh:mm:ss"
        if value.tzinfo:  # A cell has no zone, but its format can.
            pattern += f' "{text[19:].lstrip(".0123456789")}"'
        return self._days(naive - _EPOCH, pattern)

    def _date(self, value: date, text: str) -> str:
        midnight = datetime.combine(value, time.min)
        return self._days(midnight - _EPOCH, "yyyy-mm-dd") if midnight >= _MIN_DATETIME else _text_cell(text)

    def _time(self, value: time, text: str) -> str:
        if value.tzinfo:
            return _text_cell(text)
        pattern = "hh:mm:ss.000" if value.microsecond else "hh:mm:ss"
        return self._days(datetime.combine(_EPOCH, value) - _EPOCH, pattern)

    def _interval(self, value: timedelta, text: str) -> str:
        if value.days < 0:
            return _text_cell(text)
        return self._days(value, "[h]:mm:ss.000" if value.microseconds else "[h]:mm:ss")

    def _days(self, span: timedelta, pattern: str) -> str:
        if span.microseconds > _LAST_MILLISECOND:  # It would be rounded up, perhaps into the next day.
            span = timedelta(span.days, span.seconds, _LAST_MILLISECOND)
        return f"{self._style(pattern)}><v>{span / _DAY:.16g}</v></c>"


def _text_cell(text: str, style: str = "") -> str:
    if not _IS_PLAIN(text):
        text = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", escape(text, quote=False))
    return f'{style} t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'


def _rows_xml(first_row: int, letters: Sequence[str], columns: Sequence[Sequence[str]]) -> str:
    """Put encoded cells into rows, and leave out the empty ones."""
    numbers = list(map(str, range(first_row, first_row + len(columns[0]))))
    parts = [
        [cell and f'<c r="{letter}{number}"{cell}' for number, cell in zip(numbers, cells, strict=True)]
        for letter, cells in zip(letters, columns, strict=True)
    ]
    starts = [f'<row r="{number}">' for number in numbers]
    return "".join(itertools.chain.from_iterable(zip(starts, *parts, itertools.repeat("</row>"))))


def _max_width(texts: Sequence[str]) -> int:
    """Return the width of the widest text, in which an East Asian character counts twice."""
    characters = set("".join(itertools.filterfalse(str.isascii, texts)))
    if wide := {ord(char): "  " for char in characters if unicodedata.east_asian_width(char) in "WF"}:
        texts = [text[:_MAX_WIDTH].translate(wide) for text in texts]
    return max(map(len, texts))
