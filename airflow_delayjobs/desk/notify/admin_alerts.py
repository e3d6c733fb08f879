"""Send each admin of a catalog one alert per problem."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.book.book import Book, storage_key
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.admin_actions import ActionLog
from airflow_delayjobs.desk.model.archive_records import ArchiveFault
from airflow_delayjobs.desk.model.catalog_records import AdminAlert, AdminAlerts
from airflow_delayjobs.desk.model.catalog_spec import CatalogSpec
from airflow_delayjobs.desk.model.day_records import SentNotice, UndeliveredNotice
from airflow_delayjobs.desk.model.limits import BOOK_RETENTION, EDIT_DEBOUNCE
from airflow_delayjobs.desk.model.revisions import delivery_key_from_notice
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.model.states import CorrectionState
from airflow_delayjobs.desk.planner.notifications import CorrectionNotification, DeliveryNotification
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.desk.status.loads import LoadCause
from airflow_delayjobs.desk.status.missed_readers import MissedReaders, describe_missed
from airflow_delayjobs.desk.status.types import DeliveryStatus
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.admin import AdminNotice
from airflow_delayjobs.messaging.transport.addresses import Person, recipient_key
from airflow_delayjobs.messaging.transport.domains import is_refusal
from airflow_delayjobs.messaging.transport.message import Message, digest, message_id
from airflow_delayjobs.messaging.transport.send_loop import OUTCOME_RETRY_WINDOW, next_retry_time
from airflow_delayjobs.messaging.transport.smtp import SendError
from airflow_delayjobs.scheduling.holidays.sets import EXPIRY_WARNING_PERIOD

CLOSED_ALERT_RETENTION = timedelta(days=4)
"""How long a closed admin alert is kept, so that it is not sent again."""

_FAILURE_REASONS = (
    Reason.NOT_MADE,
    Reason.FAILED,
    Reason.UNDELIVERED,
    Reason.NOT_TO_ALL,
    Reason.IN_PART,
    Reason.IN_PART_WITHOUT_DATA,
    Reason.NEVER_STARTED,
)
ALERTS_KEY = "/matters"
"""The key of admin alerts in the sent log."""
_LIST_ALERT_KINDS = ("bad_row", "list", "holidays")
"""These alerts last until the list is fixed. If the problem returns after that, it is sent again."""


@dataclass
class AdminAlerter:
    """Records and sends the admin alerts of one desk run.

    :param listed_since: Since when the list has been unchanged. None until the DAG parser has read it too.
    """

    spec: CatalogSpec
    listed_since: datetime | None
    book: Book
    services: Services
    now: datetime
    alarm: datetime | None = None

    def __post_init__(self) -> None:
        self._language = Language(self.services.language)
        self._alerts = dict((self.book.get(AdminAlerts) or AdminAlerts()).matters)
        self._current_keys: set[str] = set()

    def record_alerts(self, plan: Plan, unreadable: dict[str, str], sender_fault: SendError | None) -> None:
        """Store an alert for each current problem, and delete those that are fixed or expired."""
        for day_plan in plan.days:
            self._add_delivery_alerts(day_plan)
            self._add_correction_alerts(day_plan)
            self._add_missed_reader_alerts(day_plan)
            self._add_undelivered_alerts(day_plan)
            self._add_missing_load_alerts(day_plan)
        if (
            sender_fault and sender_fault.temporary
        ):  # Otherwise the notices are given up, and alerted as such.
            self._add(f"sender/{self._today}", "sender", str(sender_fault))
        if (fault := self.book.get(ArchiveFault)) and fault.is_ongoing(self.now):
            self._add(f"archive/{fault.since}", "archive", fault.error)
        for key, problem in unreadable.items():
            self._add(f"record/{key}", "record", f"{key}: {problem}")
        # Debounce, so that a list that is briefly truncated raises no alert.
        debounce_end = self.listed_since and self.listed_since + EDIT_DEBOUNCE
        is_debounced = debounce_end is not None and self.now >= debounce_end
        list_problems = list(self._find_list_problems())
        for key, kind, text in list_problems if is_debounced else ():
            self._add(key, kind, text)
        if not is_debounced and {key for key, _, _ in list_problems} != self._list_alert_keys():
            self.alarm = debounce_end
        for key, alert in list(self._alerts.items()):
            # A refused address may get its next notice only on the next late day, months from now.
            retention = BOOK_RETENTION if alert.kind == "refused" else CLOSED_ALERT_RETENTION
            is_old = alert.closed and self.now - alert.since > retention
            if key not in self._current_keys and (
                is_debounced if alert.kind in _LIST_ALERT_KINDS else is_old
            ):
                del self._alerts[key]
        self.book.put(AdminAlerts(dict(self._alerts)))

    def is_known_refusal(self, notice: UndeliveredNotice) -> bool:
        """Check whether a notice's address is outside the allowed domains, and has its alert."""
        return is_refusal(notice.problem) and _refusal_key(notice.to) in self._alerts

    def record_unreadable_actions(self) -> None:
        """Store one alert a day while the action log cannot be read, which stops the whole catalog."""
        key = storage_key(ActionLog)
        self._add(f"actions/{self._today}", "actions", f"{key}: {self.book.unreadable[key]}")
        self.book.put(AdminAlerts(dict(self._alerts)))

    def send_alerts(self) -> list[UndeliveredNotice]:
        """Send each admin one message with their new alerts. Return the failures that fail the desk."""
        unsent = {key: alert for key, alert in self._alerts.items() if not alert.closed}
        if not unsent:
            return []
        people, errors = self.services.admins()
        messages = []
        for person in people:
            if their_alerts := {key: alert for key, alert in unsent.items() if person.key not in alert.told}:
                messages.append(self._build_message(person, their_alerts))
        result = self.services.send(messages, self._record_sent)
        errors, is_blocked = {**errors, **result.failed}, bool(result.sender_fault)
        subject = self._build_notice(unsent).subject()
        failures = [
            UndeliveredNotice(to, subject, str(error), [], final=True) for to, error in errors.items()
        ]

        oldest, newest = (pick(alert.since for alert in unsent.values()) for pick in (min, max))
        is_worth_retrying = any(error.temporary for error in errors.values())
        if (is_worth_retrying or is_blocked) and next_retry_time(newest, self.now, OUTCOME_RETRY_WINDOW):
            if is_worth_retrying:  # Otherwise the alerts wait for the desk's next run.
                retry = next_retry_time(oldest, self.now, timedelta.max, is_blocked)
                self.alarm = min(filter(None, [self.alarm, retry]))
            # While the sender is blocked, a failed desk is the way to an admin: Airflow's own alerts fire.
            return failures if is_blocked and newest == self.now else []
        self._alerts |= {key: replace(self._alerts[key], closed=True, told=[]) for key in unsent}
        self.book.put(AdminAlerts(dict(self._alerts)))
        return failures

    def _record_sent(self, message: Message) -> None:
        for key in message.reports:
            self._alerts[key] = replace(self._alerts[key], told=[*self._alerts[key].told, message.to.key])
        self.book.put(AdminAlerts(dict(self._alerts)))
        sent = SentNotice(
            message.to.address,
            message.to.name,
            {ALERTS_KEY: message.kind},
            at=self.services.now(),
            id=message.id,
        )
        self.book.add_sent_notices(self._today, sent)

    @property
    def _today(self) -> date:
        return self.now.astimezone(ZoneInfo(self.spec.zone)).date()

    def _build_notice(self, alerts: dict[str, AdminAlert]) -> AdminNotice:
        lines = [(alert.kind, alert.text) for alert in alerts.values()]
        return AdminNotice(self.services.catalog, lines, self._today, self.services.link, self._language)

    def _build_message(self, person: Person, alerts: dict[str, AdminAlert]) -> Message:
        id_parts = [f"{key} {alert.since}" for key, alert in sorted(alerts.items())]
        identity = [self.services.deployment, self.services.catalog]
        id = message_id(*identity, person.key, id_parts)
        message = self.services.build_message(person, self._build_notice(alerts), id, None)
        kinds = {key: alert.kind for key, alert in alerts.items()}
        return replace(message, reports=kinds, topic=digest(*identity, id_parts))

    def _add(self, key: str, kind: str, text: str) -> None:
        self._current_keys.add(key)
        self._alerts.setdefault(key, AdminAlert(kind, text, self.now))

    def _list_alert_keys(self) -> set[str]:
        return {key for key, alert in self._alerts.items() if alert.kind in _LIST_ALERT_KINDS}

    def _find_list_problems(self) -> Iterator[tuple[str, str, str]]:
        spec = self.spec
        if spec.unreadable:
            yield "list", "list", spec.unreadable
        for row, problem in spec.problems.items():
            yield f"bad_row/{digest(row)}", "bad_row", problem
        if spec.holidays_end and spec.holidays_end[1] <= self.now.date() + EXPIRY_WARNING_PERIOD:
            name, last = spec.holidays_end
            text = self._language.translate(
                "admin_line.holidays", name=name, day=self._language.format_date(last)
            )
            yield f"holidays/{last}", "holidays", text

    def _add_delivery_alerts(self, day_plan: DayPlan) -> None:
        missed, notified = 0, day_plan.select(DeliveryNotification)
        for key, (delivery, status) in day_plan.status.deliveries.items():
            if status.values_without_reader:
                self._add_unread_alert(delivery, status.values_without_reader)
            record = day_plan.record.deliveries.get(key)
            # Wait for the readers' batch of outcomes, so that the admins' alerts are batched too.
            if not record or status.missed or not (record.hung or record.last_news or key in notified):
                continue
            actions = day_plan.status.actions.for_report(delivery.lineage)
            if status.reason is Reason.NOT_TO_ALL and actions:
                continue  # That sending is withdrawn, so its missed readers need only the correction.
            if actions.blocking_action and self.book.has_missed_readers(day_plan.day, key):
                continue  # Its mails were refused. After a reissue, its missed readers can be retried.
            if status.reason is Reason.MISSED:
                missed += 1
            elif record.hung and (status.hangs_at or status.reason is Reason.UNFINISHED):
                self._add_task_alert(day_plan.day, "hangs", delivery, status.run, delivery.row.setup.task_id)
            elif status.reason in _FAILURE_REASONS and (
                key in notified or record.last_news != NoticeKind.DELAYED
            ):
                self._add_task_alert(day_plan.day, "failed", delivery, status.run, delivery.row.setup.task_id)
            elif status.reason is Reason.UNCONFIRMED and (source := _find_failed_source(status)):
                sensor = self.spec.sources[source].sensor if source in self.spec.sources else ""
                self._add_task_alert(day_plan.day, "failed", delivery, status.run, sensor)
        if missed:
            text = self._language.translate(
                "admin_line.missed", missed, day=self._language.format_date(day_plan.day)
            )
            self._add(f"missed/{day_plan.day}", "missed", text)

    def _add_missing_load_alerts(self, day_plan: DayPlan) -> None:
        for source, load in day_plan.loads.items():
            if load.cause is LoadCause.MISSING:
                self._add(f"load/{source}/{load.dag_id}", "load", f"{source}: loaded_by={load.dag_id!r}")

    def _add_task_alert(
        self, day: date, kind: str, delivery: ExpectedDelivery, run: RunId | None, task_id: str
    ) -> None:
        key = f"{kind}/{day}/{delivery.key}"
        if key in self._alerts:
            self._current_keys.add(key)
            return
        language, row = self._language, delivery.row
        due = language.format_time(delivery.due, ZoneInfo(row.zone), row.run_date_of(self.now))
        label = language.translate("label", report=f"{row.name} ({row.code})", due=due)
        error = self.services.task_error(run, task_id) if run and kind == "failed" else ""
        link = self.services.link_to_log(run, task_id) if run else ""
        self._add(key, kind, "\n".join(filter(None, [label, error, link])))

    def _add_unread_alert(self, delivery: ExpectedDelivery, values: Sequence[str]) -> None:
        """Add an alert about burst values that have no reader. It is sent once while they stay the same."""
        key, row = f"unread/{delivery.row.code}/{digest(sorted(values))}", delivery.row
        self._add(key, "unread", f"{row.name} ({row.code}): {', '.join(map(one_line, values))}")
        if self._alerts[key].closed:  # Renew it, or it would expire and be sent again.
            self._alerts[key] = replace(self._alerts[key], since=self.now)

    def _add_correction_alerts(self, day_plan: DayPlan) -> None:
        language = self._language
        for key in day_plan.select(CorrectionNotification):
            status = day_plan.status.corrections[key]
            has_failed = (
                status.state is CorrectionState.NOT_REPLACED and status.reason is not Reason.CALLED_OFF
            )
            if not has_failed or status.missed:
                continue
            record, tracked, run = status.sent.record, status.sent.report, status.run
            due = language.format_time(record.due, ZoneInfo(self.spec.zone), date.min)
            label = language.translate("label", report=f"{record.name} ({record.code})", due=due)
            lines = [f"{label} ({language.translate(f'correction_remark.{status.reason}')})"]
            if run and tracked:
                task_id = tracked.row.setup.task_id
                lines += [self.services.task_error(run, task_id), self.services.link_to_log(run, task_id)]
            alert_key = f"not_replaced/{day_plan.day}/{key}/{status.acted_at}"
            self._add(alert_key, "not_replaced", "\n".join(filter(None, lines)))

    def _add_missed_reader_alerts(self, day_plan: DayPlan) -> None:
        """Name who did not get a report and why, with the batch of its readers' notices or after a retry."""
        notified = {*day_plan.select(DeliveryNotification), *day_plan.select(CorrectionNotification)}
        for key, missed in day_plan.status.missed_readers.items():
            record = day_plan.record.deliveries[key]
            was_notified = key in notified or record.last_news not in ("", NoticeKind.DELAYED)
            if missed.is_being_retried or not (was_notified or missed.was_retried or record.correction):
                continue
            reasons = {}
            for reader, reason in missed.reasons.items():
                if is_refusal(reason) and not missed.was_retried:
                    self._add_refused_alert(reader, reason)
                else:
                    reasons[reader] = reason
            if reasons:
                due = self._language.format_time(record.due, ZoneInfo(self.spec.zone), self._today)
                label = self._language.translate("label", report=f"{record.name} ({record.code})", due=due)
                options = [
                    "--report",
                    record.code,
                    "--catalog",
                    self.services.catalog,
                    "--date",
                    day_plan.day,
                ]
                command = shlex.join(["airflow", "delayjobs", "retry", *map(str, options)])
                self._add(
                    missed.alert_key, "unreached", "\n".join([label, *describe_missed(reasons), command])
                )

    def _add_refused_alert(self, address: str, problem: str) -> None:
        """Add the one alert about an address that is outside the allowed domains."""
        self._add(_refusal_key(address), "refused", f"{address}: {problem}")

    def _add_undelivered_alerts(self, day_plan: DayPlan) -> None:
        day, missed = day_plan.day, day_plan.status.missed_readers
        for notice in self.book.day(day).undelivered:
            if is_refusal(notice.problem):
                self._add_refused_alert(notice.to, notice.problem)
            elif notice.final:
                text = self._language.translate(
                    "admin_line.given_up", to=notice.to, subject=notice.subject, problem=notice.problem
                )
                key = f"given_up/{day}/{digest(notice.to, notice.subject)}"
                if _has_missed_reader_alert(notice, missed):  # Close it, or it would be sent after a retry.
                    self._alerts.setdefault(key, AdminAlert("given_up", text, self.now, closed=True))
                self._add(key, "given_up", text)


def _has_missed_reader_alert(notice: UndeliveredNotice, missed: Mapping[str, MissedReaders]) -> bool:
    """Check whether every report in a notice has missed its recipient too, and so has an alert for them."""
    reports = [missed.get(delivery_key_from_notice(about)) for about in notice.about]
    return bool(reports) and all(report and recipient_key(notice.to) in report.reasons for report in reports)


def _refusal_key(address: str) -> str:
    return f"refused/{digest(recipient_key(address))}"


def _find_failed_source(status: DeliveryStatus) -> str | None:
    return next((source for source, sensor in status.sensors.items() if sensor.state == "failed"), None)
