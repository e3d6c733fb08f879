"""Find from the receipts who lacks a revision, and whether a run must be started for them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.admin_actions import Lineage
from airflow_delayjobs.desk.model.catalog_spec import ReportSetup, code_from_key
from airflow_delayjobs.desk.model.day_records import PlannedRun, UndeliveredNotice
from airflow_delayjobs.desk.model.limits import OUTCOME_DEADLINE
from airflow_delayjobs.desk.model.revisions import Evidence, Revision
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.status import attempts
from airflow_delayjobs.desk.status.expected_deliveries import DayContext
from airflow_delayjobs.messaging.transport.addresses import recipient_key

_MAX_LISTED = 20


@dataclass(frozen=True)
class MissedReaders:
    """The readers whom a delivery's latest revision did not reach.

    :param reasons: By address, or by the entry that could not be looked up.
    :param alert_key: Identifies the admins' alert. It changes with each revision and each retry.
    :param was_retried: An admin has asked for a retry.
    :param needs_run_at: When the desk should start a run for that retry.
    :param run: That run, until it has ended.
    """

    reasons: Mapping[str, str]
    alert_key: str
    was_retried: bool = False
    needs_run_at: datetime | None = None
    run: RunId | None = None

    @property
    def is_being_retried(self) -> bool:
        return bool(self.needs_run_at or self.run)


def describe_missed(reasons: Mapping[str, str]) -> list[str]:
    """Return a line for each reason, with the first few readers whom it applies to."""
    by_reason = defaultdict(list)
    for reader, reason in reasons.items():
        by_reason[reason].append(reader)
    lines = [f"{_abridge(readers, ', ')}: {one_line(reason)}" for reason, readers in by_reason.items()]
    return _abridge(lines, "\n").splitlines()


def _abridge(items: Sequence[str], separator: str) -> str:
    rest = [f"… (+{len(items) - _MAX_LISTED})"] if len(items) > _MAX_LISTED else []
    return separator.join([*items[:_MAX_LISTED], *rest])


def drop_outdated_notices(
    notices: Iterable[UndeliveredNotice], book: Book, day: date
) -> list[UndeliveredNotice]:
    """Drop the notices for missed readers whom a later sending has reached, or no longer found in the row."""

    def is_resolved(reader: str, key: str) -> bool:
        refused = (
            receipt.to for receipt in book.all_receipts(day, key) if receipt.evidence is Evidence.REFUSED
        )
        number, revision = book.last_revision(day, key)
        has_ended = revision is not None and not revision.is_open
        return has_ended and reader in refused and reader not in book.missed(day, key, number)

    return [
        notice
        for notice in notices
        if not (notice.about and all(is_resolved(recipient_key(notice.to), key) for key in notice.about))
    ]


def find_valid_revision(key: str, sources: Collection[str], day: DayContext) -> Revision | None:
    """Return the delivery's latest revision, unless its data has been recalled or replaced."""
    _, revision = day.book.last_revision(day.date, key)
    if not revision:
        return None
    lineage = Lineage(code_from_key(key), revision.answers or sources, revision.inputs)
    return None if revision.is_wrong(day.actions.for_report(lineage)) else revision


def was_interrupted(key: str, run: RunId, day: DayContext) -> bool:
    """Check whether the run's task, which has ended, left a sending unfinished without recording why."""
    _, revision = day.book.last_revision(day.date, key)
    return revision is not None and revision.is_open and not revision.copies and revision.run == run


def count_instances_with_refusals(key: str, day: DayContext) -> int:
    """Count the mapped task instances of the latest revision that have a refused mail."""
    number, revision = day.book.last_revision(day.date, key)
    indexes = range(revision.copies if revision else 0)
    by_instance = (day.book.receipts_of_task(day.date, key, number, index) for index in indexes)
    return sum(any(receipt.evidence is Evidence.REFUSED for receipt in own) for own in by_instance)


def find_missed_readers(
    key: str, setup: ReportSetup | None, planned: Sequence[PlannedRun], day: DayContext
) -> MissedReaders | None:
    """Return who lacks the latest revision, or None if nobody does.

    :param setup: None if no run can send the report any more.
    :param planned: The delivery's make-up runs or, for a correction, its reissue runs.
    """
    number, revision = day.book.last_revision(day.date, key)
    reasons = day.book.missed(day.date, key, number)
    if not revision or not reasons:
        return None
    alert_key = f"unreached/{day.date}/{key}/{number}"
    retried_at = day.actions.retried_at(code_from_key(key))
    if not retried_at or not setup or (revision.whole and retried_at < revision.sent_at):
        return MissedReaders(reasons, alert_key)
    alert_key += f"/{retried_at.isoformat()}"
    retry = next((run for run in reversed(planned) if run.made_at >= retried_at), None)
    if not retry:
        return MissedReaders(reasons, alert_key, was_retried=True, needs_run_at=retried_at)
    has_ended = day.run_states.task_states(retry.run) and attempts.has_task_ended(retry.run, setup, day)
    is_over = has_ended or day.now >= retry.made_at + OUTCOME_DEADLINE
    return MissedReaders(reasons, alert_key, was_retried=True, run=None if is_over else retry.run)
