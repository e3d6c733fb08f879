"""Every kind of source, as a catalog and its desk use it."""

from datetime import UTC, date, datetime, time

import pytest
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization

from airflow_delayjobs import Holidays, Source
from airflow_delayjobs.common.time.walltime import DayClock
from airflow_delayjobs.sensors.base import WaitingSensor

CALENDAR = {"timezone": "America/Toronto", "holidays": Holidays.country("CA"), "on_holiday": "skip"}
LOADS = {"loads_on": "business days", "data_for": "previous business day"}
every_kind = pytest.mark.parametrize(
    "kind",
    [
        lambda **more: Source("dw", "SELECT 1", **more),
        lambda **more: Source.file("/in/sales.csv", **more),
        lambda **more: Source.dag("load", "sales", **more),
        lambda **more: Source.asset("sales", **more),
        lambda **more: Source.sensor(lambda **task: FileSensor(filepath="/in/sales.csv", **task), **more),
    ],
    ids=["sql", "file", "dag", "asset", "sensor"],
)


@every_kind
def test_all_take_the_same_arguments(kind):
    with DAG("reports") as dag:
        source = kind(name="Sales", until="17:00", expected_by="-1 22:00", poke_interval=90, **LOADS)
        sensor = source.make_sensor("sales", "wait", CALENDAR)
    assert isinstance(sensor, WaitingSensor) and dag.tasks == [sensor]
    assert (sensor.source, sensor.poke_interval) == ("Sales", 90)
    assert (source.until, str(source.expected_by)) == (DayClock(0, time(17)), "-1 22:00")
    assert source.data_date(date(2026, 9, 8), CALENDAR) == date(2026, 9, 4)
    assert [source.loads_on_day(date(2026, 9, day), CALENDAR) for day in (6, 7, 8)] == [False, False, True]
    assert DagSerialization.to_dict(dag) == DagSerialization.to_dict(dag.partial_subset("wait"))


@every_kind
def test_defaults(kind):
    source = kind()
    assert (source.until, source.expected_by, source.owner) == (None, None, [])
    assert source.make_sensor("sales", "wait", CALENDAR).source == "sales"
    assert source.data_date(date(2026, 9, 7), CALENDAR | {"holidays": None}) == date(2026, 9, 7)


@every_kind
@pytest.mark.parametrize(
    "name", ["until", "expected_by", "loads_on", "data_for", "on_timeout", "owner", "holidays", "untill"]
)
def test_a_bad_argument_fails_at_once(kind, name):
    with pytest.raises((ValueError, TypeError), match=name):
        kind(**{name: "late"})


def test_another_task_can_ask_about_another_day(run_dag, sqlite_warehouse, tmp_path):
    """As the desk does, here for the Saturday before a holiday."""
    (tmp_path / "2026-09-03").write_text("data")
    run = run_dag(
        f"""
        from types import SimpleNamespace
        from airflow_delayjobs.catalog.source_checks import build_context, check_source, render_sensor

        @task.sensor
        def signed_off(day):
            return day == "2026-09-03"

        loads = {LOADS}
        calendar = {{"timezone": "America/Toronto", "holidays": Holidays.country("CA"), "on_holiday": "skip"}}
        sources = {{
            "sql": Source("warehouse", "SELECT '{{{{ data_date }}}}' = '2026-09-03'", **loads),
            "file": Source.file("{tmp_path}/{{{{ data_date }}}}", stable_for=0, **loads),
            "sensor": Source.sensor(lambda **t: signed_off.override(**t)("{{{{ data_date }}}}"), **loads),
            "dag": Source.dag("load", "sales", **loads),
            "asset": Source.asset("sales", "-1 22:00", **loads),
        }}

        @task
        def desk(**context):
            catalog = SimpleNamespace(
                calendar=calendar,
                dag_args={{}},
                make_sensor=lambda key: sources[key].make_sensor(key, key, calendar),
            )
            then = build_context(catalog, context, datetime.fromisoformat("2026-09-05T13:00Z"))
            return [
                [check_source(catalog, key, then).ready for key in ("sql", "file", "sensor")],
                [render_sensor(catalog, key, then).describe_check() for key in ("dag", "asset")],
            ]

        desk()
        """,
        logical_date=datetime(2026, 9, 16, tzinfo=UTC),
    )
    assert run.xcom("desk") == [
        [True, True, True],
        [
            "Has load.sales succeeded in a run that was due on 2026-09-04?",
            "Has the asset sales had an event since 2026-09-03 22:00 EDT, and before 2026-09-07 22:00 EDT?",
        ],
    ]


def test_a_catalog_of_every_kind(dag_files):
    dags = dag_files.parse("""
        from airflow.providers.standard.sensors.filesystem import FileSensor

        sources = {
            "a": Source("dw", "SELECT 1"),
            "b": Source.file("/in/sales.csv", expected_by="-1 22:00"),
            "c": Source.dag("load"),
            "d": Source.asset("sales"),
            "e": Source.sensor(lambda **task: FileSensor(filepath="/in/sales.csv", **task)),
        }
        reports = [Report(code="r", name="R", source="a + b + c + d + e", at="09:00")]
        report_dags(reports, sources=sources, timezone="UTC", run=print, name="shop")
    """)
    assert sorted(dags) == ["shop_0900_daily", "shop_desk"]
    assert dags["shop_0900_daily"].get_task("r").upstream_task_ids == {f"wait__{key}" for key in "abcde"}


def test_a_question_hides_secrets():
    from airflow.sdk.log import mask_secret

    mask_secret("hunter2-in-sql")
    source = Source("dw", "SELECT f('hunter2-in-sql', :api_key)", parameters={"api_key": "hunter3"})
    question = source.make_sensor("sales", "wait", CALENDAR).describe_check()
    assert "SELECT f(" in question and "hunter" not in question


@pytest.mark.parametrize(
    ("expected_by", "until"), [("22:00", "08:00"), ("+1 01:00", "23:00"), ("8:01", "8am")]
)
def test_a_wait_cannot_end_before_its_load_is_due(expected_by, until):
    with pytest.raises(ValueError, match=r"expected_by=.* is later than until=.*the evening before"):
        Source("dw", "SELECT 1", expected_by=expected_by, until=until)


@pytest.mark.parametrize(
    ("expected_by", "until"), [("-1 22:00", "08:00"), ("22:00", "+1 02:00"), ("08:00",) * 2]
)
def test_a_load_may_be_due_up_to_the_end_of_the_wait(expected_by, until):
    source = Source("dw", "SELECT 1", expected_by=expected_by, until=until)
    assert (str(source.expected_by), str(source.until)) == (expected_by, until)
