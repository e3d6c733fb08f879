"""What a catalog says, as plain data."""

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
    """How a row stands in the list."""

    GOOD = "good"
    BAD = "bad"
    """It has a mistake."""
    REMOVED = "removed"


@dataclass(frozen=True)
class ReportSetup:
    """What decides when a report goes.

    :param schedule: Names the DAG's timetable, and changes with its holidays too.
    :param watched: The DAG is someone else's. An empty ``task_id`` then stands for its whole run.
    :param needs: The codes of the reports that must have gone first.
    """

    dag_id: str
    task_id: str
    schedule: str
    sources: list[str]
    watched: bool = False
    needs: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class ReportSpec:
    """One report, as a reading of the list has it.

    :param promised: Empty, or for each of its times the one by which it is promised.
    :param cells: A digest of the row's other cells, which the report's own code may read.
    :param is_bad: It has never been good, so only its name, times and readers are known.
    :param has_details: It is split by reader or saved, so its task has more to say than that it succeeded.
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
        """What decides who is sent what."""
        return [*sorted({reader.key for reader in self.readers}), self.cells]

    def run_date_of(self, moment: datetime) -> date:
        return moment.astimezone(ZoneInfo(self.zone)).date()


@dataclass(frozen=True)
class SourceSpec:
    """One source, as a reading of the catalog has it.

    :param sensor: Its task id, in each DAG that needs it.
    :param escalate_at: Seconds, or a time on the run date. None if it has no owner.
    :param expected_by: The time on the run date from which it is checked, though no report is due.
    :param check: A digest of what it asks, by which it is known again under another key.
    :param until: Its deadline, if that is a time on the run date.
    :param awaited_dag: The DAG whose run it is, if it is one.
    :param recheck: For how many seconds it is still asked after its reports have gone.
    :param needs_size_history: Its ``at_least`` is a share of the usual size.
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


@dataclass(frozen=True)
class CatalogSpec:
    """One reading of the catalog. Rows go by their task id in lower case.

    :param rows: The good rows, and the bad ones whose times can be read.
    :param bad: The names of bad rows by their codes, with the code "" for one that could not be read so far.
    :param after: The readers' grace: seconds, or a time on the run date.
    :param dues: By schedule, for the days that the desk has to account for and some to come.
    :param problems: What is wrong with each bad row, by something that stays the same while it is bad.
    :param unreadable: Why the file cannot be read, if this is the last good list.
    :param declared: The keys of all the catalog's sources, whether or not a row needs them.
    :param holidays_end: The holiday list's name and last day, if it has an end that the catalog outlives.
    """

    rows: dict[str, ReportSpec]
    bad: dict[str, str]
    sources: dict[str, SourceSpec]
    zone: str
    after: float | str
    dues: dict[str, DueTimes]
    digest: str
    problems: dict[str, str] = field(default_factory=dict)
    unreadable: str = ""
    declared: frozenset[str] = frozenset()
    holidays_end: tuple[str, date] | None = None
    summary_at: str = ""


def due_times_on(dues: Mapping[str, DueTimes], setup: ReportSetup, day: date) -> list[datetime]:
    return dues.get(setup.schedule, {}).get(str(day), [])


def delivery_key(code: str, slot: int) -> str:
    """A delivery's name within its run date. Slot 0 is for a run that someone started before the first."""
    return f"{code}/{slot}"


def code_from_key(key: str) -> str:
    return key.rpartition("/")[0]


def split_delivery_key(key: str) -> tuple[str, int]:
    """A delivery's code and slot."""
    code, _, slot = key.rpartition("/")
    return code, int(slot)
