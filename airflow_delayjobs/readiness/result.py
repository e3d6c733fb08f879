"""What one check of a source saw."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from airflow_delayjobs.common.storage.record import IsoDatetime

Failure = Literal["check", "login"]


class BrokenCheckError(Exception):
    """The check itself is wrong, so it says nothing about the data, and waiting will not mend it."""


@dataclass(frozen=True)
class Observation:
    """What a look ``at`` some time found: a digest of the files or the count, and ``since`` when so."""

    digest: str
    since: IsoDatetime
    at: IsoDatetime


@dataclass(frozen=True)
class Shortfall:
    """A load that is there, and smaller than the ``least`` that will do."""

    size: float
    least: float
    usual: float | None = None
    in_bytes: bool = False

    @property
    def about_usual(self) -> float | None:
        """Rounded to two digits, as it is only an estimate. None where it says nothing of this load."""
        return float(f"{self.usual:.2g}") if self.usual and self.usual >= self.least else None

    def __str__(self) -> str:
        size = f"{format_number(self.size)}{' bytes' if self.in_bytes else ''}"
        if self.about_usual is None:
            return f"{size}, where at least {format_number(self.least)} is needed"
        return f"{size}, where about {format_number(self.about_usual)} is usual"


@dataclass(frozen=True)
class CheckResult:
    """What one check saw.

    :param problem: Why there was no answer: an outage, a lock, a hang.
    :param error: What failed, where that may as well be a lasting fault as an outage.
    :param size: The query's first cell if that is a number, or the files' bytes.
    :param settles_at: The data is there, and counts as ready if it is still the same by then.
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
    """What a check saw, for someone who does not read Python."""
    if value is None:
        return "no value"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dict):
        return ", ".join(f"{name}: {format_value(one)}" for name, one in value.items()) or "nothing"
    if isinstance(value, list | tuple):
        return ", ".join(map(format_value, value)) or "nothing"
    return str(value) or "an empty text"
