"""The status of an unsent delivery, from the runs that may send it and the reports that it needs."""

from __future__ import annotations

from dataclasses import replace
from datetime import datetime

from airflow_delayjobs.desk.model.admin_actions import ActionKind
from airflow_delayjobs.desk.model.clock import latest
from airflow_delayjobs.desk.model.limits import MISSED_DELIVERY_AGE, SCHEDULER_GRACE, START_GRACE
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.model.states import DeliveryState
from airflow_delayjobs.desk.status import attempts, dependencies, external_dags, missed_readers, pauses
from airflow_delayjobs.desk.status.deadlines import delivery_grace_end, overdue_at
from airflow_delayjobs.desk.status.expected_deliveries import DayContext, ExpectedDelivery
from airflow_delayjobs.desk.status.types import DeliveryStatus, status_from_outcome, status_from_record
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.notices.outcomes import SendingTask
from airflow_delayjobs.messaging.notices.records import MailReceipts


def status_from_runs(
    delivery: ExpectedDelivery, inputs: dependencies.InputProgress, day: DayContext
) -> DeliveryStatus:
    if delivery.row.setup.watched:  # The desk cannot hold it, so its inputs only explain a delay.
        return replace(_status_from_watched_runs(delivery, day), inputs=inputs.awaited)
    status = _status_from_own_runs(delivery, inputs.done_at(day.now), day)
    blocker = day.actions_on(delivery).blocking_action
    if blocker and status.state.is_in_progress:  # A recall overrides the sensors.
        recalled = DeliveryStatus(DeliveryState.HELD, Reason.RECALLED, status.run)
        return _held_since(max(delivery.due, blocker.at), delivery, recalled, day)
    return dependencies.apply_inputs(delivery, status, inputs, day) if delivery.row.setup.needs else status


def _status_from_own_runs(
    delivery: ExpectedDelivery, inputs_done_at: datetime | None, day: DayContext
) -> DeliveryStatus:
    setup = delivery.row.setup
    senders = [run for run in delivery.runs if run.dag_id == setup.dag_id and _can_send(run, delivery, day)]
    for run in senders:
        if not attempts.has_task_ended(run, setup, day):
            return _status_in_open_run(delivery, run, day)
    if senders and (delivery.due <= day.now or delivery.is_requested):
        has_outcome = delivery.record and delivery.record.outcome
        if not has_outcome and missed_readers.was_interrupted(delivery.key, senders[-1], day):
            return _in_no_run(delivery, inputs_done_at, day)  # A make-up run mails the remaining readers.
        return _status_in_ended_run(delivery, senders[-1], day)
    if day.now < delivery.due:
        return DeliveryStatus(DeliveryState.UPCOMING)
    return _in_no_run(delivery, inputs_done_at, day)


def _can_send(run: RunId, delivery: ExpectedDelivery, day: DayContext) -> bool:
    """Check whether the run can send the report as its row now defines it.

    A run on a versioned bundle, or one that has ended, keeps the sensors from before an edit.
    """
    setup = delivery.row.setup
    if not day.has_report(run, setup) or _gave_up_during_recall(run, delivery, day):
        return False
    if not delivery.report.former:
        return True
    sensor_states = [sensor.state for sensor in day.sensors(run, setup.sources).values()]
    if "removed" in sensor_states:  # It lacks a source that the row has gained.
        return False
    dropped = {source for former in delivery.report.former for source in former.sources} - set(setup.sources)
    dropped_states = {sensor.state for sensor in day.sensors(run, dropped).values()}
    is_blocked = not dropped_states <= {"success", "removed"}
    has_started = not set(day.task_states(run, setup)) <= {None, "upstream_failed", "skipped"}
    waits_for_dropped_source = is_blocked and set(sensor_states) <= {"success"} and not has_started
    return not waits_for_dropped_source


def _gave_up_during_recall(run: RunId, delivery: ExpectedDelivery, day: DayContext) -> bool:
    """Check whether a sensor of the run gave up during a recall. The report then needs another run."""
    actions = day.actions_on(delivery)
    recall = actions.latest(ActionKind.RECALL)
    if not recall:
        return False
    recall_end = day.now if actions.blocking_action else actions.reissued_at or day.now
    sensors = day.sensors(run, delivery.row.setup.sources).values()
    waits = [sensor.wait for sensor in sensors if sensor.has_failed and sensor.wait]
    return any(recall.at < wait.checked_at <= recall_end for wait in waits if wait.checked_at)


def _status_in_open_run(delivery: ExpectedDelivery, run: RunId, day: DayContext) -> DeliveryStatus:
    status = DeliveryStatus(
        DeliveryState.STARTING, run=run, sensors=day.sensors(run, delivery.row.setup.sources)
    )
    sensors = status.sensors.values()
    if status.waits:
        is_only_run = len(delivery.runs) == 1 and not (delivery.report.former or delivery.report.came_from)
        status = replace(
            status, is_unstarted=is_only_run and not any(day.task_states(run, delivery.row.setup))
        )
        return _held_since(min(wait.started_at for wait in status.waits.values()), delivery, status, day)
    if all(sensor.is_over for sensor in sensors):
        return replace(status, state=DeliveryState.RELEASED)
    if any(sensor.state for sensor in sensors):  # The sensors are waiting for a worker, which is not a delay.
        return status
    return replace(status, reason=Reason.NOT_STARTED, late_from=overdue_at(delivery, day))


def _held_since(
    since: datetime, delivery: ExpectedDelivery, status: DeliveryStatus, day: DayContext
) -> DeliveryStatus:
    return replace(
        status, state=DeliveryState.HELD, late_from=max(since, delivery_grace_end(delivery, since, day))
    )


def _status_in_ended_run(delivery: ExpectedDelivery, run: RunId, day: DayContext) -> DeliveryStatus:
    setup = delivery.row.setup
    sensors, states = day.sensors(run, setup.sources), day.task_states(run, setup)
    if attempts.had_nothing_to_send(run, setup, day):
        status = status_from_outcome([SendingTask("skipped", MailReceipts(empty=True))], run, sensors)
        return replace(status, state=DeliveryState.EMPTY)
    receipts = day.run_states.receipts(run, setup.task_id) if states == ["failed"] else None
    status = status_from_outcome([SendingTask(state, receipts) for state in states], run, sensors)
    return (
        replace(status, saved_as=receipts.saved_as, values_without_reader=receipts.unread)
        if receipts
        else status
    )


def _in_no_run(
    delivery: ExpectedDelivery, inputs_done_at: datetime | None, day: DayContext
) -> DeliveryStatus:
    dag_id, make_ups = delivery.row.setup.dag_id, day.make_ups_of(delivery.key)
    actions, record = day.actions_on(delivery), delivery.record
    was_missed = record is not None and record.reason in (Reason.NEVER_STARTED, Reason.MISSED)
    age = day.now - latest(delivery.due, actions.reissued_at, inputs_done_at)
    is_too_old = age > MISSED_DELIVERY_AGE and not actions.blocking_action
    if is_too_old or attempts.is_exhausted(make_ups) or (actions and was_missed):
        return DeliveryStatus(DeliveryState.NOT_COMING, Reason.NEVER_STARTED if make_ups else Reason.MISSED)
    was_paused = record and record.outcome is DeliveryState.PAUSED
    if record and was_paused and not pauses.follows_run_of_first_dag(delivery, day.run_states):
        return status_from_record(record)  # Unpausing a DAG does not start make-up runs.
    late_from = overdue_at(delivery, day)
    # The last make-up run is recorded, but has not been started.
    if make_ups and make_ups[-1].dag_id == dag_id and not day.run_states.task_states(make_ups[-1].run):
        return DeliveryStatus(
            DeliveryState.STARTING, Reason.NOT_STARTED, make_ups[-1].run, late_from=late_from
        )
    scheduled = RunId.scheduled(dag_id, delivery.due)
    return DeliveryStatus(
        DeliveryState.STARTING,
        Reason.NOT_STARTED,
        scheduled,
        late_from=max(late_from, day.now + SCHEDULER_GRACE),  # A make-up run gets its chance first.
        needs_run_at=_next_make_up_at(delivery, scheduled, day),
    )


def _next_make_up_at(delivery: ExpectedDelivery, scheduled: RunId, day: DayContext) -> datetime:
    """Return when to start a make-up run: after Airflow's own chance to run it, and after the backoff."""
    changed_at = delivery.report.changed_at
    after_airflow = delivery.due if day.run_states.task_states(scheduled) else delivery.due + SCHEDULER_GRACE
    after_edit = changed_at + SCHEDULER_GRACE if changed_at else None
    earlier = [
        run for run in day.record.make_ups if (run.dag_id, run.due) == (scheduled.dag_id, delivery.due)
    ]
    backoff_ends = [attempts.backoff_end(run, day.make_ups_of(delivery.key)) for run in earlier]
    return latest(after_airflow, after_edit, *backoff_ends)


def _status_from_watched_runs(delivery: ExpectedDelivery, day: DayContext) -> DeliveryStatus:
    if day.now < delivery.due:
        return DeliveryStatus(DeliveryState.UPCOMING)
    progress, run = external_dags.find_external_progress(delivery, day)
    if progress in external_dags.OUTCOMES:
        state, reason = external_dags.OUTCOMES[progress]
        return DeliveryStatus(state, reason, run)
    has_no_run = progress is external_dags.ExternalProgress.NO_RUN
    if has_no_run and day.now - delivery.due > MISSED_DELIVERY_AGE + START_GRACE:
        was_searched_for = delivery.record and delivery.record.reason is not Reason.MISSED
        return DeliveryStatus(
            DeliveryState.NOT_COMING, Reason.NEVER_STARTED if was_searched_for else Reason.MISSED, run
        )

    incidents = filter(None, map(day.record.incidents.get, delivery.sources))
    missed_since = [incident.since for incident in incidents if not incident.landed_at]
    if missed_since:
        held = DeliveryStatus(DeliveryState.HELD, run=run)
        return _held_since(max(delivery.due, min(missed_since)), delivery, held, day)
    reason = Reason.NOT_STARTED if has_no_run else Reason.OVERDUE
    late_from = overdue_at(delivery, day) if has_no_run or not delivery.promised else None
    return DeliveryStatus(DeliveryState.STARTING, reason, run, late_from=late_from)
