"""The interface for everything that a desk run does, besides reading run states and writing the book."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import NamedTuple, Protocol

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_spec import DueTimes, ReportSpec
from airflow_delayjobs.desk.model.day_records import PlannedRun
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.messaging.notices.render import Notice
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.channels import Channel
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.send_loop import SendResult
from airflow_delayjobs.messaging.transport.smtp import SendError
from airflow_delayjobs.readiness.result import CheckResult

RecipientLookup = tuple[list[Person], Mapping[str, SendError]]
"""The people who were found, and the error of each entry that could not be resolved."""


class DatedRun(NamedTuple):
    run_id: str
    logical_date: datetime
    starts_at: datetime


class Services(Protocol):
    """What one catalog's desk needs from Airflow and from its catalog.

    :param deployment: Distinguishes this Airflow's notices from those of any other.
    :param link: The URL of the Delays page.
    :param contact: The contact that notices give to readers.
    :param language: The language for owners, and for rows that name none.
    :param channels: Every chat and notifier that the catalog has now, the named ones first.
    """

    deployment: str
    catalog: str
    link: str
    contact: str
    language: str
    channels: Sequence[Channel]

    def now(self) -> datetime: ...

    def due_times(self, first: date, last: date) -> dict[str, DueTimes]:
        """Return the catalog's due times on these run dates, by schedule."""

    def other_books(self) -> Mapping[str, Book]:
        """Return the other catalogs' books by name, including those of removed catalogs."""

    def is_gone(self, catalog: str) -> bool:
        """Check whether another catalog's desk DAG was removed from its file, or the file fails to import."""

    def is_paused(self, catalog: str) -> bool:
        """Check whether another catalog's desk DAG is paused."""

    def erase_catalog(self, catalog: str) -> None:
        """Erase all that is left of another catalog."""

    def run_before(self, dag_id: str, before: datetime) -> DatedRun | None:
        """Return the latest run whose logical date is before the given time."""

    def run_ids(self, dag_id: str, task_ids: Collection[str]) -> Collection[str]:
        """Return the ids of the DAG's runs that have one of these tasks. "" means any task."""

    def task_error(self, run: RunId, task_id: str) -> str: ...

    def link_to_log(self, run: RunId, task_id: str) -> str: ...

    def admins(self) -> RecipientLookup: ...

    def summary_readers(self) -> RecipientLookup: ...

    def start_run(self, planned: PlannedRun, logical_date: datetime, rows: list[ReportSpec]) -> bool:
        """Start a make-up or reissue run, and return whether it exists now."""

    def run_times(self, run: RunId, task_id: str) -> tuple[datetime, datetime | None] | None:
        """Return when a watched run was due to start, and when it or its task ended."""

    def check_source(self, source: str, due: datetime) -> CheckResult: ...

    def describe_check(self, source: str, due: datetime) -> str: ...

    def data_date(self, source: str, day: date) -> date: ...

    def load_day(self, source: str, day: date) -> date: ...

    def readers(self, row: ReportSpec, due: datetime) -> RecipientLookup: ...

    def owners(self, source: str, due: datetime) -> RecipientLookup: ...

    def build_message(self, to: Person, notice: Notice, id: str, thread: str | None) -> Message: ...

    def send(self, messages: Iterable[Message], record: Callable[[Message], None]) -> SendResult: ...
