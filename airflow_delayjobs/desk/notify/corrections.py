"""Who must hear that a report is withdrawn, corrected or not replaced. It goes by who was sent what."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.model.admin_actions import Verb
from airflow_delayjobs.desk.model.revisions import Receipt, revision_key
from airflow_delayjobs.desk.model.states import CorrectionState
from airflow_delayjobs.desk.notify.outbox import Outbox
from airflow_delayjobs.desk.status.correction import CorrectionStatus, SentDelivery
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.correction import CorrectionKind, CorrectionNotice
from airflow_delayjobs.messaging.notices.text.reader import NoticeItem
from airflow_delayjobs.messaging.transport.addresses import Person, is_mail
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.sent_log import FILE_PREFIX

_ORDER = list(CorrectionKind)


class _Line(NamedTuple):
    """What one recipient must hear of one report.

    :param about: The wrong revision, as the record of notices names it.
    """

    status: CorrectionStatus
    about: str
    kind: CorrectionKind
    reason: Reason = Reason.NONE
    note: str = ""


def build_correction_messages(post: Outbox) -> Iterator[Message]:
    """One notice of each kind for a recipient, with all their reports."""
    lines: dict[tuple[CorrectionKind, str], list[_Line]] = defaultdict(list)
    for key in post.today.corrections_to_tell:
        for who, line in _lines(post.today.status.corrections[key], post):
            heard = post.heard.get(who, {}).get(line.about)
            if heard is None or _ORDER.index(line.kind) > _ORDER.index(CorrectionKind(heard)):
                lines[line.kind, who].append(line)
    for kind, who in sorted(lines, key=lambda kind_and_who: _ORDER.index(kind_and_who[0])):
        theirs = sorted(lines[kind, who], key=lambda line: line.status.sent.record.due)
        said = {line.about: str(kind) for line in theirs}
        letter = post.build_message(who, said, _notice(kind, theirs, post), "corrections")
        yield replace(letter, resolved=kind is not CorrectionKind.WITHDRAWN)


def _lines(status: CorrectionStatus, post: Outbox) -> Iterator[tuple[str, _Line]]:
    """All that is true for each recipient, whether or not they have heard it."""
    sent = status.sent
    wrong: dict[str, int] = {}  # By recipient, the latest wrong revision that they have.
    replaced: dict[str, bool] = {}  # By recipient of a right one, whether that told them so itself.
    waiting: set[str] = set()  # Those whose last word was that it is withdrawn.
    for number, revision in enumerate(sent.revisions, 1):
        for who, receipt in _recipients(sent, number, post).items():
            is_marked_mail = bool(receipt.file) and revision.why == "reissued"
            heard = post.heard.get(who, {}).get(revision_key(sent.key, number))
            if heard == CorrectionKind.WITHDRAWN:
                waiting.add(who)
            elif heard or is_marked_mail:
                waiting.discard(who)
            if number <= sent.last_wrong_revision:
                wrong[who] = number
            else:
                replaced[who] = replaced.get(who, False) or is_marked_mail

    reissue = sent.actions.latest(Verb.REISSUE)
    for who in {**wrong, **replaced}:
        number = wrong.get(who, sent.last_wrong_revision)
        about, recall = revision_key(sent.key, number), sent.recall_of(sent.revisions[number - 1])
        if replaced.get(who):
            continue
        if status.state is CorrectionState.CORRECTED:
            is_left_out = bool(replaced) and who not in replaced
            reason = Reason.NO_LONGER_YOURS if is_left_out else status.reason
            yield who, _Line(status, about, CorrectionKind.CORRECTED, reason, reissue.note if reissue else "")
            continue
        if recall and who in wrong:
            yield who, _Line(status, about, CorrectionKind.WITHDRAWN, note=recall.note)
            waiting.add(who)
        if status.state is CorrectionState.NOT_REPLACED and who in waiting:
            yield who, _Line(status, about, CorrectionKind.NOT_REPLACED, status.reason)


def _recipients(sent: SentDelivery, number: int, post: Outbox) -> dict[str, Receipt]:
    """Who has a revision. Where the book does not say, as for what 0.2.0 sent, its row's readers have."""
    every = post.book.receipts(post.today.day, sent.key, number)
    if every:
        receipts = [receipt for receipt in every if not receipt.to.startswith(FILE_PREFIX)]
        keys = post.add_recipients([Person(receipt.to, receipt.name) for receipt in receipts])
        return {who: receipt for who, receipt in zip(keys, receipts, strict=True) if post.can_reach(who)}
    if not sent.report:
        return {}
    row, about = sent.report.row, [revision_key(sent.key, number)]
    readers = post.add_lookup(post.services.readers(row, sent.record.due), row.name, about)
    return {who: Receipt(who, sent.record.due) for who in readers if is_mail(who) or not row.by_mail}


def _notice(kind: CorrectionKind, lines: list[_Line], post: Outbox) -> CorrectionNotice:
    """It has the language of its first report."""
    first = lines[0].status.sent.report
    language = Language((first and first.row.language) or post.services.language)
    items = []
    for line in lines:
        sent = line.status.sent
        zone = ZoneInfo(sent.report.row.zone if sent.report else post.calendar.zone)
        due = language.format_time(sent.record.due, zone, post.today.day)
        is_theirs = kind is CorrectionKind.CORRECTED and not line.reason
        items.append(
            NoticeItem(sent.record.name, kind, line.reason, due, _saved_as(sent, post) if is_theirs else "")
        )
    notes = list(dict.fromkeys(line.note for line in lines if line.note))
    return CorrectionNotice(kind, items, post.today.day, notes, post.services.contact, language)


def _saved_as(sent: SentDelivery, post: Outbox) -> str:
    """Where the latest revision's file is, if it was saved."""
    receipts = post.book.receipts(post.today.day, sent.key, len(sent.revisions))
    return next((one.to.removeprefix(FILE_PREFIX) for one in receipts if one.to.startswith(FILE_PREFIX)), "")
