"""Write a DAG's past straight into a metadata database: no scheduler can run a job last year."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import create_engine, insert, select


@dataclass
class PastRun:
    """A run and its one task, ``load``, which starts a second after the run and ends a second before it.

    :param task: The task's state if it is not the run's; a list makes it a mapped task.
    :param logical_date: ``run_after`` unless given; None for a run that has none.
    """

    run_after: datetime
    state: str = "success"
    start: datetime | None = None
    end: datetime | None = None
    run_type: str = "scheduled"
    run_id: str | None = None
    logical_date: datetime | bool | None = True
    task: str | list | None = None
    task_id: str = "load"

    def __post_init__(self):
        self.run_id = self.run_id or f"{self.run_type}__{self.run_after.isoformat()}"
        self.logical_date = self.run_after if self.logical_date is True else self.logical_date
        if self.state != "queued":
            self.start = self.start or self.run_after + timedelta(seconds=1)
        if self.state in ("success", "failed"):
            self.end = self.end or self.start + timedelta(minutes=1)

    def task_rows(self):
        second = timedelta(seconds=1)
        states = self.task or (None if self.state == "queued" else self.state)
        for index, state in enumerate(states) if isinstance(states, list) else [(-1, states)]:
            yield {
                "task_id": self.task_id,
                "run_id": self.run_id,
                "map_index": index,
                "state": state,
                "start_date": self.start and self.start + second,
                "end_date": self.end and self.end - second,
            }


def write_past(database, dag_id, runs):
    """Airflow must know the DAG, which should be paused."""
    from airflow.models import DagRun, TaskInstance
    from airflow.models.dag_version import DagVersion

    engine = create_engine(database)
    with engine.begin() as connection:
        versions = DagVersion.__table__
        version = connection.scalar(select(versions.c.id).where(versions.c.dag_id == dag_id))
        run_rows = [
            {
                name: getattr(run, name)
                for name in ("run_id", "run_type", "state", "run_after", "logical_date")
            }
            | {"start_date": run.start, "end_date": run.end}
            for run in runs
        ]
        every_run = {"dag_id": dag_id, "created_dag_version_id": version, "conf": {}}
        connection.execute(insert(DagRun.__table__), [row | every_run for row in run_rows])
        every_task = {
            "dag_id": dag_id,
            "dag_version_id": version,
            "pool": "default_pool",
            "executor_config": {},
        }
        every_task |= {"try_number": 1, "max_tries": 0, "pool_slots": 1}
        index = TaskInstance.map_index.expression.name  # Airflow 3.4 renames the column
        task_rows = [
            {index: row.pop("map_index")} | row | every_task for run in runs for row in run.task_rows()
        ]
        connection.execute(insert(TaskInstance.__table__), task_rows)
    engine.dispose()
