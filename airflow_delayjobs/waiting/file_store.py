"""Looking for files in any store that ``ObjectStoragePath`` knows."""

from __future__ import annotations

import errno
import os
import re
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

from airflow_delayjobs.common.run_context import now
from airflow_delayjobs.common.threads import in_thread
from airflow_delayjobs.waiting.failed_checks import LoginError, failed_check
from airflow_delayjobs.waiting.file_rules import File, judge_files
from airflow_delayjobs.waiting.shared_checks import Probe, Question
from airflow_delayjobs.waiting.wait import Answer, BrokenCheckError, SeenFiles

_ADDRESS = re.compile(r"(?P<protocol>[A-Za-z][\w+.-]*)://(?:(?P<conn_id>[^/]*)@)?(?P<path>.*)", re.DOTALL)
_WILDCARD = re.compile(r"[*?[]")
_LOCAL = ("file", "local")
_TIME_KEYS = ("mtime", "LastModified", "last_modified")  # local, SFTP and GCS; S3; Azure
# s3fs gives EBUSY for "slow down" and "unavailable".
_OUTAGES = (errno.EBUSY, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ESTALE)


@dataclass(frozen=True)
class Place:
    """A path taken apart. ``ObjectStoragePath`` would read a pattern's ``?`` as the start of a query."""

    protocol: str
    conn_id: str | None
    path: str

    @classmethod
    def parse(cls, address: str, conn_id: str | None) -> Place:
        found = _ADDRESS.fullmatch(address)
        protocol, named, path = found.groups() if found else ("file", None, address)
        if ":" in (named or ""):
            raise ValueError("path holds a password. Put the login in a connection, and give its conn_id.")
        local = protocol.lower() in _LOCAL
        if not path.strip("/") or (local and not path.startswith("/")):
            raise ValueError(
                f"path={address!r} must be a whole path, such as '/data/in/sales.csv' or "
                "'s3://bucket/sales.csv'."
            )
        if path.endswith("/"):
            raise ValueError(f"path={address!r} names a folder. For the files in it, write '{address}*'.")
        return cls(protocol.lower(), None if local else conn_id or named or None, path)

    @property
    def local(self) -> bool:
        return self.protocol in _LOCAL

    def __str__(self) -> str:
        return self.path if self.local else f"{self.protocol}://{self.path}"

    def nearest_folder(self) -> str | None:
        """For a local path, the deepest folder on the way to it that this machine has."""
        if not self.local:
            return None
        folder = os.path.dirname(_WILDCARD.split(self.path)[0])
        while not os.path.isdir(folder):
            folder = os.path.dirname(folder)
        return folder


class FileWatch:
    """Looks at one place again and again, and remembers what it saw."""

    def __init__(self, place: Place, stable_for: float, seen: SeenFiles | None = None) -> None:
        self.place, self.stable_for, self.seen = place, stable_for, seen
        self.files: Sequence[File] = ()
        self.folder: str | None = None
        """``nearest_folder`` at the latest look."""
        self._store: Any = None

    def open_store(self) -> Any:
        from airflow.sdk.io import attach

        return attach(self.place.protocol, self.place.conn_id).fs

    def find(self) -> list[File]:
        from airflow.sdk import Connection

        if self._store is None:
            if self.place.conn_id:  # without it, Amazon's provider would try the machine's own login
                Connection.get(self.place.conn_id)
            self._store = self.open_store()
        store, self._store = self._store, None  # after an error, its login is read anew
        store.invalidate_cache()
        self.folder = self.place.nearest_folder()
        files = _find(store, self.place.path)
        self._store = store
        return files


class FileLook:
    """One look, which ends on time even if a mount hangs."""

    def __init__(self, watch: FileWatch) -> None:
        self._watch = watch
        self.login = watch.place.conn_id or str(watch.place)
        self.reading: Future[Any] | None = None

    def answer(self, seconds: float) -> Answer:
        watch, started = self._watch, now()
        self.reading = in_thread(watch.find)
        try:
            error = self.reading.exception(seconds)
        except TimeoutError:
            return Answer(problem=f"the store did not answer in {seconds:.0f} s")
        if isinstance(error, PermissionError) and not watch.place.local:
            raise LoginError(f"The store refused the login for {watch.place}: {error}") from error
        if isinstance(error, Exception) and _is_outage(error):
            return Answer(problem=failed_check(error).problem)
        watch.files = self.reading.result()
        answer = judge_files(watch.files, watch.seen, watch.stable_for, started)
        watch.seen = answer.seen
        return answer

    def cancel(self) -> None:
        """No store has a way to end a listing."""


class _TriggerersWatch(FileWatch):
    def __init__(self, place: Place, stable_for: float, workers_folder: str | None) -> None:
        super().__init__(place, stable_for)
        self._workers_folder = workers_folder

    def open_store(self) -> Any:
        """Not from ``attach``, which would keep a login for as long as the triggerer lives."""
        from airflow.sdk.io import get_fs

        return get_fs(self.place.protocol, self.place.conn_id)

    def find(self) -> list[File]:
        if self._workers_folder and not os.path.isdir(self._workers_folder):
            raise BrokenCheckError(f"The triggerer does not have the worker's folder {self._workers_folder}.")
        return super().find()


class FileQuestion(Question):
    def __init__(
        self, path: str, conn_id: str | None, stable_for: float, folder: str | None, query_timeout: float
    ) -> None:
        super().__init__(query_timeout)
        self._watch = _TriggerersWatch(Place.parse(path, conn_id), stable_for, folder)

    def new_probe(self, seen: SeenFiles | None) -> Probe:
        self._watch.seen = self._watch.seen or seen
        return FileLook(self._watch)


def _find(store: Any, path: str) -> list[File]:
    if wildcard := _WILDCARD.search(path):
        folder, slash, _ = path[: wildcard.start()].rpartition("/")
        entries = list(_matches(store, folder or slash, path[len(folder + slash) :].split("/")))
    else:
        entries = _info(store, path)
        if entries and entries[0]["type"] == "directory":
            raise BrokenCheckError(f"{path} is a folder. For the files in it, end the path with '/*'.")
    return [File(one["name"], one["size"] or 0, _modified(one)) for one in entries if one["type"] == "file"]


def _matches(store: Any, folder: str, parts: Sequence[str]) -> Iterator[dict[str, Any]]:
    """As a shell matches. fsspec's own ``glob`` takes a folder that it may not read for an empty one."""
    part, *rest = parts
    if part == "**":
        yield from _matches(store, folder, rest or ["*"])
    try:
        listed = store.ls(folder, detail=True)
    except (FileNotFoundError, NotADirectoryError):
        return
    for entry in listed:
        path = entry["name"].rstrip("/")
        name = path.rpartition("/")[2]
        if path.strip("/") == folder.strip("/") or (name.startswith(".") and not part.startswith(".")):
            continue
        if part == "**":
            if entry["type"] == "directory" and not entry.get("islink"):
                yield from _matches(store, path, parts)
        elif name == part or fnmatchcase(name, part):
            for found in _info(store, path) if entry.get("islink") else [entry]:
                if not rest:
                    yield found
                elif found["type"] == "directory":
                    yield from _matches(store, path, rest)


def _info(store: Any, path: str) -> list[dict[str, Any]]:
    try:
        return [store.info(path)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _modified(entry: dict[str, Any]) -> datetime | None:
    value = next((entry[key] for key in _TIME_KEYS if entry.get(key) is not None), None)
    if isinstance(value, int | float):
        return datetime.fromtimestamp(value, UTC)
    return value if isinstance(value, datetime) and value.tzinfo else None


def _is_outage(error: BaseException | None) -> bool:
    """The clouds' clients wrap a network's errors in their own."""
    while error:
        if isinstance(error, ConnectionError | TimeoutError | socket.gaierror):
            return True
        if isinstance(error, OSError) and error.errno in _OUTAGES:
            return True
        error = error.__cause__ or error.__context__
    return False
