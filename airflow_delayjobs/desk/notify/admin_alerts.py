"""What a catalog's admins must mend. Each of them hears of each thing once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import AdminAlert, AdminAlerts
from airflow_delayjobs.desk.model.catalog_spec import CatalogSpec
from airflow_delayjobs.desk.model.day_records import SentNotice, UndeliveredNotice
from airflow_delayjobs.desk.model.limits import EDIT_DEBOUNCE, EDIT_RETENTION
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.model.states import CorrectionState
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.desk.status.types import DeliveryStatus
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.admin import AdminNotice
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.message import Message, digest, message_id
from airflow_delayjobs.messaging.transport.send_loop import OUTCOME_RETRY_WINDOW, next_retry_time
from airflow_delayjobs.scheduling.holidays.sets import EXPIRY_WARNING_PERIOD

_FAILURES = (
    Reason.NOT_MADE,
    Reason.FAILED,
    Reason.UNDELIVERED,
    Reason.NOT_TO_ALL,
    Reason.IN_PART,
    Reason.IN_PART_WITHOUT_DATA,
    Reason.NEVER_STARTED,
)
ALERTS_KEY = "/matters"
"""What a notice to an admin is about, in the record of notices."""
_OF_THE_LIST = ("bad_row", "list", "holidays")
"""These last until they are mended. If one comes back after that, it is news again."""


@dataclass
class AdminAlerter:
    """The admins' part of one run of the desk.

    :param listed_since: Since when the list has read as it does now. None until the parser has read it too.
    """

    plan: CatalogSpec
    listed_since: datetime | None
    book: Book
    services: Services
    now: datetime
    alarm: datetime | None = None

    def __post_init__(self) -> None:
        self._language = Language(self.services.language)
        self._matters = dict((self.book.get(AdminAlerts) or AdminAlerts()).matters)
        self._current: set[str] = set()

    def record_alerts(self, decision: Plan, unreadable: dict[str, str]) -> None:
        """Record what there is to mend now."""
        for today in decision.days:
            self._note_reports(today)
            self._note_corrections(today)
            self._note_notices(today.day)
        for key, problem in unreadable.items():
            self._add(f"record/{key}", "record", f"{key}: {problem}")
        # A list that is cut short for a moment is nobody's to mend.
        settled_at = self.listed_since and self.listed_since + EDIT_DEBOUNCE
        is_settled = settled_at is not None and self.now >= settled_at
        of_the_list = list(self._of_the_list())
        for key, kind, text in of_the_list if is_settled else ():
            self._add(key, kind, text)
        if not is_settled and {key for key, _, _ in of_the_list} != self._keys_of_the_list():
            self.alarm = settled_at
        for key, matter in list(self._matters.items()):
            is_old = matter.closed and self.now - matter.since > EDIT_RETENTION
            if key not in self._current and (is_settled if matter.kind in _OF_THE_LIST else is_old):
                del self._matters[key]
        self.book.put(AdminAlerts(dict(self._matters)))

    def send_alerts(self) -> list[UndeliveredNotice]:
        """Send each admin one notice with all that they have not heard. Returns those that were given up."""
        untold = {key: matter for key, matter in self._matters.items() if not matter.closed}
        if not untold:
            return []
        people, errors = self.services.admins()
        letters = []
        for person in people:
            if theirs := {key: matter for key, matter in untold.items() if person.key not in matter.told}:
                letters.append(self._letter(person, theirs))
        errors = {**errors, **self.services.send(letters, self._record).failed}

        oldest, newest = (pick(matter.since for matter in untold.values()) for pick in (min, max))
        is_worth_retrying = any(error.temporary for error in errors.values())
        if is_worth_retrying and next_retry_time(newest, self.now, OUTCOME_RETRY_WINDOW):
            retry = next_retry_time(oldest, self.now, timedelta.max)
            self.alarm = min(filter(None, [self.alarm, retry]))
            return []
        self._matters |= {key: replace(self._matters[key], closed=True, told=[]) for key in untold}
        self.book.put(AdminAlerts(dict(self._matters)))
        subject = self._notice(untold).subject()
        return [UndeliveredNotice(to, subject, str(error), [], final=True) for to, error in errors.items()]

    def _record(self, letter: Message) -> None:
        for key in letter.reports:
            self._matters[key] = replace(self._matters[key], told=[*self._matters[key].told, letter.to.key])
        self.book.put(AdminAlerts(dict(self._matters)))
        told = SentNotice(
            letter.to.address, letter.to.name, {ALERTS_KEY: letter.kind}, at=self.now, id=letter.id
        )
        self.book.add_sent_notices(self._today, told)

    @property
    def _today(self) -> date:
        return self.now.astimezone(ZoneInfo(self.plan.zone)).date()

    def _notice(self, matters: dict[str, AdminAlert]) -> AdminNotice:
        lines = [(matter.kind, matter.text) for matter in matters.values()]
        return AdminNotice(self.services.catalog, lines, self._today, self.services.link, self._language)

    def _letter(self, person: Person, matters: dict[str, AdminAlert]) -> Message:
        words = [f"{key} {matter.since}" for key, matter in sorted(matters.items())]
        identity = [self.services.deployment, self.services.catalog]
        id = message_id(*identity, person.key, words)
        letter = self.services.build_message(person, self._notice(matters), id, None)
        kinds = {key: matter.kind for key, matter in matters.items()}
        return replace(letter, reports=kinds, topic=digest(*identity, words))

    def _add(self, key: str, kind: str, text: str) -> None:
        self._current.add(key)
        self._matters.setdefault(key, AdminAlert(kind, text, self.now))

    def _keys_of_the_list(self) -> set[str]:
        return {key for key, matter in self._matters.items() if matter.kind in _OF_THE_LIST}

    def _of_the_list(self) -> Iterator[tuple[str, str, str]]:
        plan = self.plan
        if plan.unreadable:
            yield "list", "list", plan.unreadable
        for row, problem in plan.problems.items():
            yield f"bad_row/{digest(row)}", "bad_row", problem
        if plan.holidays_end and plan.holidays_end[1] <= self.now.date() + EXPIRY_WARNING_PERIOD:
            name, last = plan.holidays_end
            text = self._language.translate(
                "admin_line.holidays", name=name, day=self._language.format_date(last)
            )
            yield f"holidays/{last}", "holidays", text

    def _note_reports(self, today: DayPlan) -> None:
        missed = 0
        for key, (owed, status) in today.status.deliveries.items():
            if status.unread:
                self._note_unread(owed, status.unread)
            record = today.record.deliveries.get(key)
            # The endings have been gathered for the readers, so the admins' notice goes with theirs.
            if not record or not (record.hung or record.last_news or key in today.news):
                continue
            if status.reason is Reason.MISSED:
                missed += 1
            elif record.hung and (status.hangs_at or status.reason is Reason.UNFINISHED):
                self._note_report(today.day, "hangs", owed, status.run, owed.row.setup.task_id)
            elif status.reason in _FAILURES and (key in today.news or record.last_news != NoticeKind.DELAYED):
                self._note_report(today.day, "failed", owed, status.run, owed.row.setup.task_id)
            elif status.reason is Reason.UNCONFIRMED and (source := _failed_source(status)):
                sensor = self.plan.sources[source].sensor if source in self.plan.sources else ""
                self._note_report(today.day, "failed", owed, status.run, sensor)
        if missed:
            text = self._language.translate(
                "admin_line.missed", missed, day=self._language.format_date(today.day)
            )
            self._add(f"missed/{today.day}", "missed", text)

    def _note_report(
        self, day: date, kind: str, owed: ExpectedDelivery, run: RunId | None, task_id: str
    ) -> None:
        key = f"{kind}/{day}/{owed.key}"
        if key in self._matters:
            self._current.add(key)
            return
        language, row = self._language, owed.row
        due = language.format_time(owed.due, ZoneInfo(row.zone), row.run_date_of(self.now))
        label = language.translate("label", report=f"{row.name} ({row.code})", due=due)
        error = self.services.task_error(run, task_id) if run and kind == "failed" else ""
        link = self.services.link_to_log(run, task_id) if run else ""
        self._add(key, kind, "\n".join(filter(None, [label, error, link])))

    def _note_unread(self, owed: ExpectedDelivery, values: Sequence[str]) -> None:
        """While the values stay the same, it is one matter however often the report goes."""
        key, row = f"unread/{owed.row.code}/{digest(sorted(values))}", owed.row
        self._add(key, "unread", f"{row.name} ({row.code}): {', '.join(map(one_line, values))}")
        if self._matters[key].closed:  # So that it is not forgotten, and then told again.
            self._matters[key] = replace(self._matters[key], since=self.now)

    def _note_corrections(self, today: DayPlan) -> None:
        language = self._language
        for key in today.corrections_to_tell:
            status = today.status.corrections[key]
            if status.state is not CorrectionState.NOT_REPLACED or status.reason is Reason.CALLED_OFF:
                continue
            record, known, run = status.sent.record, status.sent.report, status.run
            due = language.format_time(record.due, ZoneInfo(self.plan.zone), date.min)
            label = language.translate("label", report=f"{record.name} ({record.code})", due=due)
            lines = [f"{label} ({language.translate(f'correction_remark.{status.reason}')})"]
            if run and known:
                task_id = known.row.setup.task_id
                lines += [self.services.task_error(run, task_id), self.services.link_to_log(run, task_id)]
            matter = f"not_replaced/{today.day}/{key}/{status.acted_at}"
            self._add(matter, "not_replaced", "\n".join(filter(None, lines)))

    def _note_notices(self, day: date) -> None:
        for lost in self.book.day(day).undelivered:
            if lost.final:
                say = self._language.translate
                text = say("admin_line.given_up", to=lost.to, subject=lost.subject, problem=lost.problem)
                self._add(f"given_up/{day}/{digest(lost.to, lost.subject)}", "given_up", text)


def _failed_source(status: DeliveryStatus) -> str | None:
    return next((source for source, sensor in status.sensors.items() if sensor.state == "failed"), None)
