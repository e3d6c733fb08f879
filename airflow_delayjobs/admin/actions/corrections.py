"""Recalling and reissuing what was sent, and ending a recall: what each would touch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import NamedTuple

from airflow_delayjobs.admin.actions.types import ActionPlan, format_count, parse_note
from airflow_delayjobs.admin.db.catalogs import StoredCatalog
from airflow_delayjobs.admin.views.report_history import BookReader
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.run import format_time
from airflow_delayjobs.desk.model.admin_actions import AdminAction, DayActions, Lineage, Verb
from airflow_delayjobs.desk.model.catalog_records import Transfers
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.day_records import DeliveryRecord
from airflow_delayjobs.desk.model.limits import CORRECTION_WINDOW
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState
from airflow_delayjobs.desk.status.correction import find_reissue_blocker
from airflow_delayjobs.desk.status.types import StatusEntry
from airflow_delayjobs.messaging.transport.addresses import recipient_key
from airflow_delayjobs.messaging.transport.sent_log import FILE_PREFIX


class _Gone(NamedTuple):
    """A delivery that has been sent, and the keys of all who have had it."""

    code: str
    delivery: DeliveryRecord
    readers: set[str]


@dataclass
class CorrectionTarget:
    """A catalog's source, or with no ``source`` one of its reports.

    :param readers: Those of all books, since a report that has moved has its earlier days in another.
    """

    catalog: StoredCatalog
    name: str
    source: str
    code: str
    readers: Sequence[BookReader]

    def actions(self, day: date) -> DayActions:
        return self.catalog.book.actions().for_day(day).for_target((self.source, self.code))

    @cached_property
    def recalled_days(self) -> list[date]:
        last_acts = {day: self.actions(day).in_force for day in self.catalog.days_being_corrected}
        return sorted(day for day, acts in last_acts.items() if acts and acts[0].verb is Verb.RECALL)


class _Scope:
    """The reports of one run date that an act is about."""

    def __init__(self, act: ActionPlan, target: CorrectionTarget, verb: Verb, day: date, note: str) -> None:
        catalog = target.catalog
        is_recent = catalog.today - CORRECTION_WINDOW <= day <= catalog.today
        if not is_recent and day not in target.recalled_days:
            raise RequestError(
                f"--date {day} must be today, or one of the last {CORRECTION_WINDOW.days} days."
            )
        self._act, self._target, self.day = act, target, day
        self.recorded = AdminAction(
            verb,
            catalog.now,
            target.source,
            codes=[target.code] if target.code else [],
            note=note,
            left_out=self._moved_away(),
            former_keys=(catalog.book.get(Transfers) or Transfers()).former_keys.get(target.source, []),
        )
        self.gone = self._gone()
        entries = catalog.get_day_status(day).deliveries.values() if day in catalog.open_days else ()
        self.unsent = [entry for entry in entries if self._is_unsent(entry)]
        act.to_record = day, self.recorded
        act.earlier_actions = len(catalog.book.actions().for_day(day).actions)
        rows = [catalog.rows.get(one.code) for one in self.gone] + [owed.report for owed, _ in self.unsent]
        act.dag_ids = {known.row.setup.dag_id if known else catalog.desk_id for known in rows} or {
            catalog.desk_id
        }

    def _moved_away(self) -> list[str]:
        catalog, homes = self._target.catalog, self._target.readers[0].ownership
        codes = {code_from_key(key) for key in catalog.book.day(self.day).deliveries}
        return sorted(
            code for code in codes if homes.owning_catalog(catalog.name, code, self.day) != catalog.name
        )

    def _gone(self) -> list[_Gone]:
        found = []
        for reader in self._target.readers:
            for home, key, delivery in reader.deliveries(self.day):
                is_ours = home == self._target.catalog.name
                if is_ours and delivery.was_sent and self.recorded.applies_to(delivery.lineage(key)):
                    readers = {
                        recipient_key(one.to)
                        for one in reader.catalog.book.all_receipts(self.day, key)
                        if not one.to.startswith(FILE_PREFIX)
                    }
                    found.append(_Gone(code_from_key(key), delivery, readers))
        return sorted(found, key=lambda one: (one.delivery.due, one.code))

    def _is_unsent(self, entry: StatusEntry) -> bool:
        owed, status = entry
        is_concerned = self.recorded.applies_to(owed.lineage)
        return is_concerned and status.state.is_expected and not status.state.was_sent

    @property
    def held(self) -> list[StatusEntry]:
        """Those that are yet to go, and that the desk can hold."""
        return [one for one in self.unsent if one.status.state.is_open and not one.delivery.row.setup.watched]

    @property
    def about(self) -> str:
        return f"{self._target.name} for {self.day}"

    def line(self, delivery: DeliveryRecord, remark: str) -> str:
        catalog = self._target.catalog
        due = format_time(delivery.due, self._act.request.zone or catalog.zone, self.day)
        return f"{delivery.code} {delivery.name}, due at {due} ({remark})"

    def lines_of_held(self, remark: str) -> list[str]:
        return [self.line(owed.new_record(), remark) for owed, _ in self.held]

    def refuse_if_empty(self, verb: str) -> None:
        if not self.gone and not self.held:
            raise RequestError(
                f"Nothing of {self.about} has been sent or is yet to go, so there is nothing to {verb}. "
                "For another run date, give --date."
            )


def recall(act: ActionPlan, target: CorrectionTarget) -> None:
    note = parse_note(act.request.note)
    if not note:
        raise RequestError("Give a note that tells the readers why, such as 'The ledger lacked two stores.'")
    scope = _Scope(act, target, Verb.RECALL, act.request.day or target.catalog.today, note)
    if scope.day in target.recalled_days:
        raise RequestError(f"{scope.about} has been recalled already. Reissue it, or cancel it.")
    scope.refuse_if_empty("recall")
    act.reports = [scope.line(one.delivery, _sent_to(one)) for one in scope.gone] + scope.lines_of_held(
        "held"
    )
    sentences = [f"Recall {scope.about}."]
    if scope.gone:
        sentences.append(f"Withdraw {format_count(scope.gone)}, and tell each person who was sent one.")
    if scope.held:
        sentences.append(f"Hold {format_count(scope.held)} until it is reissued or cancelled.")
    act.summary = " ".join([*sentences, f"The note: {note}"])
    if watched := [
        one for one in scope.unsent if one.status.state.is_open and one.delivery.row.setup.watched
    ]:
        act.remarks.append(
            f"Not held, as other DAGs send them: {format_count(watched)}. They are withdrawn if they go."
        )


def _sent_to(gone: _Gone) -> str:
    return f"sent to {format_count(gone.readers, 'reader')}" if gone.readers else "sent"


def reissue(act: ActionPlan, target: CorrectionTarget) -> None:
    catalog, day = target.catalog, act.request.day or _only_recalled_day(target) or target.catalog.today
    earlier = target.actions(day).latest(Verb.RECALL, Verb.REISSUE)
    has_failed = CorrectionState.NOT_REPLACED in {one.state for one in catalog.get_corrections(day).values()}
    is_unfinished = day in target.recalled_days or has_failed
    note = parse_note(act.request.note) or (earlier.note if earlier and is_unfinished else "")
    if not note:
        raise RequestError("Give a note that tells the readers what has changed.")
    scope = _Scope(act, target, Verb.REISSUE, day, note)
    if day not in target.recalled_days:
        scope.refuse_if_empty("reissue")
        _refuse_a_repeat(scope, target)

    acts, going = catalog.book.actions().with_action(day, scope.recorded).for_day(day), []
    for one in scope.gone:
        obstacle = find_reissue_blocker(catalog.rows.get(one.code))
        if obstacle:
            act.remarks.append(f"Cannot go again: {scope.line(one.delivery, obstacle.words)}.")
        elif hold := acts.for_report(
            Lineage(one.code, one.delivery.sources, one.delivery.inputs)
        ).blocking_action:
            other = f"the source {hold.source}" if hold.source else f"the report {hold.codes[0]}"
            act.remarks.append(f"Stays withdrawn: {scope.line(one.delivery, f'reissue {other} too')}.")
        else:
            going.append(one)
    held = scope.held if target.actions(day).blocking_action else []
    if not going and day not in target.recalled_days and not target.actions(day).blocking_action:
        raise RequestError(" ".join([f"Nothing of {scope.about} can be sent again.", *act.remarks]))

    act.reports = [scope.line(one.delivery, "goes again") for one in going]
    act.reports += scope.lines_of_held("no longer held") if held else []
    checked = f"Check {scope.about} again" if target.source else f"Check the sources of {scope.about} again"
    act.summary = (
        f"{checked}, and if the data is there send {format_count(going)} as corrected. The note: {note}"
    )
    accepted = catalog.book.actions().for_day(day).accepted_at(target.source)
    if accepted and target.source:
        act.remarks.append("Its size is judged anew. If the load is still small and right, accept it again.")
    if lost := [
        one for one in scope.unsent if one.status.state is DeliveryState.NOT_COMING and one.status.missing
    ]:
        act.remarks.append(f"Never sent, and left alone: {format_count(lost)}. Retry sends them.")


def _refuse_a_repeat(scope: _Scope, target: CorrectionTarget) -> None:
    under_way = [
        key
        for key, status in target.catalog.get_corrections(scope.day).items()
        if status.state is CorrectionState.UNDER_WAY
        if status.sent.actions.for_target(scope.recorded.target)
    ]
    if under_way:
        raise RequestError(
            f"{scope.about} is being reissued now: {format_count(under_way)} to go. "
            "To stop that, recall it. To send them once more, wait until they have gone."
        )


def _only_recalled_day(target: CorrectionTarget) -> date | None:
    if len(target.recalled_days) > 1:
        days = ", ".join(map(str, target.recalled_days))
        raise RequestError(f"{target.name} is recalled for {days}. Give --date.")
    return target.recalled_days[0] if target.recalled_days else None


def cancel(act: ActionPlan, target: CorrectionTarget) -> None:
    day = act.request.day or _only_recalled_day(target)
    if not day or day not in target.recalled_days:
        raise RequestError(f"{target.name} is not recalled, so there is nothing to cancel.")
    scope = _Scope(act, target, Verb.CANCEL, day, note="")
    act.reports = [scope.line(one.delivery, "not replaced") for one in scope.gone]
    act.reports += scope.lines_of_held("called off")
    ending = f'Readers of {format_count(act.reports)} get "not coming".'
    act.summary = f"End the recall of {scope.about}, and send nothing. {ending}"
