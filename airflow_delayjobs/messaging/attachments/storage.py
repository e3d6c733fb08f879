"""Save a file to a folder in any store: atomically, only once, and without overwriting another file."""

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
"""These have no real folders, and a file becomes visible only when its upload is complete."""


@dataclass(frozen=True)
class Folder:
    address: str
    conn_id: str | None = None

    def locate(self, name: str) -> FileLocation:
        """Return the location of a file in this folder. ``name`` must not contain a slash."""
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
    """A file that is about to be saved. It is recorded first, so that a retry recognises its own file.

    :param sending: An id that all tries of a task share, until the task is cleared.
    """

    sending: str
    name: str
    sha256: str
    version: int = field(default=1, kw_only=True)


def save(file: ResultFile, folder: Folder, send_id: str, task_store: TaskStore) -> SaveAttempt:
    """Save the file under the first free name, unless an earlier try with this ``send_id`` has saved it."""
    location = folder.locate(file.name)
    store, _ = open_address(location.address, location.conn_id)
    try:
        store.invalidate_cache()
        stored = task_store.get(_ATTEMPT_KEY)
        earlier = SaveAttempt.from_stored(stored) if stored else None
        if earlier and earlier.sending == send_id and _is_saved(store, folder, earlier):
            return earlier
        with _upload_draft(store, folder, file, send_id) as draft:
            return _publish(store, folder, file, draft, send_id, task_store)
    except Exception:
        store.clear_instance_cache()  # Otherwise the next try would reuse the dead connection.
        raise


def _is_saved(store: Any, folder: Folder, attempt: SaveAttempt) -> bool:
    path = folder.locate(attempt.name).path
    if not is_taken(store, path):
        return False
    checksum = hashlib.sha256()
    with store.open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            checksum.update(chunk)
    return checksum.hexdigest() == attempt.sha256


@contextlib.contextmanager
def _upload_draft(store: Any, folder: Folder, file: ResultFile, send_id: str) -> Iterator[str | None]:
    """Upload a hidden temporary file and yield its path. Yield None for an object store."""
    location = folder.locate(f".{send_id}.part")
    if location.protocol in _OBJECT_STORES:
        yield None
        return
    store.makedirs(location.path.rpartition("/")[0] or "/", exist_ok=True)
    _discard(store, location.path)  # A killed try may have left one.
    try:
        store.put_file(str(file.path), location.path)
        yield location.path
    finally:
        _discard(store, location.path)


def _discard(store: Any, path: str) -> None:
    with contextlib.suppress(Exception):  # It is not there, or the store's earlier error matters more.
        store.rm_file(path)


def _publish(
    store: Any, folder: Folder, file: ResultFile, draft: str | None, send_id: str, task_store: TaskStore
) -> SaveAttempt:
    names = _candidate_names(file.name)
    while True:
        attempt = SaveAttempt(send_id, next(names), file.sha256)
        location = folder.locate(attempt.name)
        if is_taken(store, location.path):
            continue
        task_store.set(_ATTEMPT_KEY, attempt.to_stored(), retention=task_sdk.never_expire())
        with contextlib.suppress(FileExistsError):  # Another task has just taken the name.
            if draft:
                rename_new(store, draft, location)
            else:
                upload_new(store, str(file.path), location)
            return attempt


def _candidate_names(name: str) -> Iterator[str]:
    stem, _, extension = name.rpartition(".")
    yield name
    yield from (f"{stem} ({number}).{extension}" for number in itertools.count(2))
