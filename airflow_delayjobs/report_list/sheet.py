"""Read a list's file as a header and rows of cells, before its headings are checked."""

from __future__ import annotations

import codecs
import csv
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from io import BytesIO
from itertools import islice
from pathlib import Path

from airflow_delayjobs.common.tables import (
    MAX_BYTES,
    TableRow,
    decode,
    is_workbook,
    read_bytes,
    text_lines,
    text_rows,
    workbook_sheets,
)
from airflow_delayjobs.report_list.cells import find_zero_padded, format_cell
from airflow_delayjobs.report_list.headers.mapping import (
    match_columns,
    normalize_heading,
    normalize_mapping,
    score_header,
)

Cells = dict[str, str]
"""One row's text, by normalized heading."""
_HELP_SHEET = re.compile(r"read[ _-]?me|instructions?|help", re.IGNORECASE)


class ListTable:
    """The cells of a list's file. Raises a ValueError if it is neither text nor a workbook.

    :param content: Bytes to read in place of the file's.
    :ivar lines: A text file's lines, with their line breaks. A workbook has none.
    :ivar quote_errors: The error message of each badly quoted line below the header, by line number.
    :ivar keys: The normalized ``headings``.
    :ivar columns: For each heading, the name of the column that it stands for.
    """

    def __init__(
        self, path: Path, encoding: str | None, columns: Mapping[str, str], content: bytes | None = None
    ) -> None:
        content = read_bytes(path) if content is None else content
        self._path, self._mapping, self._content = path, columns, content
        quote_errors: dict[int, str] = {}
        self.lines: list[str] = []
        if is_workbook(content):
            rows = _find_list_sheet(workbook_sheets(content, path, merged=True), columns)
        else:
            text = decode(content, encoding, path)
            self.lines = text_lines(text, path)
            with _allow_long_cells():
                rows = text_rows(text, path, quote_errors)
        self.header = header = _find_header(rows, columns)
        self.separator = max("\t;|,", key=header.typed.count)
        self.body = [row for row in rows if row.line > header.line and row.cells != header.cells]
        self.quote_errors = {line: message for line, message in quote_errors.items() if line > header.line}
        self.headings = [str(header.cell(index)) for index in range(self._count_columns())]
        self.keys = [normalize_heading(heading) for heading in self.headings]
        self.columns = match_columns(self.keys, normalize_mapping(columns))
        has_numbers = any(type(cell) is int for row in self.body for cell in row.cells)
        is_xlsx = has_numbers and zipfile.is_zipfile(BytesIO(content))
        self.widths = find_zero_padded(path, header.sheet) if is_xlsx else {}

    def place(self, line: int) -> str:
        return f"{self._path.name}, line {line}"

    def text(self, row: TableRow, index: int) -> str:
        """Return a cell as Excel shows it, with any leading zeros."""
        return format_cell(row.cell(index)).zfill(self.widths.get((row.line, index), 0))

    def cells_by_place(self) -> dict[str, Cells]:
        """List the rows of a text file as they were typed."""
        return {
            self.place(row.line): {key: self.text(row, index) for index, key in enumerate(self.keys)}
            for row in (self.body if self.lines else ())
        }

    def without_partial_character(self) -> ListTable:
        """Read the file again if it is UTF-8 that ends inside a character, which misleads the detection."""
        with suppress(UnicodeError):
            _, length = codecs.utf_8_decode(self._content, "strict", False)
            if length < len(self._content):
                return ListTable(self._path, "utf-8", self._mapping, self._content[:length])
        return self

    def read_last_record(self, line: int) -> list[str] | None:
        """Read the cells from this line on, even if a quote is open. Return None if another row follows."""
        reader = csv.reader(
            islice(self.lines, line - 1, None), delimiter=self.separator, skipinitialspace=True
        )
        with _allow_long_cells():
            cells = [cell.strip() for cell in next(reader)]
        return cells if line - 1 + reader.line_num == len(self.lines) else None

    def _count_columns(self) -> int:
        """Include the columns at the end that have no heading."""
        header = self.header
        if header.sheet:
            return max(len(row.cells) for row in (header, *self.body))
        trailing = header.typed[len(header.typed.rstrip(f'{self.separator} "\n')) :]
        return len(header.cells) + trailing.count(self.separator)


@contextmanager
def _allow_long_cells() -> Iterator[None]:
    """Raise the csv module's process-wide cell limit, which is about 6,000 addresses, temporarily."""
    before = csv.field_size_limit(MAX_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _find_header(rows: Sequence[TableRow], columns: Mapping[str, str]) -> TableRow:
    return max(rows[:50], key=lambda row: _score(row, columns), default=TableRow(1, []))


def _score(row: TableRow, columns: Mapping[str, str]) -> tuple[int, int]:
    return score_header([str(cell) for cell in row.cells], columns)


def _find_list_sheet(sheets: Iterator[list[TableRow]], columns: Mapping[str, str]) -> list[TableRow]:
    """Choose the list's sheet. An invalid header counts, or an old copy on a later sheet would run."""
    first: list[TableRow] = []
    for sheet in sheets:
        _, suggested = _score(_find_header(sheet, columns), columns)
        if suggested >= 3 and not _HELP_SHEET.fullmatch(sheet[0].sheet.strip()):
            return sheet
        first = first or sheet
    return first
