"""Keep every file that a catalog sends, once for each checksum."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from airflow_delayjobs.messaging.attachments.parts import Attachment
from airflow_delayjobs.messaging.attachments.storage import Folder, create_once


class ArchiveError(Exception):
    """The archive cannot be written or read."""


@dataclass(frozen=True)
class Archive:
    """A folder in any store, with each file at ``files/<sha256>``. Nothing in it is overwritten."""

    folder: Folder

    def store(self, attachments: Iterable[Attachment]) -> None:
        try:
            for file in attachments:
                create_once(file.path, self.folder.subfolder("files"), file.sha256)
        except Exception as error:
            raise ArchiveError(f"The archive cannot be written: {type(error).__name__}: {error}") from error
