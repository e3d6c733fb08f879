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
from airflow_delayjobs.desk.model.revisions import delivery_key_from_notice
from airflow_delayjobs.desk.notify.admin_alerts import ALERTS_KEY
from airflow_delayjobs.desk.notify.summary import SUMMARY_KEY
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.report_list.validation import own_task_id

_Deliveries = dict[str, tuple[str, DeliveryRecord]]
"""By key, each with the catalog that it is in now."""


def find_sent_rows(
    access: Access,
    now: datetime,
    day: date | None = None,
    month: date | None = None,
    search: str = "",
    code: str = "",
    catalog: str = "",
) -> list[SentRow]:
    """Those of a run date, which is today by default, or of a month. The earliest comes first.

    A book has addresses, so only those who may read its asset see any of this.
    """
    words, key, rows = Search(search), code and own_task_id(code).casefold(), list[SentRow]()
    with reports.book_readers(access, now, "") as readers:
        for reader in (one for one in readers if access.has_book(one.catalog)):
            days = reports.days_so_far(month, reader.catalog) if month else [day or reader.catalog.today]
            for row in _rows(reader, days, key):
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
    """What the page offers beside a report's sendings."""

    may_see_addresses: bool = False
    asset_id: int | None = None
    subjects: list[RecallTarget] = field(default_factory=list)


def report_details(access: Access, now: datetime, day: date, code: str, catalog: str) -> ReportDetails:
    with reports.book_readers(access, now, "") as readers:
        home = next((reader.catalog for reader in readers if reader.catalog.name == catalog), None)
        if not home:
            return ReportDetails()
        found = ReportDetails(access.has_book(home), home.asset_id)
        known = home.rows.get(own_task_id(code).casefold())
        if not known or home.is_removed or not home.today - CORRECTION_WINDOW <= day <= home.today:
            return found
        found.subjects.append(RecallTarget(known.row.name, "", code, [known.row.setup.dag_id]))
        setups = [one.row.setup for one in home.rows.values()]
        for key in known.row.setup.sources:
            dag_ids = sorted({setup.dag_id for setup in setups if key in setup.sources})
            found.subjects.append(RecallTarget(home.calendar.sources[key].name, key, "", dag_ids))
        return found


def _rows(reader: BookReader, days: Sequence[date], code: str) -> Iterator[SentRow]:
    for day in days:
        deliveries = {key: (home, one) for home, key, one in reader.deliveries(day, code)}
        reader.catalog.prefetch_revisions(day, deliveries)
        for key, (home, delivery) in deliveries.items():
            yield from _of_report(reader, day, key, home, delivery)
        for told in reader.catalog.load_sent_notices(day):
            yield from _of_notice(reader, day, told, deliveries, with_others=not code)
        reader.catalog.evict_day(day)


def _of_report(
    reader: BookReader, day: date, key: str, home: str, delivery: DeliveryRecord
) -> Iterator[SentRow]:
    book = reader.catalog.book
    for number, revision in enumerate(book.revisions(day, key), 1):
        if not revision:  # It cannot be read.
            continue
        for receipt in book.receipts(day, key, number):
            yield SentRow(
                *(receipt.at, receipt.to, delivery.code, "report", number),
                *(receipt.file or None, receipt.sha256 or None),
                why=revision.why,
                note=revision.note or None,
                catalog=home,
                run_date=day,
                due=delivery.due,
                name=delivery.name,
                reader=receipt.name,
                part=receipt.part or None,
            )


def _of_notice(
    reader: BookReader, day: date, told: SentNotice, deliveries: _Deliveries, with_others: bool
) -> Iterator[SentRow]:
    """One row for each report that it named. One about a source, or to an admin, has no code."""
    catalog = reader.catalog
    plain = SentRow(
        told.at, told.to, None, "", None, None, None, None, None, catalog.name, day, None, "", told.name
    )
    for about, kind in told.reports.items():
        key = delivery_key_from_notice(about)
        if key in deliveries:
            home, delivery = deliveries[key]
            number = int(about.split("/")[-2]) if key != about else None
            yield plain._replace(
                code=delivery.code,
                kind=kind,
                revision=number,
                catalog=home,
                due=delivery.due,
                name=delivery.name,
            )
        # A notice that came here with a move is listed under the catalog that sent it.
        elif with_others and not told.catalog and reader.access.has_dag(catalog.desk_id):
            if incidents.is_source_key(about):
                yield plain._replace(kind=kind, name=reader.source_name(code_from_key(code_from_key(about))))
            elif about in (ALERTS_KEY, SUMMARY_KEY):
                yield plain._replace(kind=kind, name=catalog.name)
