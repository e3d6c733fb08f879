"""Read and search one catalog's book for the Reports view."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from airflow_delayjobs.admin.db.catalogs import Access, StoredCatalog, load_ownership
from airflow_delayjobs.admin.views.late_reports import explain_missed
from airflow_delayjobs.admin.views.rows import DayRow
from airflow_delayjobs.desk.model.admin_actions import ActionKind
from airflow_delayjobs.desk.model.catalog_records import CatalogOwnership
from airflow_delayjobs.desk.model.catalog_spec import RowCondition, code_from_key, due_times_on
from airflow_delayjobs.desk.model.day_records import DayRecord, DaySummary, DeliveryRecord, ReportCounts
from airflow_delayjobs.desk.model.revisions import delivery_key_from_notice
from airflow_delayjobs.desk.model.states import DeliveryState, Grade
from airflow_delayjobs.desk.runtime.log_format import explain_status
from airflow_delayjobs.desk.status import sla
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.messaging.notices.events import Reason
from airflow_delayjobs.messaging.transport.addresses import read_people


class Search:
    """Words that must all be found, in any letter case. A word with an @ is matched as an address.

    Of a pasted recipient such as ``Ann <ann@example.com>;`` only the address counts: a list may lack names.
    """

    def __init__(self, text: str) -> None:
        people, other_entries = read_people(text.casefold().replace("mailto:", ""))
        words = [person.address for person in people] + re.findall(r'[^\s<>"]+', " ".join(other_entries))
        self._patterns = [re.compile(_build_pattern(word)) for word in words]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def matches(self, parts: Iterable[str]) -> bool:
        text = "\n".join(parts).casefold() if self._patterns else ""
        return all(pattern.search(text) for pattern in self._patterns)


def _build_pattern(word: str) -> str:
    """Build a word's regex, so that sales@a.com matches neither presales@a.com nor sales@a.com.au."""
    name, at, domain = word.partition("@")
    starts_here = r"(?<![\w.+'-])" if at and name else ""
    ends_here = r"(?![\w.-])" if "." in domain.rstrip(".") else ""
    return starts_here + re.escape(word) + ends_here


@dataclass
class BookReader:
    """Reads one book as one user. A transferred report is shown under the catalog that owns it now.

    :param catalogs: All catalogs, by name.
    """

    catalog: StoredCatalog
    catalogs: Mapping[str, StoredCatalog]
    ownership: CatalogOwnership
    access: Access
    search: Search

    def __post_init__(self) -> None:
        self._searches_readers = bool(self.search) and self.access.has_book(self.catalog)

    def today(self) -> Iterator[DayRow]:
        """Yield today's deliveries, and those of earlier days that are still in progress."""
        catalog = self.catalog
        for day_status in catalog.open_day_statuses:
            states = (entry.status.state for entry in day_status.deliveries.values())
            if day_status.day < catalog.today and any(state.is_in_progress for state in states):
                yield from (row for row in self.day(day_status.day) if row.state.is_in_progress)
        yield from self.day(catalog.today)

    def day(self, day: date, code: str = "") -> Iterator[DayRow]:
        """Yield a day's deliveries, or those of one report."""
        catalog, day_status, notified = self.catalog, self._get_live_status(day), self._find_notified(day)
        record = self._load_record(day, day_status, code)
        prefetch = catalog.prefetch_receipts if self._searches_readers else catalog.prefetch_revisions
        prefetch(day, record.deliveries)
        corrections = catalog.get_corrections(day)
        for key, delivery in record.deliveries.items():
            owning_catalog = self._find_owning_catalog(code_from_key(key), day)
            if owning_catalog and self._matches_search(
                owning_catalog, delivery, day, key, notified[code_from_key(key)]
            ):
                row = self._build_row(owning_catalog, key, record, day, day_status)
                if correction := corrections.get(key) or delivery.correction:
                    row = row._replace(
                        correction=correction.state, reason=correction.reason.words or row.reason
                    )
                number, _ = catalog.book.last_revision(day, key)
                if not row.state.is_open and (missed := catalog.book.missed(day, key, number)):
                    row = row._replace(
                        reason=explain_missed(row.reason, missed, self.access.has_book(catalog))
                    )
                yield row
        is_all_of_today = day == catalog.today and not code
        if is_all_of_today and not catalog.is_removed and self.access.has_dag(catalog.desk_id):
            yield from self._build_untimed_rows()
        catalog.evict_day(day)

    def deliveries(self, day: date, code: str = "") -> Iterator[tuple[str, str, DeliveryRecord]]:
        """Yield a day's records, or those of one report, each after its owning catalog and its key."""
        for key, delivery in self._load_record(day, self._get_live_status(day), code).deliveries.items():
            if owning_catalog := self._find_owning_catalog(code_from_key(key), day):
                yield owning_catalog, key, delivery

    def iter_counts(self, days: Sequence[date]) -> Iterator[tuple[str, str, ReportCounts, bool]]:
        """Yield, for each day and report, its owning catalog, code and counts, and whether it matches."""
        for day, summary in self._load_summaries(days):
            notified = self._find_notified(day)
            if self._searches_readers:
                sent = [counts.first_sent for counts in summary.reports.values() if counts.first_sent]
                self.catalog.prefetch_receipts(day, sent)
            for code, counts in summary.reports.items():
                if owning_catalog := self._find_owning_catalog(code, day):
                    is_match = self._matches_search(
                        owning_catalog, counts, day, counts.first_sent, notified[code], code
                    )
                    yield owning_catalog, code, counts, is_match
            self.catalog.evict_day(day)

    def iter_upcoming(self, days: Sequence[date]) -> Iterator[tuple[str, date, ReportCounts]]:
        """Yield each matching report that will be due on one of these days: its code, that day, no counts."""
        catalog = self.catalog
        for code, tracked in () if catalog.is_removed else catalog.rows.items():
            row, dues = tracked.row, catalog.calendar.dues
            if tracked.condition is not RowCondition.GOOD:
                continue
            coming = (day for day in days for due in due_times_on(dues, row.setup, day) if due > catalog.now)
            day, counts = next(coming, None), ReportCounts(row.code, row.name)
            is_own = day and self._find_owning_catalog(code, day) == catalog.name
            if day and is_own and self._matches_search(catalog.name, counts, day, "", (), code):
                yield code, day, counts

    def source_name(self, key: str) -> str:
        source = self.catalog.calendar.sources.get(key)
        return source.name if source else key

    def _load_summaries(self, days: Sequence[date]) -> Iterator[tuple[date, DaySummary]]:
        """Yield each day's stored summary if it is up to date, and otherwise compute one."""
        catalog = self.catalog
        catalog.prefetch(DaySummary, days)
        for day in days:
            summary = catalog.book.get(DaySummary, day)
            if not summary or not self._is_up_to_date(summary, day):
                record = self._load_record(day, self._get_live_status(day))
                untimed = [
                    key for key, delivery in record.deliveries.items() if sla.lacks_sending_time(delivery)
                ]
                catalog.prefetch_revisions(day, untimed)
                summary = sla.summarize_day(day, record, catalog.book, catalog.now)
            yield day, summary

    def _is_up_to_date(self, summary: DaySummary, day: date) -> bool:
        catalog = self.catalog
        if not summary.is_settled or day in catalog.unrecorded_days:
            return False
        catalog.prefetch_revisions(day, summary.unsent)
        return not any(catalog.book.was_sent(day, key) for key in summary.unsent)

    def _get_live_status(self, day: date) -> DayStatus | None:
        """Compute the status of an open or future day, for which the book may be behind or empty."""
        catalog = self.catalog
        is_live = day in catalog.open_days or (day >= catalog.today and not catalog.is_removed)
        return catalog.get_day_status(day) if is_live else None

    def _load_record(self, day: date, day_status: DayStatus | None, code: str = "") -> DayRecord:
        """Return the day's record as it would be if the desk ran now."""
        catalog = self.catalog
        catalog.prefetch(DayRecord, [day])
        if day_status:
            record = day_status.updated_record(catalog.now)
        else:
            record = catalog.book.get_day_for_report(day, code) if code else catalog.book.day(day)
        deliveries = {
            key: delivery for key, delivery in record.deliveries.items() if code in ("", code_from_key(key))
        }
        for key, delivery in deliveries.items():
            if catalog.is_removed and not delivery.outcome:
                deliveries[key] = replace(delivery, outcome=DeliveryState.WITHDRAWN, reason=Reason.GONE)
        unsent = [key for key, delivery in deliveries.items() if delivery.outcome and not delivery.was_sent]
        catalog.prefetch_revisions(day, unsent)
        return sla.with_late_sendings(day, replace(record, deliveries=deliveries), catalog.book)

    def _build_row(
        self, owning_catalog: str, key: str, record: DayRecord, day: date, day_status: DayStatus | None
    ) -> DayRow:
        catalog, delivery = self.catalog, record.deliveries[key]
        sent = catalog.book.first_complete_revision(day, key)
        if (
            not sent and delivery.was_sent
        ):  # Before 0.4.0, a bounced address left only an incomplete revision.
            sent = catalog.book.revision(day, key, 1)
        sent_at = sent.sent_at if sent else None
        grade, minutes, source = sla.compute_sla_result(key, delivery, sent_at, record.incidents, catalog.now)
        to_blame = self.source_name(source) if source else None

        state, reason = delivery.outcome or DeliveryState.STARTING, delivery.reason.words
        entry = day_status.deliveries.get(key) if day_status else None
        if day_status and entry and not (delivery.was_sent and not entry.status.state.was_sent):
            state, reason = entry.status.state, explain_status(entry, day_status, catalog.calendar)
        revisions = len(list(catalog.book.revisions(day, key)))
        if revisions > 1 and reason == Reason.NOT_TO_ALL.words:
            reason = ""  # Only those whom the latest revision has missed still matter.
        if delivery.outcome is DeliveryState.INCOMPLETE and catalog.book.was_sent_with_data(day, key):
            reason = "it was first sent without its data"
        elif to_blame and not reason:
            reason = f"it waited for {to_blame}"
        elif grade is Grade.LATE and not reason and self._was_held_by_recall(day, key, delivery, sent_at):
            reason = "it was held by a recall"
        elif grade is Grade.LATE and state.was_sent and not reason:
            reason = "it was slow to start or to make"
        on_time = grade is Grade.ON_TIME if grade else None
        return DayRow(
            catalog=owning_catalog,
            code=delivery.code,
            name=delivery.name,
            run_date=day,
            due=delivery.due,
            promised=delivery.promised,
            state=state,
            sent=sent_at,
            on_time=on_time,
            late_minutes=minutes,
            reason=reason,
            to_blame=to_blame,
            revisions=revisions,
        )

    def _was_held_by_recall(
        self, day: date, key: str, delivery: DeliveryRecord, sent_at: datetime | None
    ) -> bool:
        actions = self.catalog.book.actions().for_day(day).for_report(delivery.lineage(key)).actions
        return any(
            action.verb is ActionKind.RECALL and action.at < (sent_at or self.catalog.now)
            for action in actions
        )

    def _build_untimed_rows(self) -> Iterator[DayRow]:
        catalog = self.catalog
        for code, name in catalog.calendar.untimed.items():
            if self.search.matches([catalog.name, code, name]):
                yield DayRow(
                    catalog=catalog.name,
                    code=code,
                    name=name,
                    run_date=catalog.today,
                    due=None,
                    promised=None,
                    state=DeliveryState.NOT_COMING,
                    reason=Reason.BAD_ROW.words,
                )

    def _find_owning_catalog(self, code: str, day: date) -> str | None:
        """Return the owning catalog. Return None if another book has the day, or the user lacks access."""
        owning_catalog = self.ownership.owning_catalog(self.catalog.name, code, day)
        if not owning_catalog:
            return None
        tracked = self.catalogs[owning_catalog].rows.get(code)
        dag_id = (
            tracked.row.setup.dag_id
            if tracked and not tracked.row.is_bad
            else self.catalogs[owning_catalog].desk_id
        )
        return owning_catalog if self.access.has_dag(dag_id) else None

    def _matches_search(
        self,
        owning_catalog: str,
        report: DeliveryRecord | ReportCounts,
        day: date,
        key: str,
        notified: Iterable[str],
        code: str = "",
    ) -> bool:
        """Match the search against a report and its readers: in its row, its notices and its receipts."""
        text = [owning_catalog, report.code, report.name]
        if self.search.matches(text):
            return True
        if not self._searches_readers:
            return False
        tracked = self.catalogs[owning_catalog].rows.get(code or code_from_key(key))
        for reader in tracked.row.readers if tracked else ():
            text += [reader.address, reader.name]
        for receipt in self.catalog.book.all_receipts(day, key) if key else ():
            text += [receipt.to, receipt.name]
        return self.search.matches([*text, *notified])

    def _find_notified(self, day: date) -> dict[str, list[str]]:
        """Return the addresses and names that each report's notices were sent to, by code."""
        by_code: dict[str, list[str]] = defaultdict(list)
        if self._searches_readers:
            for notice in self.catalog.load_sent_notices(day):
                for key in notice.reports:
                    by_code[code_from_key(delivery_key_from_notice(key))] += [notice.to, notice.name]
        return by_code


def create_book_readers(
    catalogs: Sequence[StoredCatalog], access: Access, search: str = ""
) -> list[BookReader]:
    """Create a reader for each catalog. ``catalogs`` must include the removed ones."""
    by_name = {catalog.name: catalog for catalog in catalogs}
    ownership, words = load_ownership(catalogs), Search(search)
    return [BookReader(catalog, by_name, ownership, access, words) for catalog in catalogs]
