"""The working and waiting periods of a run. Times are Unix timestamps."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

SAMPLE_SIZE = 30
"""How many of the latest successful runs an estimate is based on."""

Span = tuple[float, float]


@dataclass(slots=True)
class PastRun:
    """An existing DAG run. If it has not started, ``start`` is its due time.

    :param end: When its work ended, which may be before its notices were sent.
    :param waits: When it waited for data, sorted and without overlaps.
    :param earlier_waits: The waits before ``start``, which exist if a clear has reset the start time.
    :param variant: Its value of the parameter that runs are grouped by.
    """

    run_id: str
    state: str
    start: float
    end: float | None
    waits: Sequence[Span] = ()
    variant: str | None = None
    expected_end: float | None = None
    earlier_waits: Sequence[Span] = ()

    @property
    def waited(self) -> float:
        return sum(end - start for start, end in self.waits)


def merge_spans(spans: Iterable[Span], low: float, high: float) -> list[Span]:
    """Merge overlapping spans and clip them to ``low`` and ``high``, so that parallel waits count once."""
    merged: list[Span] = []
    for start, end in sorted(spans):
        start, end = max(start, low), min(end, high)
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        elif start < end:
            merged.append((start, end))
    return merged
