"""Forms that sources.md and waiting.md describe in words, with no snippet."""

import os
from datetime import UTC, datetime, time, timedelta

import pytest
from airflow.sdk import DAG, Asset, AssetAlias, task
from airflow.serialization.serialized_objects import DagSerialization

from airflow_delayjobs import FileReadySensor, Holidays, Source

CALENDAR = {"timezone": "UTC", "holidays": Holidays.dates(["2026-01-01"])}


@task.sensor
def signed_off(run_date=None):
    return True


@pytest.mark.parametrize(
    "make",
    [
        lambda: Source.file("/in/a.csv", None, timedelta(minutes=2), after=time(6)),
        lambda: Source.file("sftp://{{ var.value.conn }}@host/a.csv"),
        lambda: Source.file("sftp://host/a.csv", "{{ var.value.conn }}"),
        lambda: Source.asset(Asset("orders")),
        lambda: Source.asset("s3://drop/orders"),
        lambda: Source.asset(Asset.ref(name="orders")),
        lambda: Source.asset(Asset.ref(uri="s3://drop/orders")),
        lambda: Source.asset(AssetAlias("orders"), "-1 22:00"),
        lambda: Source.sensor(signed_off, on_success_callback=print, retries=2),
        lambda: Source.sensor(lambda **task: FileReadySensor(path="/in/a.csv", **task)),
        lambda: Source("dw", "SELECT ?", parameters=[1], poke_interval=timedelta(minutes=1), soft_fail=True),
        lambda: Source("dw", "SELECT 1", owner="etl@example.com", escalate_at=timedelta(minutes=30)),
        lambda: Source("dw", "SELECT 1", owner="etl@example.com", escalate_at="07:00", loads_on="Tue, Thu"),
    ],
)
def test_a_source_makes_one_task(make):
    source = make()
    with DAG("reports") as dag:
        source.make_sensor("sales", "wait", CALENDAR)
    assert DagSerialization.from_dict(DagSerialization.to_dict(dag)).task_ids == ["wait"]


def test_templates_and_parameters(run_dag, sqlite_warehouse, tmp_path):
    (tmp_path / "a.csv").write_text("data")
    run = run_dag(
        f"""
        def ask(task_id, sql, **more):
            DataReadySensor(task_id=task_id, conn_id="warehouse", sql=sql, ready_when="rows", **more)

        ask("named", "SELECT :day", parameters={{"day": "{{{{ run_date - macros.timedelta(days=1) }}}}"}})
        ask("listed", "SELECT ?", parameters=["{{{{ business_day(0) }}}} {{{{ business_day(1) }}}}"])
        ask("holidays", "SELECT '{{{{ data_date }}}}'", holidays=Holidays.dates(["2026-01-16"]),
            loads_on="business days", data_for="previous business day")

        @task
        def name():
            return "{tmp_path}/a.csv"

        FileReadySensor(task_id="result", path=name(), stable_for=0)
        """,
        logical_date=datetime(2026, 1, 17, 12, tzinfo=UTC),  # a Saturday
    )
    assert [run.xcom(name)["value"] for name in ("named", "listed", "holidays", "result")] == [
        "2026-01-16",
        "2026-01-16 2026-01-19",
        "2026-01-14",
        f"{tmp_path}/a.csv",
    ]


def test_a_file_sensor_given_to_source_sensor_refuses_an_old_file(run_dag, tmp_path):
    (tmp_path / "a.csv").write_text("data")
    (tmp_path / "0116.csv").write_text("data")
    for file in tmp_path.glob("*.csv"):
        os.utime(file, (0, 0))
    run = run_dag(
        f"""
        for task_id, name in [("undated", "a"), ("dated", "{{{{ data_date.strftime('%m%d') }}}}")]:
            make = lambda name=name, **task: FileReadySensor(path=f"{tmp_path}/{{name}}.csv", **task)
            source = Source.sensor(make, data_for="previous day", max_checks=1)
            source.make_sensor(task_id, task_id, {{"holidays": None}})
        """,
        logical_date=datetime(2026, 1, 17, 12, tzinfo=UTC),
    )
    assert run.states == {"undated": "failed", "dated": "success"}
