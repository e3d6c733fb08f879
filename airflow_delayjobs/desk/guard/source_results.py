"""The results of a report's sources: from its sensors, or from a new check just before it is sent."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from airflow_delayjobs.desk.book.book import BookUnreachableError
from airflow_delayjobs.desk.guard.request import GuardDecision, SendRequest, Worker, skip, wait
from airflow_delayjobs.desk.model.catalog_records import SharedCheck
from airflow_delayjobs.desk.model.limits import MAX_RESULT_AGE
from airflow_delayjobs.desk.model.revisions import SourceResult
from airflow_delayjobs.readiness.result import format_value

SHARED_CHECK_TIMEOUT = timedelta(minutes=2)
"""A task that is checking a source on behalf of all reports is presumed dead after this long."""
NOT_READY_CACHE_TIME = timedelta(minutes=1)
"""How long other reports reuse a result that was not "ready"."""

log = logging.getLogger("airflow.task")


class SourceResults:
    """The source results of one report's task.

    :param reissued_at: A result from before this time describes a load that has been replaced.
    """

    def __init__(self, request: SendRequest, worker: Worker, reissued_at: datetime | None) -> None:
        self._request, self._worker, self._reissued_at = request, worker, reissued_at
        self.rechecked: dict[str, SourceResult] = {}
        """The "ready" results of the new checks, by source."""

    def read_sensors(self) -> dict[str, SourceResult]:
        results = {}
        for source, sensor in self._request.sensors.items():
            if state := self._worker.run_states.wait(self._request.run_id, sensor):
                results[source] = SourceResult.of(
                    state.phase == "ready", state.value, state.size, state.checked_at
                )
        return results

    def confirm(self, source: str) -> GuardDecision | None:
        """Check a source again. Return a decision to wait or skip unless it is still ready."""
        worker, request = self._worker, self._request
        result = self._check_shared(source)
        state = worker.run_states.wait(request.run_id, request.sensors[source])
        has_stopped_growing = result.is_settling and state is not None and state.size == result.size
        if result.ready or has_stopped_growing:
            self.rechecked[source] = SourceResult(True, result.value, result.at, result.size)
            return None
        if not result.problem:
            return skip(f"{source} was ready earlier, but is no longer.")
        if state and worker.now() < state.gives_up_at:
            return wait(f"{source} could not be checked again: {result.problem}")
        return skip(f"{source} cannot be checked, and its deadline has passed.")

    def have_arrived(self, sources: Collection[str]) -> bool:
        """Check whether all these sources, which the report was released from, have their data by now."""
        results = {source: self._check_shared(source) for source in sources}
        for source, result in results.items():
            if result.ready:
                self.rechecked[source] = SourceResult(True, result.value, result.at, result.size)
        return bool(results) and all(result.ready for result in results.values())

    def _check_shared(self, source: str) -> SharedCheck:
        """Check a source. The reports that one arrival releases start together, so they share one check."""
        worker, run = self._worker, self._request.run
        own = SharedCheck(run.date, f"{run.run_id}/{self._request.row.setup.task_id}", worker.now())
        try:
            if shared := self._wait_for_shared_result(source, own):
                return shared
        except BookUnreachableError as error:
            log.warning("Checking the source without sharing the result: %s", error)
        result = worker.check_source(source)
        if result is None:  # A run on an earlier bundle version does not know the source.
            return replace(own, ready=False)
        log.info(
            "Checked %s again, because its last result was old. Ready: %s.",
            source,
            result.problem or format_value(result.ready),
        )
        own = own.with_result(result, worker.now())
        try:
            worker.book.put(own, source)
        except BookUnreachableError as error:
            log.warning("Could not share the result; continuing: %r", error)
        return own

    def _wait_for_shared_result(self, source: str, own: SharedCheck) -> SharedCheck | None:
        """Wait for another report's result. Return None once it is this report's turn to check."""
        worker = self._worker
        while True:
            worker.book.clear_cache("answer")
            shared = worker.book.get(SharedCheck, source)
            age = worker.now() - shared.at if shared and shared.day == own.day else timedelta.max
            if shared and self._reissued_at and shared.at < self._reissued_at:  # It describes the old load.
                age = timedelta.max
            max_age = MAX_RESULT_AGE if shared and shared.ready else NOT_READY_CACHE_TIME
            if shared and shared.ready is not None and age < max_age:
                return shared
            if not shared or shared.ready is not None or age > SHARED_CHECK_TIMEOUT:
                worker.book.put(replace(own, at=worker.now()), source)
            elif shared.asker == own.asker:
                return None
            worker.sleep(1)
