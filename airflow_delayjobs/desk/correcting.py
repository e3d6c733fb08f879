"""The desk's rule for recalled and reissued reports: what must be started, recorded and told."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

from airflow_delayjobs.desk.clock import has_passed
from airflow_delayjobs.desk.corrections import CorrectionStatus
from airflow_delayjobs.desk.day_records import Correction
from airflow_delayjobs.desk.decision import DayPlan, Plan
from airflow_delayjobs.desk.limits import MAX_OUTCOME_BATCH_WAIT
from airflow_delayjobs.desk.states import CorrectionState


def plan_corrections(today: DayPlan, decision: Plan) -> None:
    deliveries, untold = dict(today.record.deliveries), {}
    for key, status in today.status.corrections.items():
        _follow_run(status, today, decision)
        # A report may be recalled before the desk has recorded that it went.
        delivery = deliveries.get(key) or status.sent.record
        correction = _as_it_stands(delivery.correction, status, decision.now)
        deliveries[key] = replace(delivery, correction=correction)
        if not correction.is_told:
            untold[key] = correction
    today.record = replace(today.record, deliveries=deliveries)
    today.is_correcting |= bool(untold)

    endings = {key: one for key, one in untold.items() if one.state.is_outcome}
    are_ripe = _are_ripe(list(endings.values()), today, decision)
    for key, correction in untold.items():
        if key not in endings or are_ripe:
            today.corrections_to_tell.append(key)
            decision.work.append(f"tell the readers of {key} for {today.day}: {correction.news}")


def _follow_run(status: CorrectionStatus, today: DayPlan, decision: Plan) -> None:
    key = status.sent.key
    decision.poll_again_at(status.needs_run_at, status.given_up_at)
    if has_passed(status.needs_run_at, decision.now):
        today.to_reissue.append(status.sent)
        count = len(today.record.reissues)
        decision.work.append(f"reissue {key} for {today.day}, after {count} runs ({status.acted_at})")
    if status.state is CorrectionState.UNDER_WAY:
        today.is_correcting = True
        decision.runs.update(filter(None, [status.run]))


def _as_it_stands(before: Correction | None, status: CorrectionStatus, now: datetime) -> Correction:
    if before and before.news == status.event_key:
        return before
    return Correction(status.state, status.reason, now, status.acted_at, status.event_key)


def _are_ripe(endings: list[Correction], today: DayPlan, decision: Plan) -> bool:
    """Endings wait a few minutes for the corrections that are under way, so that one notice tells all."""
    if not endings:
        return False
    if all(status.state is not CorrectionState.UNDER_WAY for status in today.status.corrections.values()):
        return True
    first = min(correction.since for correction in endings)
    if first == decision.now:
        decision.work.append(f"begin to gather the corrections for {today.day}")
    decision.poll_again_at(first + MAX_OUTCOME_BATCH_WAIT)
    return decision.now >= first + MAX_OUTCOME_BATCH_WAIT
