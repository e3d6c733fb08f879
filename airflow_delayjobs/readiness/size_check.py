"""Whether a load that is there is large enough, and has stopped growing."""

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
    """What a catalog's book says of a day's load: its usual size, and one that an admin has accepted."""

    usual: float | None = None
    accepted: float | None = None


SizeHistory = Callable[[date, date], KnownSizes]
"""Given a run date and its data date. A catalog gives its sensors one."""


@dataclass(frozen=True)
class AtLeast:
    """A sensor's ``at_least``: a ``number``, or a ``share`` of the usual size."""

    number: float = 0
    share: float = 0

    @classmethod
    def parse(cls, value: float | str, in_catalog: bool) -> AtLeast:
        found = _SHARE.fullmatch(value.strip()) if isinstance(value, str) else None
        if found and not in_catalog:
            raise ValueError(
                f"at_least={value!r} needs the sizes of earlier days, which only a catalog keeps. "
                "Give a number, or make it a Source of report_dags."
            )
        if found and 0 < float(found[1]) <= 100:
            return cls(share=float(found[1]) / 100)
        if isinstance(value, int | float) and not isinstance(value, bool) and 1 <= value < math.inf:
            return cls(number=value)
        raise ValueError(
            f"at_least={value!r} must be a number from 1 up, such as 40_000, "
            "or in a catalog a share of the usual size up to 100%, such as '50%'."
        )

    def rule(self, known: KnownSizes, stable_for: float = 0, in_bytes: bool = False) -> SizeRule:
        """While no size is usual, a share lets anything above zero pass."""
        least = self.number or self.share * (known.usual or 0)
        return SizeRule(least, known.usual, known.accepted, stable_for, in_bytes)


@dataclass(frozen=True)
class SizeRule:
    """What one day's answers must show, besides saying that the data is there.

    :param least: None where any size will do.
    :param stable_for: For how many seconds the answer must have stayed the same. Files have their own rule.
    """

    least: float | None = None
    usual: float | None = None
    accepted: float | None = None
    stable_for: float = 0
    in_bytes: bool = False

    def evaluate(self, answer: CheckResult, earlier: Observation | None, now: datetime) -> CheckResult:
        if answer.problem:
            return answer
        if self.stable_for:
            digest = repr(answer.value)
            since = earlier.since if earlier and earlier.digest == digest else now
            answer = replace(answer, seen=Observation(digest, since, now))
        if not answer.is_present or (self.accepted is not None and answer.size == self.accepted):
            return answer
        if short := self._shortfall(answer):
            return replace(answer, ready=False, settles_at=None, short=short)
        settles_at = answer.seen.since + timedelta(seconds=self.stable_for) if answer.seen else now
        if self.stable_for and now < settles_at:
            return replace(answer, ready=False, settles_at=settles_at)
        return answer

    def _shortfall(self, answer: CheckResult) -> Shortfall | None:
        if self.least is None:
            return None
        if answer.size is None:
            raise BrokenCheckError(
                f"at_least judges the query's first cell, and {answer.value!r} is not a number. "
                "Make the query count, as in SELECT COUNT(*)."
            )
        least = self.least if self.accepted is None else min(self.least, self.accepted)
        if answer.size >= least and answer.size > 0:
            return None
        return Shortfall(answer.size, least, self.usual, self.in_bytes)
