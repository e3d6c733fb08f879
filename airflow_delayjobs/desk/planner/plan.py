"""The planner's result: what the desk must send, start and record."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date, datetime
from typing import NamedTuple, TypeVar

from airflow_delayjobs.desk.model.clock import has_passed
from airflow_delayjobs.desk.model.day_records import DayRecord
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.desk.planner.notifications import Notification
from airflow_delayjobs.desk.planner.work import Work, WorkKind
from airflow_delayjobs.desk.status.day import DayStatus
from airflow_delayjobs.desk.status.expected_deliveries import ExpectedDelivery
from airflow_delayjobs.desk.status.loads import Load

_N = TypeVar("_N", bound=Notification)


class RunRequest(NamedTuple):
    """A run to start. Deliveries with equal requests share a run. A make-up run has no ``reissued_at``."""

    dag_id: str
    due: datetime
    reissued_at: datetime | None = None
    note: str = ""


@dataclass
class DayPlan:
    """What to do about one run date.

    :param record: The day's updated record, to be stored before anything is sent or started.
    :param run_requests: The keys of the deliveries that each new run must send.
    :param to_check: The sources that the desk must check itself, because no sensor waits for them.
    :param to_recheck: The sources to check for a load that changed after its reports were sent.
    :param slow: The deliveries whose usual duration the desk must look up.
    :param loads: By source that is late or still awaited, the state of the DAG that loads it.
    :param is_closed: The day is followed only for its corrections.
    :param is_correcting: A correction is in progress, or its notices are yet to be sent.
    :param is_open: Something else is in progress, or its notices are yet to be sent.
    :param may_be_cleared: A report was not sent in full, and someone may still clear its task.
    """

    status: DayStatus
    record: DayRecord
    notifications: list[Notification] = field(default_factory=list)
    run_requests: dict[RunRequest, list[str]] = field(default_factory=dict)
    to_check: list[str] = field(default_factory=list)
    to_recheck: list[str] = field(default_factory=list)
    slow: list[ExpectedDelivery] = field(default_factory=list)
    loads: dict[str, Load] = field(default_factory=dict)
    is_closed: bool = False
    is_correcting: bool = False
    is_open: bool = False
    may_be_cleared: bool = False

    @property
    def day(self) -> date:
        return self.status.day

    def select(self, notification_type: type[_N]) -> dict[str, _N]:
        """Return the notifications of one type, by the key of their delivery or source."""
        return {item.subject: item for item in self.notifications if isinstance(item, notification_type)}

    def request_run(self, request: RunRequest, key: str) -> None:
        self.run_requests.setdefault(request, []).append(key)


@dataclass
class Plan:
    """What to do about all open days.

    :param next_poll_at: When the same inputs would next give a different plan.
    :param work: Why the desk must run now.
    :param alarm: When the desk must run in any case, to see what the watcher cannot.
    :param batch_started_at: Since when some outcomes have been waiting for others.
    :param runs: The runs whose states may change by themselves, so that the watcher must poll them.
    :param load_dags: The DAGs whose failures the watcher must count, as a report awaits their load.
    :param needs_run_search: The watched deliveries for which the desk must search for another run.
    """

    now: datetime
    next_poll_at: datetime
    days: list[DayPlan] = field(default_factory=list)
    work: list[Work] = field(default_factory=list)
    alarm: datetime | None = None
    batch_started_at: datetime | None = None
    runs: set[RunId] = field(default_factory=set)
    load_dags: set[str] = field(default_factory=set)
    needs_run_search: list[ExpectedDelivery] = field(default_factory=list)

    def add_work(self, kind: WorkKind, subject: str, day: date | None, *details: str | int | date) -> None:
        self.work.append(Work(kind, subject, day, details))

    def poll_again_at(self, *times: datetime | None) -> None:
        """Bring the next poll forward to the earliest of these times that is in the future."""
        for time in times:
            if time and self.now < time < self.next_poll_at:
                self.next_poll_at = time

    def is_due(self, time: datetime | None) -> bool:
        """Check whether a time has been reached. If it is in the future, schedule a poll for it."""
        self.poll_again_at(time)
        return has_passed(time, self.now)

    def set_alarm(self, time: datetime) -> None:
        self.alarm = min(self.alarm or time, time)
