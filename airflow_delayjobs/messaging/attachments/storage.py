"""Putting a file in a folder of any store: whole or not at all, once, and never over another."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.storage.record import Record
from airflow_delayjobs.messaging.attachments.exclusive_create import is_taken, rename_new, upload_new
from airflow_delayjobs.messaging.attachments.files import ResultFile
from airflow_delayjobs.readiness.files.location import FileLocation, open_address

if TYPE_CHECKING:
    from airflow_delayjobs.common.sdk.durable_task_store import TaskStore

_ATTEMPT_KEY = "delayjobs_saving"
_OBJECT_STORES = ("s3", "s3a", "s3n", "gs", "gcs", "abfs", "abfss", "adl", "az")
"""They have no folders, and show a file only once all of it is there."""


@dataclass(frozen=True)
class Folder:
    address: str
    conn_id: str | None = None

    def locate(self, name: str) -> FileLocation:
        """``name`` comes from ``file_name``, and so has no slash."""
        try:
            if not self.address.strip():
                raise ValueError("it is empty")
            return FileLocation.parse(f"{self.address.strip().removesuffix('/')}/{name}", self.conn_id)
        except ValueError:
            raise ValueError(  # The value is not shown: it may hold a password.
                "save_to must be a folder's whole address, with no password in it, such as '/data/reports', "
                "'s3://conn_id@bucket/reports' or 'sftp://conn_id@host/reports'."
            ) from None


@dataclass(frozen=True)
class SaveAttempt(Record):
    """A file that is about to appear. It is noted first, so that a retry knows the file for its own.

    :param sending: The same for each try of a task, until it is cleared.
    """

    sending: str
    name: str
    sha256: str
    version: int = field(default=1, kw_only=True)


def save(file: ResultFile, folder: Folder, sending: str, memory: TaskStore) -> SaveAttempt:
    """Save the file under the first name that is free, unless an earlier try of this sending has."""
    place = folder.locate(file.name)
    store, _ = open_address(place.address, place.conn_id)
    try:
        store.invalidate_cache()
        stored = memory.get(_ATTEMPT_KEY)
        earlier = SaveAttempt.from_stored(stored) if stored else None
        if earlier and earlier.sending == sending and _is_there(store, folder, earlier):
            return earlier
        with _draft(store, folder, file, sending) as draft:
            return _publish(store, folder, file, draft, sending, memory)
    except Exception:
        store.clear_instance_cache()  # or else the next try would get the same dead connection
        raise


def _is_there(store: Any, folder: Folder, attempt: SaveAttempt) -> bool:
    path = folder.locate(attempt.name).path
    if not is_taken(store, path):
        return False
    checksum = hashlib.sha256()
    with store.open(path, "rb") as file:
        while piece := file.read(1 << 20):
            checksum.update(piece)
    return checksum.hexdigest() == attempt.sha256


@contextlib.contextmanager
def _draft(store: Any, folder: Folder, file: ResultFile, sending: str) -> Iterator[str | None]:
    """The path of a hidden copy in the folder, or None where the store needs none."""
    place = folder.locate(f".{sending}.part")
    if place.protocol in _OBJECT_STORES:
        yield None
        return
    store.makedirs(place.path.rpartition("/")[0] or "/", exist_ok=True)
    _discard(store, place.path)  # A killed try may have left one.
    try:
        store.put_file(str(file.path), place.path)
        yield place.path
    finally:
        _discard(store, place.path)


def _discard(store: Any, path: str) -> None:
    with contextlib.suppress(Exception):  # It is not there, or the store's earlier error matters more.
        store.rm_file(path)


def _publish(
    store: Any, folder: Folder, file: ResultFile, draft: str | None, sending: str, memory: TaskStore
) -> SaveAttempt:
    names = _names(file.name)
    while True:
        attempt = SaveAttempt(sending, next(names), file.sha256)
        place = folder.locate(attempt.name)
        if is_taken(store, place.path):
            continue
        memory.set(_ATTEMPT_KEY, attempt.to_stored(), retention=task_sdk.never_expire())
        with contextlib.suppress(FileExistsError):  # Another task has just taken the name.
            if draft:
                rename_new(store, draft, place)
            else:
                upload_new(store, str(file.path), place)
            return attempt


def _names(name: str) -> Iterator[str]:
    stem, _, ending = name.rpartition(".")
    yield name
    yield from (f"{stem} ({number}).{ending}" for number in itertools.count(2))
