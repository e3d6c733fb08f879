"""What a report's sources have said, by its sensors or by being asked anew just before it goes."""

from __future__ import annotations

import logging
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from airflow_delayjobs.desk.book.book import BookUnreachableError
from airflow_delayjobs.desk.guard.request import GuardDecision, SendRequest, Worker
from airflow_delayjobs.desk.model.catalog_records import SharedCheck
from airflow_delayjobs.desk.model.limits import MAX_RESULT_AGE, NOT_READY_CACHE_TIME, SHARED_CHECK_TIMEOUT
from airflow_delayjobs.desk.model.revisions import SourceResult
from airflow_delayjobs.readiness.result import format_value

log = logging.getLogger("airflow.task")


class SourceResults:
    """Those of one report's task.

    :param reissued_at: An answer from before then is of a load that has been replaced.
    :param anew: By source, what it said when it was asked anew, if that was "ready".
    """

    def __init__(self, request: SendRequest, worker: Worker, reissued_at: datetime | None) -> None:
        self._request, self._worker, self._reissued_at = request, worker, reissued_at
        self.anew: dict[str, SourceResult] = {}

    def from_sensors(self) -> dict[str, SourceResult]:
        answers = {}
        for source, sensor in self._request.sensors.items():
            if wait := self._worker.run_states.wait(self._request.run_id, sensor):
                answers[source] = SourceResult.of(
                    wait.phase == "ready", wait.value, wait.size, wait.checked_at
                )
        return answers

    def confirm(self, source: str) -> GuardDecision | None:
        """Why the report may not go after all, if the source does not confirm its old answer."""
        worker, request = self._worker, self._request
        answer = self._shared_answer(source)
        wait = worker.run_states.wait(request.run_id, request.sensors[source])
        has_stopped_growing = answer.is_settling and wait is not None and wait.size == answer.size
        if answer.ready or has_stopped_growing:
            self.anew[source] = SourceResult(True, answer.value, answer.at, answer.size)
            return None
        if not answer.problem:
            return GuardDecision("stand_down", f"{source} had its data, and no longer says so.")
        if wait and worker.now() < wait.gives_up_at:
            return GuardDecision("wait", f"{source} was asked anew, and gave no answer: {answer.problem}")
        return GuardDecision("stand_down", f"{source} gives no answer, and its deadline has passed.")

    def have_arrived(self, sources: Collection[str]) -> bool:
        """Whether all the sources that the report was released from have their data by now."""
        answers = {source: self._shared_answer(source) for source in sources}
        for source, answer in answers.items():
            if answer.ready:
                self.anew[source] = SourceResult(True, answer.value, answer.at, answer.size)
        return bool(answers) and all(answer.ready for answer in answers.values())

    def _shared_answer(self, source: str) -> SharedCheck:
        """The reports that one landing releases start together, and one of them asks for all."""
        worker, run = self._worker, self._request.run
        mine = SharedCheck(run.date, f"{run.run_id}/{self._request.row.setup.task_id}", worker.now())
        try:
            if theirs := self._answer_of_another(source, mine):
                return theirs
        except BookUnreachableError as error:
            log.warning("Asking without sharing the answer: %s", error)
        answer = worker.check_source(source)
        if answer is None:  # A run on an earlier bundle version does not know the source.
            return replace(mine, ready=False)
        log.info(
            "Asked %s anew, as its last answer was old. Ready: %s.",
            source,
            answer.problem or format_value(answer.ready),
        )
        mine = mine.with_result(answer, worker.now())
        try:
            worker.book.put(mine, source)
        except BookUnreachableError as error:
            log.warning("Could not share the answer, and going on without: %r", error)
        return mine

    def _answer_of_another(self, source: str, mine: SharedCheck) -> SharedCheck | None:
        """Another report's answer, or None once it is this one's turn to ask."""
        worker = self._worker
        while True:
            worker.book.clear_cache("answer")
            shared = worker.book.get(SharedCheck, source)
            age = worker.now() - shared.at if shared and shared.day == mine.day else timedelta.max
            if shared and self._reissued_at and shared.at < self._reissued_at:  # It is of the old load.
                age = timedelta.max
            if (
                shared
                and shared.ready is not None
                and age < (MAX_RESULT_AGE if shared.ready else NOT_READY_CACHE_TIME)
            ):
                return shared
            if not shared or shared.ready is not None or age > SHARED_CHECK_TIMEOUT:
                worker.book.put(replace(mine, at=worker.now()), source)
            elif shared.asker == mine.asker:
                return None
            worker.sleep(1)
