"""Which news of reports is ripe to be told. It waits a little, so that one notice can tell it all.

Who hears of an ending:

- everyone who had a notice that named the report (``Delivery.was_mentioned``);
- all its readers too (``DayDecision.for_all``), if it had a "delayed" of its own (``Delivery.was_delayed``)
  or the ending is bad (``Meaning.tells_all``).

News that is not ``worth_a_notice`` only goes along with other news. ``Delivery.last_news`` is what has been
told, so that it is not told again.
"""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime, timedelta
from typing import NamedTuple

from airflow_delayjobs.desk.model.catalog_records import Checkpoint
from airflow_delayjobs.desk.model.catalog_spec import RowCondition
from airflow_delayjobs.desk.model.clock import has_passed
from airflow_delayjobs.desk.model.day_records import Incident
from airflow_delayjobs.desk.model.limits import (
    BATCH_WINDOW,
    EDIT_DEBOUNCE,
    MAX_FIRST_CHECK_WAIT,
    MAX_OUTCOME_BATCH_WAIT,
    TRANSFER_WINDOW,
)
from airflow_delayjobs.desk.model.run_states import RunStates
from airflow_delayjobs.desk.model.states import DeliveryState, SourceEffect
from airflow_delayjobs.desk.planner import outages
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.status import pauses
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.desk.status.types import DeliveryStatus, StatusEntry
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason, ReportEvent
from airflow_delayjobs.readiness.wait_state import Wait

NOT_COMING_TO_SOME = "not_coming_to_some"
"""As a delivery's ``last_news``: it was taken away, which only those who were waiting for it have heard."""


def batch_delays(decision: Plan, facts: RunStates) -> None:
    """Once one delay has stood for a moment, all that are known go together, with the reports at risk."""
    for today in decision.days:
        account = today.status
        late = _late(today, decision)
        new = {
            key: fact
            for key, fact in late.items()
            if _last_news(account.deliveries[key]) not in (NoticeKind.DELAYED, _word_for(fact))
        }
        ripe_at = _ripe_at([account.deliveries[key] for key in new], account)
        decision.poll_again_at(ripe_at)
        if not today.to_pass_on and not has_passed(ripe_at, decision.now):  # An admin's word does not wait.
            continue
        for key, entry in account.deliveries.items():
            if key in new:
                today.news[key] = new[key]
            elif (
                key not in late
                and _is_at_risk(entry, account)
                and not pauses.is_paused(entry.delivery.row.setup, facts)
            ):
                today.news[key] = ReportEvent(NoticeKind.DELAYED, Reason.AT_RISK, notifies_all=False)
        today.for_all.update(today.news)


def _late(today: DayPlan, decision: Plan) -> dict[str, ReportEvent]:
    """The deliveries whose grace is over, and those that an admin's announcement is about."""
    account = today.status
    late: dict[str, ReportEvent] = {}
    for source in today.to_pass_on:
        late |= {
            owed.key: ReportEvent(NoticeKind.DELAYED)
            for owed, _ in account.deliveries_affected_by(source, SourceEffect.HELD)
        }
    for key, entry in account.deliveries.items():
        late_from = entry.status.late_from
        if late_from and not _is_about_to_end(entry, account, decision.now):
            decision.poll_again_at(late_from)
            if late_from <= decision.now:
                is_planned = not entry.status.reason and outages.covering_outage_keys(
                    entry, account, decision.now
                )
                late[key] = ReportEvent(
                    NoticeKind.DELAYED, Reason.PLANNED if is_planned else entry.status.reason
                )
    return late


def _ripe_at(untold: list[StatusEntry], account: DayStatus) -> datetime | None:
    """Where workers are busy, a delay waits longer, for the first checks of reports that were due by then."""
    statuses = account.deliveries.values() if untold else ()
    unchecked = [
        owed.due for owed, status in statuses if status.state is DeliveryState.STARTING and status.sensors
    ]
    first_unchecked = min(unchecked, default=None)
    moments = [status.late_from for _, status in untold if status.late_from]
    ripe = [
        at + (MAX_FIRST_CHECK_WAIT if has_passed(first_unchecked, at) else BATCH_WINDOW) for at in moments
    ]
    return min(ripe, default=None)


def _is_at_risk(entry: StatusEntry, account: DayStatus) -> bool:
    owed, status = entry
    is_yet_to_go = status.state.is_open and status.state is not DeliveryState.RELEASED
    is_good = owed.report.condition is RowCondition.GOOD
    own_and_awaited = [*owed.row.setup.sources, *(one for other, _ in status.inputs for one in other.sources)]
    is_short_of_data = any(map(account.is_late, own_and_awaited))
    return is_yet_to_go and is_good and is_short_of_data


def _is_about_to_end(entry: StatusEntry, account: DayStatus, now: datetime) -> bool:
    """Whether a held report is about to be released or given up: its sensors just have yet to say so."""
    waits = entry.status.waits
    return bool(waits) and all(
        _is_as_good_as_over(waits[key], account.incidents.get(key), now) for key in waits
    )


def _is_as_good_as_over(wait: Wait, incident: Incident | None, now: datetime) -> bool:
    if wait.gives_up_at <= now < wait.gives_up_at + MAX_OUTCOME_BATCH_WAIT:
        return True
    landed_at = incident.landed_at if incident else None
    return landed_at is not None and now < landed_at + timedelta(seconds=wait.interval) + BATCH_WINDOW


class _Ending(NamedTuple):
    today: DayPlan
    entry: StatusEntry
    fact: ReportEvent


def batch_outcomes(decision: Plan, head: Checkpoint) -> None:
    """Endings wait a moment for one another, and a few minutes for reports that are being made."""
    endings: list[_Ending] = []
    soon: list[StatusEntry] = []
    for today in decision.days:
        for entry in today.status.deliveries.values():
            fact = _ending(entry, today.status)
            if fact and _is_yet_to_be_told(fact, entry):
                today.is_open = True
                not_before = _not_before(entry)
                decision.poll_again_at(not_before)
                if not not_before or not_before <= decision.now:
                    endings.append(_Ending(today, entry, fact))
            elif _is_being_made(entry) or _is_about_to_end(entry, today.status, decision.now):
                soon.append(entry)
    if not endings:
        return

    decision.endings_since = head.endings_since or decision.now
    if not head.endings_since:
        decision.work.append("begin to gather endings")
    ripe_at = decision.endings_since + (MAX_OUTCOME_BATCH_WAIT if _may_join(soon, endings) else BATCH_WINDOW)
    decision.poll_again_at(ripe_at)
    # Nobody should hear that a report is ready after they have heard that it is withdrawn.
    is_overtaken = any(entry.delivery.key in today.status.corrections for today, entry, _ in endings)
    if decision.now < ripe_at and not is_overtaken:
        return
    for today, entry, fact in endings:
        today.news[entry.delivery.key] = fact
        if _is_for_all(entry):
            today.for_all.add(entry.delivery.key)


def _is_being_made(entry: StatusEntry) -> bool:
    """For a pack, that is so once it only waits for inputs that are."""
    status = entry.status
    if status.reason is Reason.NEEDS_REPORT:
        return all(map(_is_being_made, status.inputs))
    return status.state is DeliveryState.RELEASED


def _may_join(soon: list[StatusEntry], endings: list[_Ending]) -> bool:
    """Whether a report that is about to end is worth waiting for.

    It is if it was told as late, or if some report has just failed unexpectedly, as this one may too.
    """
    has_surprise = any(not ending.entry.delivery.was_mentioned for ending in endings)
    return any(entry.delivery.was_mentioned or has_surprise for entry in soon)


def _not_before(entry: StatusEntry) -> datetime | None:
    """A row that has just been taken out may turn up in another catalog."""
    known = entry.delivery.report
    if (
        entry.status.state is DeliveryState.WITHDRAWN
        and known.condition is RowCondition.REMOVED
        and known.left_at
    ):
        return known.left_at + TRANSFER_WINDOW - EDIT_DEBOUNCE
    return None


def _ending(entry: StatusEntry, account: DayStatus) -> ReportEvent | None:
    """What there is to say of a delivery that has ended, or that is no longer at risk."""
    owed, status = entry
    kind = status.state.info.outcome
    if kind and (
        status.state.info.notifies_all or _missed_some(status) or (status.instead and owed.was_mentioned)
    ):
        # Who got a mail that failed for someone else needs a "ready" no more than on any other day.
        wants_ready = bool(owed.record and owed.record.was_delayed) and not owed.row.by_mail
        instead = {
            reader: replace(
                fact,
                notifies_all=wants_ready if fact.kind is NoticeKind.READY else _needs_telling(fact, owed),
            )
            for reader, fact in status.instead.items()
        }
        return ReportEvent(kind, status.reason, wants_ready or kind is not NoticeKind.READY, instead)
    if not owed.was_mentioned:
        return None
    if kind is NoticeKind.READY:
        had_waited = any(source in account.incidents for source in owed.sources)
        return ReportEvent(
            kind, Reason.ARRIVED if had_waited else Reason.GONE_OUT, notifies_all=not owed.row.by_mail
        )
    if kind:
        return ReportEvent(kind, status.reason)
    if (
        status.state is DeliveryState.UPCOMING
        and not _is_at_risk(entry, account)
        and not owed.report.is_being_edited
    ):
        return ReportEvent(NoticeKind.ON_COURSE, Reason.ON_COURSE)
    return None


def _missed_some(status: DeliveryStatus) -> bool:
    """Whether a mail has failed for some reader. To have had no rows in a burst is no failure."""
    return any(fact.reason is not Reason.EMPTY for fact in status.instead.values())


def _needs_telling(fact: ReportEvent, owed: ExpectedDelivery) -> bool:
    return fact.reason is not Reason.EMPTY or owed.was_mentioned


def _is_for_all(entry: StatusEntry) -> bool:
    owed, status = entry
    was_held = owed.record is not None and owed.record.was_delayed
    has_run = status.state in (DeliveryState.READY, DeliveryState.EMPTY)
    return status.state.info.notifies_all or _missed_some(status) or (was_held and has_run)


def _last_news(entry: StatusEntry) -> str:
    return entry.delivery.record.last_news if entry.delivery.record else ""


def _is_yet_to_be_told(fact: ReportEvent, entry: StatusEntry) -> bool:
    if _last_news(entry) == NOT_COMING_TO_SOME:  # If it has come back and failed since, all must hear.
        return fact.kind is not NoticeKind.NOT_COMING or entry.status.state is DeliveryState.NOT_COMING
    return fact.kind != _last_news(entry)


def last_event_value(key: str, today: DayPlan) -> str:
    """What the day's record keeps of a delivery's news, once that has been told."""
    fact = today.news[key]
    if fact.kind is NoticeKind.NOT_COMING and key not in today.for_all:
        return NOT_COMING_TO_SOME
    return _word_for(fact)


def _word_for(fact: ReportEvent) -> str:
    """A report that was at risk, or held as was announced, may still need a "delayed" of its own."""
    return str(fact.reason if fact.reason in (Reason.AT_RISK, Reason.PLANNED) else fact.kind)
