"""Looking for files again and again, in a store that may hang, drop its connection or refuse."""

from __future__ import annotations

import errno
import os
import socket
from collections.abc import Sequence
from concurrent.futures import Future
from datetime import datetime
from typing import Any

from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.threads import run_in_thread
from airflow_delayjobs.readiness.check_errors import LoginError, result_from_error
from airflow_delayjobs.readiness.files.completeness import FileInfo, evaluate_files
from airflow_delayjobs.readiness.files.glob import find_files, nearest_folder
from airflow_delayjobs.readiness.files.location import FileLocation, open_address
from airflow_delayjobs.readiness.result import BrokenCheckError, CheckResult, Observation
from airflow_delayjobs.readiness.shared_poller import Probe, SharedQuery

# s3fs gives EBUSY for "slow down" and "unavailable".
_OUTAGES = (errno.EBUSY, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ESTALE)
_SSH_OUTAGES = ("ConnectionLost", "SFTPConnectionLost", "SFTPNoConnection")  # asyncssh's classes


class FilePoller:
    """Looks at one place again and again, and remembers what it saw.

    :param since: Files that were written before then do not count.
    """

    def __init__(
        self, place: FileLocation, stable_for: float, since: datetime | None, seen: Observation | None = None
    ) -> None:
        self.place, self.stable_for, self.since, self.seen = place, stable_for, since, seen
        self.files: Sequence[FileInfo] = ()
        self.folder: str | None = None
        """For a local path, ``nearest_folder`` at the latest look."""
        self._store: Any = None

    def find(self) -> list[FileInfo]:
        if self.place.local:
            self.folder = nearest_folder(self.place.path)
        store = self._open_store()
        try:
            return find_files(store, self.place.path)
        except (PermissionError, BrokenCheckError):
            raise
        except Exception:  # servers drop idle connections, which should not cost a check
            self.reset_connection()
        return find_files(self._open_store(), self.place.path)

    def reset_connection(self) -> None:
        """Have the next look read the login anew, and connect anew."""
        store, self._store = self._store, None
        if store is not None:
            store.clear_instance_cache()

    def _open_store(self) -> Any:
        store = self._store
        if store is None:
            store, _ = open_address(self.place.address, self.place.conn_id)
            self._store = store
        store.invalidate_cache()
        return store


class FileProbe:
    """One look, which ends on time even if a mount hangs."""

    def __init__(self, watch: FilePoller) -> None:
        self._watch = watch
        self.login = watch.place.conn_id or str(watch.place)
        self.pending_work: Future[Any] | None = None

    def run(self, seconds: float) -> CheckResult:
        watch, started = self._watch, now()
        self.pending_work = run_in_thread(watch.find)
        try:
            error = self.pending_work.exception(seconds)
        except TimeoutError:
            watch.reset_connection()
            return CheckResult(problem=f"the store did not answer in {seconds:.0f} s")
        if error:
            watch.reset_connection()
        if isinstance(error, PermissionError) and not watch.place.local:
            raise LoginError(_refusal(watch.place, error)) from error
        if isinstance(error, Exception) and _is_outage(error):
            return CheckResult(problem=result_from_error(error).problem)
        watch.files = self.pending_work.result()
        answer = evaluate_files(watch.files, watch.seen, watch.stable_for, started, watch.since)
        watch.seen = answer.seen
        return answer

    def cancel(self) -> None:
        """No store has a way to end a listing."""


class _TriggerersWatch(FilePoller):
    def __init__(
        self, place: FileLocation, stable_for: float, since: datetime | None, workers_folder: str | None
    ) -> None:
        super().__init__(place, stable_for, since)
        self._workers_folder = workers_folder

    def find(self) -> list[FileInfo]:
        if self._workers_folder and not os.path.isdir(self._workers_folder):
            raise BrokenCheckError(f"The triggerer does not have the worker's folder {self._workers_folder}.")
        return super().find()


class FileCheck(SharedQuery):
    def __init__(
        self,
        path: str,
        conn_id: str | None,
        stable_for: float,
        folder: str | None,
        query_timeout: float,
        since: str | None = None,
    ) -> None:
        super().__init__(query_timeout)
        moment = datetime.fromisoformat(since) if since else None
        self._watch = _TriggerersWatch(FileLocation.parse(path, conn_id), stable_for, moment, folder)

    def new_probe(self, seen: Observation | None) -> Probe:
        self._watch.seen = self._watch.seen or seen
        return FileProbe(self._watch)


def _refusal(place: FileLocation, error: PermissionError) -> str:
    if place.protocol.startswith("s3"):
        return (
            "The store refused the login, or it lacks s3:GetObject or s3:ListBucket. Without s3:ListBucket, "
            f"S3 refuses to say that a file has not come yet. For {place}, it said: {error}"
        )
    return f"The store refused the login, or does not let it read {place}: {error}"


def _is_outage(error: BaseException | None) -> bool:
    """The clouds' clients wrap a network's errors in their own."""
    while error:
        if isinstance(error, ConnectionError | TimeoutError | socket.gaierror):
            return True
        if isinstance(error, OSError) and error.errno in _OUTAGES:
            return True
        if type(error).__name__ in _SSH_OUTAGES:
            return True
        error = error.__cause__ or error.__context__
    return False
