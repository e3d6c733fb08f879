"""The search box of the Reports view.

Reading one catalog's book for the Reports view.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime

from airflow_delayjobs.admin.db.catalogs import Access, StoredCatalog, load_ownership
from airflow_delayjobs.admin.views.rows import DayRow
from airflow_delayjobs.desk.model.admin_actions import Verb
from airflow_delayjobs.desk.model.catalog_records import CatalogOwnership
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.day_records import (
    Correction,
    DayRecord,
    DaySummary,
    DeliveryRecord,
    ReportCounts,
)
from airflow_delayjobs.desk.model.revisions import delivery_key_from_notice
from airflow_delayjobs.desk.model.states import DeliveryState, Grade
from airflow_delayjobs.desk.runtime.log_format import explain_status
from airflow_delayjobs.desk.status import sla
from airflow_delayjobs.desk.status.correction import CorrectionStatus
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.messaging.notices.events import Reason


class Search:
    """Words that must all be found, in any letter case. A word with an @ is matched as an address."""

    def __init__(self, text: str) -> None:
        self._patterns = [re.compile(_pattern(word)) for word in text.casefold().split()]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def matches(self, parts: Iterable[str]) -> bool:
        text = "\n".join(parts).casefold() if self._patterns else ""
        return all(pattern.search(text) for pattern in self._patterns)


def _pattern(word: str) -> str:
    """sales@example.com is not presales@example.com, nor sales@example.com.au."""
    name, at, domain = word.partition("@")
    starts_here = r"(?<![\w.+'-])" if at and name else ""
    ends_here = r"(?![\w.-])" if "." in domain.rstrip(".") else ""
    return starts_here + re.escape(word) + ends_here


@dataclass
class BookReader:
    """A report that has moved is shown under the catalog that it is in now, which is its "home".

    :param catalogs: All of them, by name.
    """

    catalog: StoredCatalog
    catalogs: Mapping[str, StoredCatalog]
    ownership: CatalogOwnership
    access: Access
    search: Search

    def __post_init__(self) -> None:
        self._by_reader = bool(self.search) and self.access.has_book(self.catalog)

    def today(self) -> Iterator[DayRow]:
        """With the reports of earlier days that are still under way."""
        catalog = self.catalog
        for account in catalog.open_day_statuses:
            if account.day < catalog.today and any(
                one.status.state.is_in_progress for one in account.deliveries.values()
            ):
                yield from (row for row in self.day(account.day) if row.state.is_in_progress)
        yield from self.day(catalog.today)

    def day(self, day: date, code: str = "") -> Iterator[DayRow]:
        """A day's deliveries, or those of one report."""
        catalog, account, told = self.catalog, self._account(day), self._told(day)
        record = self._record(day, account, code)
        catalog.prefetch_revisions(day, record.deliveries)
        corrections = catalog.get_corrections(day)
        for key, delivery in record.deliveries.items():
            home = self._home(code_from_key(key), day)
            if home and self._is_found(home, delivery, day, key, told[code_from_key(key)]):
                yield _with_correction(
                    self._row(home, key, record, day, account), corrections.get(key) or delivery.correction
                )
        if (
            day == catalog.today
            and not code
            and not catalog.is_removed
            and self.access.has_dag(catalog.desk_id)
        ):
            yield from self._untimed_rows()
        catalog.evict_day(day)

    def deliveries(self, day: date, code: str = "") -> Iterator[tuple[str, str, DeliveryRecord]]:
        """A day's records, or those of one report, each with its home and its key."""
        for key, delivery in self._record(day, self._account(day), code).deliveries.items():
            if home := self._home(code_from_key(key), day):
                yield home, key, delivery

    def tallies(self, days: Sequence[date]) -> Iterator[tuple[str, str, ReportCounts, bool]]:
        """For each day and report: its home, its code, how it did, and whether the search finds it."""
        for day, summary in self._summaries(days):
            told = self._told(day)
            if self._by_reader:
                sent = [tally.first_sent for tally in summary.reports.values() if tally.first_sent]
                self.catalog.prefetch_revisions(day, sent)
            for code, tally in summary.reports.items():
                if home := self._home(code, day):
                    yield (
                        home,
                        code,
                        tally,
                        self._is_found(home, tally, day, tally.first_sent, told[code], code),
                    )
            self.catalog.evict_day(day)

    def source_name(self, key: str) -> str:
        source = self.catalog.calendar.sources.get(key)
        return source.name if source else key

    def _summaries(self, days: Sequence[date]) -> Iterator[tuple[date, DaySummary]]:
        """The desk's own where it is up to date, and otherwise one made now."""
        catalog = self.catalog
        catalog.prefetch(DaySummary, days)
        for day in days:
            summary = catalog.book.get(DaySummary, day)
            if not summary or not self._is_up_to_date(summary, day):
                record = self._record(day, self._account(day))
                untimed = [key for key, one in record.deliveries.items() if sla.lacks_sending_time(one)]
                catalog.prefetch_revisions(day, untimed)
                summary = sla.summarize_day(day, record, catalog.book, catalog.now)
            yield day, summary

    def _is_up_to_date(self, summary: DaySummary, day: date) -> bool:
        catalog = self.catalog
        if not summary.is_settled or day in catalog.unrecorded_days:
            return False
        catalog.prefetch_revisions(day, summary.unsent)
        return not any(catalog.book.was_sent(day, key) for key in summary.unsent)

    def _account(self, day: date) -> DayStatus | None:
        """The book lags behind the runs until the desk has run, and has nothing of days to come."""
        catalog = self.catalog
        is_live = day in catalog.open_days or (day >= catalog.today and not catalog.is_removed)
        return catalog.get_day_status(day) if is_live else None

    def _record(self, day: date, account: DayStatus | None, code: str = "") -> DayRecord:
        """The day's record as it would be if the desk ran now."""
        catalog = self.catalog
        catalog.prefetch(DayRecord, [day])
        if account:
            record = account.updated_record(catalog.now)
        else:
            record = catalog.book.day_of_report(day, code) if code else catalog.book.day(day)
        deliveries = {key: one for key, one in record.deliveries.items() if code in ("", code_from_key(key))}
        for key, delivery in deliveries.items():
            if catalog.is_removed and not delivery.outcome:
                deliveries[key] = replace(delivery, outcome=DeliveryState.WITHDRAWN, reason=Reason.GONE)
        catalog.prefetch_revisions(
            day, [key for key, one in deliveries.items() if one.outcome and not one.was_sent]
        )
        return sla.with_late_sendings(day, replace(record, deliveries=deliveries), catalog.book)

    def _row(self, home: str, key: str, record: DayRecord, day: date, account: DayStatus | None) -> DayRow:
        catalog, delivery = self.catalog, record.deliveries[key]
        sent = catalog.book.first_complete_revision(day, key)
        sent_at = sent.sent_at if sent else None
        grade, minutes, source = sla.compute_sla_result(key, delivery, sent_at, record.incidents, catalog.now)
        to_blame = self.source_name(source) if source else None

        state, reason = delivery.outcome or DeliveryState.STARTING, delivery.reason.words
        entry = account.deliveries.get(key) if account else None
        if account and entry and not (delivery.was_sent and not entry.status.state.was_sent):
            state, reason = entry.status.state, explain_status(entry, account, catalog.calendar)
        if delivery.outcome is DeliveryState.INCOMPLETE and catalog.book.was_sent_with_data(day, key):
            reason = "it first went without its data"
        elif to_blame and not reason:
            reason = f"it waited for {to_blame}"
        elif grade is Grade.LATE and not reason and self._was_held_by_recall(day, key, delivery, sent_at):
            reason = "it was held by a recall"
        elif grade is Grade.LATE and state.was_sent and not reason:
            reason = "it was slow to start or to make"
        on_time = grade is Grade.ON_TIME if grade else None
        about = (home, delivery.code, delivery.name, day, delivery.due, delivery.promised)
        revisions = len(list(catalog.book.revisions(day, key)))
        return DayRow(*about, state, sent_at, on_time, minutes, reason, to_blame, revisions)

    def _was_held_by_recall(
        self, day: date, key: str, delivery: DeliveryRecord, sent_at: datetime | None
    ) -> bool:
        acts = self.catalog.book.actions().for_day(day).for_report(delivery.lineage(key)).actions
        return any(act.verb is Verb.RECALL and act.at < (sent_at or self.catalog.now) for act in acts)

    def _untimed_rows(self) -> Iterator[DayRow]:
        catalog, why_not = self.catalog.name, Reason.BAD_ROW.words
        for code, name in self.catalog.calendar.untimed.items():
            if self.search.matches([catalog, code, name]):
                yield DayRow(
                    catalog,
                    code,
                    name,
                    self.catalog.today,
                    None,
                    None,
                    DeliveryState.NOT_COMING,
                    None,
                    None,
                    None,
                    why_not,
                    None,
                )

    def _home(self, code: str, day: date) -> str | None:
        """None where another book speaks for the day, and for a report that the user may not see."""
        home = self.ownership.owning_catalog(self.catalog.name, code, day)
        if not home:
            return None
        known = self.catalogs[home].rows.get(code)
        has_dag = known is not None and not known.row.is_bad
        dag_id = known.row.setup.dag_id if known and has_dag else self.catalogs[home].desk_id
        return home if self.access.has_dag(dag_id) else None

    def _is_found(
        self,
        home: str,
        report: DeliveryRecord | ReportCounts,
        day: date,
        key: str,
        told: Iterable[str],
        code: str = "",
    ) -> bool:
        """Its readers are those of its row, those who were told of it, and those who were sent it."""
        text = [home, report.code, report.name]
        if self.search.matches(text):
            return True
        if not self._by_reader:
            return False
        known = self.catalogs[home].rows.get(code or code_from_key(key))
        text += [part for one in (known.row.readers if known else ()) for part in (one.address, one.name)]
        receipts = self.catalog.book.all_receipts(day, key) if key else []
        return self.search.matches([*text, *told, *(part for one in receipts for part in (one.to, one.name))])

    def _told(self, day: date) -> dict[str, list[str]]:
        """By code, the addresses and names that its notices went to."""
        found: dict[str, list[str]] = defaultdict(list)
        if self._by_reader:
            for told in self.catalog.load_sent_notices(day):
                for key in told.reports:
                    found[code_from_key(delivery_key_from_notice(key))] += [told.to, told.name]
        return found


def _with_correction(row: DayRow, correction: CorrectionStatus | Correction | None) -> DayRow:
    if not correction:
        return row
    return row._replace(correction=correction.state, reason=correction.reason.words or row.reason)


def create_book_readers(
    catalogs: Sequence[StoredCatalog], access: Access, search: str = ""
) -> list[BookReader]:
    """One for each of the catalogs, which must include those that are gone."""
    by_name, known, words = {one.name: one for one in catalogs}, load_ownership(catalogs), Search(search)
    return [BookReader(catalog, by_name, known, access, words) for catalog in catalogs]
