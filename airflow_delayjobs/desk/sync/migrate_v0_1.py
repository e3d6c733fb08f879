"""Import into a new book the notices that runs sent under 0.1.0, when they had their own mail tasks."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, Checkpoint
from airflow_delayjobs.desk.model.day_records import Incident, SentNotice
from airflow_delayjobs.desk.model.run_states import RunId, RunStates
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.desk.status.day import DayStatus, compute_day_status
from airflow_delayjobs.desk.status.open_days import find_open_days
from airflow_delayjobs.messaging.transport.message import message_id

UPGRADE_WINDOW = timedelta(days=2)
"""How long a new book searches for runs that started under 0.1.0, which have their own mail tasks."""

_MAIL_TASK_PREFIXES = ("delay__", "owner_delay__", "ending__", "owner_ending__")
"""The prefixes of those tasks' ids, in the order in which the tasks sent their mail."""


def import_earlier_runs(book: Book, run_states: RunStates, deployment: str, now: datetime) -> None:
    checkpoint, calendar, rows = book.get(Checkpoint), book.get(CatalogCalendar), book.rows()
    if not checkpoint or not calendar or now - checkpoint.began > UPGRADE_WINDOW:
        return
    for day in find_open_days(checkpoint, calendar, book, rows, now):
        day_status = compute_day_status(day, rows, calendar, book, run_states, now)
        migration = _DayMigration(day_status, calendar, book, run_states, deployment, now)
        if not checkpoint.ran_at:
            migration.mark_outcomes_notified()
        for run, keys in migration.find_earlier_runs(checkpoint.began).items():
            migration.copy_notices(run, keys)
        if migration.record != day_status.record:
            book.put(migration.record, day)


@dataclass
class _DayMigration:
    """The migration of one run date. ``record`` is the day's record with the changes so far."""

    day_status: DayStatus
    calendar: CatalogCalendar
    book: Book
    run_states: RunStates
    deployment: str
    now: datetime

    def __post_init__(self) -> None:
        old = self.day_status.record
        self.record = replace(
            old, deliveries=dict(old.deliveries), incidents=dict(old.incidents), adopted=list(old.adopted)
        )

    def mark_outcomes_notified(self) -> None:
        """Mark bad outcomes as notified by the run's own tasks. ``copy_notices`` may undo this."""
        for key, (delivery, status) in self.day_status.deliveries.items():
            info = status.state.info
            if info.notifies_all and not delivery.record and any(map(self._find_mail_tasks, delivery.runs)):
                self.record.deliveries[key] = replace(delivery.new_record(), last_news=str(info.outcome))

    def find_earlier_runs(self, began: datetime) -> dict[RunId, dict[str, str]]:
        """Return the runs that are not migrated yet, each with its delivery keys by task id."""
        runs: dict[RunId, dict[str, str]] = defaultdict(dict)
        for key, (delivery, _) in self.day_status.deliveries.items():
            for run, setup in delivery.runs.items():
                if delivery.due < began and "/".join(run) not in self.record.adopted:
                    runs[run][setup.task_id] = key
        return runs

    def copy_notices(self, run: RunId, keys: dict[str, str]) -> None:
        tasks = self._find_mail_tasks(run)
        if tasks:
            self.record.adopted.append("/".join(run))
        for task in tasks:
            source, notices = self._find_source(task), self.run_states.notices(run, task)
            names = {"": incidents.incident_key(source, None)} if source else keys
            for recipient, sent in notices.told.items() if notices else ():
                reports = {names[name]: kind for name, kind in sent.reports.items() if name in names}
                notice_id = message_id(self.deployment, *run, task, recipient, "delayed", [])
                self.book.add_sent_notices(
                    self.day_status.day, SentNotice(sent.to, sent.name, reports, id=notice_id)
                )
                if source:
                    self._mark_owner_awaiting_outcome(source, run)
                for key in reports.keys() & self.day_status.deliveries.keys():
                    self._mark_readers_awaiting_outcome(key)

    def _mark_owner_awaiting_outcome(self, source: str, run: RunId) -> None:
        wait = self.run_states.wait(run, self.calendar.sources[source].sensor)
        incident = self.record.incidents.get(source) or Incident(wait.started_at if wait else self.now)
        self.record.incidents[source] = replace(incident, was_mentioned=True)

    def _mark_readers_awaiting_outcome(self, key: str) -> None:
        delivery = self.record.deliveries.get(key) or self.day_status.deliveries[key].delivery.new_record()
        self.record.deliveries[key] = replace(delivery, was_mentioned=True, last_news="")

    def _find_source(self, task: str) -> str | None:
        """Return the source whose owner a mail task wrote to, or None for a task that wrote to readers."""
        if not task.startswith("owner_"):
            return None
        sensor = "wait__" + task.partition("__")[2]
        return next((key for key, source in self.calendar.sources.items() if source.sensor == sensor), None)

    def _find_mail_tasks(self, run: RunId) -> list[str]:
        return [
            task
            for prefix in _MAIL_TASK_PREFIXES
            for task in self.run_states.task_states(run)
            if task.startswith(prefix)
        ]
