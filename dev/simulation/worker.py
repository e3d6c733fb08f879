"""A report's worker in the model of Airflow."""

import operator
from datetime import timedelta
from functools import partial

from airflow_delayjobs.desk.book.book import Book, BookUnreachableError
from airflow_delayjobs.desk.model.run_states import SENDING_STATES, RunId
from dev.simulation.store import CachingBook


class Crash(BaseException):
    """A worker dies."""


class Worker:
    """A ``desk.guard.request.Worker``. Its sleep passes for itself alone.

    :ivar write: Makes each write to the book, given the store's method and its arguments.
    """

    def __init__(self, world, catalog, row, dag_run, task):
        self._world, self._catalog, self._row, self._run = world, catalog, row, dag_run.run
        self._clock, self.write = world.now, operator.call
        self.book, self.run_states = Book(_Flaky(world, world.stores[catalog.name], self)), world.airflow
        self.load_state, self.save_state = task.memory.get, task.memory.__setitem__

    def now(self):
        return max(self._clock, self._world.now)

    def sleep(self, seconds):
        self._clock = self.now() + timedelta(seconds=seconds)

    def other_books(self):
        return other_books(self._world, self._catalog.name, self._world.stores.get)

    def claim_states(self, claim):
        return self.run_states.task_states(RunId(claim.dag_id, claim.run_id)).get(claim.task_id, [])

    def is_sending_elsewhere(self, dag_id, task_id):
        others = (run for run in self.run_states.runs if run != (self._run.dag_id, self._run.run_id))
        states = (self.run_states.task_states(run).get(task_id, []) for run in others if run.dag_id == dag_id)
        return any(SENDING_STATES.intersection(one) for one in states)

    def check_source(self, source):
        is_known = source in self._catalog.sources
        return self._world.ask_once(self._catalog.name, source, self._run.date) if is_known else None

    def readers(self):
        return [] if self._world.is_mailed_by_us(self._row.report) else list(self._row.readers)


def other_books(world, catalog, store_of):
    """Airflow knows a book once its desk has run."""
    return {
        name: CachingBook(store_of(name))
        for name, desk in world.desks.items()
        if name != catalog and desk.has_run
    }


class _Flaky:
    """A store that fails the world's next ``store_failures`` calls."""

    def __init__(self, world, store, worker):
        self._world, self._store, self._worker = world, store, worker

    def __getattr__(self, name):
        if self._world.store_failures:
            self._world.store_failures -= 1
            self._world.store_failed_at.append(self._world.now)
            raise BookUnreachableError("No answer.")
        method = getattr(self._store, name)
        return method if name == "get" else partial(self._worker.write, method)
