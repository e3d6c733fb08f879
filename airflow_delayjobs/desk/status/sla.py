"""Whether a delivery was on time, how late it was and which source caused that; and a day's totals."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from statistics import median
from typing import NamedTuple

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.clock import has_passed, latest
from airflow_delayjobs.desk.model.day_records import (
    DayRecord,
    DaySummary,
    DeliveryRecord,
    Incident,
    ReportCounts,
)
from airflow_delayjobs.desk.model.limits import ON_TIME_GRACE
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState, Grade
from airflow_delayjobs.messaging.notices.events import INPUT_REASONS, MISSING_DATA_REASONS, Reason

USUAL_DURATION_SAMPLES = 5
"""A report's usual duration is the median of this many recent deliveries."""
USUAL_DURATION_LOOKBACK = timedelta(days=70)
"""How far back those deliveries are searched for. This covers two of a monthly report."""


class SlaResult(NamedTuple):
    """How a delivery counts in the statistics.

    :param grade: None while it is undecided, and for a delivery that was not expected after all.
    :param late_minutes: From its promised time, or else its due time, until it was sent or until now.
    :param blamed_source: The key of the source that caused a late, incomplete or missing delivery.
    """

    grade: Grade | None = None
    late_minutes: int | None = None
    blamed_source: str | None = None


def on_time_until(delivery: DeliveryRecord) -> datetime:
    return delivery.promised or delivery.due + ON_TIME_GRACE


def lacks_sending_time(delivery: DeliveryRecord) -> bool:
    """Check whether it was sent, but the day's record does not show whether that was on time."""
    was_seen_in_time = has_passed(delivery.ended_at, on_time_until(delivery))
    return delivery.was_sent and not delivery.sent_at and not was_seen_in_time


def find_sent_time(book: Book, day: date, key: str, delivery: DeliveryRecord) -> datetime | None:
    """Return a time by which it was sent. The revision costs a call, so it is read only if needed."""
    if lacks_sending_time(delivery):
        sent = book.first_complete_revision(day, key)
        return sent.sent_at if sent else None
    return (delivery.sent_at or delivery.ended_at) if delivery.was_sent else None


def compute_sla_result(
    key: str,
    delivery: DeliveryRecord,
    sent_at: datetime | None,
    incidents: Mapping[str, Incident],
    now: datetime,
) -> SlaResult:
    outcome = delivery.outcome
    is_extra = key.endswith("/0")  # Someone started it by hand, before its first time.
    if is_extra or (outcome and not outcome.is_expected):
        return SlaResult()
    grade = outcome.info.grade if outcome else None
    if grade and grade is not Grade.ON_TIME:
        minutes = _minutes_late(delivery, sent_at) if sent_at else None
        return SlaResult(grade, minutes, _missing_source(delivery, incidents))
    if outcome and not sent_at:  # It was sent before the book existed.
        return SlaResult()

    until = sent_at or now
    minutes = _minutes_late(delivery, until)
    if minutes:
        return SlaResult(Grade.LATE, minutes, _delaying_source(delivery, until, incidents))
    return SlaResult(Grade.ON_TIME, 0) if outcome else SlaResult()


def _minutes_late(delivery: DeliveryRecord, until: datetime) -> int:
    if until <= on_time_until(delivery):
        return 0
    return math.ceil((until - (delivery.promised or delivery.due)).total_seconds() / 60)


def _missing_source(delivery: DeliveryRecord, incidents: Mapping[str, Incident]) -> str | None:
    if delivery.reason in INPUT_REASONS:
        return _last_to_arrive(delivery.missing, incidents)
    if delivery.reason not in MISSING_DATA_REASONS:
        return None
    candidates = delivery.missing or [source for source in delivery.sources if source in incidents]
    return _last_to_arrive(candidates, incidents)


def _delaying_source(
    delivery: DeliveryRecord, until: datetime, incidents: Mapping[str, Incident]
) -> str | None:
    """Return the last source to arrive, if it missed the deadline or the rest took no longer than allowed."""
    source = _last_to_arrive([source for source in delivery.sources if source in incidents], incidents)
    arrived_at = incidents[source].landed_at if source else None
    if not arrived_at:
        return source
    limit, waited = on_time_until(delivery), arrived_at - delivery.due
    return source if arrived_at > limit or until - waited <= limit else None


def _last_to_arrive(sources: Sequence[str], incidents: Mapping[str, Incident]) -> str | None:
    def lateness(source: str) -> float:
        arrived_at = incidents[source].landed_at if source in incidents else None
        return arrived_at.timestamp() if arrived_at else math.inf

    return max(sources, key=lateness, default=None)


def summarize_day(day: date, record: DayRecord, book: Book, now: datetime) -> DaySummary:
    by_code: dict[str, ReportCounts] = {}
    for key, delivery in record.deliveries.items():
        counts = by_code.get(code_from_key(key)) or ReportCounts(delivery.code, delivery.name)
        if delivery.was_sent and not counts.first_sent:
            counts = replace(counts, first_sent=key)
        if delivery.correction and delivery.correction.state is CorrectionState.CORRECTED:
            counts = replace(counts, corrected=counts.corrected + 1)
        sent_at = find_sent_time(book, day, key, delivery)
        result = compute_sla_result(key, delivery, sent_at, record.incidents, now)
        if not delivery.outcome and not result.grade and delivery.due <= now:
            counts = replace(counts, under_way=counts.under_way + 1)
        by_code[code_from_key(key)] = _with_result(counts, result)
    ended = {key: delivery for key, delivery in record.deliveries.items() if delivery.outcome}
    unsent = [key for key, delivery in ended.items() if not delivery.was_sent]
    is_settled = all(delivery.outcome or delivery.due > now for delivery in record.deliveries.values())
    return DaySummary(by_code, record.incidents, sorted(record.seen), unsent, is_settled)


def _with_result(counts: ReportCounts, result: SlaResult) -> ReportCounts:
    if not result.grade:
        return counts
    blamed = Counter(counts.blamed) + Counter([result.blamed_source] if result.blamed_source else [])
    return replace(
        counts,
        late_minutes=max(counts.late_minutes, result.late_minutes or 0),
        blamed=dict(blamed),
        **{str(result.grade): getattr(counts, result.grade) + 1},
    )


def with_late_sendings(day: date, record: DayRecord, book: Book) -> DayRecord:
    """Add to the record what was sent later by a run that the desk does not follow, such as a backfill."""
    deliveries = dict(record.deliveries)
    for key, delivery in record.deliveries.items():
        sent = None if delivery.was_sent or not delivery.outcome else book.first_complete_revision(day, key)
        if sent:
            outcome, reason = (
                (DeliveryState.READY, Reason.SENT)
                if sent.had_data
                else (DeliveryState.INCOMPLETE, Reason.BY_HAND)
            )
            deliveries[key] = replace(
                delivery, outcome=outcome, reason=reason, missing=sent.missing, sent_at=sent.sent_at
            )
    return replace(record, deliveries=deliveries)


def compute_usual_seconds(books: Sequence[Book], day: date, key: str) -> float:
    """Return a delivery's recent median duration, from when it was due and had its data, or 0 if unknown.

    :param books: The catalog's book, and those of the catalogs that the report moved from.
    """
    durations: list[float] = []
    for earlier in (day - timedelta(days=back) for back in range(1, USUAL_DURATION_LOOKBACK.days + 1)):
        in_books = [seconds for book in books if (seconds := _seconds_taken(book, earlier, key)) is not None]
        durations += in_books[:1]
        if len(durations) == USUAL_DURATION_SAMPLES:
            break
    return median(durations) if durations else 0


def _seconds_taken(book: Book, day: date, key: str) -> float | None:
    record = book.day(day)
    delivery = record.deliveries.get(key)
    is_ready = delivery and delivery.outcome is DeliveryState.READY
    sent = book.first_complete_revision(day, key) if is_ready else None
    if not delivery or not sent:
        return None
    arrivals = [*map(record.seen.get, delivery.sources), *(result.at for result in sent.answers.values())]
    return max((sent.sent_at - latest(delivery.due, delivery.reopened_at, *arrivals)).total_seconds(), 0)
