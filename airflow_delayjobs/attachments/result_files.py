"""The files of one sending: one for everyone, or in a burst one for each set of values."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from airflow_delayjobs.attachments.burst_rows import BurstRows
from airflow_delayjobs.attachments.burst_values import ALL
from airflow_delayjobs.attachments.result_mail import no_rows_remark, result_body
from airflow_delayjobs.attachments.results import QueryResult, TooLargeError, write_results

Values = tuple[str, ...]
WHOLE: Values = ()
"""The values of a reader of a result that is not split."""


@dataclass(frozen=True)
class ResultFile:
    """A file, with the body of its mail beside it: a thousand bodies would fill the memory."""

    name: str
    path: Path
    rows: int
    sha256: str

    def body(self) -> tuple[str, str]:
        """The text and the HTML."""
        text, html = json.loads(self.path.with_suffix(".body").read_text())
        return text, html


@dataclass
class ResultFiles:
    """Makes files in ``folder``, all of which are sent as ``name``.

    :param words: The author's, with which each body begins.
    """

    folder: Path
    name: str
    words: str
    max_rows: int
    max_mb: float
    made: dict[Values, ResultFile] = field(default_factory=dict)
    refused: dict[Values, str] = field(default_factory=dict)
    """In a burst, why there is no file for some values."""

    def write(self, results: Iterable[QueryResult], values: Values = WHOLE, remark: str = "") -> None:
        path = self.folder / f"result-{len(self.made)}"
        written = write_results(path, self.name, results, max_rows=self.max_rows, max_mb=self.max_mb)
        body = result_body(self.words, self.name, written, remark)
        path.with_suffix(".body").write_text(json.dumps(body))
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        self.made[values] = ResultFile(self.name, path, sum(one.count for one in written), checksum)

    def write_part(self, rows: BurstRows, values: Values) -> None:
        """What is wrong with one part costs the others nothing."""
        for value in values:
            if other := rows.near_miss(value):
                self.refused[values] = (
                    f"Their value is {value!r}, and some rows have {other!r}, which may or may not be "
                    "theirs. Spell the two alike, with one value in each entry or lookup row. If they are "
                    "different values, give the second a reader."
                )
                return
        empty = [value for value in values if value != ALL and not rows.has_rows(value)]
        try:
            self.write(rows.results_for(values), values, no_rows_remark(rows.column, empty))
        except TooLargeError as error:
            self.refused[values] = str(error)
