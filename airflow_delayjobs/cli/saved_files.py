"""Copy the files that were sent out of the archive, for ``airflow delayjobs sent --save``."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS
from airflow_delayjobs.admin.db.connection import use_database_connections
from airflow_delayjobs.admin.listings.queries import Filters, find_book_errors, list_sent
from airflow_delayjobs.admin.views.reports import open_book_readers
from airflow_delayjobs.admin.views.rows import SentRow, row_to_dict
from airflow_delayjobs.cli.output import print_note, print_rows
from airflow_delayjobs.cli.tables import shorten_sent_rows
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.desk.model.archive_records import ArchiveState
from airflow_delayjobs.desk.model.revisions import Evidence
from airflow_delayjobs.messaging.attachments.archive import Archive
from airflow_delayjobs.messaging.attachments.parts import Attachment
from airflow_delayjobs.messaging.attachments.storage import Folder, numbered_names


class _Namesakes:
    """A folder's numbered files that share a name, as those of a burst do. Each is read only once."""

    def __init__(self, folder: Path, name: str) -> None:
        self.folder, self._names = folder, numbered_names(name)
        self._by_checksum: dict[str | None, Path] = {}

    def add(self, draft: Path, sha256: str) -> Path:
        """Return the file that has this checksum. If none has, move the draft to the first free name."""
        while sha256 not in self._by_checksum:
            path = self.folder / next(self._names)
            if path.exists():
                self._by_checksum.setdefault(_read_checksum(path), path)
            else:
                self._by_checksum[sha256] = draft.rename(path)
        return self._by_checksum[sha256]


def save_sent_files(filters: Filters, folder: str, output: str) -> None:
    """Save the files that match, and list them. Exit with 1 unless there are some, and all are verified."""
    if not folder.strip():
        raise RequestError("--save needs a folder.")
    sent = [
        row for row in list_sent(FULL_ACCESS, filters).rows if row.sha256 and row.evidence != Evidence.REFUSED
    ]
    errors = find_book_errors(FULL_ACCESS)
    if not sent:
        raise RequestError("\n".join(["The books have no such file, so none was saved.", *errors]))
    paths, file_errors = _save_files(sent, Path(folder))
    rows = [row_to_dict(row, filters.zone) for row in sent]
    rows = shorten_sent_rows(rows) if output == "table" else rows
    print_rows([row | {"saved_as": path} for row, path in zip(rows, paths, strict=True)], output, "")
    for error in [*errors, *file_errors]:
        print_note(error)
    if file_errors:
        raise SystemExit(1)


def _save_files(rows: Sequence[SentRow], folder: Path) -> tuple[list[str | None], list[str]]:
    """Return the path of each row's verified copy, or None, and the errors. No file is overwritten."""
    archives = _find_archives({row.catalog for row in rows})
    if not archives:
        raise RequestError("No catalog has an archive, so no file was kept. Give report_dags an archive=.")
    paths: dict[tuple[str, str], str] = {}
    errors = []
    files = [(_build_file_name(row), row.sha256 or "") for row in rows]
    namesakes = {name: _Namesakes(folder, name) for name, _ in files}
    with use_database_connections():
        for name, sha256 in dict.fromkeys(files):
            try:
                paths[name, sha256] = str(_save_file(archives, sha256, namesakes[name]))
            except (OSError, RequestError) as error:
                errors.append(f"{name} ({sha256}) was not saved: {error}")
    return [paths.get(file) for file in files], errors


def _build_file_name(row: SentRow) -> str:
    """Add the revision to a file's name, so that a withdrawn file is not mistaken for its correction."""
    path, remark = Path(row.file or "file"), ", withdrawn" if row.withdrawn else ""
    return f"{path.stem} (revision {row.revision}{remark}){path.suffix}"


def _find_archives(catalogs: set[str]) -> list[Archive]:
    """List these catalogs' archives, and then the others', since a report may have been transferred."""
    with open_book_readers(FULL_ACCESS, now(), "") as readers:
        in_order = sorted(readers, key=lambda reader: reader.catalog.name not in catalogs)
        states = [reader.catalog.book.get(ArchiveState) or ArchiveState() for reader in in_order]
    addresses = dict.fromkeys(address for state in states for address in state.addresses)
    return [Archive(Folder(entry.address, entry.conn_id, "archive")) for entry in addresses]


def _save_file(archives: Sequence[Archive], sha256: str, namesakes: _Namesakes) -> Path:
    namesakes.folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".delayjobs-", dir=namesakes.folder) as drafts:
        _fetch_verified(archives, sha256, draft := Path(drafts) / "file")
        return namesakes.add(draft, sha256)


def _fetch_verified(archives: Sequence[Archive], sha256: str, target: Path) -> None:
    problems = []
    for archive in archives:
        try:
            archive.fetch(sha256, target)
        except FileNotFoundError:
            continue
        except Exception as error:
            problems.append(f"{archive.folder.address} cannot be read: {error}")
        else:
            if _read_checksum(target) == sha256:
                return
            problems.append(f"its copy in {archive.folder.address} has been altered: the checksum differs.")
    raise RequestError(" ".join(problems) or "it is in no archive.")


def _read_checksum(path: Path) -> str | None:
    return Attachment.from_path(path.name, path).sha256 if path.is_file() else None
