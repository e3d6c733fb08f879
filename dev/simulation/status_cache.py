"""Reuse a day status for as long as computing it again must give the same result.

Half of a simulated day's time would go into computing unchanged statuses. A status is a pure function, so
this module records what it reads from the book and the run states, and what it compares the time with.
"""

import operator
import weakref
from collections import defaultdict, deque
from contextlib import contextmanager
from datetime import UTC, datetime, time, timedelta
from functools import partial, partialmethod
from types import SimpleNamespace
from unittest import mock

from airflow_delayjobs.common.time.walltime import to_instant
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.planner import planner
from airflow_delayjobs.desk.status.day import compute_day_status
from airflow_delayjobs.desk.sync import migrate_v0_1

_TICK = timedelta(microseconds=1)


@contextmanager
def cache_day_statuses():
    """Make the desk and its watcher use a new cache, and yield that cache."""
    cache = StatusCache()
    with (
        mock.patch.object(planner, "compute_day_status", cache.get),
        mock.patch.object(migrate_v0_1, "compute_day_status", cache.get),
    ):
        yield cache


class StatusCache:
    """The latest statuses of each run date. There are several, since catalogs share the cache."""

    def __init__(self):
        self._entries = defaultdict(partial(deque, maxlen=3))
        self.hits = self.misses = 0

    def get(self, day, rows, calendar, book, run_states, now):
        for entry in self._entries[day]:
            if (
                entry.since <= now < entry.until
                and entry.arguments == (rows, calendar)
                and _gives_same_results(book, entry.book_reads)
                and _gives_same_results(run_states, entry.state_reads)
            ):
                self.hits += 1
                return entry.status
        self.misses += 1
        entry = _compute(day, rows, calendar, book, run_states, now)
        self._entries[day].appendleft(entry)
        return entry.status


def _gives_same_results(source, reads):
    for (method, arguments), before in reads.items():
        result = getattr(source, method)(*arguments)
        if result is not before and result != before:
            return False
    return True


def _compute(day, rows, calendar, book, run_states, now):
    """Compute a status. If it depends on the exact time, it is valid for this instant only."""
    book, run_states = _RecordingBook(book), _Recorder(run_states)
    entry = SimpleNamespace(
        since=now,
        until=now + timedelta(days=365),
        arguments=(rows, calendar),
        book_reads=book.reads,
        state_reads=run_states.reads,
    )
    clock = _Clock(entry)
    reference = weakref.ref(clock)
    try:
        entry.status = compute_day_status(day, rows, calendar, book, run_states, clock)
        del clock
        if reference() is None:  # Otherwise the status contains the time.
            return entry
    except (TypeError, AttributeError):  # It does more with the time than compare it.
        pass
    entry.status, entry.until = compute_day_status(day, rows, calendar, book, run_states, now), now + _TICK
    return entry


class _Recorder:
    """Forwards method calls, and keeps their results in ``reads``."""

    def __init__(self, source):
        self._source, self.reads = source, {}

    def __getattr__(self, method):
        return partial(self._read, method)

    def _read(self, method, *arguments):
        key = method, arguments
        if key not in self.reads:
            self.reads[key] = getattr(self._source, method)(*arguments)
        return self.reads[key]


class _RecordingBook(Book):
    """Records the two methods through which all others read."""

    def __init__(self, book):
        recorder = _Recorder(book)
        self.reads, self.get, self.is_damaged = recorder.reads, recorder.get, recorder.is_damaged


class _Clock:
    """Stands in for ``now``, and moves ``entry.until`` to when a comparison would have another result."""

    def __init__(self, entry):
        self._entry = entry

    def _compare(self, compare, other):
        if other is self:
            return compare(0, 0)
        if not isinstance(other, datetime):
            return NotImplemented
        now = self._entry.since
        if now <= other:
            self._entry.until = min(self._entry.until, max(other.astimezone(UTC), now + _TICK))
        return compare(now, other)

    __lt__, __le__ = partialmethod(_compare, operator.lt), partialmethod(_compare, operator.le)
    __gt__, __ge__ = partialmethod(_compare, operator.gt), partialmethod(_compare, operator.ge)
    __eq__ = partialmethod(_compare, operator.eq)

    def __sub__(self, moment):
        return _Age(self, moment.astimezone(UTC))

    def astimezone(self, zone):
        """Give the local date, and nothing else."""
        today = self._entry.since.astimezone(zone).date()
        self._entry.until = min(self._entry.until, to_instant(today + timedelta(days=1), time.min, zone))
        return SimpleNamespace(date=lambda: today)


class _Age:
    """Stands in for ``now - moment``."""

    def __init__(self, clock, moment):
        self._clock, self._moment = clock, moment

    def __gt__(self, limit):
        return self._clock > self._moment + limit
