"""Whether a delivery was on time, how late it was and who is to blame; and the sum of a day."""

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
from airflow_delayjobs.desk.model.limits import ON_TIME_GRACE, USUAL_DURATION_LOOKBACK, USUAL_DURATION_SAMPLES
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState, Grade
from airflow_delayjobs.messaging.notices.events import INPUT_REASONS, MISSING_DATA_REASONS, Reason


class SlaResult(NamedTuple):
    """What became of a delivery.

    :param grade: None while that is open, and for one that was not owed after all.
    :param late_minutes: From its promise, or else its due time, until it went or until now.
    :param to_blame: The key of the source but for which it would have done better.
    """

    grade: Grade | None = None
    late_minutes: int | None = None
    to_blame: str | None = None


def on_time_until(delivery: DeliveryRecord) -> datetime:
    return delivery.promised or delivery.due + ON_TIME_GRACE


def lacks_sending_time(delivery: DeliveryRecord) -> bool:
    """Whether it went, and the day's record leaves open if that was on time."""
    was_seen_in_time = has_passed(delivery.ended_at, on_time_until(delivery))
    return delivery.was_sent and not delivery.sent_at and not was_seen_in_time


def find_sent_time(book: Book, day: date, key: str, delivery: DeliveryRecord) -> datetime | None:
    """A time by which it had gone. Reading each report's revision would cost the desk a call."""
    if lacks_sending_time(delivery):
        sent = book.first_complete_revision(day, key)
        return sent.sent_at if sent else None
    return (delivery.sent_at or delivery.ended_at) if delivery.was_sent else None


def compute_sla_result(
    key: str,
    delivery: DeliveryRecord,
    went_at: datetime | None,
    incidents: Mapping[str, Incident],
    now: datetime,
) -> SlaResult:
    outcome = delivery.outcome
    is_extra = key.endswith("/0")  # Someone started it by hand, before its first time.
    if is_extra or (outcome and not outcome.is_expected):
        return SlaResult()
    grade = outcome.info.grade if outcome else None
    if grade and grade is not Grade.ON_TIME:
        minutes = _minutes_late(delivery, went_at) if went_at else None
        return SlaResult(grade, minutes, _missing_source(delivery, incidents))
    if outcome and not went_at:  # It went before there was a book.
        return SlaResult()

    until = went_at or now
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
        return _last_to_come(delivery.missing, incidents)
    if delivery.reason not in MISSING_DATA_REASONS:
        return None
    suspects = delivery.missing or [source for source in delivery.sources if source in incidents]
    return _last_to_come(suspects, incidents)


def _delaying_source(
    delivery: DeliveryRecord, until: datetime, incidents: Mapping[str, Incident]
) -> str | None:
    """The last source to come, if that alone broke the promise, or if all else took no more than allowed."""
    source = _last_to_come([source for source in delivery.sources if source in incidents], incidents)
    landed_at = incidents[source].landed_at if source else None
    if not landed_at:
        return source
    limit, waited = on_time_until(delivery), landed_at - delivery.due
    return source if landed_at > limit or until - waited <= limit else None


def _last_to_come(sources: Sequence[str], incidents: Mapping[str, Incident]) -> str | None:
    def lateness(source: str) -> float:
        landed_at = incidents[source].landed_at if source in incidents else None
        return landed_at.timestamp() if landed_at else math.inf

    return max(sources, key=lateness, default=None)


def summarize_day(day: date, record: DayRecord, book: Book, now: datetime) -> DaySummary:
    tallies: dict[str, ReportCounts] = {}
    for key, delivery in record.deliveries.items():
        tally = tallies.get(code_from_key(key)) or ReportCounts(delivery.code, delivery.name)
        if delivery.was_sent and not tally.first_sent:
            tally = replace(tally, first_sent=key)
        if delivery.correction and delivery.correction.state is CorrectionState.CORRECTED:
            tally = replace(tally, corrected=tally.corrected + 1)
        result = compute_sla_result(
            key, delivery, find_sent_time(book, day, key, delivery), record.incidents, now
        )
        if not delivery.outcome and not result.grade and delivery.due <= now:
            tally = replace(tally, under_way=tally.under_way + 1)
        tallies[code_from_key(key)] = _with_result(tally, result)
    unsent = [key for key, one in record.deliveries.items() if one.outcome and not one.was_sent]
    is_settled = all(one.outcome or one.due > now for one in record.deliveries.values())
    return DaySummary(tallies, record.incidents, sorted(record.seen), unsent, is_settled)


def _with_result(tally: ReportCounts, result: SlaResult) -> ReportCounts:
    if not result.grade:
        return tally
    blamed = Counter(tally.blamed) + Counter([result.to_blame] if result.to_blame else [])
    return replace(
        tally,
        late_minutes=max(tally.late_minutes, result.late_minutes or 0),
        blamed=dict(blamed),
        **{str(result.grade): getattr(tally, result.grade) + 1},
    )


def with_late_sendings(day: date, record: DayRecord, book: Book) -> DayRecord:
    """The record, with what has gone since by a run that the desk does not follow, such as a backfill."""
    deliveries = dict(record.deliveries)
    for key, delivery in record.deliveries.items():
        sent = None if delivery.was_sent or not delivery.outcome else book.first_complete_revision(day, key)
        if sent:
            outcome, reason = (
                (DeliveryState.READY, Reason.GONE_OUT)
                if sent.had_data
                else (DeliveryState.INCOMPLETE, Reason.BY_HAND)
            )
            deliveries[key] = replace(
                delivery, outcome=outcome, reason=reason, missing=sent.missing, sent_at=sent.sent_at
            )
    return replace(record, deliveries=deliveries)


def usual_seconds(books: Sequence[Book], day: date, key: str) -> float:
    """How long a delivery has lately taken, from when it was due and had its data. 0 if it has not gone.

    :param books: The catalog's, and those that the report has moved from.
    """
    taken: list[float] = []
    for earlier in (day - timedelta(days=back) for back in range(1, USUAL_DURATION_LOOKBACK.days + 1)):
        found = [seconds for book in books if (seconds := _seconds_taken(book, earlier, key)) is not None]
        taken += found[:1]
        if len(taken) == USUAL_DURATION_SAMPLES:
            break
    return median(taken) if taken else 0


def _seconds_taken(book: Book, day: date, key: str) -> float | None:
    record = book.day(day)
    delivery = record.deliveries.get(key)
    sent = (
        book.first_complete_revision(day, key)
        if delivery and delivery.outcome is DeliveryState.READY
        else None
    )
    if not delivery or not sent:
        return None
    landings = [*map(record.seen.get, delivery.sources), *(answer.at for answer in sent.answers.values())]
    return max((sent.sent_at - latest(delivery.due, delivery.reopened_at, *landings)).total_seconds(), 0)
