"""The result of one check of a source."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from airflow_delayjobs.common.storage.record import IsoDatetime

Failure = Literal["check", "login"]


class BrokenCheckError(Exception):
    """The check itself is wrong. It says nothing about the data, and waiting will not fix it."""


@dataclass(frozen=True)
class Observation:
    """A ``digest`` of the files or the value that a check saw ``at`` some time, unchanged ``since``."""

    digest: str
    since: IsoDatetime
    at: IsoDatetime


@dataclass(frozen=True)
class Shortfall:
    """A load that is present, but smaller than the required minimum, ``least``."""

    size: float
    least: float
    usual: float | None = None
    in_bytes: bool = False

    @property
    def rounded_usual(self) -> float | None:
        """Return the usual size to two significant digits, or None if it is unknown or below the minimum."""
        return float(f"{self.usual:.2g}") if self.usual and self.usual >= self.least else None

    def __str__(self) -> str:
        size = f"{format_number(self.size)}{' bytes' if self.in_bytes else ''}"
        if self.rounded_usual is None:
            return f"{size}, where at least {format_number(self.least)} is needed"
        return f"{size}, where about {format_number(self.rounded_usual)} is usual"


@dataclass(frozen=True)
class CheckResult:
    """The result of one check.

    :param problem: Why the check could not be completed, such as an outage, a lock or a hang.
    :param error: What failed, if the failure may be permanent and is not clearly an outage.
    :param seen: What the next check compares with, to detect changes.
    :param size: The query's first cell if that is a number, or the files' total bytes.
    :param settles_at: When data that is already present counts as ready, if it has not changed by then.
    :param short: Set if the load is too small.
    """

    ready: bool = False
    value: Any = None
    problem: str | None = None
    error: Failure | None = None
    seen: Observation | None = None
    size: float | None = None
    settles_at: datetime | None = None
    short: Shortfall | None = None

    @property
    def is_present(self) -> bool:
        return self.ready or self.settles_at is not None


def format_number(number: float) -> str:
    return f"{number:,.3f}".rstrip("0").rstrip(".")


def format_value(value: object) -> str:
    """Format a check's value for readers who do not know Python."""
    if value is None:
        return "no value"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{name}: {format_value(item)}" for name, item in value.items()) or "nothing"
    if isinstance(value, list | tuple):
        return ", ".join(map(format_value, value)) or "nothing"
    return str(value) or "an empty text"
