"""The morning summary: when it is owed, and what it says."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.model.day_records import DeliveryRecord
from airflow_delayjobs.desk.model.limits import START_GRACE
from airflow_delayjobs.desk.model.states import CorrectionState, Grade
from airflow_delayjobs.desk.notify.outbox import Outbox
from airflow_delayjobs.desk.planner.plan import DayPlan, Plan
from airflow_delayjobs.desk.status import sla
from airflow_delayjobs.desk.status.types import StatusEntry
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.daily import SummaryNotice
from airflow_delayjobs.messaging.transport.message import Message

SUMMARY_KEY = "/summary"
"""What it is about, in the record of notices."""


def build_summary_messages(post: Outbox, decision: Plan) -> Iterator[Message]:
    if not post.today.owes_summary:
        return
    notice = _Summary(post, decision).notice()
    for who in post.add_lookup(post.services.summary_readers(), post.services.catalog, [SUMMARY_KEY]):
        if SUMMARY_KEY not in post.heard.get(who, {}):
            yield post.build_message(who, {SUMMARY_KEY: notice.kind}, notice, SUMMARY_KEY)


class _Summary:
    def __init__(self, post: Outbox, decision: Plan) -> None:
        self._post, self._decision, self._now = post, decision, decision.now
        self._account, self._language = post.today.status, Language(post.services.language)
        self._zone = ZoneInfo(post.calendar.zone)
        self._counts: Counter[str] = Counter()
        self._sections: dict[str, list[str]] = defaultdict(list)

    def notice(self) -> SummaryNotice:
        post, counts = self._post, self._counts
        records = self._account.updated_record(self._now).deliveries
        for key, entry in sorted(self._account.deliveries.items(), key=lambda one: one[1].delivery.due):
            if entry.status.state.is_expected:
                self._add_delivery(entry, records[key])
        for today in self._decision.days:
            self._add_corrections(today)
        return SummaryNotice(
            catalog=post.services.catalog,
            run_date=post.today.day,
            now=self._language.format_time(self._now, self._zone, post.today.day),
            due=counts.total() - counts["later"],
            on_time=counts["on_time"],
            under_way=counts["under_way"],
            later=counts["later"],
            sections=self._sections,
            link=post.services.link,
            grace_minutes=START_GRACE // timedelta(minutes=1),
            language=self._language,
        )

    def _add_delivery(self, entry: StatusEntry, record: DeliveryRecord) -> None:
        (owed, status), account = entry, self._account
        went_at = sla.find_sent_time(self._post.book, account.day, owed.key, record)
        result = sla.compute_sla_result(owed.key, record, went_at, account.incidents, self._now)
        awaited = account.sources_holding(entry)
        if status.state.is_open and (
            awaited or result.grade is Grade.LATE or status.reason is Reason.RECALLED
        ):
            why = self._for_sources("waits", awaited) or self._remark(status.reason)
            section, cause = "held", "; ".join(filter(None, [why, *self._announced(entry)]))
        elif status.state.is_open:
            section, cause = "under_way" if status.state.is_in_progress else "later", ""
        elif result.grade is Grade.LATE:
            cause = self._for_sources("waited", [result.to_blame] if result.to_blame else [])
            minutes = self._language.translate("summary.minutes", result.late_minutes or 0)
            section, cause = "late", f"{minutes}; {cause or self._language.translate('summary.slow')}"
        else:
            blamed = self._for_sources("lacked", [result.to_blame] if result.to_blame else [])
            section, cause = (
                str(result.grade or "on_time"),
                "; ".join(filter(None, [self._remark(status.reason), blamed])),
            )
        self._counts[section] += 1
        self._sections[section].append(self._line(record, cause, account.day))

    def _add_corrections(self, today: DayPlan) -> None:
        """Those of any run date, if they are still wrong or have been corrected since the last summary."""
        for record in today.record.deliveries.values():
            correction = record.correction
            if not correction or (
                correction.state.is_outcome and self._now - correction.since > timedelta(days=1)
            ):
                continue
            section = correction.state if correction.state.is_outcome else CorrectionState.WITHDRAWN
            acts = today.status.acts.corrections
            note = next(
                (act.note for act in reversed(acts) if act.at <= correction.acted_at and act.note), ""
            )
            why_not = (
                self._language.translate(f"correction_remark.{correction.reason}")
                if correction.reason
                else ""
            )
            self._sections[section].append(self._line(record, why_not or note, self._account.day))

    def _for_sources(self, verb: str, sources: Sequence[str]) -> str:
        names = [self._name_of(source) for source in sources]
        return (
            self._language.translate(f"summary.{verb}", sources=self._language.format_list(names))
            if names
            else ""
        )

    def _announced(self, entry: StatusEntry) -> Iterator[str]:
        for source, eta in self._account.announced_etas(entry).items():
            time = self._language.format_time(eta, self._zone, self._account.day)
            yield self._language.translate("summary.announced", source=self._name_of(source), time=time)

    def _name_of(self, source: str) -> str:
        known = self._post.calendar.sources
        return known[source].name if source in known else source

    def _remark(self, reason: Reason) -> str:
        keys = (f"summary.{reason or Reason.OVERDUE}", f"remark.{reason}")
        return next((self._language.translate(key) for key in keys if self._language.has(key)), "")

    def _line(self, record: DeliveryRecord, cause: str, day: date) -> str:
        due = self._language.format_time(record.due, self._zone, day)
        label = self._language.translate("label", report=f"{record.name} [{record.code}]", due=due)
        return f"{label} ({cause})" if cause else label
