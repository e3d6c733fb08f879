"""Build the content of the desk's notices from a day's status. ``messaging.notices`` has their wording."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import date, datetime
from zoneinfo import ZoneInfo

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.book.interfaces import Services
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar
from airflow_delayjobs.desk.model.clock import time_on_run_date
from airflow_delayjobs.desk.model.day_records import ArrivalHistory
from airflow_delayjobs.desk.model.revisions import SourceResult
from airflow_delayjobs.desk.model.states import DeliveryState, SourceEffect
from airflow_delayjobs.desk.planner.plan import DayPlan
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.incidents import failure_key
from airflow_delayjobs.desk.status.loads import Load, LoadCause
from airflow_delayjobs.desk.status.types import StatusEntry
from airflow_delayjobs.desk.sync.duplicate_codes import is_duplicate
from airflow_delayjobs.messaging.notices.events import NoticeKind, PendingNotice, Reason
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.outcomes import DataReadiness, readiness_from_sensors
from airflow_delayjobs.messaging.notices.reader_builder import NoticeReport, ReaderNoticeBuilder
from airflow_delayjobs.messaging.notices.text.correction import ChangeNotice
from airflow_delayjobs.messaging.notices.text.owner import LoadDetails, OwnerNotice
from airflow_delayjobs.messaging.notices.text.reader import Eta, NoticeItem, ReaderNotice
from airflow_delayjobs.readiness.result import Shortfall

_EFFECTS_LISTED_TO_OWNER = {
    NoticeKind.DELAYED: (SourceEffect.HELD,),
    # A report may still be held, since its sensor sees the load only at its next check.
    NoticeKind.READY: (SourceEffect.FREED, SourceEffect.HELD),
    NoticeKind.INCOMPLETE: (SourceEffect.SENT_WITHOUT,),
    NoticeKind.NOT_COMING: (SourceEffect.LOST, SourceEffect.CALLED_OFF, SourceEffect.HELD),
}


def source_due_time(source: str, day_status: DayStatus, zone: str, now: datetime) -> datetime:
    """Pick a due time on the run date for a source's templates: the latest that has passed, or the first."""
    due_times = [delivery.due for delivery, _ in day_status.deliveries_needing(source)]
    due_times = [due for due in due_times if due.astimezone(ZoneInfo(zone)).date() == day_status.day]
    first = min(due_times, default=time_on_run_date("12:00", day_status.day, zone))
    return max((due for due in due_times if due <= now), default=first)


def _format_result(result: SourceResult, language: Language) -> str:
    return result.value or "-" if result.size is None else language.format_number(result.size)


class NoticeBuilder:
    """Builds the notices of one run date, for readers and for the owners of sources."""

    def __init__(
        self, day_plan: DayPlan, calendar: CatalogCalendar, book: Book, services: Services, now: datetime
    ) -> None:
        self._day_status = day_plan.status
        self._loads = day_plan.loads
        self._calendar = calendar
        self._book = book
        self._services = services
        self._now = now
        self._usual_arrivals: dict[str, datetime | None] = {}

    def build_reader_notice(self, notice: PendingNotice) -> ReaderNotice:
        """Build a notice in its first report's language and zone. Each due time is in its report's zone."""
        day_status, entries = self._day_status, self._sorted_entries(notice)
        main = [entry for entry in entries if notice.events[entry.delivery.key].reason is not Reason.AT_RISK]
        first = main[0].delivery.row
        language = Language(first.language or self._services.language)
        items = self._build_items(entries, notice, language, day_status.day)
        reports = [self._describe_report(entry, item) for entry, item in zip(entries, items, strict=True)]
        if notice.kind == NoticeKind.DELAYED:
            holding = {source for entry in main for source in day_status.sources_holding(entry)}
            sources = set(filter(day_status.is_late, holding))
        else:
            sources = {source for entry in main for source in entry.delivery.sources}
        builder = ReaderNoticeBuilder(
            day_status.day,
            self._now,
            ZoneInfo(first.zone),
            language,
            source_names=lambda keys: [self._calendar.sources[key].name for key in keys],
            source_etas=lambda keys: [
                replace(self._build_eta(key, first.zone, language), load=self._select_load_sentence(key))
                for key in sorted(keys)
            ],
            short_sources=[source for source in day_status.incidents if self._shortfall(source)],
        )
        interval = max(
            (wait.interval for entry in main for wait in entry.status.waits.values()), default=None
        )
        return replace(builder.build(notice.kind, reports, sources, interval), contact=self._services.contact)

    def _describe_report(self, entry: StatusEntry, item: NoticeItem) -> NoticeReport:
        row = entry.delivery.row
        awaited = self._late_sources(entry) if item.kind == NoticeKind.DELAYED else ()
        is_upcoming = entry.status.state is DeliveryState.UPCOMING and not row.setup.watched
        deadline = self._source_deadline(awaited, row.zone) if is_upcoming else None
        waits = list(entry.status.waits.values())
        return NoticeReport(item, awaited, waits, is_upcoming=is_upcoming, source_deadline=deadline)

    def _late_sources(self, entry: StatusEntry) -> tuple[str, ...]:
        day_status, effects = self._day_status, (SourceEffect.HELD, SourceEffect.AT_RISK)
        needed = (source for source in entry.delivery.sources if day_status.is_late(source))
        return tuple(sorted(source for source in needed if day_status.effect(source, entry) in effects))

    def _source_deadline(self, sources: Collection[str], zone: str) -> datetime | None:
        """Return the ``until`` time that these sources share, for a report that no sensor waits for yet."""
        clocks = {self._calendar.sources[source].until for source in sources}
        if len(clocks) != 1 or not all(clocks):
            return None
        return time_on_run_date(clocks.pop(), self._day_status.day, zone)

    def build_dated_items(self, notice: PendingNotice, language: Language) -> list[NoticeItem]:
        """Build items whose due times include the date, for a notice that covers several run dates."""
        return self._build_items(self._sorted_entries(notice), notice, language, implied_day=date.min)

    def build_owner_notice(self, source: str, kind: NoticeKind, due: datetime) -> OwnerNotice:
        day_status, zone, language = self._day_status, self._calendar.zone, Language(self._services.language)

        def items(*effects: SourceEffect) -> list[NoticeItem]:
            affected = [delivery for delivery, _ in day_status.deliveries_affected_by(source, *effects)]
            return [
                NoticeItem(
                    delivery.row.name, kind, due=self._format_time(delivery.due, delivery.row.zone, language)
                )
                for delivery in affected
            ]

        waits = filter(
            None, (status.waits.get(source) for _, status in day_status.deliveries_needing(source))
        )
        check_error = self._find_check_error(source) if kind is NoticeKind.NOT_COMING else None
        return OwnerNotice(
            kind=kind,
            source=self._calendar.sources[source].name,
            run_date=day_status.day,
            data_date=self._services.data_date(source, day_status.day),
            since=self._format_time(day_status.incidents[source].since, zone, language),
            now=self._format_time(self._now, zone, language),
            reports=items(*_EFFECTS_LISTED_TO_OWNER[kind]),
            at_risk=items(SourceEffect.AT_RISK),
            unsent=items(SourceEffect.LOST) if kind is NoticeKind.READY else [],
            sent_without=items(SourceEffect.SENT_WITHOUT) if kind is NoticeKind.READY else [],
            waiting_for_other=items(SourceEffect.WAITS_FOR_OTHER),
            called_off=items(SourceEffect.CALLED_OFF) if kind is NoticeKind.INCOMPLETE else [],
            check=self._services.describe_check(source, due),
            result=day_status.incidents[source].answer or check_error or "",
            has_check_failed=check_error is not None,
            shortfall=self._shortfall(source),
            is_accepted=self._is_accepted(source),
            link=self._services.link,
            until=self._format_time(max((wait.gives_up_at for wait in waits), default=None), zone, language),
            etas=[self._build_eta(source, zone, language)] if kind is NoticeKind.DELAYED else [],
            load=self._describe_load(source),
            language=language,
        )

    def build_change_notice(self, source: str, due: datetime) -> ChangeNotice:
        record, language = self._day_status.record, Language(self._services.language)
        change = record.rechecks[source].change
        assert change, "only a recheck that found a change is notified"
        deliveries = sorted(
            (record.deliveries[key] for key in change.deliveries), key=lambda delivery: delivery.due
        )
        return ChangeNotice(
            source=self._calendar.sources[source].name,
            key=source,
            run_date=self._day_status.day,
            then=_format_result(change.then, language),
            now=_format_result(change.now, language),
            is_gone=not change.now.ready and not change.now.size,
            reports=[
                NoticeItem(
                    delivery.name, "", due=self._format_time(delivery.due, self._calendar.zone, language)
                )
                for delivery in deliveries
            ],
            check=self._services.describe_check(source, due),
            link=self._services.link,
            language=language,
        )

    def _find_check_error(self, source: str) -> str | None:
        """Return the error of a sensor whose check failed, "" if it is unknown, or None if none failed."""
        failed = {
            status.run: sensor
            for _, status in self._day_status.deliveries_needing(source)
            if status.run and (sensor := status.sensors.get(source)) and sensor.state == "failed"
        }
        if readiness_from_sensors(list(failed.values())) is not DataReadiness.UNCONFIRMED:
            return None
        return self._services.task_error(next(iter(failed)), self._calendar.sources[source].sensor)

    def _is_accepted(self, source: str) -> bool:
        """Check whether the load that ended an incident has the size that an admin accepted."""
        accepted = self._day_status.actions.accepted_size(source)
        return accepted is not None and self._day_status.incidents[source].size == accepted

    def _shortfall(self, source: str) -> Shortfall | None:
        return self._day_status.incidents[source].short if self._day_status.is_late(source) else None

    def _sorted_entries(self, notice: PendingNotice) -> list[StatusEntry]:
        return sorted(
            (self._day_status.deliveries[key] for key in notice.events), key=lambda entry: entry.delivery.due
        )

    def _build_items(
        self, entries: Iterable[StatusEntry], notice: PendingNotice, language: Language, implied_day: date
    ) -> list[NoticeItem]:
        items = []
        for delivery, status in entries:
            event = notice.events[delivery.key]
            due = language.format_time(delivery.due, ZoneInfo(delivery.row.zone), implied_day)
            # A duplicate is fixed with a new code, and a new row is not sent for a time that has passed.
            has_duplicate_code = event.reason is Reason.BAD_ROW and is_duplicate(delivery.row)
            reason = "duplicate_row" if has_duplicate_code else event.reason
            items.append(
                NoticeItem(delivery.row.name, event.kind, reason, due, status.saved_as, event.after_all)
            )
        return items

    def _build_eta(self, source: str, zone: str, language: Language) -> Eta:
        """Build a source's ETA. An admin's announcement replaces the estimate from past arrivals."""
        name, load = self._calendar.sources[source].name, self._get_late_load(source)
        if announcement := self._day_status.announcements.get(source):
            eta = self._format_time(announcement.eta_after(self._now), zone, language)
            missed = "" if eta else self._format_time(announcement.eta, zone, language)
            return Eta(name, eta=eta, note=announcement.note, missed=missed)
        if load and load.cause.needs_a_person:
            return Eta(name)
        return Eta(name, usually=self._format_time(self._usual_arrival(source), zone, language))

    def _get_late_load(self, source: str) -> Load | None:
        return self._loads.get(source) if self._day_status.is_late(source) else None

    def _describe_load(self, source: str) -> LoadDetails | None:
        if not (load := self._get_late_load(source)):
            return None
        link = self._services.link_to_log(load.run, load.task_id) if load.run else ""
        return LoadDetails(load.cause, load.dag_id, load.task_id, link)

    def _select_load_sentence(self, source: str) -> str:
        """Select the readers' sentence. It says that the owner knows only if the sent log shows that."""
        load = self._get_late_load(source)
        if not load or load.cause is LoadCause.MISSING:  # A wrong id says nothing about the real load.
            return ""
        if load.cause is LoadCause.FAILED:
            key = failure_key(source, self._day_status.incidents[source])
            if any(key in sent.reports for sent in self._book.sent_notices(self._day_status.day)):
                return "failed_owner_notified"
        return load.cause

    def _usual_arrival(self, source: str) -> datetime | None:
        if source not in self._usual_arrivals:
            history = self._book.get(ArrivalHistory, source) or ArrivalHistory()
            expected = history.expected(
                self._day_status.day, self._now.astimezone(ZoneInfo(self._calendar.zone))
            )
            self._usual_arrivals[source] = expected.by if expected else None
        return self._usual_arrivals[source]

    def _format_time(self, time: datetime | None, zone: str, language: Language) -> str:
        return language.format_time(time, ZoneInfo(zone), self._day_status.day)
