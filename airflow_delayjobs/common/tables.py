"""Read tables from delimited text or workbooks. Every error is a ValueError that names the file."""

from __future__ import annotations

import csv
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, time, timedelta
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

MAX_BYTES = 5_000_000
MAX_ROWS = 50_000
MAX_CELLS = 2_000_000
"""Across a workbook's sheets, including the empty cells between used ones."""
MAX_UNPACKED_BYTES = 50_000_000

_SEPARATORS = "\t;|,"
_UNCALCULATED = re.compile(rb'<c r="(\w+)"(?![^<>]*t="str")[^<>]*><f[^<>]*>[^<>]*</f>(?:<v ?/>|<v></v>)?</c>')
_WHOLE_NUMBER = re.compile(
    rb'<c (?![^<>]*t="[^n])[^<>]*\bs="(\d+)"[^<>]*>(?:<f[^<>]*/>|<f[^<>]*>[^<>]*</f>)?<v>\d+(?=<)'
)

Cell = str | int | float | bool | date | time | timedelta


class TableRow(NamedTuple):
    """A non-empty row of a table, with its position in the file."""

    line: int
    """The line number, starting at 1 as in an editor or Excel."""
    cells: list[Cell]
    """Text is stripped, an empty cell is "", and a whole number is an int. Empty cells at the end are cut."""
    sheet: str = ""
    typed: str = ""
    """In a text file, the row's first line with its quotes and spaces."""

    def cell(self, column: int) -> Cell:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> list[Cell]:
        return [cell for cell in self.cells if cell != ""]

    @property
    def place(self) -> str:
        return f"sheet {self.sheet!r}, line {self.line}" if self.sheet else f"line {self.line}"


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES // 1_000_000} MB.")
    return content


def is_workbook(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def decode(content: bytes, encoding: str | None, path: Path) -> str:
    if not encoding:
        import chardet

        encoding = chardet.detect(content, max_bytes=MAX_BYTES, prefer_superset=True)["encoding"]
    try:
        return content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise ValueError(
            f"{path} cannot be read as text ({error}). Save it as UTF-8, or name its encoding=."
        ) from None


def text_lines(text: str, path: Path) -> list[str]:
    """Split text into lines that end in a line feed, and drop the DOS end-of-file mark."""
    lines = io.StringIO(text.rstrip("\x1a"), newline=None).readlines()
    if sum(1 for line in lines if line.strip(_SEPARATORS + " \n")) > MAX_ROWS:
        raise ValueError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
    return lines


def text_rows(text: str, path: Path, errors: dict[int, str] | None = None) -> list[TableRow]:
    """Parse the non-empty rows of delimited text, detecting its separator.

    :param errors: If given, quoting errors are added to it by line number, and parsing continues.
    """
    lines = text_lines(text, path)
    if declared := lines and re.match(r'"?sep=(.)"?\W*$', lines[0], re.IGNORECASE):
        separator, lines[0] = declared[1], "\n"
    else:
        sample = [line for line in lines if line.strip()][:500]
        separator = max(_SEPARATORS, key=lambda candidate: _score_separator(sample, candidate))
    # A strict reader rejects spaces after a closing quote.
    spaced_quote = re.compile(f'" +(?={re.escape(separator)}|$)')
    lines = [spaced_quote.sub('"', line) for line in lines]
    rows, line = [], 1
    while line <= len(lines):
        first = line
        rest = (lines[index] for index in range(first - 1, len(lines)))
        # Strict, or a quote that is never closed would swallow the rows after it.
        reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if cleaned := _clean_row(list(cells)):
                    rows.append(TableRow(line, cleaned, typed=lines[line - 1]))
                line = first + reader.line_num
        except csv.Error as error:
            message = f"{error}. Check the quotes on this line."
            if errors is None:
                raise ValueError(f"{path}, line {line}: {message}") from None
            errors[line] = message
            line += 1
    return rows


def _score_separator(lines: list[str], separator: str) -> tuple[int, int]:
    """Score a separator: the number of rows that it splits, and the most that have the same width."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        widths.update(len(row) for row in rows if len(row) > 1)
    return widths.total(), max(widths.values(), default=0)


def workbook_sheets(
    content: bytes, path: Path, midnights: bool = False, merged: bool = False
) -> Iterator[list[TableRow]]:
    """Yield the rows of each visible, non-empty sheet.

    :param midnights: Give a datetime, and not a date, for an XLSX cell that shows the time 00:00.
    :param merged: Repeat a merged cell in each row that it spans.
    """
    import python_calamine as calamine

    wanted = calamine.SheetVisibleEnum.Visible, calamine.SheetTypeEnum.WorkSheet
    cells = lines = 0
    try:
        file = _prepare_zip(content, path, midnights) if content.startswith(b"PK") else io.BytesIO(content)
        merged = merged and _supports_merged_cells(content, path)
        with calamine.CalamineWorkbook.from_filelike(file) as workbook:
            for metadata in workbook.sheets_metadata:
                if (metadata.visible, metadata.typ) == wanted:
                    sheet = _call_with_supported(
                        workbook.get_sheet_by_name, name=metadata.name, load_merged_cells=merged
                    )
                    last_row, last_column = sheet.end or (0, 0)
                    _check_extent(last_row, last_column, path)
                    cells, lines = cells + (last_row + 1) * (last_column + 1), lines + last_row + 1
                    if cells > MAX_CELLS or lines > MAX_ROWS:
                        raise ValueError(
                            f"{path} has sheets of over {MAX_ROWS:,} rows or {MAX_CELLS:,} cells in all. "
                            "Delete any stray cells, or hide the sheets that do not apply."
                        )
                    grid = _call_with_supported(sheet.to_python, skip_empty_area=False, preserve_errors=True)
                    if merged:
                        _fill_down(grid, sheet.merged_cell_ranges or [])
                    numbered = enumerate(map(_clean_row, grid), 1)
                    if rows := [TableRow(line, cells, metadata.name) for line, cells in numbered if cells]:
                        yield rows
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
        raise ValueError(f"{path} cannot be read as a workbook ({error}). Save it again as XLSX.") from None


def _supports_merged_cells(content: bytes, path: Path) -> bool:
    """Check whether calamine can report merged cells. It cannot for ODS, so reject merged rows there."""
    if not content.startswith(b"PK"):
        return True
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "content.xml" not in archive.namelist():
            return True
        if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
            raise ValueError(f"{path} has cells merged over several rows. Save it as XLSX.")
    return False


def _fill_down(grid: list[list[Any]], ranges: Sequence[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """Repeat each merged cell in the rows that it spans. An otherwise empty row stays empty."""
    used = [any(cell != "" for cell in row) for row in grid]
    reached: dict[int, int] = {}
    for (top, column), (bottom, _) in sorted(ranges):
        for line in range(max(top, reached.get(column, 0)) + 1, min(bottom + 1, len(grid))):
            reached[column] = line
            if used[line] and column < len(grid[line]):
                grid[line][column] = grid[top][column]


def _call_with_supported(method: Any, **options: Any) -> Any:
    """Call a method without the options that an older python-calamine lacks."""
    return method(**{name: options[name] for name in options.keys() & signature(method).parameters})


def _prepare_zip(content: bytes, path: Path, midnights: bool) -> io.BytesIO:
    """Validate a zipped workbook, and return a copy in which errors such as #REF! are text.

    Older versions of calamine read errors as empty cells.
    """
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6} MB.")
        timed = _styles_with_time(archive) if midnights else set()
        for name in archive.namelist():
            part = archive.read(name)
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name):
                _check_sheet(part, path)
                part = re.sub(rb'(<(?:\w+:)?c [^<>]*)t="e"', rb'\1t="str"', part)
                # Calamine reads a whole number as a date, so add a millisecond to get a datetime.
                part = _WHOLE_NUMBER.sub(lambda cell: cell[0] + b".00000001" * (cell[1] in timed), part)
            copy.writestr(name, part)
    file.seek(0)
    return file


def _styles_with_time(archive: zipfile.ZipFile) -> set[bytes]:
    """Return the indexes of the cell styles that show both a date and a time."""
    if "xl/styles.xml" not in archive.namelist():
        return set()
    styles = ElementTree.fromstring(archive.read("xl/styles.xml"))
    codes = {"22": "m/d/yy h:mm"}  # the one such format that is built in
    codes |= {
        style.get("numFmtId", ""): style.get("formatCode", "") for style in styles.iterfind(".//{*}numFmt")
    }
    formats = (codes.get(style.get("numFmtId", ""), "") for style in styles.iterfind("{*}cellXfs/{*}xf"))
    return {b"%d" % number for number, code in enumerate(formats) if re.search(r"(?i)d.*h\\?:m", code[:255])}


def _check_sheet(xml: bytes, path: Path) -> None:
    """Reject an uncalculated formula or a huge sheet. Calamine would allocate its whole rectangle."""
    if formula := _UNCALCULATED.search(xml):
        raise ValueError(
            f"{path}, cell {formula[1].decode()}: the formula has no stored result. "
            "It would read as empty. Open the file in Excel and save it, or write values."
        )
    used = re.findall(rb'<(?:\w+:)?c r="([A-Z]{1,3})(\d{1,7})"[^<>/]*>', xml)
    letters = max((column for column, _ in used), key=lambda text: (len(text), text), default=b"A")
    width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
    _check_extent(max((int(row) for _, row in used), default=1) - 1, width - 1, path)


def _check_extent(last_row: int, last_column: int, path: Path) -> None:
    if last_row >= MAX_ROWS or (last_row + 1) * (last_column + 1) > MAX_CELLS:
        raise ValueError(
            f"{path} has a sheet of {last_row + 1:,} rows by {last_column + 1:,} columns; the limits are "
            f"{MAX_ROWS:,} rows and {MAX_CELLS:,} cells. Delete any stray cells below or beside the table."
        )


def _clean_row(values: Sequence[Any]) -> list[Cell]:
    cells = [_clean_cell(value) for value in values]
    while cells and cells[-1] == "":
        cells.pop()
    return cells


def _clean_cell(value: Any) -> Cell:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, Cell) else value.value  # An error such as #REF! is not an empty cell.
