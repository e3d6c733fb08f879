"""Bring into a new book what a catalog's runs did under 0.1.0, when they had mail tasks of their own."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, Checkpoint
from airflow_delayjobs.desk.model.day_records import Incident, SentNotice
from airflow_delayjobs.desk.model.limits import UPGRADE_WINDOW
from airflow_delayjobs.desk.model.run_states import RunId, RunStates
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.desk.status.day import DayStatus, compute_day_status, find_open_days
from airflow_delayjobs.messaging.transport.message import message_id

_MAIL_TASKS = ("delay__", "owner_delay__", "ending__", "owner_ending__")
"""How their ids start, in the order in which they wrote."""


def adopt_earlier_runs(book: Book, facts: RunStates, deployment: str, now: datetime) -> None:
    head, calendar, rows = book.get(Checkpoint), book.get(CatalogCalendar), book.rows()
    if not head or not calendar or now - head.began > UPGRADE_WINDOW:
        return
    for day in find_open_days(head, calendar, book, rows, now):
        account = compute_day_status(day, rows, calendar, book, facts, now)
        adoption = _Adoption(account, calendar, book, facts, deployment, now)
        if not head.ran_at:
            adoption.accept_endings()
        for run, keys in adoption.runs_from_before(head.began).items():
            adoption.copy_notices(run, keys)
        if adoption.record != account.record:
            book.put(adoption.record, day)


@dataclass
class _Adoption:
    """One run date's part of it. ``record`` is the day's record so far."""

    account: DayStatus
    calendar: CatalogCalendar
    book: Book
    facts: RunStates
    deployment: str
    now: datetime

    def __post_init__(self) -> None:
        old = self.account.record
        self.record = replace(
            old, deliveries=dict(old.deliveries), incidents=dict(old.incidents), adopted=list(old.adopted)
        )

    def accept_endings(self) -> None:
        """A run's own tasks have told of a bad ending, so it is no news unless someone is still waiting."""
        for key, (owed, status) in self.account.deliveries.items():
            meaning = status.state.info
            if meaning.notifies_all and not owed.record and any(map(self._mail_tasks, owed.runs)):
                self.record.deliveries[key] = replace(owed.new_record(), last_news=str(meaning.outcome))

    def runs_from_before(self, began: datetime) -> dict[RunId, dict[str, str]]:
        """Those not adopted yet, each with its deliveries' keys by their task ids."""
        found: dict[RunId, dict[str, str]] = defaultdict(dict)
        for key, (owed, _) in self.account.deliveries.items():
            for run, setup in owed.runs.items():
                if owed.due < began and "/".join(run) not in self.record.adopted:
                    found[run][setup.task_id] = key
        return found

    def copy_notices(self, run: RunId, keys: dict[str, str]) -> None:
        tasks = self._mail_tasks(run)
        if tasks:
            self.record.adopted.append("/".join(run))
        for task in tasks:
            source, notices = self._source_of(task), self.facts.notices(run, task)
            names = {"": incidents.incident_key(source, None)} if source else keys
            for who, sent in notices.told.items() if notices else ():
                reports = {names[name]: kind for name, kind in sent.reports.items() if name in names}
                id = message_id(self.deployment, *run, task, who, "delayed", [])
                self.book.add_sent_notices(self.account.day, SentNotice(sent.to, sent.name, reports, id=id))
                if source:
                    self._owe_owner_an_ending(source, run)
                for key in reports.keys() & self.account.deliveries.keys():
                    self._owe_readers_an_ending(key)

    def _owe_owner_an_ending(self, source: str, run: RunId) -> None:
        wait = self.facts.wait(run, self.calendar.sources[source].sensor)
        incident = self.record.incidents.get(source) or Incident(wait.started_at if wait else self.now)
        self.record.incidents[source] = replace(incident, was_mentioned=True)

    def _owe_readers_an_ending(self, key: str) -> None:
        delivery = self.record.deliveries.get(key) or self.account.deliveries[key].delivery.new_record()
        self.record.deliveries[key] = replace(delivery, was_mentioned=True, last_news="")

    def _source_of(self, task: str) -> str | None:
        """The source whose owner a mail task wrote to. None for a task that wrote to readers."""
        if not task.startswith("owner_"):
            return None
        sensor = "wait__" + task.partition("__")[2]
        return next((key for key, source in self.calendar.sources.items() if source.sensor == sensor), None)

    def _mail_tasks(self, run: RunId) -> list[str]:
        return [
            task for start in _MAIL_TASKS for task in self.facts.task_states(run) if task.startswith(start)
        ]
