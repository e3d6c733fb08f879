"""The book's records that belong to no single run date. See also ``day_records`` and ``revisions``."""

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
    """The desk's own state. It is written last, so a change signals that other records may have changed.

    :param began: When the book was created.
    :param pruned_before: Run dates before this one have been erased.
    :param parsed: The ``ParsedCatalog.since`` that the last desk run saw. A different value means an edit.
    :param handled: A digest of the work that the last run saw and could not do, such as mail during an
        outage.
    :param alarm: When the desk must run even if nothing has changed.
    :param endings_since: Since when outcomes have been waiting to be batched into one notice.
    :param is_erasing: There were more expired days than one run erases.
    :param correcting: The run dates with a correction that has not ended, or whose notices have not been
        sent.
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
        """Accept version 1 as it is. Its extra field, the start of a mail outage, is now kept per notice."""
        return fields


@dataclass(frozen=True)
class CatalogCalendar(Record):
    """The stored part of the ``CatalogSpec``, apart from its rows.

    :param after: The readers' grace period: seconds, or a time on the run date.
    :param dues: The due times, by schedule.
    :param untimed: The names of the bad rows whose times cannot be parsed, by code.
    :param load_days: By source with a ``loaded_by``, the run dates that use an earlier day's load, and that
        day.
    """

    zone: str
    after: float | str
    sources: dict[str, SourceSpec]
    dues: dict[str, DueTimes]
    untimed: dict[str, str] = field(default_factory=dict)
    summary_at: str = ""
    load_days: dict[str, dict[str, IsoDate]] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)

    @property
    def loaded_sources(self) -> dict[str, str]:
        """Return the DAG that loads each source, for the sources that name one."""
        return {key: source.loaded_by for key, source in self.sources.items() if source.loaded_by}

    def load_day(self, source: str, day: date) -> date:
        return self.load_days.get(source, {}).get(str(day), day)


@dataclass(frozen=True)
class RowPage(Record):
    """One page of the tracked reports, by code."""

    rows: dict[str, TrackedReport]
    version: int = field(default=2, kw_only=True)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Upgrade version 1, which had other field names and no slots.

        It expected no delivery of an edited row before the day of the edit, so ``since`` moves to that day.
        """
        rows = {}
        for code, stored in fields["rows"].items():
            report, since = _with_new_names(stored), datetime.fromisoformat(stored["since"])
            if report.get("edit"):
                report["edit"] = _with_new_names(report["edit"])
            if report.get("changed_at"):
                zone = ZoneInfo(report["row"]["zone"])
                day = datetime.fromisoformat(report["changed_at"]).astimezone(zone).date()
                since = max(since, to_instant(day, time.min, zone))
            rows[code] = report | {"since": since.isoformat()}
        return {"rows": rows}


def _with_new_names(report_or_edit: dict[str, Any]) -> dict[str, Any]:
    row = rename_fields(report_or_edit["row"], {"terms": "setup"})
    return rename_fields(report_or_edit, {"standing": "condition"}) | {"row": row}


@dataclass(frozen=True)
class TransferOrigin:
    """A catalog that a report moved from. Its run dates before ``copied_from`` stay in that book.

    :param copied_since: The earlier run dates that were copied anyway, for a correction or because they were
        open.
    """

    catalog: str
    copied_from: IsoDate
    moved_at: IsoDatetime
    copied_since: list[IsoDate] = field(default_factory=list)

    def still_holds(self, day: date) -> bool:
        """Check whether the run date's records are only in the old catalog's book."""
        return day < self.copied_from and day not in self.copied_since


@dataclass(frozen=True)
class Transfers(Record):
    """The history of moved reports and renamed sources, which is needed to read old records.

    :param origins: By code, the earlier catalogs of each report that moved here, oldest first.
    :param former_keys: By source, its earlier keys.
    """

    origins: dict[str, list[TransferOrigin]] = field(default_factory=dict)
    former_keys: dict[str, list[str]] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class ParsedCatalog(Record):
    """The version of the catalog that Airflow's DAGs were built from, and since when.

    :param digest: Empty if the catalog has just changed.
    """

    digest: str
    since: IsoDatetime
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class ManualRuns(Record):
    """The due times of a DAG's recent manual runs, by run id."""

    runs: dict[str, IsoDatetime] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class WatchedRuns(Record):
    """The result of the desk's last search for the runs of a watched DAG, or of a source's load.

    :param looked_at: When it searched.
    :param count: The DAG's total number of runs.
    :param runs: The planned start of each recent run, by run id.
    :param checksums: By hash bucket, a checksum of the run ids that contain no time. Only a bucket whose
        checksum changed can have a new run.
    :param failures: For a load, the DAG's ``failure_count``.
    """

    looked_at: IsoDatetime
    count: int
    runs: dict[str, IsoDatetime] = field(default_factory=dict)
    checksums: dict[str, int] = field(default_factory=dict)
    failures: int = 0
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class AdminAlert:
    """A problem that the admins must fix.

    :param kind: Selects the heading in their notice.
    :param told: The admins who have been notified.
    :param closed: No admin remains to be notified.
    """

    kind: str
    text: str
    since: IsoDatetime
    told: list[str] = field(default_factory=list)
    closed: bool = False


@dataclass(frozen=True)
class AdminAlerts(Record):
    """A catalog's admin alerts.

    :param matters: The alerts, each under a key that is stable for as long as the problem is the same.
    """

    matters: dict[str, AdminAlert] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class DrainingDags(Record):
    """The DAGs that Airflow is draining: it finishes their open runs, starts no more, and then pauses them.

    :param until: When the record expires, unless the watchdog renews it.
    """

    dag_ids: list[str]
    until: IsoDatetime
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class ChangeMark(Record):
    """A signal that makes the watcher read everything again, written after an unexpected change."""

    at: IsoDatetime
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class SharedCheck(Record):
    """A check of a source that one report's task runs on behalf of all.

    :param asker: Identifies the task that runs the check.
    :param ready: None while the check is running.
    :param is_settling: The load is large enough, but has not been unchanged for long enough.
    """

    day: IsoDate
    asker: str
    at: IsoDatetime
    ready: bool | None = None
    value: str = ""
    problem: str = ""
    size: float | None = None
    is_settling: bool = False
    version: int = field(default=1, kw_only=True)

    def with_result(self, result: CheckResult, at: datetime) -> SharedCheck:
        return replace(
            self,
            at=at,
            ready=result.ready,
            value=SourceResult.of(result.ready, result.value, result.size).value,
            problem=result.problem or "",
            size=result.size,
            is_settling=result.settles_at is not None,
        )


class CatalogOwnership:
    """Finds the current catalog of each moved report, from the ``Transfers`` of all catalogs."""

    def __init__(self, transfers: Mapping[str, Transfers]) -> None:
        chains = [
            (owner, code, chain)
            for owner, record in transfers.items()
            for code, chain in record.origins.items()
        ]
        self._latest: dict[tuple[str, str], tuple[str, list[TransferOrigin]]] = {}
        for owner, code, chain in sorted(chains, key=lambda entry: entry[2][-1].moved_at):
            for origin in chain:
                self._latest[origin.catalog, code] = owner, chain

    def owning_catalog(self, catalog: str, code: str, day: date) -> str | None:
        """Return the catalog that owns a report's run date, as it is recorded in ``catalog``'s book.

        Return None if the run date was copied in the transfer, so that another book has the newer record.
        """
        if (catalog, code) not in self._latest:
            return catalog
        owner, chain = self._latest[catalog, code]
        stored_in = next((origin.catalog for origin in chain if origin.still_holds(day)), owner)
        if catalog == stored_in:
            return owner
        left_at = max(origin.moved_at for origin in chain if origin.catalog == catalog)
        # A run date east of Greenwich may be the day after.
        return None if day <= left_at.date() + timedelta(days=1) else catalog
