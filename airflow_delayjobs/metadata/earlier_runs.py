"""Look up the earlier runs of a watched DAG in the metadata database."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from sqlalchemy import select

from airflow_delayjobs.desk.facts import RunId, TaskStates
from airflow_delayjobs.history.partial_runs import EarlierRun
from airflow_delayjobs.metadata.stored_runs import RUN, TASK

if TYPE_CHECKING:
    from sqlalchemy.orm import Session


class EarlierRuns:
    """Reads earlier runs one at a time, since only a successful run with a skipped task needs them."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def run_before(self, dag_id: str, before: datetime) -> EarlierRun | None:
        query = (
            select(RUN.logical_date, RUN.run_id)
            .where(RUN.dag_id == dag_id, RUN.logical_date < before)
            .order_by(RUN.logical_date.desc())
            .limit(1)
        )
        row = self._session.execute(query).first()
        return EarlierRun(*row) if row else None

    def states_if_green(self, run: RunId) -> TaskStates:
        query = (
            select(TASK.task_id, TASK.state)
            .join_from(TASK, RUN, (TASK.dag_id == RUN.dag_id) & (TASK.run_id == RUN.run_id))
            .where(RUN.dag_id == run.dag_id, RUN.run_id == run.run_id, RUN.state == "success")
        )
        states: dict[str, list[str | None]] = {}
        for task_id, state in self._session.execute(query):
            states.setdefault(task_id, []).append(state)
        return states
