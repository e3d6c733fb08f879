"""Check whether a load is large enough, and has stopped growing."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import NamedTuple

from airflow_delayjobs.readiness.result import BrokenCheckError, CheckResult, Observation, Shortfall

_SHARE = re.compile(r"(\d+(?:\.\d+)?) ?%")


class KnownSizes(NamedTuple):
    """From a catalog's book: a day's usual load size, and the size that an admin has accepted."""

    usual: float | None = None
    accepted: float | None = None


SizeHistory = Callable[[date, date], KnownSizes]
"""Looks up the sizes for a run date and its data date. A catalog passes one to its sensors."""


@dataclass(frozen=True)
class AtLeast:
    """A sensor's ``at_least``: a ``number``, or a ``share`` of the usual size."""

    number: float = 0
    share: float = 0

    @classmethod
    def parse(cls, value: float | str, in_catalog: bool) -> AtLeast:
        match = _SHARE.fullmatch(value.strip()) if isinstance(value, str) else None
        if match and not in_catalog:
            raise ValueError(
                f"at_least={value!r} needs the sizes of earlier days, which only a catalog keeps. "
                "Give a number, or make it a Source of report_dags."
            )
        if match and 0 < float(match[1]) <= 100:
            return cls(share=float(match[1]) / 100)
        if isinstance(value, int | float) and not isinstance(value, bool) and 1 <= value < math.inf:
            return cls(number=value)
        raise ValueError(
            f"at_least={value!r} must be a number from 1 up with no quotes, such as 40_000, "
            "or in a catalog a share of the usual size up to 100%, such as '50%'."
        )

    def rule(self, known: KnownSizes, stable_for: float = 0, in_bytes: bool = False) -> SizeRule:
        """Build the rule for one day. If no usual size is known, a share accepts any size above zero."""
        least = self.number or self.share * (known.usual or 0)
        return SizeRule(least, known.usual, known.accepted, stable_for, in_bytes)


@dataclass(frozen=True)
class SizeRule:
    """The size and stability that one day's check results must show to count as ready.

    :param least: The minimum size, or None for any size.
    :param stable_for: How many seconds the value must stay the same. Files have their own rule.
    """

    least: float | None = None
    usual: float | None = None
    accepted: float | None = None
    stable_for: float = 0
    in_bytes: bool = False

    def evaluate(self, result: CheckResult, earlier: Observation | None, now: datetime) -> CheckResult:
        if result.problem:
            return result
        if self.stable_for:
            digest = repr(result.value)
            since = earlier.since if earlier and earlier.digest == digest else now
            result = replace(result, seen=Observation(digest, since, now))
        if not result.is_present or (self.accepted is not None and result.size == self.accepted):
            return result
        if short := self._shortfall(result):
            return replace(result, ready=False, settles_at=None, short=short)
        settles_at = result.seen.since + timedelta(seconds=self.stable_for) if result.seen else now
        if self.stable_for and now < settles_at:
            return replace(result, ready=False, settles_at=settles_at)
        return result

    def _shortfall(self, result: CheckResult) -> Shortfall | None:
        if self.least is None:
            return None
        if result.size is None:
            raise BrokenCheckError(
                f"at_least applies to the query's first cell, and {result.value!r} is not a number. "
                "Make the query count, as in SELECT COUNT(*)."
            )
        least = self.least if self.accepted is None else min(self.least, self.accepted)
        if result.size >= least and result.size > 0:
            return None
        return Shortfall(result.size, least, self.usual, self.in_bytes)
