"""Parse and run DAG files in this process, as Airflow's parser and ``dag.test()`` do."""

import itertools
import textwrap

from airflow.dag_processing.dagbag import DagBag
from airflow.models.xcom import XComModel
from airflow.utils.session import create_session
from sqlalchemy import select

_HEADER = """\
from datetime import date, datetime, time, timedelta
from airflow.sdk import DAG, TaskGroup, task
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow_delayjobs import *
"""
_numbers = itertools.count()


class DagFiles:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)

    def parse(self, source, name="dag.py"):
        """The file's DAGs by id. An import error is raised as a ValueError."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(_HEADER + textwrap.dedent(source), encoding="utf-8")
        bag = DagBag(path)
        if bag.import_errors:
            raise ValueError(*bag.import_errors.values())
        return bag.dags

    def dag(self, body, arguments=""):
        """The DAG with this body, and these arguments after its id."""
        dag_id = f"dag_{next(_numbers)}"
        body = textwrap.indent(textwrap.dedent(body), "    ")
        return self.parse(f"with DAG({dag_id!r}, {arguments}):\n{body}", f"{dag_id}.py")[dag_id]

    def run(self, body, arguments="", **options):
        dag = self.dag(body, arguments)
        try:
            return FinishedRun(dag.test(**options))
        finally:
            (self.folder / f"{dag.dag_id}.py").unlink()


class FinishedRun:
    def __init__(self, dag_run):
        self.state = dag_run.state
        self.states = {task.task_id: task.state for task in dag_run.get_task_instances()}
        with create_session() as session:
            found = session.scalars(select(XComModel).filter_by(dag_id=dag_run.dag_id, run_id=dag_run.run_id))
            self._xcoms = {(xcom.task_id, xcom.key): xcom.value for xcom in found}

    def xcom(self, task_id, key="return_value"):
        return self._xcoms[task_id, key]
