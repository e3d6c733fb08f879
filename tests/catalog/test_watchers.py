"""How the desk and ``on_server_start`` are scheduled, as Airflow stores it."""

import pytest
from airflow.assets.manager import asset_manager
from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models import DagModel, DagRun, Trigger
from airflow.models.asset import AssetModel
from airflow.sdk import DAG, Asset
from airflow.sdk.module_loading import import_string
from airflow.serialization.serialized_objects import DagSerialization
from airflow.triggers.base import BaseEventTrigger
from airflow.utils.session import create_session
from sqlalchemy import select, update

from airflow_delayjobs import on_server_start
from dev.seed_history import store_dags

needs_queues = pytest.mark.skipif(not hasattr(BaseEventTrigger, "queue"), reason="Needs Airflow 3.4")


def test_queued_events_start_one_run(catalog):
    schedules = [on_server_start(), [on_server_start()], on_server_start() | Asset("other")]
    for dag in [catalog.dags["shop_desk"], *(DAG("start", schedule=schedule) for schedule in schedules)]:
        timetable = DagSerialization.from_dict(DagSerialization.to_dict(dag)).timetable
        assert timetable.asset_condition.as_expression()
        assert getattr(timetable, "batch_asset_events", True)  # Airflow 3.3 always batches.


@needs_queues
def test_the_scheduler_consumes_eight_events_in_one_desk_run(catalog):
    with create_session() as session:
        book = session.scalars(select(AssetModel).where(AssetModel.name == "shop_book")).one()
        for _ in range(8):
            asset_manager.register_asset_change(asset=book, session=session)
        session.commit()
        desk = session.get(DagModel, "shop_desk")
        SchedulerJobRunner(Job())._create_dag_runs_asset_triggered(dag_models=[desk], session=session)
        session.flush()
        runs = session.scalars(select(DagRun).where(DagRun.dag_id == "shop_desk"))
        assert [len(run.consumed_asset_events) for run in runs] == [8]


@needs_queues
def test_a_new_queue_replaces_the_watchers(catalog, open_catalog, shop, tmp_path, monkeypatch, cli):
    store_dags([DAG("start", schedule=on_server_start())])
    monkeypatch.setenv("AIRFLOW__DELAYJOBS__WATCHER_QUEUE", "reports")
    for _ in range(2):  # Airflow drops a watcher at one parse, and adds it at the next.
        open_catalog((tmp_path / "shop.csv").read_text())
        store_dags([DAG("start", schedule=on_server_start())])
    with create_session() as session:
        triggers = session.scalars(select(Trigger).where(Trigger.asset_watchers.any())).all()
        assert [trigger.queue for trigger in triggers] == ["reports"] * 3
        for trigger in triggers:
            assert import_string(trigger.classpath)(**trigger.kwargs).serialize()[1] == trigger.kwargs
        session.execute(update(Trigger).values(triggerer_id=None))
    [problem] = [row["problem"] for row in cli("check").rows if row["check"] == "desk"]
    assert problem.endswith("Run a triggerer with --queues reports.")
