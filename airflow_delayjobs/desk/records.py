"""The records of a book that belong to no one day. ``day_records`` and ``revisions`` have the others."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from datetime import date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.stored import Day, Moment, Record, renamed
from airflow_delayjobs.common.walltime import to_instant
from airflow_delayjobs.desk.known_rows import KnownRow
from airflow_delayjobs.desk.plan import Dues, SourcePlan
from airflow_delayjobs.desk.revisions import SourceAnswer
from airflow_delayjobs.waiting.answers import Answer


@dataclass(frozen=True)
class Head(Record):
    """The desk's own state. It is written last, so a change in it says that the rest may have changed.

    :param parsed: The ``Parsed.since`` that the desk's last run saw. Another means an edit of the catalog.
    :param handled: The work that the desk has seen and could not do, such as mail during an outage.
    :param alarm: When the desk must run though nothing has changed.
    :param is_erasing: There were more old days than one run erases.
    :param correcting: The run dates on which some correction is yet to end, or to be told.
    """

    began: Moment
    pruned_before: Day
    ran_at: Moment | None = None
    parsed: Moment | None = None
    handled: str = ""
    alarm: Moment | None = None
    open_days: list[Day] = field(default_factory=list)
    endings_since: Moment | None = None
    is_erasing: bool = False
    correcting: list[Day] = field(default_factory=list)
    version: int = field(default=2, kw_only=True)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Version 1 also had the start of a mail outage, which each notice now counts for itself."""
        return fields


@dataclass(frozen=True)
class Calendar(Record):
    """The part of the plan that is not rows.

    :param untimed: By code, the names of bad rows whose times cannot be read.
    """

    zone: str
    after: float | str
    sources: dict[str, SourcePlan]
    dues: dict[str, Dues]
    untimed: dict[str, str] = field(default_factory=dict)
    summary_at: str = ""
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class RowPage(Record):
    rows: dict[str, KnownRow]
    version: int = field(default=2, kw_only=True)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Version 1 had other names and no slots. An edited row was owed nothing before its edit's day."""
        rows = {}
        for code, stored in fields["rows"].items():
            known, since = _with_new_names(stored), datetime.fromisoformat(stored["since"])
            if known.get("edit"):
                known["edit"] = _with_new_names(known["edit"])
            if known.get("changed_at"):
                zone = ZoneInfo(known["row"]["zone"])
                day = datetime.fromisoformat(known["changed_at"]).astimezone(zone).date()
                since = max(since, to_instant(day, time.min, zone))
            rows[code] = known | {"since": since.isoformat()}
        return {"rows": rows}


def _with_new_names(known_or_edit: dict[str, Any]) -> dict[str, Any]:
    row = renamed(known_or_edit["row"], {"terms": "setup"})
    return renamed(known_or_edit, {"standing": "condition"}) | {"row": row}


@dataclass(frozen=True)
class Origin:
    """A catalog that a report has moved from. Its days before ``copied_from`` are still in that book.

    :param copied_since: Those of them that are copied all the same: to be corrected, or as they were open.
    """

    catalog: str
    copied_from: Day
    moved_at: Moment
    copied_since: list[Day] = field(default_factory=list)

    def keeps(self, day: date) -> bool:
        return day < self.copied_from and day not in self.copied_since


@dataclass(frozen=True)
class Moves(Record):
    """What old records know by another name.

    :param origins: By code, where the reports that have moved here were before, the earliest first.
    :param former_keys: By source, the keys that it had before.
    """

    origins: dict[str, list[Origin]] = field(default_factory=dict)
    former_keys: dict[str, list[str]] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Parsed(Record):
    """The catalog that Airflow's DAGs are made from, and since when. No ``digest``: it has just changed."""

    digest: str
    since: Moment
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class AskedRuns(Record):
    """The due times of a DAG's recent manual runs, by id."""

    runs: dict[str, Moment] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class WatchedRuns(Record):
    """What the desk found at its last look at a watched DAG.

    :param count: Of all its runs.
    :param runs: When each recent one was to start, by id.
    :param checksums: Of all ids that hold no time, in groups. Only a group that has changed has a new run.
    """

    looked_at: Moment
    count: int
    runs: dict[str, Moment] = field(default_factory=dict)
    checksums: dict[str, int] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class Matter:
    """Something that is the admins' to mend.

    :param kind: A heading of their notice.
    :param told: Those of them who have heard of it.
    :param closed: Nobody is left to tell.
    """

    kind: str
    text: str
    since: Moment
    told: list[str] = field(default_factory=list)
    closed: bool = False


@dataclass(frozen=True)
class Matters(Record):
    """Each is known by a key that stays the same for as long as it is the same thing."""

    matters: dict[str, Matter] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class ChangeMark(Record):
    """Tells the watcher to read everything anew, after a change that it had no reason to expect."""

    at: Moment
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class SharedAnswer(Record):
    """A source asked anew by one report, for all. ``ready`` is None while it is being asked."""

    day: Day
    asker: str
    at: Moment
    ready: bool | None = None
    value: str = ""
    problem: str = ""
    size: float | None = None
    is_settling: bool = False
    version: int = field(default=1, kw_only=True)

    def answered(self, answer: Answer, at: datetime) -> SharedAnswer:
        return replace(
            self,
            at=at,
            ready=answer.ready,
            value=SourceAnswer.of(answer.ready, answer.value, answer.size).value,
            problem=answer.problem or "",
            size=answer.size,
            is_settling=answer.settles_at is not None,
        )
