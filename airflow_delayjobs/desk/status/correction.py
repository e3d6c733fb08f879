"""The status of a sent report after an admin has recalled or reissued it.

A delivery's state keeps its first outcome, so corrections have their own status. It depends only on the
delivery's revisions, the admins' actions and the reissue's run, and so can be computed for a day that was
closed long ago.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from airflow_delayjobs.desk.model.admin_actions import ActionKind, AdminAction, DayActions, Lineage
from airflow_delayjobs.desk.model.catalog_spec import RowCondition, code_from_key
from airflow_delayjobs.desk.model.clock import latest
from airflow_delayjobs.desk.model.day_records import DeliveryRecord, PlannedRun
from airflow_delayjobs.desk.model.limits import GIVE_UP_GRACE, OUTCOME_DEADLINE, TRANSFER_WINDOW
from airflow_delayjobs.desk.model.revisions import Revision, find_reached
from airflow_delayjobs.desk.model.run_states import SENDING_STATES, RunId
from airflow_delayjobs.desk.model.states import CorrectionState
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.status import attempts, missed_readers
from airflow_delayjobs.desk.status.expected_deliveries import DayContext
from airflow_delayjobs.desk.status.missed_readers import MissedReaders
from airflow_delayjobs.desk.status.types import Sensors, readiness_of
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.notices.outcomes import DataReadiness
from airflow_delayjobs.readiness.result import Shortfall


@dataclass(frozen=True)
class SentDelivery:
    """A delivery that was sent, with the admin actions that apply to it.

    :param report: None if the book no longer tracks the report.
    :param revisions: Oldest first. A missing or unreadable revision is replaced by a placeholder.
    """

    key: str
    record: DeliveryRecord
    report: TrackedReport | None
    actions: DayActions
    revisions: Sequence[Revision]

    def actions_on(self, revision: Revision) -> DayActions:
        """Return the actions on what the revision was made from, which may differ from the current row."""
        inputs = revision.inputs or self.record.inputs
        return self.actions.for_report(
            Lineage(code_from_key(self.key), revision.answers or self.record.sources, inputs)
        )

    def is_wrong(self, revision: Revision) -> bool:
        return revision.is_wrong(self.actions_on(revision))

    def recall_of(self, revision: Revision) -> AdminAction | None:
        """Return the recall that withdrew the revision, if any."""
        actions = self.actions_on(revision)
        recall = actions.latest(ActionKind.RECALL)
        return recall if actions.blocking_action or revision.is_invalidated_by(recall) else None

    @property
    def last_wrong_revision(self) -> int:
        """Return the number of the latest wrong revision, or 0."""
        numbered = enumerate(self.revisions, 1)
        return max((number for number, revision in numbered if self.is_wrong(revision)), default=0)


@dataclass(frozen=True)
class CorrectionStatus:
    """The status of one delivery's correction.

    :param run: The run that will send it, or that did.
    :param sensors: That run's sensors, by source.
    :param needs_run_at: When the desk should start a run for it.
    :param given_up_at: When it counts as not replaced, unless something changes.
    :param missed: The readers whose corrected mail could not be sent.
    """

    sent: SentDelivery
    state: CorrectionState
    reason: Reason = Reason.NONE
    run: RunId | None = None
    sensors: Sensors = field(default_factory=dict)
    needs_run_at: datetime | None = None
    given_up_at: datetime | None = None
    missed: MissedReaders | None = None

    def shortfall(self, source: str) -> Shortfall | None:
        """Return the shortfall of a new load that is too small for the correction to be sent."""
        sensor = self.sensors.get(source)
        return sensor.wait.short if sensor and sensor.wait else None

    @property
    def acted_at(self) -> datetime:
        return self.sent.actions.actions[-1].at

    @property
    def event_key(self) -> str:
        """Return a value that changes whenever some reader may need a new notice."""
        return f"{self.state} {self.reason} {len(self.sent.revisions)} {self.acted_at.isoformat()}"


def find_corrections(
    deliveries: Mapping[str, DeliveryRecord], rows: Mapping[str, TrackedReport], day: DayContext
) -> dict[str, CorrectionStatus]:
    """Return the correction of each delivery with a wrong revision, by key, except settled ones."""
    corrections = {}
    for key, record in deliveries.items():
        report = rows.get(code_from_key(key))
        if _is_settled(key, record, report, day):
            continue
        sent = find_sent_delivery(key, record, report, day)
        if sent and sent.last_wrong_revision:
            corrections[key] = compute_correction_status(sent, day)
    return corrections


def _is_settled(key: str, record: DeliveryRecord, report: TrackedReport | None, day: DayContext) -> bool:
    """Check whether it was corrected and its notices were sent, so its revisions need not be read again."""
    correction, actions = record.correction, _find_actions(key, record, report, day)
    if not correction or correction.state is not CorrectionState.CORRECTED or not correction.is_told:
        return False
    if correction.reason is Reason.NOT_TO_ALL:  # A retry may still reach the rest.
        return False
    return not actions or actions.actions[-1].at == correction.acted_at


def _find_actions(
    key: str, record: DeliveryRecord, report: TrackedReport | None, day: DayContext
) -> DayActions:
    sources = [*record.sources, *(report.row.setup.sources if report else ())]
    return day.actions.for_report(Lineage(code_from_key(key), sources, record.inputs))


def find_sent_delivery(
    key: str, record: DeliveryRecord, report: TrackedReport | None, day: DayContext
) -> SentDelivery | None:
    """Return the sent delivery, or None if no action applies, it is unsent, or another catalog has it."""
    actions = _find_actions(key, record, report, day)
    if not actions or (report and (report.moved_to or report.awaits_move)):
        return None
    # A report is never sent before it is due, so it was made after all reissues up to then.
    reissued_at = DayActions([action for action in actions.actions if action.at <= record.due]).reissued_at
    placeholder = Revision(
        "", "", record.due, record.sent_at or record.due, had_data=True, after_reissue=reissued_at
    )
    revisions = [revision or placeholder for revision in day.book.revisions(day.date, key)]
    stored = day.record.deliveries.get(key)
    is_yet_to_be_recorded = report and report.row.setup.watched and not (stored and stored.was_sent)
    is_unsent = not record.was_sent and not any(revision.whole for revision in revisions)
    if is_unsent and not find_reached(day.book.all_receipts(day.date, key)):  # Every mail was refused.
        return None
    if not revisions and record.was_sent and not is_yet_to_be_recorded:
        revisions = [placeholder]
    return SentDelivery(key, record, report, actions, revisions) if revisions else None


def compute_correction_status(sent: SentDelivery, day: DayContext) -> CorrectionStatus:
    """Compute the status of a delivery that has a wrong revision."""
    status = _compute_status(sent, day)
    latest_revision = sent.revisions[-1]
    is_correction = latest_revision.why == "reissued" and not sent.is_wrong(latest_revision)
    has_ended = is_correction and status.state.is_outcome
    if not has_ended or (latest_revision.is_open and status.state is CorrectionState.CORRECTED):
        return status
    setup = sent.report.row.setup if sent.report and not find_reissue_blocker(sent.report) else None
    missed = missed_readers.find_missed_readers(sent.key, setup, day.reissues_of(sent.key), day)
    if missed and status.state is CorrectionState.CORRECTED:
        status = replace(status, reason=Reason.NOT_TO_ALL)
    return replace(status, missed=missed)


def _compute_status(sent: SentDelivery, day: DayContext) -> CorrectionStatus:
    good = [revision for revision in sent.revisions[sent.last_wrong_revision :] if revision.whole]
    planned = [run for run in day.reissues_of(sent.key) if run.reissued_at == sent.actions.reissued_at]
    # The first mapped task instance writes the revision, so only the run shows whether all were sent.
    if good and not (good[-1].copies and planned and good[-1].run == planned[-1].run):
        return CorrectionStatus(sent, CorrectionState.CORRECTED, run=good[-1].run)
    blocker = sent.actions.blocking_action
    if blocker and blocker.verb is ActionKind.CANCEL:
        return CorrectionStatus(sent, CorrectionState.NOT_REPLACED, Reason.CALLED_OFF)
    if blocker:
        return CorrectionStatus(sent, CorrectionState.WITHDRAWN)
    status = _status_in_run(sent, planned[-1], day) if planned else None
    return status or _status_without_run(sent, planned, day)


def _status_in_run(sent: SentDelivery, reissue: PlannedRun, day: DayContext) -> CorrectionStatus | None:
    """Return the status according to the reissue's run, or None if that run will not send the report."""
    if not sent.report or sent.report.condition is not RowCondition.GOOD:
        return None
    setup, run = sent.report.row.setup, reissue.run
    has_started = not {"success", *SENDING_STATES}.isdisjoint(day.task_states(run, setup))
    if run.dag_id != setup.dag_id and not has_started:  # An edit moved it to another DAG.
        return None
    under_way = CorrectionStatus(sent, CorrectionState.UNDER_WAY, run=run)
    if not day.run_states.task_states(run):  # The run is recorded, but has not been started.
        return _with_time_limit(under_way, reissue.made_at + OUTCOME_DEADLINE, day.now)

    sensors = day.sensors(run, setup.sources)
    if not attempts.has_task_ended(run, setup, day):
        waits = [sensor.wait for sensor in sensors.values() if sensor.waiting and sensor.wait]
        ends = [wait.gives_up_at + GIVE_UP_GRACE for wait in waits]
        limit = latest(reissue.made_at + OUTCOME_DEADLINE, *ends)
        return _with_time_limit(replace(under_way, sensors=sensors), limit, day.now)
    failed_count = day.task_states(run, setup).count("failed")
    has_only_refusals = 0 < failed_count <= missed_readers.count_instances_with_refusals(sent.key, day)
    if attempts.has_task_succeeded(run, setup, day) or (has_only_refusals and sent.revisions[-1].whole):
        return CorrectionStatus(sent, CorrectionState.CORRECTED, run=run)
    if missed_readers.was_interrupted(sent.key, run, day):  # Another run mails the remaining readers.
        return None
    has_all_sensors = all(sensor.state != "removed" for sensor in sensors.values())
    if has_all_sensors and readiness_of(sensors) is not DataReadiness.ARRIVED:
        return CorrectionStatus(sent, CorrectionState.NOT_REPLACED, Reason.UNCONFIRMED, run, sensors)
    if not day.has_report(run, setup):
        return None
    if attempts.had_nothing_to_send(run, setup, day):
        return CorrectionStatus(sent, CorrectionState.CORRECTED, Reason.EMPTY, run)
    return CorrectionStatus(sent, CorrectionState.NOT_REPLACED, Reason.FAILED, run)


def _with_time_limit(status: CorrectionStatus, limit: datetime, now: datetime) -> CorrectionStatus:
    if now < limit:
        return replace(status, given_up_at=limit)
    return replace(status, state=CorrectionState.NOT_REPLACED, reason=Reason.UNFINISHED)


def _status_without_run(
    sent: SentDelivery, planned: Sequence[PlannedRun], day: DayContext
) -> CorrectionStatus:
    report, under_way = sent.report, CorrectionStatus(sent, CorrectionState.UNDER_WAY)
    if not sent.record.was_sent and not any(revision.whole for revision in sent.revisions):
        # Only some readers got it, so it is still expected, and its ordinary run sends the rest.
        failed = CorrectionStatus(sent, CorrectionState.NOT_REPLACED, Reason.FAILED)
        return failed if sent.record.outcome else under_way
    if report and report.is_being_edited:
        return under_way
    if report and report.left_at and day.now < report.left_at + TRANSFER_WINDOW:
        # The removed row may still appear in another catalog.
        return replace(under_way, given_up_at=report.left_at + TRANSFER_WINDOW)
    if reason := find_reissue_blocker(report):
        return CorrectionStatus(sent, CorrectionState.NOT_REPLACED, reason)
    inputs = {_state_of_input(key, day) for key in sent.record.inputs}
    if CorrectionState.NOT_REPLACED in inputs:
        return CorrectionStatus(sent, CorrectionState.NOT_REPLACED, Reason.INPUT_NOT_COMING)
    if inputs & {CorrectionState.WITHDRAWN, CorrectionState.UNDER_WAY}:
        return under_way
    if attempts.is_exhausted(planned):
        return CorrectionStatus(sent, CorrectionState.NOT_REPLACED, Reason.NEVER_STARTED)
    return replace(under_way, needs_run_at=attempts.backoff_end(planned[-1], planned) if planned else day.now)


def _state_of_input(key: str, day: DayContext) -> CorrectionState | None:
    """Return the correction state of a pack's input. The pack is reissued only after its inputs."""
    if key not in day.corrections:
        day.corrections[key] = None
        record = day.record.deliveries.get(key)
        sent = (
            find_sent_delivery(key, record, day.book.get_tracked_report(code_from_key(key)), day)
            if record
            else None
        )
        if sent and sent.last_wrong_revision:
            day.corrections[key] = compute_correction_status(sent, day).state
    return day.corrections[key]


def find_reissue_blocker(report: TrackedReport | None) -> Reason | None:
    if not report or report.condition is RowCondition.REMOVED:
        return Reason.WITHDRAWN
    if report.condition is RowCondition.BAD:
        return Reason.BAD_ROW
    return Reason.NOT_OURS if report.row.setup.watched else None
