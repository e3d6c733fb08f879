"""Rechecks of a source after its reports were sent, to detect that its load has changed."""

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

_SIZE_TOLERANCE = 0.01


def find_deliveries_using(source: str, day_status: DayStatus) -> dict[str, DeliveryRecord]:
    """Return the deliveries that were sent with the source's data, except recalled, uncorrected ones."""
    recalled = {
        key for key, status in day_status.corrections.items() if status.state is not CorrectionState.CORRECTED
    }
    return {
        key: delivery
        for key, delivery in day_status.record.deliveries.items()
        if delivery.was_sent and source in delivery.sources and source not in delivery.missing
        if key not in recalled
    }


def current_recheck(source: str, day_status: DayStatus) -> Recheck:
    """Return the state of the source's recheck, with no change that an admin has dealt with since."""
    reissued_at = day_status.actions.for_target((source, "")).reissued_at
    recheck = day_status.record.rechecks.get(source)
    if not recheck or recheck.reissued_at != reissued_at:  # A reissue means a new load.
        return Recheck(reissued_at)
    change, found_at = recheck.change, recheck.asked_at
    if not change or not found_at:
        return recheck
    resumed = replace(recheck, answer=None, change=None, number=recheck.number + 1)
    accepted_at = day_status.actions.accepted_at(source)
    if accepted_at and accepted_at > found_at:
        accepted = dict.fromkeys(change.deliveries, replace(change.now, at=found_at))
        return replace(resumed, accepted=recheck.accepted | accepted, accepted_at=accepted_at)
    sent = find_deliveries_using(source, day_status)
    is_outstanding = any(key in sent and _last_sent_time(sent[key]) <= found_at for key in change.deliveries)
    return recheck if is_outstanding else resumed


def next_recheck_time(source: str, spec: SourceSpec, day_status: DayStatus) -> datetime | None:
    """Schedule checks ever less often, until ``recheck`` has passed since the last sending or accept."""
    deliveries = find_deliveries_using(source, day_status) if spec.recheck else {}
    if not deliveries or (recheck := current_recheck(source, day_status)).change:
        return None
    start = latest(recheck.accepted_at, *map(_last_sent_time, deliveries.values()))
    last, end = latest(start, recheck.asked_at), start + timedelta(seconds=spec.recheck)
    backoff = min((last - start) / 4, MAX_CHECK_INTERVAL_AFTERWARDS)
    pause = max(backoff, MIN_CHECK_INTERVAL, timedelta(seconds=spec.interval))
    return min(last + pause, end) if last < end else None


def is_awaiting_admin(source: str, spec: SourceSpec, day_status: DayStatus, now: datetime) -> bool:
    """Check whether a change must keep its run date open, since only an open one's can be accepted."""
    if source not in day_status.record.rechecks:
        return False
    recheck = current_recheck(source, day_status)
    if not recheck.change or not recheck.asked_at:
        return False
    return now < recheck.asked_at + timedelta(seconds=spec.recheck)


def _last_sent_time(delivery: DeliveryRecord) -> datetime:
    corrected_at = delivery.correction.since if delivery.correction else None
    return latest(delivery.due, delivery.ended_at, corrected_at)


def record_recheck(
    source: str, result: CheckResult, day_status: DayStatus, book: Book, now: datetime
) -> Recheck:
    before, deliveries = current_recheck(source, day_status), find_deliveries_using(source, day_status)
    recheck = replace(before, asked_at=now)
    if result.problem:  # A failed check says nothing about the load.
        return recheck
    new = SourceResult.of(result.is_present, result.value, result.size)
    recheck = replace(recheck, answer=new, compared=len(deliveries))
    if (before.answer, before.compared) == (new, len(deliveries)):  # Each revision costs a call to read.
        return recheck
    old = _find_baselines(source, deliveries, day_status, book)
    outdated = [key for key, baseline in old.items() if has_changed(baseline, new)]
    return replace(recheck, change=SourceChange(old[outdated[0]], new, outdated)) if outdated else recheck


def _find_baselines(
    source: str, deliveries: Mapping[str, DeliveryRecord], day_status: DayStatus, book: Book
) -> dict[str, SourceResult]:
    """Find the result that each delivery's latest revision was made from, or the one accepted since."""
    baselines, accepted = {}, current_recheck(source, day_status).accepted
    for key in deliveries:
        revisions = [revision for revision in book.revisions(day_status.day, key) if revision]
        result = revisions[-1].answers.get(source) if revisions else None
        if result and result.ready:
            later = accepted.get(key)
            baselines[key] = later if later and later.at and revisions[-1].sent_at <= later.at else result
    return baselines


def has_changed(old: SourceResult, new: SourceResult) -> bool:
    """Compare two results. ``old`` is not ready if an admin has accepted a short or missing load."""
    if old.ready and not new.ready:
        return True
    if old.size is not None and new.size is not None:
        return abs(new.size - old.size) > _SIZE_TOLERANCE * abs(old.size)
    if not old.ready:
        return new.ready or bool(old.size or new.size)
    return bool(old.value) and old.value != new.value


def change_key(source: str, recheck: Recheck) -> str:
    """Build a change's key in the sent log. Stored keys have no number for a load's first change."""
    load = recheck.reissued_at.isoformat() if recheck.reissued_at else "1"
    number = f"#{recheck.number}" if recheck.number > 1 else ""
    return f"{source}/{load}{number}/change"
