"""Poll for files in a store that may hang, drop its connection or deny access."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from datetime import datetime
from typing import Any

from airflow.sdk.log import redact

from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.threads import run_in_thread
from airflow_delayjobs.readiness.check_errors import LoginError, result_from_error
from airflow_delayjobs.readiness.files.completeness import FileInfo, evaluate_files
from airflow_delayjobs.readiness.files.errors import http_status, is_outage, is_refusal
from airflow_delayjobs.readiness.files.glob import find_files, find_missing_folder, nearest_folder
from airflow_delayjobs.readiness.files.location import FileLocation, open_address
from airflow_delayjobs.readiness.result import BrokenCheckError, CheckResult, Observation
from airflow_delayjobs.readiness.shared_poller import Probe, SharedQuery


class FilePoller:
    """Polls one location, and remembers the latest observation.

    :param since: Files that were written before this time are ignored.
    """

    def __init__(
        self,
        location: FileLocation,
        stable_for: float,
        since: datetime | None,
        seen: Observation | None = None,
    ) -> None:
        self.location, self.stable_for, self.since, self.seen = location, stable_for, since, seen
        self.files: Sequence[FileInfo] = ()
        self.folder: str | None = None
        """For a local path, the ``nearest_folder`` at the latest poll."""
        self.missing_folder: str | None = None
        self._store: Any = None

    def find(self) -> list[FileInfo]:
        if self.location.local:
            self.folder = nearest_folder(self.location.path)
        store = self._open_store()
        try:
            return self._find_in(store)
        except Exception as error:
            if isinstance(error, BrokenCheckError) or is_refusal(error) or http_status(error):
                raise
            self.reset_connection()  # Servers drop idle connections, which should not cost a check.
        return self._find_in(self._open_store())

    def _find_in(self, store: Any) -> list[FileInfo]:
        files = find_files(store, self.location.path)
        self.missing_folder = None if files else find_missing_folder(store, self.location.path)
        return files

    def reset_connection(self) -> None:
        """Make the next poll reload the credentials and reconnect."""
        store, self._store = self._store, None
        if store is not None:
            store.clear_instance_cache()

    def _open_store(self) -> Any:
        store = self._store
        if store is None:
            store, _ = open_address(self.location.address, self.location.conn_id)
            self._store = store
        store.invalidate_cache()
        return store


class FileProbe:
    """One poll, which returns on time even if a mount hangs."""

    def __init__(self, poller: FilePoller) -> None:
        self._poller = poller
        self.login = poller.location.conn_id or str(poller.location)
        self.pending_work: Future[Any] | None = None

    def run(self, seconds: float) -> CheckResult:
        poller, started = self._poller, now()
        self.pending_work = run_in_thread(poller.find)
        try:
            error = self.pending_work.exception(seconds)
        except TimeoutError:
            poller.reset_connection()
            return CheckResult(problem=f"the store did not answer in {seconds:.0f} s")
        if error:
            poller.reset_connection()
        if error and is_refusal(error) and not poller.location.local:
            raise LoginError(_describe_denial(poller.location, error)) from error
        if isinstance(error, Exception) and is_outage(error):
            return CheckResult(problem=result_from_error(error).problem)
        poller.files = self.pending_work.result()
        result = evaluate_files(poller.files, poller.seen, poller.stable_for, started, poller.since)
        poller.seen = result.seen
        if folder := poller.missing_folder:
            return replace(result, value=redact(f"{result.value}: the folder {folder} does not exist"))
        return result

    def cancel(self) -> None:
        """Do nothing, because no store can cancel a listing."""


class _TriggererPoller(FilePoller):
    """A poller that fails if the triggerer cannot see the local folder that the worker saw."""

    def __init__(
        self, location: FileLocation, stable_for: float, since: datetime | None, worker_folder: str | None
    ) -> None:
        super().__init__(location, stable_for, since)
        self._worker_folder = worker_folder

    def find(self) -> list[FileInfo]:
        if self._worker_folder and not os.path.isdir(self._worker_folder):
            raise BrokenCheckError(f"The triggerer does not have the worker's folder {self._worker_folder}.")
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
        written_since = datetime.fromisoformat(since) if since else None
        self._poller = _TriggererPoller(FileLocation.parse(path, conn_id), stable_for, written_since, folder)

    def new_probe(self, seen: Observation | None) -> Probe:
        self._poller.seen = self._poller.seen or seen
        return FileProbe(self._poller)


def _describe_denial(location: FileLocation, error: BaseException) -> str:
    if location.protocol.startswith("s3"):
        return (
            "The store refused the login, or it lacks s3:GetObject or s3:ListBucket. Without s3:ListBucket, "
            f"S3 refuses to say that a file has not come yet. For {location}, it said: {error}"
        )
    return f"The store refused the login, or does not let it read {location}: {error}"
