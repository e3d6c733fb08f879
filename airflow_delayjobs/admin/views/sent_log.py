"""Who was sent what: each report and each notice of the catalogs, by recipient."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

from airflow_delayjobs.admin.db.catalogs import Access
from airflow_delayjobs.admin.views import reports
from airflow_delayjobs.admin.views.report_history import BookReader, Search
from airflow_delayjobs.admin.views.rows import SentRow
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.day_records import DeliveryRecord, SentNotice
from airflow_delayjobs.desk.model.limits import CORRECTION_WINDOW
from airflow_delayjobs.desk.model.revisions import delivery_key_from_notice, removed_reader_key
from airflow_delayjobs.desk.notify.admin_alerts import ALERTS_KEY
from airflow_delayjobs.desk.planner.notifications import SUMMARY_KEY
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.report_list.columns.codes import own_task_id

_Deliveries = dict[str, tuple[str, DeliveryRecord]]
"""Delivery records by key, each with the catalog that owns it now."""


def find_sent_rows(
    access: Access,
    now: datetime,
    day: date | None = None,
    month: date | None = None,
    search: str = "",
    code: str = "",
    catalog: str = "",
) -> list[SentRow]:
    """Return what was sent for a run date (today by default) or a month, earliest first.

    A book has addresses, so only users who may read its asset see any of this.
    """
    words, key, rows = Search(search), code and own_task_id(code).casefold(), list[SentRow]()
    with reports.open_book_readers(access, now, "") as readers:
        for reader in (reader for reader in readers if access.has_book(reader.catalog)):
            days = reports.days_so_far(month, reader.catalog) if month else [day or reader.catalog.today]
            for row in _build_rows(reader, days, key):
                text = [row.catalog, row.to, row.reader, row.code or "", row.name, row.kind, row.file or ""]
                if catalog in ("", row.catalog) and words.matches([*text, row.sha256 or ""]):
                    rows.append(row)
    return sorted(rows, key=lambda row: (row.at or now, row.code or "", row.to))


@dataclass
class RecallTarget:
    """What can be recalled: a source, by its key, or one ``report``."""

    name: str
    source: str
    report: str
    dag_ids: list[str]


@dataclass
class ReportDetails:
    """What the page offers next to the list of a report's revisions."""

    may_see_addresses: bool = False
    asset_id: int | None = None
    has_missed_readers: bool = False
    subjects: list[RecallTarget] = field(default_factory=list)


def get_report_details(access: Access, now: datetime, day: date, code: str, catalog: str) -> ReportDetails:
    with reports.open_book_readers(access, now, "") as readers:
        stored = next((reader.catalog for reader in readers if reader.catalog.name == catalog), None)
        if not stored:
            return ReportDetails()
        details = ReportDetails(access.has_book(stored), stored.asset_id)
        tracked = stored.rows.get(own_task_id(code).casefold())
        if not tracked or stored.is_removed or not stored.today - CORRECTION_WINDOW <= day <= stored.today:
            return details
        if day in stored.open_days or day in stored.days_being_corrected:
            missed = stored.get_any_day_status(day).missed_readers
            details.has_missed_readers = own_task_id(code).casefold() in map(code_from_key, missed)
        details.subjects.append(RecallTarget(tracked.row.name, "", code, [tracked.row.setup.dag_id]))
        setups = [other.row.setup for other in stored.rows.values()]
        for key in tracked.row.setup.sources:
            dag_ids = sorted({setup.dag_id for setup in setups if key in setup.sources})
            details.subjects.append(RecallTarget(stored.calendar.sources[key].name, key, "", dag_ids))
        return details


def _build_rows(reader: BookReader, days: Sequence[date], code: str) -> Iterator[SentRow]:
    for day in days:
        deliveries = {
            key: (owning_catalog, record) for owning_catalog, key, record in reader.deliveries(day, code)
        }
        reader.catalog.prefetch_receipts(day, deliveries)
        corrections = reader.catalog.get_corrections(day)
        for key, (owning_catalog, delivery) in deliveries.items():
            correction = corrections.get(key) or delivery.correction
            withdrawn_at = correction.acted_at if correction else None
            yield from _build_report_rows(reader, day, key, owning_catalog, delivery, withdrawn_at)
        for notice in reader.catalog.load_sent_notices(day):
            yield from _build_notice_rows(reader, day, notice, deliveries, with_others=not code)
        reader.catalog.evict_day(day)


def _build_report_rows(
    reader: BookReader,
    day: date,
    key: str,
    owning_catalog: str,
    delivery: DeliveryRecord,
    withdrawn_at: datetime | None,
) -> Iterator[SentRow]:
    book = reader.catalog.book
    for number, revision in enumerate(book.revisions(day, key), 1):
        if not revision:  # It cannot be read.
            continue
        is_withdrawn = withdrawn_at is not None and (
            revision.after_reissue is None or revision.after_reissue < withdrawn_at
        )
        receipts = book.receipts(day, key, number)
        files = [(receipt, *file) for receipt in receipts for file in receipt.files or [("", "")]]
        for receipt, file, sha256 in files:
            yield SentRow(
                *(receipt.at, receipt.to, delivery.code, "report", number),
                *(file or None, sha256 or None),
                why=revision.displayed_why,
                note=revision.note or None,
                catalog=owning_catalog,
                run_date=day,
                due=delivery.due,
                name=delivery.name,
                reader=receipt.name,
                part=receipt.part or None,
                evidence=str(receipt.evidence),
                reason=receipt.reason or None,
                withdrawn=is_withdrawn,
            )


def _build_notice_rows(
    reader: BookReader, day: date, notice: SentNotice, deliveries: _Deliveries, with_others: bool
) -> Iterator[SentRow]:
    """Yield a row for each report that a notice named. A notice about a source or to an admin has no code."""
    catalog = reader.catalog
    template = SentRow(
        notice.at, notice.to, None, "", None, None, None, None, None, catalog.name, day, None, "", notice.name
    )
    for notice_key, kind in notice.reports.items():
        key = delivery_key_from_notice(notice_key)
        if notice_key == removed_reader_key(key):  # It only marks the entry that names the revision.
            continue
        if key in deliveries:
            owning_catalog, delivery = deliveries[key]
            number = int(notice_key.split("/")[-2]) if key != notice_key else None
            yield template._replace(
                code=delivery.code,
                kind=kind,
                revision=number,
                catalog=owning_catalog,
                due=delivery.due,
                name=delivery.name,
            )
        # A notice that was copied here by a transfer is listed under the catalog that sent it.
        elif with_others and not notice.catalog and reader.access.has_dag(catalog.desk_id):
            if incidents.is_source_key(notice_key):
                yield template._replace(
                    kind=kind, name=reader.source_name(code_from_key(code_from_key(notice_key)))
                )
            elif notice_key in (ALERTS_KEY, SUMMARY_KEY):
                yield template._replace(kind=kind, name=catalog.name)
