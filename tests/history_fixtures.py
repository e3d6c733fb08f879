"""DAGs with a past in this process's metadata database, asked about under ``dag.test()``."""

import itertools
from datetime import UTC, datetime

import pytest
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG

from dev.bench.past_runs import write_past

NUMBERS = itertools.count()
ASKED_AT = datetime(2026, 1, 15, 12, tzinfo=UTC)


def register(dag):
    from airflow.dag_processing.bundles.manager import DagBundlesManager
    from airflow.models.serialized_dag import SerializedDagModel
    from airflow.serialization.definitions.dag import SerializedDAG
    from airflow.serialization.serialized_objects import LazyDeserializedDAG

    DagBundlesManager().sync_bundles_to_db()
    serialized = LazyDeserializedDAG.from_dag(dag)
    SerializedDAG.bulk_write_to_db("dags-folder", None, [serialized])
    SerializedDagModel.write_dag(serialized, "dags-folder")


@pytest.fixture
def with_past(metadata_db):
    """Make a DAG with these runs, and return its id."""
    from airflow.configuration import conf

    def make(runs):
        with DAG(f"history_{next(NUMBERS)}") as dag:
            EmptyOperator(task_id="load")
        register(dag)
        if runs:
            write_past(conf.get("database", "sql_alchemy_conn"), dag.dag_id, runs)
        return dag.dag_id

    return make


@pytest.fixture
def run_task(metadata_db):
    """Run one operator in a run for 15 January 2026, and return its task instance."""

    def run(operator, **arguments):
        with DAG(f"history_{next(NUMBERS)}") as dag:
            operator(task_id="ask", **arguments)
        register(dag)
        return dag.test(logical_date=ASKED_AT).get_task_instance("ask")

    return run


@pytest.fixture
def in_task(run_task):
    """Call a function in a task, and hand on what it returns or raises."""

    def call(function):
        results, errors = [], []
        run_task(
            PythonOperator,
            python_callable=lambda: results.append(function()),
            on_failure_callback=lambda context: errors.append(context["exception"]),
        )
        if errors:
            raise errors[0]
        return results[0]

    return call
