"""The sensors that look at a load day in Airflow's own records. They ask on Thursday 15 January 2026."""

from datetime import UTC, datetime, timedelta

import pytest
from airflow.sdk import Asset, AssetAlias

from airflow_delayjobs import AssetReadySensor, RunHistorySensor
from dev.bench.past_runs import PastRun

GATE = {"max_checks": 1, "on_timeout": "skip"}


def january(day, hour=0):
    return datetime(2026, 1, day, hour, tzinfo=UTC)


@pytest.fixture
def with_events(metadata_db, tmp_path):
    """Make an asset with events at these times, also under an alias of its name."""
    from airflow.models.asset import AssetActive, AssetAliasModel, AssetEvent, AssetModel
    from airflow.utils.session import create_session

    def make(moments):
        asset = Asset(f"orders_{tmp_path.name}", uri=f"x-dw://orders/{tmp_path.name}")
        with create_session() as session:
            model, alias = AssetModel(name=asset.name, uri=asset.uri), AssetAliasModel(name=asset.name)
            session.add_all([model, AssetActive.for_asset(model)])
            session.flush()
            alias.asset_events = [AssetEvent(asset_id=model.id, timestamp=moment) for moment in moments]
            session.add(alias)
        return asset

    return make


@pytest.mark.parametrize(
    ("events", "arguments", "state"),
    [
        ([january(15)], {}, "success"),
        ([january(14, 23), january(16)], {}, "skipped"),
        ([january(14, 23)], {"after": "-1 22:00"}, "success"),
        ([january(14, 21), january(15, 22)], {"after": "-1 22:00"}, "skipped"),
        ([january(12, 3)], {"loads_on": "mon"}, "success"),
        ([january(11, 3), january(19, 3)], {"loads_on": "mon"}, "skipped"),
        ([january(15, 3) + timedelta(count) for count in range(-1500, 1500)], {}, "success"),
    ],
)
def test_only_the_load_days_event_counts(run_task, with_events, events, arguments, state):
    assert run_task(AssetReadySensor, asset=with_events(events), **arguments, **GATE).state == state


def test_an_asset_however_it_is_named(run_task, with_events):
    asset = with_events([january(15, 3)])
    for name in (asset.name, asset.uri, Asset.ref(uri=asset.uri), AssetAlias(asset.name)):
        task = run_task(AssetReadySensor, asset=name, **GATE)
        assert task.xcom_pull(task_ids="ask")["value"] == "2026-01-15T03:00:00+00:00"


def test_an_unknown_asset_is_not_late_data(run_task):
    errors = []
    task = run_task(
        AssetReadySensor, asset="ordres", on_failure_callback=lambda c: errors.append(c["exception"]), **GATE
    )
    assert task.state == "failed" and "no asset 'ordres'" in str(errors[0])


@pytest.mark.parametrize("bad", [{"asset": Asset("a") & Asset("b")}, {"asset": ""}, {"after": "dawn"}])
def test_bad_arguments(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))}="):
        AssetReadySensor(task_id="wait", **{"asset": "orders", **bad})


@pytest.mark.parametrize(
    ("loads_on", "state"), [("mon", "success"), ("tue", "skipped"), ("daily", "skipped")]
)
def test_a_dag_is_asked_about_its_load_day(run_task, with_past, loads_on, state):
    dag_id = with_past([PastRun(january(12, 3))])
    assert run_task(RunHistorySensor, external_dag_id=dag_id, loads_on=loads_on, **GATE).state == state


def test_a_sibling_that_the_worker_did_not_build(run_dag):
    run = run_dag("""
        @task
        def ask(**context):
            with DAG(context["dag"].dag_id, auto_register=False) as alone:
                EmptyOperator(task_id="ask")
            asked = {"context": {**context, "dag": alone}, "include_self": True}
            try:
                run_history(task_id="typo", **asked)
            except Exception as error:
                return [run_history(task_id="sibling", **asked).last.state, str(error)]

        EmptyOperator(task_id="sibling") >> ask()
    """)
    state, error = run.xcom("ask")
    assert state == "success" and "has a task 'typo'" in error
