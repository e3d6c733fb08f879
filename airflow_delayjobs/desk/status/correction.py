"""Where a sent report stands once an admin has recalled or reissued it.

A delivery's state keeps how it first went. This is a second part of the account, which is made from the
delivery's revisions and the day's acts alone, and so can be made for a day that was closed long ago.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from airflow_delayjobs.desk.model.admin_actions import AdminAction, DayActions, Lineage, Verb
from airflow_delayjobs.desk.model.catalog_spec import RowCondition, code_from_key
from airflow_delayjobs.desk.model.clock import latest
from airflow_delayjobs.desk.model.day_records import DeliveryRecord, PlannedRun
from airflow_delayjobs.desk.model.limits import GIVE_UP_GRACE, OUTCOME_DEADLINE, TRANSFER_WINDOW
from airflow_delayjobs.desk.model.revisions import Revision
from airflow_delayjobs.desk.model.run_states import SENDING_STATES, RunId
from airflow_delayjobs.desk.model.states import CorrectionState
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.desk.status import attempts
from airflow_delayjobs.desk.status.expected_deliveries import DayContext
from airflow_delayjobs.desk.status.types import Sensors, readiness_of
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.notices.outcomes import DataReadiness
from airflow_delayjobs.readiness.result import Shortfall


@dataclass(frozen=True)
class SentDelivery:
    """A delivery that has gone, with the acts that concern it.

    :param known: Its row, unless that has left the list.
    :param revisions: The first comes first. One that is missing or cannot be read has a stand-in.
    """

    key: str
    record: DeliveryRecord
    report: TrackedReport | None
    actions: DayActions
    revisions: Sequence[Revision]

    def actions_on(self, revision: Revision) -> DayActions:
        """Those about what a revision was made from, which may not be what its row names now."""
        inputs = revision.inputs or self.record.inputs
        return self.actions.for_report(
            Lineage(code_from_key(self.key), revision.answers or self.record.sources, inputs)
        )

    def is_wrong(self, revision: Revision) -> bool:
        acts = self.actions_on(revision)
        return acts.blocking_action is not None or _came_after(
            acts.latest(Verb.RECALL, Verb.REISSUE), revision
        )

    def recall_of(self, revision: Revision) -> AdminAction | None:
        """The recall that has taken a revision back, if one has."""
        acts = self.actions_on(revision)
        recall = acts.latest(Verb.RECALL)
        return recall if acts.blocking_action or _came_after(recall, revision) else None

    @property
    def last_wrong_revision(self) -> int:
        """The number of the latest wrong revision, or 0."""
        return max((number for number, one in enumerate(self.revisions, 1) if self.is_wrong(one)), default=0)


def _came_after(act: AdminAction | None, revision: Revision) -> bool:
    return act is not None and (revision.after_reissue is None or act.at > revision.after_reissue)


@dataclass(frozen=True)
class CorrectionStatus:
    """Where the correction of one delivery stands.

    :param run: The run that is to send it, or that did.
    :param sensors: That run's, by source.
    :param needs_run_at: From when the desk should start a run for it.
    """

    sent: SentDelivery
    state: CorrectionState
    reason: Reason = Reason.NONE
    run: RunId | None = None
    sensors: Sensors = field(default_factory=dict)
    needs_run_at: datetime | None = None
    given_up_at: datetime | None = None

    def shortfall(self, source: str) -> Shortfall | None:
        """That of a new load which is too small for the correction to go."""
        sensor = self.sensors.get(source)
        return sensor.wait.short if sensor and sensor.wait else None

    @property
    def acted_at(self) -> datetime:
        return self.sent.actions.actions[-1].at

    @property
    def event_key(self) -> str:
        """It changes whenever some reader may have something new to hear."""
        return f"{self.state} {self.reason} {len(self.sent.revisions)} {self.acted_at.isoformat()}"


def find_corrections(
    deliveries: Mapping[str, DeliveryRecord], rows: Mapping[str, TrackedReport], day: DayContext
) -> dict[str, CorrectionStatus]:
    """By key, the deliveries that have had a wrong revision, but for those that are settled."""
    found = {}
    for key, record in deliveries.items():
        sent = (
            None
            if _is_settled(key, record, rows, day)
            else find_sent_delivery(key, record, rows.get(code_from_key(key)), day)
        )
        if sent and sent.last_wrong_revision:
            found[key] = compute_correction_status(sent, day)
    return found


def _is_settled(key: str, record: DeliveryRecord, rows: Mapping[str, TrackedReport], day: DayContext) -> bool:
    """Whether it has been corrected and all have heard, so that its revisions need not be read again."""
    correction, acts = record.correction, _acts_about(key, record, rows.get(code_from_key(key)), day)
    if not correction or correction.state is not CorrectionState.CORRECTED or not correction.is_told:
        return False
    return not acts or acts.actions[-1].at == correction.acted_at


def _acts_about(key: str, record: DeliveryRecord, known: TrackedReport | None, day: DayContext) -> DayActions:
    sources = [*record.sources, *(known.row.setup.sources if known else ())]
    return day.actions.for_report(Lineage(code_from_key(key), sources, record.inputs))


def find_sent_delivery(
    key: str, record: DeliveryRecord, known: TrackedReport | None, day: DayContext
) -> SentDelivery | None:
    """None for a delivery that no act concerns, that has not gone, or that another catalog speaks for."""
    acts = _acts_about(key, record, known, day)
    if not acts or (known and (known.moved_to or known.awaits_move)):
        return None
    # No report goes before it is due, so it was made after the reissues up to then.
    reissued_at = DayActions([act for act in acts.actions if act.at <= record.due]).reissued_at
    stand_in = Revision(
        "", "", record.due, record.sent_at or record.due, had_data=True, after_reissue=reissued_at
    )
    revisions = [revision or stand_in for revision in day.book.revisions(day.date, key)]
    in_book = day.record.deliveries.get(key)
    is_yet_to_be_recorded = known and known.row.setup.watched and not (in_book and in_book.was_sent)
    if not revisions and record.was_sent and not is_yet_to_be_recorded:
        revisions = [stand_in]
    return SentDelivery(key, record, known, acts, revisions) if revisions else None


def compute_correction_status(sent: SentDelivery, day: DayContext) -> CorrectionStatus:
    """For a delivery that has had a wrong revision."""
    good = [revision for revision in sent.revisions[sent.last_wrong_revision :] if revision.whole]
    planned = [one for one in day.reissues_of(sent.key) if one.reissued_at == sent.actions.reissued_at]
    # The first copy of a mapped task writes the revision, so only its run can say whether all have gone.
    if good and not (good[-1].copies and planned and good[-1].run == planned[-1].run):
        return CorrectionStatus(sent, CorrectionState.CORRECTED, run=good[-1].run)
    hold = sent.actions.blocking_action
    if hold and hold.verb is Verb.CANCEL:
        return CorrectionStatus(sent, CorrectionState.NOT_REPLACED, Reason.CALLED_OFF)
    if hold:
        return CorrectionStatus(sent, CorrectionState.WITHDRAWN)
    return (_in_run(sent, planned[-1], day) if planned else None) or _in_no_run(sent, planned, day)


def _in_run(sent: SentDelivery, reissue: PlannedRun, day: DayContext) -> CorrectionStatus | None:
    """None if the run will not send it, and another may."""
    if not sent.report or sent.report.condition is not RowCondition.GOOD:
        return None
    setup, run = sent.report.row.setup, reissue.run
    has_begun = not {"success", *SENDING_STATES}.isdisjoint(day.task_states(run, setup))
    if run.dag_id != setup.dag_id and not has_begun:  # An edit has given it another schedule.
        return None
    under_way = CorrectionStatus(sent, CorrectionState.UNDER_WAY, run=run)
    if not day.run_states.task_states(run):  # It is yet to be started.
        return _with_time_limit(under_way, reissue.made_at + OUTCOME_DEADLINE, day.now)

    sensors = day.sensors(run, setup.sources)
    if not attempts.has_task_ended(run, setup, day):
        ends = [one.wait.gives_up_at + GIVE_UP_GRACE for one in sensors.values() if one.waiting and one.wait]
        limit = latest(reissue.made_at + OUTCOME_DEADLINE, *ends)
        return _with_time_limit(replace(under_way, sensors=sensors), limit, day.now)
    if attempts.has_task_succeeded(run, setup, day):
        return CorrectionStatus(sent, CorrectionState.CORRECTED, run=run)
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


def _in_no_run(sent: SentDelivery, planned: Sequence[PlannedRun], day: DayContext) -> CorrectionStatus:
    known, under_way = sent.report, CorrectionStatus(sent, CorrectionState.UNDER_WAY)
    if not sent.record.was_sent and not any(revision.whole for revision in sent.revisions):
        # Only some have had it, so it is still owed, and its ordinary run sends the rest.
        failed = CorrectionStatus(sent, CorrectionState.NOT_REPLACED, Reason.FAILED)
        return failed if sent.record.outcome else under_way
    if known and known.is_being_edited:
        return under_way
    if (
        known and known.left_at and day.now < known.left_at + TRANSFER_WINDOW
    ):  # It may turn up in another catalog.
        return replace(under_way, given_up_at=known.left_at + TRANSFER_WINDOW)
    if obstacle := find_reissue_blocker(known):
        return CorrectionStatus(sent, CorrectionState.NOT_REPLACED, obstacle)
    inputs = {_state_of_input(key, day) for key in sent.record.inputs}
    if CorrectionState.NOT_REPLACED in inputs:
        return CorrectionStatus(sent, CorrectionState.NOT_REPLACED, Reason.INPUT_NOT_COMING)
    if inputs & {CorrectionState.WITHDRAWN, CorrectionState.UNDER_WAY}:
        return under_way
    if attempts.is_exhausted(planned):
        return CorrectionStatus(sent, CorrectionState.NOT_REPLACED, Reason.NEVER_STARTED)
    return replace(under_way, needs_run_at=attempts.backoff_end(planned[-1], planned) if planned else day.now)


def _state_of_input(key: str, day: DayContext) -> CorrectionState | None:
    """A pack goes again only after the reports that it is made from."""
    if key not in day.corrections:
        day.corrections[key] = None
        record = day.record.deliveries.get(key)
        sent = find_sent_delivery(key, record, day.book.row(code_from_key(key)), day) if record else None
        if sent and sent.last_wrong_revision:
            day.corrections[key] = compute_correction_status(sent, day).state
    return day.corrections[key]


def find_reissue_blocker(known: TrackedReport | None) -> Reason | None:
    if not known or known.condition is RowCondition.REMOVED:
        return Reason.WITHDRAWN
    if known.condition is RowCondition.BAD:
        return Reason.BAD_ROW
    return Reason.NOT_OURS if known.row.setup.watched else None
