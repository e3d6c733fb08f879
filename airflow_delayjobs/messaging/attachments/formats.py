"""Write query results row by row to a CSV or XLSX file. A result that is too large is an error."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.attachments.cells import EXCEL_DIGITS, csv_column
from airflow_delayjobs.messaging.attachments.xlsx import Batch, TooLargeError, Workbook, excel_sheet_name

PREVIEW_ROWS = 25
MEGABYTE = 1_000_000
_BATCH_SIZE = 1000
_EXCEL_ALTERS = re.compile(rf"\0(?:0[0-9]+|-?[1-9][0-9]{{{EXCEL_DIGITS},}}(\.[0-9]+)?)\0")


@dataclass
class QueryResult:
    """One query's rows, which can be read only once, and the statistics collected while reading them."""

    name: str
    columns: Sequence[str]
    source: Iterable[Sequence[Any]]
    count: int = 0
    first_rows: list[Sequence[Any]] = field(default_factory=list)
    fragile_columns: set[int] = field(default_factory=set)
    """The columns in which Excel would round a number or drop leading zeros when it opens the CSV file."""

    def rows(self, max_rows: int) -> Iterator[Sequence[Any]]:
        return itertools.chain.from_iterable(self.batches(max_rows))

    def batches(self, max_rows: int) -> Iterator[Batch]:
        rows = itertools.islice(self.source, max_rows + 1)
        while batch := list(itertools.islice(rows, _BATCH_SIZE)):
            self.count += len(batch)
            if self.count > max_rows:
                raise TooLargeError(
                    f"The query for {self.name!r} gives more than max_rows={max_rows:,} rows. "
                    "Narrow it, or raise max_rows."
                )
            self.first_rows = self.first_rows or batch[:PREVIEW_ROWS]
            yield batch


def file_name(attachment: object, sheets: int) -> str:
    """Validate the attachment's name, and replace the characters that some file systems do not allow."""
    name = re.sub(r'[\\/:*?"<>|]', "_", one_line(attachment))
    if not name.lower().endswith((".csv", ".xlsx")):
        raise ValueError(f"attachment={attachment!r} must be a file name that ends in .csv or .xlsx.")
    if sheets > 1 and name.lower().endswith(".csv"):
        raise ValueError(
            f"sql names {sheets} sheets, and attachment={attachment!r} holds one. End its name in .xlsx."
        )
    return name


def check_sheet_names(names: Iterable[object]) -> None:
    seen = set()
    for name in names:
        if (
            not isinstance(name, str)
            or not name.strip()
            or len(name.encode("utf-16-le")) > 2 * 31
            or re.search(r"[\[\]:*?/\\\x00-\x1f]|^'|'$", name)
        ):
            raise ValueError(
                f"sql: Excel does not allow the sheet name {name!r}. Use 1 to 31 characters, none of them "
                "[ ] : * ? / \\, and no apostrophe at either end."
            )
        if (key := excel_sheet_name(name).lower()) in seen:
            raise ValueError(f"sql: two sheets are named {name!r}, as Excel ignores case. Rename one.")
        seen.add(key)


def write_results(
    path: Path, name: str, results: Iterable[QueryResult], *, max_rows: int, max_mb: float
) -> list[QueryResult]:
    """Write to ``path`` in the format that ``name`` ends in. Each result is read before the next is taken."""

    def check_size(size: int) -> None:
        if size > max_mb * MEGABYTE:
            raise TooLargeError(
                f"{name} is larger than max_attachment_mb={max_mb:g}. Narrow the query, or raise "
                "max_attachment_mb if your mail server and the readers' take larger mails."
            )

    written = []
    if name.lower().endswith(".xlsx"):
        with Workbook(path, max_mb * MEGABYTE, check_size) as workbook:
            for result in results:
                workbook.add_sheet(result.name, result.columns, result.batches(max_rows))
                written.append(result)
    else:
        # Without the byte order mark, Excel reads the file in the computer's old code page.
        with path.open("w", encoding="utf-8-sig", newline="") as file:
            for result in results:
                file.write(_csv_lines([[heading] for heading in csv_column(result.columns)]))
                for batch in result.batches(max_rows):
                    columns = [csv_column(values) for values in zip(*batch, strict=True)]
                    for index, texts in enumerate(columns):
                        if _EXCEL_ALTERS.search("\0".join(["", *texts, ""])):
                            result.fragile_columns.add(index)
                    file.write(_csv_lines(columns))
                    check_size(file.tell())
                written.append(result)
    check_size(path.stat().st_size)
    return written


def _csv_lines(columns: Sequence[Sequence[str]]) -> str:
    """Join columns into RFC 4180 lines. ``csv.writer`` gives the same text, in five times the time."""
    rows = zip(*map(_quote_column, columns), strict=True)
    # A lone empty field is quoted, because readers skip blank lines.
    return "".join([(line or '""') + "\r\n" for line in map(",".join, rows)])


def _quote_column(texts: Sequence[str]) -> Sequence[str]:
    if not _needs_quotes("".join(texts)):
        return texts
    return ['"' + text.replace('"', '""') + '"' if _needs_quotes(text) else text for text in texts]


def _needs_quotes(text: str) -> bool:
    return "," in text or '"' in text or "\n" in text or "\r" in text
