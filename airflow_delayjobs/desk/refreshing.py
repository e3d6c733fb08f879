"""The watcher's facts, which it keeps from one look to the next and asks again only where they may change."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from airflow_delayjobs.common import task_sdk
from airflow_delayjobs.desk.facts import RunId
from airflow_delayjobs.desk.live import Key, SdkRunStates
from airflow_delayjobs.notices.lateness import ENDED_STATES
from airflow_delayjobs.waiting.wait import Wait

_LARGE_RUN = 100
"""Tasks. To read the states of more costs far more than to count them."""


@dataclass
class PolledRunStates(SdkRunStates):
    """A ``desk.watcher.RefreshableRunStates``."""

    sees_pauses: bool = False
    _questions: dict[Key, Callable[[], Any]] = field(default_factory=dict)
    _unchanged: set[RunId] = field(default_factory=set)
    _turn: int = 0

    def refresh(self, runs: Collection[RunId]) -> bool:
        moving = set(runs).difference(self._still_waiting(runs))
        before = {run: self.cache.pop((run,)) for run in moving if (run,) in self.cache}
        changed = {run for run, states in before.items() if self.task_states(run) != states}
        self._unchanged = set(runs) - changed

        subjects = {*runs, *(RunId(run.dag_id, "") for run in runs)}
        stale = [key for key in self.cache if key[0] in subjects and self._changes_unseen(key)]
        answers = {key: self.cache.pop(key) for key in stale}
        return bool(changed) or any(self._once(key, self._questions[key]) != answers[key] for key in stale)

    def _still_waiting(self, runs: Collection[RunId]) -> list[RunId]:
        """The large runs that had only waiting to do at the last two looks, unless one of them has moved.

        A look counts the tasks of just one, each in its turn. They mostly wait for the same sources.
        """
        waiting = sorted(run for run in runs if run in self._unchanged and self._is_large_and_waits(run))
        if not waiting:
            return []
        self._turn += 1
        run = waiting[self._turn % len(waiting)]
        count = task_sdk.api().get_ti_count(run.dag_id, run_ids=[run.run_id], states=["deferred", "null"])
        return waiting if count == sum(state not in ENDED_STATES for state in self._known_states(run)) else []

    def _is_large_and_waits(self, run: RunId) -> bool:
        states = self._known_states(run)
        return len(states) > _LARGE_RUN and set(states) - ENDED_STATES - {None} == {"deferred"}

    def _known_states(self, run: RunId) -> list[str | None]:
        return [state for copies in self.cache.get((run,), {}).values() for state in copies]

    def _changes_unseen(self, key: Key) -> bool:
        """Whether a fact can change while the states of its run's tasks do not.

        What a task has published does so only on a worker, or as a settling wait turns late in its trigger.
        """
        subject, *rest = key
        if not rest:  # It is a run's states or, where no run is named, a DAG's count of runs.
            return not subject.run_id
        fact = self.cache[key]
        return "running" in rest[-1] or (isinstance(fact, Wait) and fact.phase == "settling")

    def _once(self, key: Key, ask: Callable[[], Any]) -> Any:
        self._questions[key] = ask
        return super()._once(key, ask)
