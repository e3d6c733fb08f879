"""Plan ``recall``, ``reissue``, and the ``cancel`` that ends a recall."""

from __future__ import annotations

from datetime import date
from typing import NamedTuple

from airflow_delayjobs.admin.actions.registry import ActionRequest
from airflow_delayjobs.admin.actions.resolve import CorrectionTarget, find_correction_target
from airflow_delayjobs.admin.actions.types import (
    ActionPlan,
    Backend,
    describe_target,
    format_count,
    parse_note,
)
from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS
from airflow_delayjobs.admin.views.report_history import create_book_readers
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.run import format_time
from airflow_delayjobs.desk.model.admin_actions import ActionKind, AdminAction, Lineage
from airflow_delayjobs.desk.model.catalog_records import Transfers
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.day_records import DeliveryRecord
from airflow_delayjobs.desk.model.limits import CORRECTION_WINDOW
from airflow_delayjobs.desk.model.revisions import find_reached
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState
from airflow_delayjobs.desk.status.correction import find_reissue_blocker


class _SentDelivery(NamedTuple):
    """A delivery that has been sent, with the keys of all its recipients."""

    code: str
    record: DeliveryRecord
    readers: set[str]
    is_burst: bool


class _Scope:
    """The deliveries of one run date that a correction applies to, and the start of its plan."""

    def __init__(self, request: ActionRequest, target: CorrectionTarget, day: date, note: str) -> None:
        catalog = self._catalog = target.catalog
        is_recent = catalog.today - CORRECTION_WINDOW <= day <= catalog.today
        if not is_recent and day not in target.recalled_days:
            raise RequestError(
                f"The date {day} must be today, or one of the last {CORRECTION_WINDOW.days} days."
            )
        self.day, self.title = day, f"{target.name} for {day}"
        self._books = create_book_readers(target.all_catalogs, FULL_ACCESS)
        self.action = AdminAction(
            ActionKind(request.verb),
            catalog.now,
            target.source,
            codes=[target.code] if target.code else [],
            note=note,
            left_out=self._find_moved_codes(),
            former_keys=(catalog.book.get(Transfers) or Transfers()).former_keys.get(target.source, []),
        )
        self.sent = self._find_sent()
        entries = catalog.get_day_status(day).deliveries.values() if day in catalog.open_days else ()
        self.unsent = [
            entry
            for entry in entries
            if self.action.applies_to(entry.delivery.lineage)
            if entry.status.state.is_expected and not entry.status.state.was_sent
        ]
        pending = [delivery for delivery, status in self.unsent if status.state.is_open]
        self.held = [delivery for delivery in pending if not delivery.row.setup.watched]
        self.being_made = [
            delivery
            for delivery, status in self.unsent
            if status.state is DeliveryState.RELEASED and not delivery.row.setup.watched
        ]
        self.watched = [delivery for delivery in pending if delivery.row.setup.watched]

        reports = [catalog.rows.get(sent.code) for sent in self.sent]
        reports += [delivery.report for delivery, _ in self.unsent]
        dag_ids = {report.row.setup.dag_id if report else catalog.desk_id for report in reports}
        self.plan = ActionPlan(
            request,
            target.source,
            catalog,
            dag_ids=dag_ids or {catalog.desk_id},
            to_record=(day, self.action),
            earlier_actions=len(catalog.book.actions().for_day(day).actions),
        )

    def _find_moved_codes(self) -> list[str]:
        name, ownership = self._catalog.name, self._books[0].ownership
        codes = {code_from_key(key) for key in self._catalog.book.day(self.day).deliveries}
        return sorted(code for code in codes if ownership.owning_catalog(name, code, self.day) != name)

    def _find_sent(self) -> list[_SentDelivery]:
        deliveries = []
        for book in self._books:
            records = {
                key: record
                for owner, key, record in book.deliveries(self.day)
                if owner == self._catalog.name and self.action.applies_to(record.lineage(key))
            }
            book.catalog.prefetch_receipts(self.day, records)
            for key, record in records.items():
                receipts = book.catalog.book.all_receipts(self.day, key)
                readers, is_burst = find_reached(receipts), any(receipt.part for receipt in receipts)
                if record.was_sent or readers:  # A sending that is still open has reached some.
                    deliveries.append(_SentDelivery(code_from_key(key), record, readers, is_burst))
        return sorted(deliveries, key=lambda sent: (sent.record.due, sent.code))

    def describe(self, record: DeliveryRecord, remark: str) -> str:
        """Return a delivery's line in the preview."""
        due = format_time(record.due, self.plan.request.zone or self._catalog.zone, self.day)
        return f"{record.code} {record.name}, due at {due} ({remark})"

    def describe_held(self, remark: str) -> list[str]:
        return [self.describe(delivery.new_record(), remark) for delivery in self.held]

    def warn_of_shared_note(self) -> None:
        if any(sent.is_burst for sent in self.sent):
            self.plan.remarks.append(
                "All readers see this note, even those who get only their own rows. Keep private details out."
            )

    def describe_never_sent(self) -> list[str]:
        """Return a remark on the reports that lacked their data, or whose every mail was refused."""
        book, never_sent = self._catalog.book, []
        for delivery, status in self.unsent:
            if status.state is DeliveryState.NOT_COMING:
                can_retry = status.missing or book.has_missed_readers(self.day, delivery.key)
                if can_retry and not find_reached(book.all_receipts(self.day, delivery.key)):
                    never_sent.append(delivery)
        remark = f"A reissue leaves out {format_count(never_sent)} that nobody got. For that, use retry."
        return [remark] if never_sent else []

    def reject_if_empty(self, *advice: str) -> None:
        if not self.sent and not self.held:
            refusal = (
                f"Nothing of {self.title} has been sent or is pending, so there is nothing to "
                f"{self.action.verb}."
            )
            raise RequestError(" ".join([refusal, *advice, "For another run date, give that date."]))


def plan_recall(request: ActionRequest, backend: Backend) -> ActionPlan:
    target = find_correction_target(request, backend)
    note = parse_note(request.note)
    if not note:
        raise RequestError("Give a note that tells the readers why, such as 'The ledger lacked two stores.'")
    scope = _Scope(request, target, request.day or target.catalog.today, note)
    if scope.day in target.recalled_days:
        raise RequestError(f"{scope.title} has been recalled already. Reissue it, or cancel it.")
    scope.reject_if_empty()

    plan = scope.plan
    for sent in scope.sent:
        remark = f"sent to {format_count(sent.readers, 'reader')}" if sent.readers else "sent"
        plan.reports.append(scope.describe(sent.record, remark))
    plan.reports += scope.describe_held("held")
    sentences = [f"Recall {scope.title}."]
    if scope.sent:
        sentences.append(f"Withdraw {format_count(scope.sent)}, and notify each person who was sent one.")
    if scope.held:
        sentences.append(f"Hold {format_count(scope.held)} until it is reissued or cancelled.")
    plan.summary = " ".join([*sentences, f"The note: {note}"])
    if watched := scope.watched:
        plan.remarks.append(
            f"Not held, as other DAGs send them: {format_count(watched)}. They are withdrawn if sent."
        )
    scope.warn_of_shared_note()
    return plan


def plan_reissue(request: ActionRequest, backend: Backend) -> ActionPlan:
    target = find_correction_target(request, backend)
    day = request.day or _get_only_recalled_day(target) or target.catalog.today
    note = parse_note(request.note) or _find_unfinished_note(target, day)
    if not note:
        raise RequestError("Give a note that tells the readers what has changed.")
    scope = _Scope(request, target, day, note)
    plan, is_blocked = scope.plan, target.get_actions(day).blocking_action
    plan.remarks += scope.describe_never_sent()
    if day not in target.recalled_days:
        scope.reject_if_empty(*plan.remarks)
        _reject_if_being_reissued(scope, target)
    to_resend = _select_resendable(scope, target)
    being_made = [] if is_blocked else scope.being_made
    if not (to_resend or being_made or is_blocked or day in target.recalled_days):
        reasons = plan.remarks if all(map(backend.can_read, plan.dag_ids)) else []  # They name reports.
        raise RequestError(" ".join([f"Nothing of {scope.title} can be sent again.", *reasons]))

    plan.starts_runs = True
    plan.reports = [scope.describe(sent.record, "is sent again") for sent in to_resend]
    plan.reports += [scope.describe(delivery.new_record(), "being made now") for delivery in being_made]
    plan.reports += scope.describe_held("no longer held") if is_blocked else []
    checked = scope.title if target.source else f"the sources of {scope.title}"
    count = format_count([*to_resend, *being_made])
    plan.summary = (
        f"Check {checked} again, and if the data is there send {count} as corrected. The note: {note}"
    )
    if target.source and target.catalog.book.actions().for_day(day).accepted_at(target.source):
        plan.remarks.append(
            "Its size is checked again. If the load is still small and right, accept it again."
        )
    scope.warn_of_shared_note()
    return plan


def _find_unfinished_note(target: CorrectionTarget, day: date) -> str:
    """Return the note of the recall in force, or of the last reissue if that failed."""
    previous = target.get_actions(day).latest(ActionKind.RECALL, ActionKind.REISSUE)
    states = {status.state for status in target.catalog.get_corrections(day).values()}
    is_unfinished = day in target.recalled_days or CorrectionState.NOT_REPLACED in states
    return previous.note if previous and is_unfinished else ""


def _select_resendable(scope: _Scope, target: CorrectionTarget) -> list[_SentDelivery]:
    """Return the deliveries that a reissue would send, and add a remark for each of the others."""
    catalog, remarks, resendable = target.catalog, scope.plan.remarks, []
    actions = catalog.book.actions().with_action(scope.day, scope.action).for_day(scope.day)
    for sent in scope.sent:
        lineage = Lineage(sent.code, sent.record.sources, sent.record.inputs)
        if reason := find_reissue_blocker(catalog.rows.get(sent.code)):
            remarks.append(f"Cannot be sent again: {scope.describe(sent.record, reason.words)}.")
        elif blocker := actions.for_report(lineage).blocking_action:
            advice = f"reissue {describe_target(blocker)} too"
            remarks.append(f"Stays withdrawn: {scope.describe(sent.record, advice)}.")
        else:
            resendable.append(sent)
    return resendable


def _reject_if_being_reissued(scope: _Scope, target: CorrectionTarget) -> None:
    in_progress = [
        status
        for status in target.catalog.get_corrections(scope.day).values()
        if status.state is CorrectionState.UNDER_WAY and status.sent.actions.for_target(scope.action.target)
    ]
    if in_progress:
        raise RequestError(
            f"{scope.title} is being reissued now: {format_count(in_progress)} to go. "
            "To stop that, recall it. To send them once more, wait until they are sent."
        )


def _get_only_recalled_day(target: CorrectionTarget) -> date | None:
    if len(target.recalled_days) > 1:
        days = ", ".join(map(str, target.recalled_days))
        raise RequestError(f"{target.name} is recalled for {days}. Give the date.")
    return target.recalled_days[0] if target.recalled_days else None


def plan_cancel_recall(request: ActionRequest, target: CorrectionTarget) -> ActionPlan:
    day = request.day or _get_only_recalled_day(target)
    if not day or day not in target.recalled_days:
        raise RequestError(f"{target.name} is not recalled, so there is nothing to cancel.")
    scope = _Scope(request, target, day, note="")
    plan = scope.plan
    plan.reports = [scope.describe(sent.record, "not replaced") for sent in scope.sent]
    plan.reports += scope.describe_held("called off")
    outcome = f'Readers of {format_count(plan.reports)} get "not coming".'
    plan.summary = f"End the recall of {scope.title}, and send nothing. {outcome}"
    return plan
