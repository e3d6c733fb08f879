"""A parsed catalog as plain data, and the keys of its deliveries."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from enum import StrEnum
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.storage.record import IsoDatetime
from airflow_delayjobs.messaging.transport.addresses import Person

DueTimes = dict[str, list[IsoDatetime]]
"""A schedule's due times, by run date."""


class RowCondition(StrEnum):
    """Whether a row is valid, invalid or no longer in the list."""

    GOOD = "good"
    BAD = "bad"
    REMOVED = "removed"


@dataclass(frozen=True)
class ReportSetup:
    """The settings that decide when a report is sent.

    :param schedule: Identifies the DAG's timetable, including its holidays.
    :param watched: The DAG is not built by the catalog. An empty ``task_id`` then means the whole run.
    :param needs: The codes of the reports that must be sent first.
    """

    dag_id: str
    task_id: str
    schedule: str
    sources: list[str]
    watched: bool = False
    needs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ReportSpec:
    """One report, as parsed from its row.

    :param by_mail: The report itself arrives by mail, so chats among its readers do not receive it.
    :param promised: The promised time for each of its due times, or empty.
    :param cells: A digest of the row's other cells, which the report's own code may read.
    :param is_bad: The row has never been valid, so only its name, times and readers are known.
    :param has_details: It is a burst or is saved, so its task publishes details beyond its state.
    """

    code: str
    name: str
    setup: ReportSetup
    zone: str
    readers: list[Person] = field(default_factory=list)
    by_mail: bool = False
    promised: list[str] = field(default_factory=list)
    language: str = ""
    cells: str = ""
    is_bad: bool = False
    has_details: bool = False

    @property
    def content(self) -> list[str]:
        """Return the values that decide who is sent what."""
        return [*sorted({reader.key for reader in self.readers}), self.cells]

    def run_date_of(self, timestamp: datetime) -> date:
        return timestamp.astimezone(ZoneInfo(self.zone)).date()


@dataclass(frozen=True)
class SourceSpec:
    """One source, as declared in the catalog.

    :param sensor: Its sensor's task id, in every DAG that needs it.
    :param escalate_at: When its owner is notified: seconds, or a time on the run date. None if it has no
        owner.
    :param expected_by: The time on the run date from which it is checked even if no report is due.
    :param check: A digest of its check, which identifies the source after a rename.
    :param until: Its deadline, if that is a time on the run date.
    :param awaited_dag: The DAG that it waits for, if the source is a DAG run.
    :param recheck: For how many seconds it is still checked after its reports were sent.
    :param needs_size_history: Its ``at_least`` is a share of the usual size.
    :param loaded_by: The DAG that loads it, if the catalog names one.
    :param load_task: The task of that DAG that it waits for, if it waits for only one.
    :param load_starts: The time on the load day from which that DAG's runs count.
    """

    name: str
    sensor: str
    interval: float = 60
    escalate_at: float | str | None = None
    expected_by: str = ""
    check: str = ""
    until: str = ""
    awaited_dag: str = ""
    recheck: float = 0
    needs_size_history: bool = False
    loaded_by: str = ""
    load_task: str = ""
    load_starts: str = "00:00"


@dataclass(frozen=True)
class CatalogSpec:
    """One parse of the catalog. Rows are keyed by their task id in lower case.

    :param rows: The good rows, and the bad rows whose times can be parsed.
    :param bad: The names of the bad rows, by code. A row whose code cannot be read has the code "".
    :param after: The readers' grace period: seconds, or a time on the run date.
    :param due_times: The due times by schedule, for the days that the desk must process and some future days.
    :param problems: The error of each bad row, under a key that is stable while the row is bad.
    :param unreadable: Why the file cannot be read, if this is the last good list.
    :param declared: The keys of all the catalog's sources, whether or not a row needs them.
    :param holidays_end: The holiday list's name and last day, if the list ends before the catalog does.
    """

    rows: dict[str, ReportSpec]
    bad: dict[str, str]
    sources: dict[str, SourceSpec]
    zone: str
    after: float | str
    due_times: dict[str, DueTimes]
    digest: str
    problems: dict[str, str] = field(default_factory=dict)
    unreadable: str = ""
    declared: frozenset[str] = frozenset()
    holidays_end: tuple[str, date] | None = None
    summary_at: str = ""


def due_times_on(due_times: Mapping[str, DueTimes], setup: ReportSetup, day: date) -> list[datetime]:
    return due_times.get(setup.schedule, {}).get(str(day), [])


def delivery_key(code: str, slot: int) -> str:
    """Build a delivery's key within its run date. Slot 0 is a manual run before the first due time."""
    return f"{code}/{slot}"


def code_from_key(key: str) -> str:
    return key.rpartition("/")[0]


def split_delivery_key(key: str) -> tuple[str, int]:
    """Split a delivery's key into its code and slot number."""
    code, _, slot = key.rpartition("/")
    return code, int(slot)
