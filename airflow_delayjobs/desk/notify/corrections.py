"""Build the notices that a report is withdrawn, corrected or not replaced, from the receipts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.model.admin_actions import ActionKind
from airflow_delayjobs.desk.model.catalog_spec import RowCondition
from airflow_delayjobs.desk.model.revisions import Evidence, Receipt, removed_reader_key, revision_key
from airflow_delayjobs.desk.model.states import CorrectionState
from airflow_delayjobs.desk.notify.outbox import Outbox
from airflow_delayjobs.desk.planner.notifications import CorrectionNotification
from airflow_delayjobs.desk.status.correction import CorrectionStatus, SentDelivery
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.correction import CorrectionKind, CorrectionNotice
from airflow_delayjobs.messaging.notices.text.reader import NoticeItem
from airflow_delayjobs.messaging.transport.addresses import Person, is_mail
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.sent_log import FILE_PREFIX

_KINDS = list(CorrectionKind)


class _Line(NamedTuple):
    """What one recipient must be notified of about one report.

    :param about: The wrong revision's key in the sent log.
    :param is_last: The recipient is no longer a reader, and gets nothing further about the report.
    """

    status: CorrectionStatus
    about: str
    kind: CorrectionKind
    reason: Reason = Reason.NONE
    note: str = ""
    is_last: bool = False


def build_correction_messages(outbox: Outbox) -> Iterator[Message]:
    """Build one message of each kind per recipient, with all of their reports."""
    lines: dict[tuple[CorrectionKind, str], list[_Line]] = defaultdict(list)
    for key in outbox.day_plan.select(CorrectionNotification):
        for recipient, line in _build_lines(outbox.day_plan.status.corrections[key], outbox):
            last_kind = outbox.last_sent.get(recipient, {}).get(line.about)
            if last_kind is None or _KINDS.index(line.kind) > _KINDS.index(CorrectionKind(last_kind)):
                lines[line.kind, recipient].append(line)
    for kind, recipient in sorted(lines, key=lambda group: _KINDS.index(group[0])):
        their_lines = sorted(lines[kind, recipient], key=lambda line: line.status.sent.record.due)
        kinds = {line.about: str(kind) for line in their_lines}
        kinds |= {removed_reader_key(line.status.sent.key): str(kind) for line in their_lines if line.is_last}
        notice = _build_notice(kind, their_lines, outbox)
        message = outbox.build_message(recipient, kinds, notice, "corrections")
        yield replace(message, resolved=not notice.promises_more)


def _build_lines(status: CorrectionStatus, outbox: Outbox) -> Iterator[tuple[str, _Line]]:
    """Yield every line that applies to each recipient, whether or not it has been sent already."""
    sent = status.sent
    wrong: dict[str, int] = {}  # By recipient, the latest wrong revision that they have.
    replaced: dict[str, bool] = {}  # By recipient of a right one, whether its mail makes a notice needless.
    waiting: set[str] = set()  # The recipients whose last notice was "withdrawn".
    for number, revision in enumerate(sent.revisions, 1):
        for recipient, receipt in _find_recipients(sent, number, outbox).items():
            is_correction = revision.why == "reissued" or bool(revision.note)
            is_marked_mail = receipt.evidence is Evidence.ACCEPTED and is_correction
            last_kind = outbox.last_sent.get(recipient, {}).get(revision_key(sent.key, number))
            if last_kind == CorrectionKind.WITHDRAWN:
                waiting.add(recipient)
            elif last_kind or is_marked_mail:
                waiting.discard(recipient)
            if number <= sent.last_wrong_revision:
                wrong[recipient] = number
            else:
                is_first_copy = receipt.evidence is Evidence.ACCEPTED and recipient not in wrong
                replaced[recipient] = replaced.get(recipient, False) or is_marked_mail or is_first_copy

    reissue = sent.actions.latest(ActionKind.REISSUE)
    removed = _find_removed_readers(sent, wrong.keys() - replaced.keys(), outbox)
    missed = status.missed.reasons if status.missed else {}
    if replaced and sent.revisions[-1].why != "reissued":  # An ordinary run has sent the replacement.
        missed = outbox.book.missed(outbox.day_plan.day, sent.key, len(sent.revisions))
    for recipient in {**wrong, **replaced}:
        number = wrong.get(recipient, sent.last_wrong_revision)
        about, recall = revision_key(sent.key, number), sent.recall_of(sent.revisions[number - 1])
        has_had_last = removed_reader_key(sent.key) in outbox.last_sent.get(recipient, {})
        if replaced.get(recipient) or (has_had_last and recipient in removed):
            continue
        is_missed = recipient in missed
        is_left_out = status.state is CorrectionState.CORRECTED and replaced and recipient not in replaced
        if recipient in removed or (is_left_out and not is_missed):
            # The admin's note is for the report's readers, and may quote its figures.
            if recipient not in waiting:
                yield recipient, _Line(status, about, CorrectionKind.WITHDRAWN, is_last=True)
            elif status.state.is_outcome and not has_had_last:  # They were promised a further notice.
                yield recipient, _Line(status, about, CorrectionKind.NOT_REPLACED, Reason.NO_LONGER_YOURS)
            continue
        if status.state is CorrectionState.CORRECTED and not is_missed:
            reason = Reason.NONE if status.reason is Reason.NOT_TO_ALL else status.reason
            note = reissue.note if reissue else ""
            yield recipient, _Line(status, about, CorrectionKind.CORRECTED, reason, note)
            continue
        if recall and recipient in wrong:
            yield recipient, _Line(status, about, CorrectionKind.WITHDRAWN, note=recall.note)
            waiting.add(recipient)
        if status.state.is_outcome and recipient in waiting:
            cause = Reason.UNDELIVERED if is_missed else status.reason
            yield recipient, _Line(status, about, CorrectionKind.NOT_REPLACED, cause)


def _find_removed_readers(sent: SentDelivery, recipients: set[str], outbox: Outbox) -> set[str]:
    """Return those who are no longer in the report's row. If its readers are unknown, return nobody."""
    if not recipients or not sent.report or sent.report.condition is not RowCondition.GOOD:
        return set()
    edit = sent.report.edit  # A recall does not wait for the debounce, so the pending row counts.
    row = edit.row if edit and edit.condition is RowCondition.GOOD else sent.report.row
    people, errors = outbox.services.readers(row, sent.record.due)
    return recipients - set(outbox.add_recipients(people)) if people and not errors else set()


def _find_recipients(sent: SentDelivery, number: int, outbox: Outbox) -> dict[str, Receipt]:
    """Find who has a revision. Without receipts, as for what 0.2.0 sent, assume the row's readers."""
    all_receipts = outbox.book.receipts(outbox.day_plan.day, sent.key, number)
    if all_receipts:
        receipts = [receipt for receipt in all_receipts if receipt.is_reader_with_report]
        keys = outbox.add_recipients([Person(receipt.to, receipt.name) for receipt in receipts])
        return {
            recipient: receipt
            for recipient, receipt in zip(keys, receipts, strict=True)
            if outbox.can_reach(recipient)
        }
    if not sent.report:
        return {}
    row, about = sent.report.row, [revision_key(sent.key, number)]
    readers = outbox.add_readers(row, sent.record.due, about)
    return {
        recipient: Receipt(recipient, sent.record.due)
        for recipient in readers
        if is_mail(recipient) or not row.by_mail
    }


def _build_notice(kind: CorrectionKind, lines: list[_Line], outbox: Outbox) -> CorrectionNotice:
    """Build a notice in the language of its first report."""
    first = lines[0].status.sent.report
    language = Language((first and first.row.language) or outbox.services.language)
    items = []
    for line in lines:
        sent = line.status.sent
        zone = ZoneInfo(sent.report.row.zone if sent.report else outbox.calendar.zone)
        due = language.format_time(sent.record.due, zone, outbox.day_plan.day)
        shows_file = kind is CorrectionKind.CORRECTED and not line.reason
        saved_as = _find_saved_path(sent, outbox) if shows_file else ""
        is_exception = line.is_last and not all(other.is_last for other in lines)
        reason = Reason.NO_LONGER_YOURS if is_exception else line.reason
        items.append(NoticeItem(sent.record.name, kind, reason, due, saved_as))
    notes = list(dict.fromkeys(line.note for line in lines if line.note))
    promises_more = kind is CorrectionKind.WITHDRAWN and not all(line.is_last for line in lines)
    return CorrectionNotice(
        kind, items, outbox.day_plan.day, notes, outbox.services.contact, language, promises_more
    )


def _find_saved_path(sent: SentDelivery, outbox: Outbox) -> str:
    """Return where the latest revision's file was saved, or ""."""
    receipts = outbox.book.receipts(outbox.day_plan.day, sent.key, len(sent.revisions))
    files = (receipt.to for receipt in receipts if receipt.to.startswith(FILE_PREFIX))
    return next(files, "").removeprefix(FILE_PREFIX)
