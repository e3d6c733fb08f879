"""The records of a book that belong to no one day. ``day_records`` and ``revisions`` have the others.

Whose history a book's deliveries are, once some reports have moved.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.storage.record import IsoDate, IsoDatetime, Record, rename_fields
from airflow_delayjobs.common.time.walltime import to_instant
from airflow_delayjobs.desk.model.catalog_spec import DueTimes, SourceSpec
from airflow_delayjobs.desk.model.revisions import SourceResult
from airflow_delayjobs.desk.model.tracked_reports import TrackedReport
from airflow_delayjobs.readiness.result import CheckResult


@dataclass(frozen=True)
class Checkpoint(Record):
    """The desk's own state. It is written last, so a change in it says that the rest may have changed.

    :param parsed: The ``Parsed.since`` that the desk's last run saw. Another means an edit of the catalog.
    :param handled: The work that the desk has seen and could not do, such as mail during an outage.
    :param alarm: When the desk must run though nothing has changed.
    :param is_erasing: There were more old days than one run erases.
    :param correcting: The run dates on which some correction is yet to end, or to be told.
    """

    began: IsoDatetime
    pruned_before: IsoDate
    ran_at: IsoDatetime | None = None
    parsed: IsoDatetime | None = None
    handled: str = ""
    alarm: IsoDatetime | None = None
    open_days: list[IsoDate] = field(default_factory=list)
    endings_since: IsoDatetime | None = None
    is_erasing: bool = False
    correcting: list[IsoDate] = field(default_factory=list)
    version: int = field(default=2, kw_only=True)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Version 1 also had the start of a mail outage, which each notice now counts for itself."""
        return fields


@dataclass(frozen=True)
class CatalogCalendar(Record):
    """The part of the plan that is not rows.

    :param untimed: By code, the names of bad rows whose times cannot be read.
    """

    zone: str
    after: float | str
    sources: dict[str, SourceSpec]
    dues: dict[str, DueTimes]
    untimed: dict[str, str] = field(default_factory=dict)
    summary_at: str = ""
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class RowPage(Record):
    rows: dict[str, TrackedReport]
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
    row = rename_fields(known_or_edit["row"], {"terms": "setup"})
    return rename_fields(known_or_edit, {"standing": "condition"}) | {"row": row}


@dataclass(frozen=True)
class TransferOrigin:
    """A catalog that a report has moved from. Its days before ``copied_from`` are still in that book.

    :param copied_since: Those of them that are copied all the same: to be corrected, or as they were open.
    """

    catalog: str
    copied_from: IsoDate
    moved_at: IsoDatetime
    copied_since: list[IsoDate] = field(default_factory=list)

    def keeps(self, day: date) -> bool:
        return day < self.copied_from and day not in self.copied_since


@dataclass(frozen=True)
class Transfers(Record):
    """What old records know by another name.

    :param origins: By code, where the reports that have moved here were before, the earliest first.
    :param former_keys: By source, the keys that it had before.
    """

    origins: dict[str, list[TransferOrigin]] = field(default_factory=dict)
    former_keys: dict[str, list[str]] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class ParsedCatalog(Record):
    """The catalog that Airflow's DAGs are made from, and since when. No ``digest``: it has just changed."""

    digest: str
    since: IsoDatetime
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class ManualRuns(Record):
    """The due times of a DAG's recent manual runs, by id."""

    runs: dict[str, IsoDatetime] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class WatchedRuns(Record):
    """What the desk found at its last look at a watched DAG.

    :param count: Of all its runs.
    :param runs: When each recent one was to start, by id.
    :param checksums: Of all ids that hold no time, in groups. Only a group that has changed has a new run.
    """

    looked_at: IsoDatetime
    count: int
    runs: dict[str, IsoDatetime] = field(default_factory=dict)
    checksums: dict[str, int] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class AdminAlert:
    """Something that is the admins' to mend.

    :param kind: A heading of their notice.
    :param told: Those of them who have heard of it.
    :param closed: Nobody is left to tell.
    """

    kind: str
    text: str
    since: IsoDatetime
    told: list[str] = field(default_factory=list)
    closed: bool = False


@dataclass(frozen=True)
class AdminAlerts(Record):
    """Each is known by a key that stays the same for as long as it is the same thing."""

    matters: dict[str, AdminAlert] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class ChangeMark(Record):
    """Tells the watcher to read everything anew, after a change that it had no reason to expect."""

    at: IsoDatetime
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class SharedCheck(Record):
    """A source asked anew by one report, for all. ``ready`` is None while it is being asked."""

    day: IsoDate
    asker: str
    at: IsoDatetime
    ready: bool | None = None
    value: str = ""
    problem: str = ""
    size: float | None = None
    is_settling: bool = False
    version: int = field(default=1, kw_only=True)

    def with_result(self, answer: CheckResult, at: datetime) -> SharedCheck:
        return replace(
            self,
            at=at,
            ready=answer.ready,
            value=SourceResult.of(answer.ready, answer.value, answer.size).value,
            problem=answer.problem or "",
            size=answer.size,
            is_settling=answer.settles_at is not None,
        )


class CatalogOwnership:
    """Knows where each report that has ever moved is now, from the ``Transfers`` of all catalogs."""

    def __init__(self, moves: Mapping[str, Transfers]) -> None:
        chains = [(home, code, chain) for home, one in moves.items() for code, chain in one.origins.items()]
        self._latest: dict[tuple[str, str], tuple[str, list[TransferOrigin]]] = {}
        for home, code, chain in sorted(chains, key=lambda one: one[2][-1].moved_at):
            for origin in chain:
                self._latest[origin.catalog, code] = home, chain

    def owning_catalog(self, catalog: str, code: str, day: date) -> str | None:
        """The catalog to which a day of a report in ``catalog``'s book belongs.

        None where the day was copied at the move, so that another book has it as it went on.
        """
        if (catalog, code) not in self._latest:
            return catalog
        home, chain = self._latest[catalog, code]
        keeper = next((origin.catalog for origin in chain if origin.keeps(day)), home)
        if catalog == keeper:
            return home
        left_at = max(origin.moved_at for origin in chain if origin.catalog == catalog)
        # A run date east of Greenwich may be the day after.
        return None if day <= left_at.date() + timedelta(days=1) else catalog
