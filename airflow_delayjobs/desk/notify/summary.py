"""Build the morning summary."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.model.day_records import DeliveryRecord
from airflow_delayjobs.desk.model.limits import ON_TIME_GRACE
from airflow_delayjobs.desk.model.states import CorrectionState, Grade
from airflow_delayjobs.desk.notify.outbox import Outbox
from airflow_delayjobs.desk.planner.notifications import SUMMARY_KEY, SummaryNotification
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.status import sla
from airflow_delayjobs.desk.status.types import StatusEntry
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.daily import SummaryNotice
from airflow_delayjobs.messaging.transport.message import Message


def build_summary_messages(outbox: Outbox, plan: Plan) -> Iterator[Message]:
    if not outbox.day_plan.select(SummaryNotification):
        return
    notice = _SummaryBuilder(outbox, plan).build_notice()
    for recipient in outbox.add_lookup(
        outbox.services.summary_readers(), outbox.services.catalog, [SUMMARY_KEY]
    ):
        if SUMMARY_KEY not in outbox.last_sent.get(recipient, {}):
            yield outbox.build_message(recipient, {SUMMARY_KEY: notice.kind}, notice, SUMMARY_KEY)


class _SummaryBuilder:
    def __init__(self, outbox: Outbox, plan: Plan) -> None:
        self._outbox, self._plan, self._now = outbox, plan, plan.now
        self._day_status, self._language = outbox.day_plan.status, Language(outbox.services.language)
        self._zone = ZoneInfo(outbox.calendar.zone)
        self._counts: Counter[str] = Counter()
        self._sections: dict[str, list[str]] = defaultdict(list)

    def build_notice(self) -> SummaryNotice:
        outbox, counts = self._outbox, self._counts
        records = self._day_status.updated_record(self._now).deliveries
        for key, entry in sorted(self._day_status.deliveries.items(), key=lambda item: item[1].delivery.due):
            if entry.status.state.is_expected:
                self._add_delivery(entry, records[key])
        for day_plan in self._plan.days:
            self._add_corrections(day_plan)
        return SummaryNotice(
            catalog=outbox.services.catalog,
            run_date=outbox.day_plan.day,
            now=self._language.format_time(self._now, self._zone, outbox.day_plan.day),
            due=counts.total() - counts["later"],
            on_time=counts["on_time"],
            under_way=counts["under_way"],
            later=counts["later"],
            sections=self._sections,
            link=outbox.services.link,
            grace_minutes=ON_TIME_GRACE // timedelta(minutes=1),
            language=self._language,
        )

    def _add_delivery(self, entry: StatusEntry, record: DeliveryRecord) -> None:
        (delivery, status), day_status = entry, self._day_status
        sent_at = sla.find_sent_time(self._outbox.book, day_status.day, delivery.key, record)
        result = sla.compute_sla_result(delivery.key, record, sent_at, day_status.incidents, self._now)
        awaited = day_status.sources_holding(entry)
        if status.state.is_open and (
            awaited or result.grade is Grade.LATE or status.reason is Reason.RECALLED
        ):
            reason_text = self._describe_sources("waits", awaited) or self._describe_reason(status.reason)
            section, cause = (
                "held",
                "; ".join(filter(None, [reason_text, *self._describe_announcements(entry)])),
            )
        elif status.state.is_open:
            section, cause = "under_way" if status.state.is_in_progress else "later", ""
        elif result.grade is Grade.LATE:
            cause = self._describe_sources("waited", [result.blamed_source] if result.blamed_source else [])
            minutes = self._language.translate("summary.minutes", result.late_minutes or 0)
            section, cause = "late", f"{minutes}; {cause or self._language.translate('summary.slow')}"
        else:
            blamed = self._describe_sources("lacked", [result.blamed_source] if result.blamed_source else [])
            section = str(result.grade or "on_time")
            cause = "; ".join(filter(None, [self._describe_reason(status.reason), blamed]))
        self._counts[section] += 1
        self._sections[section].append(self._format_line(record, cause, day_status.day))

    def _add_corrections(self, day_plan: DayPlan) -> None:
        """Add a run date's reports that are still wrong, or whose correction ended in the last 24 hours."""
        for record in day_plan.record.deliveries.values():
            correction = record.correction
            if not correction or (
                correction.state.is_outcome and self._now - correction.since > timedelta(days=1)
            ):
                continue
            section = correction.state if correction.state.is_outcome else CorrectionState.WITHDRAWN
            actions = day_plan.status.actions.corrections
            note = next(
                (
                    action.note
                    for action in reversed(actions)
                    if action.at <= correction.acted_at and action.note
                ),
                "",
            )
            remark = (
                self._language.translate(f"correction_remark.{correction.reason}")
                if correction.reason
                else ""
            )
            self._sections[section].append(self._format_line(record, remark or note, self._day_status.day))

    def _describe_sources(self, verb: str, sources: Sequence[str]) -> str:
        if not sources:
            return ""
        names = self._language.format_list([self._source_name(source) for source in sources])
        return self._language.translate(f"summary.{verb}", sources=names)

    def _describe_announcements(self, entry: StatusEntry) -> Iterator[str]:
        for source, eta in self._day_status.announced_etas(entry).items():
            time = self._language.format_time(eta, self._zone, self._day_status.day)
            yield self._language.translate("summary.announced", source=self._source_name(source), time=time)

    def _source_name(self, source: str) -> str:
        specs = self._outbox.calendar.sources
        return specs[source].name if source in specs else source

    def _describe_reason(self, reason: Reason) -> str:
        keys = (f"summary.{reason or Reason.OVERDUE}", f"remark.{reason}")
        return next((self._language.translate(key) for key in keys if self._language.has(key)), "")

    def _format_line(self, record: DeliveryRecord, cause: str, day: date) -> str:
        due = self._language.format_time(record.due, self._zone, day)
        label = self._language.translate("label", report=f"{record.name} [{record.code}]", due=due)
        return f"{label} ({cause})" if cause else label
