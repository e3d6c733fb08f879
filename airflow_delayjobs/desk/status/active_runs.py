"""Where a delivery that has not gone stands, by the runs that may send it and the reports that it needs."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

from airflow_delayjobs.desk.model.admin_actions import Verb
from airflow_delayjobs.desk.model.clock import latest
from airflow_delayjobs.desk.model.limits import MISSED_DELIVERY_AGE, SCHEDULER_GRACE, START_GRACE
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.status import attempts, dependencies, external_dags, pauses
from airflow_delayjobs.desk.status.deadlines import delivery_grace_end, overdue_at
from airflow_delayjobs.desk.status.expected_deliveries import DayContext, ExpectedDelivery
from airflow_delayjobs.desk.status.types import DeliveryStatus, status_from_outcome, status_from_record
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.notices.outcomes import SendingTask
from airflow_delayjobs.messaging.notices.records import MailReceipts


def status_from_runs(
    owed: ExpectedDelivery, inputs: dependencies.InputProgress, day: DayContext
) -> DeliveryStatus:
    if owed.row.setup.watched:  # Nothing here can hold it, so its inputs only explain why it is late.
        return replace(_by_watched_runs(owed, day), inputs=inputs.awaited)
    status = _by_own_runs(owed, inputs.done_at(day.now), day)
    hold = day.actions_on(owed).blocking_action
    if hold and status.state.is_in_progress:  # Whatever its sensors say.
        return _held_since(
            max(owed.due, hold.at), owed, DeliveryStatus(DeliveryState.HELD, Reason.RECALLED, status.run), day
        )
    return dependencies.apply_inputs(owed, status, inputs, day) if owed.row.setup.needs else status


def _by_own_runs(owed: ExpectedDelivery, inputs_done_at: datetime | None, day: DayContext) -> DeliveryStatus:
    setup = owed.row.setup
    senders = [run for run in owed.runs if run.dag_id == setup.dag_id and _can_send(run, owed, day)]
    for run in senders:
        if not attempts.has_task_ended(run, setup, day):
            return _in_open_run(owed, run, day)
    if senders and (owed.due <= day.now or owed.is_requested):
        return _in_ended_run(owed, senders[-1], day)
    if day.now < owed.due:
        return DeliveryStatus(DeliveryState.UPCOMING)
    return _in_no_run(owed, inputs_done_at, day)


def _can_send(run: RunId, owed: ExpectedDelivery, day: DayContext) -> bool:
    """Whether the run can send the report as its row now is.

    A run on a versioned bundle, or one that has ended, keeps the sensors that the row had before an edit.
    """
    setup = owed.row.setup
    if not day.has_report(run, setup) or _gave_up_in_a_recall(run, owed, day):
        return False
    if not owed.report.former:
        return True
    own = [sensor.state for sensor in day.sensors(run, setup.sources).values()]
    if "removed" in own:  # It lacks a source that the row has gained.
        return False
    dropped = {source for former in owed.report.former for source in former.sources} - set(setup.sources)
    is_blocked = any(one.state not in ("success", "removed") for one in day.sensors(run, dropped).values())
    has_started = not set(day.task_states(run, setup)) <= {None, "upstream_failed", "skipped"}
    waits_in_vain = is_blocked and set(own) <= {"success"} and not has_started
    return not waits_in_vain


def _gave_up_in_a_recall(run: RunId, owed: ExpectedDelivery, day: DayContext) -> bool:
    """A recall holds a report past its sensor's deadline, and the reissue then gets it another run."""
    acts = day.actions_on(owed)
    recall = acts.latest(Verb.RECALL)
    if not recall:
        return False
    over_at = day.now if acts.blocking_action else acts.reissued_at or day.now
    sensors = day.sensors(run, owed.row.setup.sources).values()
    ends = [one.wait.checked_at for one in sensors if one.has_failed and one.wait and one.wait.checked_at]
    return any(recall.at < end <= over_at for end in ends)


def _in_open_run(owed: ExpectedDelivery, run: RunId, day: DayContext) -> DeliveryStatus:
    status = DeliveryStatus(DeliveryState.STARTING, run=run, sensors=day.sensors(run, owed.row.setup.sources))
    sensors = status.sensors.values()
    if status.waits:
        return _held_since(min(wait.started_at for wait in status.waits.values()), owed, status, day)
    if all(sensor.is_over for sensor in sensors):
        return replace(status, state=DeliveryState.RELEASED)
    if any(sensor.state for sensor in sensors):  # They wait for a worker, which is no delay in itself.
        return status
    return replace(status, reason=Reason.NOT_STARTED, late_from=overdue_at(owed, day))


def _held_since(
    since: datetime, owed: ExpectedDelivery, status: DeliveryStatus, day: DayContext
) -> DeliveryStatus:
    return replace(
        status, state=DeliveryState.HELD, late_from=max(since, delivery_grace_end(owed, since, day))
    )


def _in_ended_run(owed: ExpectedDelivery, run: RunId, day: DayContext) -> DeliveryStatus:
    setup = owed.row.setup
    sensors, states = day.sensors(run, setup.sources), day.task_states(run, setup)
    if attempts.had_nothing_to_send(run, setup, day):
        status = status_from_outcome([SendingTask("skipped", MailReceipts(empty=True))], run, sensors)
        return replace(status, state=DeliveryState.EMPTY)
    receipts = day.run_states.receipts(run, setup.task_id) if states == ["failed"] else None
    status = status_from_outcome([SendingTask(state, receipts) for state in states], run, sensors)
    return replace(status, saved_as=receipts.saved_as, unread=receipts.unread) if receipts else status


def _in_no_run(owed: ExpectedDelivery, inputs_done_at: datetime | None, day: DayContext) -> DeliveryStatus:
    dag_id, made = owed.row.setup.dag_id, day.make_ups_of(owed.key)
    acts, record = day.actions_on(owed), owed.record
    was_missed = record is not None and record.reason in (Reason.NEVER_STARTED, Reason.MISSED)
    is_too_old = (
        day.now - latest(owed.due, acts.reissued_at, inputs_done_at) > MISSED_DELIVERY_AGE
        and not acts.blocking_action
    )
    if is_too_old or attempts.is_exhausted(made) or (acts and was_missed):
        return DeliveryStatus(DeliveryState.NOT_COMING, Reason.NEVER_STARTED if made else Reason.MISSED)
    if (
        record
        and record.outcome is DeliveryState.PAUSED
        and not pauses.follows_run_of_first_dag(owed, day.run_states)
    ):
        return status_from_record(record)  # Unpausing a DAG makes up for nothing.
    late_from = overdue_at(owed, day)
    if (
        made and made[-1].dag_id == dag_id and not day.run_states.task_states(made[-1].run)
    ):  # It is yet to be started.
        return DeliveryStatus(DeliveryState.STARTING, Reason.NOT_STARTED, made[-1].run, late_from=late_from)
    scheduled = RunId.scheduled(dag_id, owed.due)
    return DeliveryStatus(
        DeliveryState.STARTING,
        Reason.NOT_STARTED,
        scheduled,
        late_from=max(late_from, day.now + SCHEDULER_GRACE),  # A make-up run gets its chance first.
        needs_run_at=_next_make_up_at(owed, scheduled, day),
    )


def _next_make_up_at(owed: ExpectedDelivery, scheduled: RunId, day: DayContext) -> datetime:
    """Airflow goes first. It stores an edited DAG up to a parse late, so each try waits twice as long."""
    changed_at = owed.report.changed_at
    after_airflow = owed.due if day.run_states.task_states(scheduled) else owed.due + SCHEDULER_GRACE
    after_edit = changed_at + SCHEDULER_GRACE if changed_at else None
    earlier = [one for one in day.record.make_ups if (one.dag_id, one.due) == (scheduled.dag_id, owed.due)]
    backoff_ends = [attempts.backoff_end(one, day.make_ups_of(owed.key)) for one in earlier]
    return latest(after_airflow, after_edit, *backoff_ends)


def _by_watched_runs(owed: ExpectedDelivery, day: DayContext) -> DeliveryStatus:
    if day.now < owed.due:
        return DeliveryStatus(DeliveryState.UPCOMING)
    progress, run = external_dags.find_external_progress(owed, day)
    if progress in external_dags.OUTCOMES:
        state, reason = external_dags.OUTCOMES[progress]
        return DeliveryStatus(state, reason, run)
    has_no_run = progress is external_dags.ExternalProgress.NO_RUN
    if has_no_run and day.now - owed.due > MISSED_DELIVERY_AGE + START_GRACE:
        was_looked_for = owed.record and owed.record.reason is not Reason.MISSED
        return DeliveryStatus(
            DeliveryState.NOT_COMING, Reason.NEVER_STARTED if was_looked_for else Reason.MISSED, run
        )

    incidents = filter(None, map(day.record.incidents.get, owed.sources))
    missed_since = [incident.since for incident in incidents if not incident.landed_at]
    if missed_since:
        return _held_since(
            max(owed.due, min(missed_since)), owed, DeliveryStatus(DeliveryState.HELD, run=run), day
        )
    if has_no_run:
        return DeliveryStatus(
            DeliveryState.STARTING, Reason.NOT_STARTED, run, late_from=overdue_at(owed, day)
        )
    return DeliveryStatus(
        DeliveryState.STARTING,
        Reason.OVERDUE,
        run,
        late_from=None if owed.promised else overdue_at(owed, day),
    )
