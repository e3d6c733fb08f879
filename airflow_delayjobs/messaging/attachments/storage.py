"""Save a file to a folder in any store: atomically, only once, and without overwriting another file."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import re
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.storage.record import Record
from airflow_delayjobs.messaging.attachments.exclusive_create import (
    is_taken,
    rename_new,
    upload_into_folder,
    upload_new,
)
from airflow_delayjobs.messaging.attachments.parts import Attachment
from airflow_delayjobs.messaging.transport.message import digest
from airflow_delayjobs.readiness.files.errors import is_refusal
from airflow_delayjobs.readiness.files.location import FileLocation, open_address

if TYPE_CHECKING:
    from airflow_delayjobs.common.sdk.durable_task_store import TaskStore

_ATTEMPT_KEY = "delayjobs_saving"
_OBJECT_STORES = ("s3", "s3a", "s3n", "gs", "gcs", "abfs", "abfss", "adl", "az")
"""These have no real folders, and a file becomes visible only when its upload is complete."""
_ENDS_IN_FILE_NAME = re.compile(
    r"(?<!/)/[^/]*\.(csv|tsv|txt|json|xml|html?|pdf|xls[xmb]?|docx?|pptx?|od[stp]|png|jpe?g|zip|gz)$",
    re.IGNORECASE,
)


class MissingRightError(PermissionError):
    """The store refused an operation that saving needs."""


@dataclass(frozen=True)
class Folder:
    """A folder in any store. ``argument`` is where the user gave it, for error messages."""

    address: str
    conn_id: str | None = None
    argument: str = "save_to"

    def __post_init__(self) -> None:
        if name := _ENDS_IN_FILE_NAME.search(self.address.strip()):
            raise ValueError(
                f"{self.argument} ends in the file name {name[0][1:]!r}, and must be a folder. Remove that "
                "part: each file keeps its own name. If it is a folder's name, add a slash after it."
            )

    def subfolder(self, name: str) -> Folder:
        return replace(self, address=f"{self._join(name)}/")

    def _join(self, name: str) -> str:
        return f"{self.address.strip().removesuffix('/')}/{name}"

    def describe(self, files: Sequence[Attachment]) -> str:
        """Return where saved files are, for display: the file's address, or the folder's for several."""
        address = self.locate(files[0].name).address
        return address if len(files) == 1 else address.removesuffix(files[0].name)

    @contextlib.contextmanager
    def open_store(self) -> Iterator[Any]:
        """Yield the folder's fsspec file system."""
        location = self.locate("file")
        store, _ = open_address(location.address, location.conn_id)
        try:
            store.invalidate_cache()
            with _requires("list and read files", self):
                yield store
        except Exception:
            store.clear_instance_cache()  # Otherwise the next try would reuse the dead connection.
            raise

    def locate(self, name: str) -> FileLocation:
        """Return the location of a file in this folder. ``name`` must not contain a slash."""
        try:
            if not self.address.strip():
                raise ValueError("it is empty")
            return FileLocation.parse(self._join(name), self.conn_id)
        except ValueError:
            raise ValueError(  # The value is not shown: it may hold a password.
                f"{self.argument} must be a folder's whole address, with no password in it, such as "
                "'/data/reports', 's3://conn_id@bucket/reports' or 'sftp://conn_id@host/reports'."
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


def save(
    files: Sequence[Attachment], folder: Folder, send_id: str, task_store: TaskStore
) -> list[Attachment]:
    """Save each file under the first free name, unless an earlier try with this ``send_id`` has saved it.

    Return the files with the names and checksums that they have in the folder.
    """
    saved = []
    with folder.open_store() as store:
        for file in files:
            key = _ATTEMPT_KEY if len(files) == 1 else f"{_ATTEMPT_KEY}_{digest(file.name)}"
            stored = task_store.get(key)
            attempt = SaveAttempt.from_stored(stored) if stored else None
            if not (attempt and attempt.sending == send_id and _is_saved(store, folder, attempt)):
                attempt = _save_under_free_name(store, folder, file, send_id, task_store, key)
            saved.append(replace(file, name=attempt.name, sha256=attempt.sha256))
    return saved


def create_once(source: Path, folder: Folder, name: str) -> None:
    """Upload a file whose name identifies its content, unless the folder has it already."""
    location = folder.locate(name)
    with folder.open_store() as store:
        if not is_taken(store, location.path):
            with _upload_draft(store, folder, source, secrets.token_hex(16)) as draft:
                _create(store, folder, source, draft, location)
        if store.size(location.path) != source.stat().st_size:
            raise OSError(f"{location} is damaged: it has the wrong size. Move it away.")


def overwrite(content: bytes, folder: Folder, name: str) -> None:
    """Create or replace a file, so that a reader sees either the old content or the new."""
    path = folder.locate(name).path
    with tempfile.TemporaryDirectory(prefix="delayjobs-") as local, folder.open_store() as store:
        (source := Path(local) / "file").write_bytes(content)
        with (
            _upload_draft(store, folder, source, secrets.token_hex(16)) as draft,
            _requires("replace files", folder),
        ):
            if draft:
                store.mv(draft, path)
            else:
                store.put_file(str(source), path)


def check_writable(folder: Folder) -> None:
    """Write a small hidden file, and remove it again."""
    name = f".{secrets.token_hex(16)}.test"
    overwrite(b"test", folder, name)
    with folder.open_store() as store:
        _discard(store, folder.locate(name).path)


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
def _upload_draft(store: Any, folder: Folder, source: Path, draft_id: str) -> Iterator[str | None]:
    """Upload a hidden temporary file and yield its path. Yield None for an object store."""
    location = folder.locate(f".{draft_id}.part")
    if location.protocol in _OBJECT_STORES:
        yield None
        return
    parent = location.path.rpartition("/")[0] or "/"
    if not is_taken(store, parent):  # makedirs needs the right to make a folder even if it exists.
        with _requires("make folders", folder):
            store.makedirs(parent, exist_ok=True)
    if not _discard(store, location.path):  # A killed try may have left one.
        # A draft could be neither published nor removed without this right, so test it before uploading.
        with _requires("rename or delete files", folder), _ignore_all_but_refusals():
            rename_new(store, location.path, folder.locate(f".{draft_id}.test"))
    try:
        with _requires("upload files", folder):
            upload_into_folder(store, str(source), location.path)
        yield location.path
    finally:
        _discard(store, location.path)


def _discard(store: Any, path: str) -> bool:
    """Delete a file if it is there. Return False if the login may not delete files."""
    try:
        store.rm_file(path)
    except Exception as error:  # It is not there, or the store's earlier error matters more.
        return not is_refusal(error)
    return True


@contextlib.contextmanager
def _ignore_all_but_refusals() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_refusal(error):
            raise


@contextlib.contextmanager
def _requires(right: str, folder: Folder) -> Iterator[None]:
    """Name the right that the enclosed operation needs, if the store refuses it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MissingRightError) or not is_refusal(error):
            raise
        address = folder.locate("file").address.removesuffix("file")
        raise MissingRightError(
            f"Saving to {address} was refused. Check the login, and let it {right} there. "
            f"The store said: {error}"
        ) from error


def _save_under_free_name(
    store: Any, folder: Folder, file: Attachment, send_id: str, task_store: TaskStore, key: str
) -> SaveAttempt:
    names = numbered_names(file.name)
    with _upload_draft(store, folder, file.path, send_id) as draft:
        while True:
            attempt = SaveAttempt(send_id, next(names), file.sha256)
            location = folder.locate(attempt.name)
            if is_taken(store, location.path):
                continue
            task_store.set(key, attempt.to_stored(), retention=task_sdk.never_expire())
            if _create(store, folder, file.path, draft, location):
                return attempt


def _create(store: Any, folder: Folder, source: Path, draft: str | None, location: FileLocation) -> bool:
    """Give the file its final name. Return False if another task has just taken that name."""
    try:
        with _requires("rename files" if draft else "upload files", folder):
            if draft:
                rename_new(store, draft, location)
            else:
                upload_new(store, str(source), location)
    except FileExistsError:
        return False
    return True


def numbered_names(name: str) -> Iterator[str]:
    """Yield "report.pdf", "report (2).pdf" and so on."""
    path = PurePosixPath(name)
    yield name
    yield from (f"{path.stem} ({number}){path.suffix}" for number in itertools.count(2))
