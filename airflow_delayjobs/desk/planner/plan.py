"""What the desk's rule gives: what must be said, started and recorded."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from datetime import date, datetime

from airflow_delayjobs.desk.model.day_records import DayRecord
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.status import incidents
from airflow_delayjobs.desk.status.correction import SentDelivery
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.messaging.notices.events import ReportEvent


@dataclass
class DayPlan:
    """What to do about one run date.

    :param record: The day's record brought up to date, to be stored before anything is sent or started.
    :param news: By delivery, what to tell now.
    :param for_all: Those of ``news`` that go to all readers. The others go only to who had heard of them.
    :param owner_news: By source, what to tell its owner.
    :param to_pass_on: The sources whose announcement their readers should get.
    :param to_ask: The sources that the desk should ask itself.
    :param to_start: The deliveries that need a make-up run.
    :param slow: The deliveries whose usual duration the desk should look up.
    :param to_reissue: The deliveries that need a run to go again.
    :param corrections_to_tell: The deliveries of whose correction there is news.
    :param to_recheck: The sources to ask whether their load has changed, and in ``changes`` those that have.
    :param planned_to_tell: The sources of whose planned outage their readers should hear.
    :param is_closed: The day is followed only for its corrections.
    :param is_correcting: One of those is yet to end, or to be told.
    :param is_open: Something is still under way.
    :param may_go_yet: Some report has not gone whole, and someone may still clear its task.
    """

    status: DayStatus
    record: DayRecord
    news: dict[str, ReportEvent] = field(default_factory=dict)
    for_all: set[str] = field(default_factory=set)
    owner_news: dict[str, ReportEvent] = field(default_factory=dict)
    to_pass_on: list[str] = field(default_factory=list)
    to_ask: list[str] = field(default_factory=list)
    to_start: list[ExpectedDelivery] = field(default_factory=list)
    slow: list[ExpectedDelivery] = field(default_factory=list)
    to_reissue: list[SentDelivery] = field(default_factory=list)
    corrections_to_tell: list[str] = field(default_factory=list)
    to_recheck: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    planned_to_tell: list[str] = field(default_factory=list)
    owes_summary: bool = False
    is_closed: bool = False
    is_correcting: bool = False
    is_open: bool = False
    may_go_yet: bool = False

    @property
    def day(self) -> date:
        return self.status.day

    @property
    def has_news(self) -> bool:
        of_reports = self.news or self.corrections_to_tell or self.owes_summary
        return bool(of_reports or self.owner_news or self.to_pass_on or self.changes or self.planned_to_tell)

    def announcement_key(self, source: str) -> str:
        account = self.status
        return incidents.announcement_key(source, account.incidents[source], account.announcements[source])


@dataclass
class Plan:
    """What to do about all open days.

    :param look_again: When the same facts would next give another decision.
    :param work: Why the desk should run now.
    :param alarm: When the desk must run in any case, to see what the watcher cannot.
    :param endings_since: Since when some endings have waited for others.
    :param runs: Those that may change by themselves, so that the watcher must keep reading them.
    :param unfound: The watched deliveries for which the desk should look for another run.
    """

    now: datetime
    next_poll_at: datetime
    days: list[DayPlan] = field(default_factory=list)
    work: list[str] = field(default_factory=list)
    alarm: datetime | None = None
    endings_since: datetime | None = None
    runs: set[RunId] = field(default_factory=set)
    unfound: list[ExpectedDelivery] = field(default_factory=list)

    @property
    def digest(self) -> str:
        """The same for the same work."""
        return hashlib.sha256("\n".join(sorted(self.work)).encode()).hexdigest()[:16] if self.work else ""

    def poll_again_at(self, *moments: datetime | None) -> None:
        """Those that have passed, or are None, change nothing."""
        for moment in moments:
            if moment and self.now < moment < self.next_poll_at:
                self.next_poll_at = moment

    def set_alarm(self, moment: datetime) -> None:
        self.alarm = min(self.alarm or moment, moment)
