"""Keep every file that a catalog sends, and its receipts.

| Path | Content |
|---|---|
| ``files/SHA256`` | A file, under its checksum. It is written once. |
| ``receipts/CATALOG/DATE.csv`` | A run date's receipts. Rows are only ever added. |
"""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from airflow_delayjobs.messaging.attachments.cells import csv_text
from airflow_delayjobs.messaging.attachments.parts import Attachment
from airflow_delayjobs.messaging.attachments.storage import Folder, check_writable, create_once, overwrite


class ArchiveError(Exception):
    """The archive cannot be written."""


@dataclass(frozen=True)
class Archive:
    """An archive in a folder of any store.

    :param on_error: Called when a report's files cannot be stored, so that an admin can be notified.
    """

    folder: Folder
    on_error: Callable[[ArchiveError], None] | None = None

    @classmethod
    def parse(cls, archive: Any) -> Archive:
        """Check the argument of ``report_dags``, without opening the store."""
        from airflow.sdk import ObjectStoragePath

        if not isinstance(archive, str | os.PathLike | ObjectStoragePath):
            raise ValueError("archive must be a folder's address, as a text or an ObjectStoragePath.")
        if re.search(r"\{[{%]|%[Ymd](?![0-9A-Fa-f])", str(archive)):
            raise ValueError("archive must be one fixed folder, with no template or date code.")
        folder = Folder(str(archive), getattr(archive, "conn_id", None), "archive")
        return cls(Folder(folder.address, folder.locate("file").conn_id, "archive"))

    def store(self, attachments: Iterable[Attachment]) -> None:
        for file in {file.sha256: file for file in attachments}.values():
            self._write(create_once, file.path, self.folder.subfolder("files"), file.sha256)

    def check_writable(self) -> None:
        self._write(check_writable, self.folder.subfolder("files"))

    def _write(self, write: Callable[..., None], *arguments: Any) -> None:
        try:
            write(*arguments)
        except Exception as cause:
            error = ArchiveError(f"The archive cannot be written. {type(cause).__name__}: {cause}")
            if self.on_error:
                self.on_error(error)
            raise error from cause

    def fetch(self, sha256: str, target: Path) -> None:
        """Copy out the file that is stored under a checksum. The caller verifies it."""
        folder = self.folder.subfolder("files")
        with folder.open_store() as store:
            store.get_file(folder.locate(sha256).path, str(target))

    def append_receipts(self, catalog: str, day: date, rows: Sequence[Sequence[object]]) -> None:
        """Add the rows that a day's CSV file lacks. The first of ``rows`` is the header.

        The file's earlier bytes are kept, so a book that has been lost or rebuilt takes nothing from it.
        """
        folder, name = self.folder.subfolder(f"receipts/{catalog}"), f"{day}.csv"
        with folder.open_store() as store:
            try:
                before = store.cat_file(folder.locate(name).path)
            except FileNotFoundError:
                before = b""
        text = before.decode("utf-8-sig", errors="replace")
        known = set(map(tuple, csv.reader(io.StringIO(text, newline=""))))
        cells = dict.fromkeys(tuple(map(csv_text, row)) for row in rows)
        if new_rows := [row for row in cells if row not in known]:
            added = io.StringIO(newline="")
            if text and not text.endswith("\n"):
                added.write("\r\n")
            csv.writer(added).writerows(new_rows)
            # Without the byte order mark, Excel reads the file in the computer's old code page.
            overwrite(before + added.getvalue().encode("utf-8" if before else "utf-8-sig"), folder, name)
