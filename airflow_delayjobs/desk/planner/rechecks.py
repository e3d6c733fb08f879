"""Asking a source again after its reports have gone, to learn whether its load has changed."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_spec import SourceSpec
from airflow_delayjobs.desk.model.clock import latest
from airflow_delayjobs.desk.model.day_records import DeliveryRecord, Recheck, SourceChange
from airflow_delayjobs.desk.model.limits import MAX_CHECK_INTERVAL_AFTERWARDS, MIN_CHECK_INTERVAL
from airflow_delayjobs.desk.model.revisions import SourceResult
from airflow_delayjobs.desk.model.states import CorrectionState
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.readiness.result import CheckResult

_TOLERANCE = 0.01


def deliveries_using(source: str, account: DayStatus) -> dict[str, DeliveryRecord]:
    """The deliveries that the book has as sent with the source's data, and that nobody has taken back."""
    taken_back = {
        key for key, one in account.corrections.items() if one.state is not CorrectionState.CORRECTED
    }
    return {
        key: delivery
        for key, delivery in account.record.deliveries.items()
        if delivery.was_sent and source in delivery.sources and source not in delivery.missing
        if key not in taken_back
    }


def current_recheck(source: str, account: DayStatus) -> Recheck:
    """Return the state of the source's recheck, with no change that an admin has dealt with since."""
    reissued_at = account.acts.for_target((source, "")).reissued_at
    recheck = account.record.rechecks.get(source)
    if not recheck or recheck.reissued_at != reissued_at:  # A reissue means a new load.
        return Recheck(reissued_at)
    change, found_at = recheck.change, recheck.asked_at
    if not change or not found_at:
        return recheck
    resumed = replace(recheck, answer=None, change=None, number=recheck.number + 1)
    accepted_at = account.acts.accepted_at(source)
    if accepted_at and accepted_at > found_at:
        accepted = dict.fromkeys(change.deliveries, replace(change.now, at=found_at))
        return replace(resumed, accepted=recheck.accepted | accepted, accepted_at=accepted_at)
    sent = deliveries_using(source, account)
    is_outstanding = any(key in sent and _last_went_at(sent[key]) <= found_at for key in change.deliveries)
    return recheck if is_outstanding else resumed


def next_recheck_time(source: str, plan: SourceSpec, account: DayStatus) -> datetime | None:
    """Schedule checks ever less often, until ``recheck`` has passed since the last sending or accept."""
    deliveries, recheck = (
        deliveries_using(source, account) if plan.recheck else {},
        current_recheck(source, account),
    )
    if not deliveries or recheck.change:
        return None
    start = latest(recheck.accepted_at, *map(_last_went_at, deliveries.values()))
    last, end = latest(start, recheck.asked_at), start + timedelta(seconds=plan.recheck)
    growing = min((last - start) / 4, MAX_CHECK_INTERVAL_AFTERWARDS)
    pause = max(growing, MIN_CHECK_INTERVAL, timedelta(seconds=plan.interval))
    return min(last + pause, end) if last < end else None


def awaits_admin(source: str, plan: SourceSpec, account: DayStatus, now: datetime) -> bool:
    """Check whether a change must keep its run date open, since only an open one's can be accepted."""
    recheck = current_recheck(source, account)
    if not recheck.change or not recheck.asked_at:
        return False
    return now < recheck.asked_at + timedelta(seconds=plan.recheck)


def _last_went_at(delivery: DeliveryRecord) -> datetime:
    corrected_at = delivery.correction.since if delivery.correction else None
    return latest(delivery.due, delivery.ended_at, corrected_at)


def record_recheck(
    source: str, answer: CheckResult, account: DayStatus, book: Book, now: datetime
) -> Recheck:
    before, deliveries = current_recheck(source, account), deliveries_using(source, account)
    recheck = replace(before, asked_at=now)
    if answer.problem:  # An outage says nothing of the load.
        return recheck
    new = SourceResult.of(answer.is_present, answer.value, answer.size)
    recheck = replace(recheck, answer=new, compared=len(deliveries))
    if (before.answer, before.compared) == (new, len(deliveries)):  # Each revision costs a call to read.
        return recheck
    old = _baselines(source, deliveries, account, book)
    outdated = [key for key, then in old.items() if has_changed(then, new)]
    return replace(recheck, change=SourceChange(old[outdated[0]], new, outdated)) if outdated else recheck


def _baselines(
    source: str, deliveries: Mapping[str, DeliveryRecord], account: DayStatus, book: Book
) -> dict[str, SourceResult]:
    """Find the answer that each delivery's latest revision was made from, or the one accepted since."""
    found, accepted = {}, current_recheck(source, account).accepted
    for key in deliveries:
        revisions = [one for one in book.revisions(account.day, key) if one]
        answer = revisions[-1].answers.get(source) if revisions else None
        if answer and answer.ready:
            later = accepted.get(key)
            found[key] = later if later and later.at and revisions[-1].sent_at <= later.at else answer
    return found


def has_changed(then: SourceResult, now: SourceResult) -> bool:
    """Compare two answers. ``then`` is not ready where an admin has accepted a short or missing load."""
    if then.ready and not now.ready:
        return True
    if then.size is not None and now.size is not None:
        return abs(now.size - then.size) > _TOLERANCE * abs(then.size)
    if not then.ready:
        return now.ready or bool(then.size or now.size)
    return bool(then.value) and then.value != now.value


def change_key(source: str, recheck: Recheck) -> str:
    """Build a change's key in the record of notices. A load's first change has no number, as it is stored."""
    load = recheck.reissued_at.isoformat() if recheck.reissued_at else "1"
    number = f"#{recheck.number}" if recheck.number > 1 else ""
    return f"{source}/{load}{number}/change"
