"""The book's records about a catalog's archive."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from airflow_delayjobs.common.storage.record import IsoDatetime, Record

FAULT_LIFETIME = timedelta(minutes=30)
"""A fault that has not recurred for this long is over. Whoever waits for the archive retries far sooner."""


@dataclass(frozen=True)
class ArchiveAddress:
    address: str
    conn_id: str | None = None


@dataclass(frozen=True)
class ArchiveState(Record):
    """Where a catalog's files are archived.

    :param addresses: Every archive that the catalog has had, the latest first.
    :param swept_at: When the desk last exported all unarchived days. None if it must do so again now.
    """

    addresses: list[ArchiveAddress] = field(default_factory=list)
    swept_at: IsoDatetime | None = None
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class UnarchivedDay(Record):
    """A mark that a run date may have receipts that the archive lacks."""

    at: IsoDatetime
    version: int = field(default=1, kw_only=True)


@dataclass(frozen=True)
class ArchiveFault(Record):
    """The latest failure to write to the archive.

    :param since: When the outage began. The admins get one alert for each outage.
    """

    error: str
    since: IsoDatetime
    at: IsoDatetime
    version: int = field(default=1, kw_only=True)

    def is_ongoing(self, now: datetime) -> bool:
        return now - self.at < FAULT_LIFETIME
