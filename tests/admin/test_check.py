"""``airflow delayjobs check`` and ``holidays``."""

from datetime import UTC, datetime

import pytest
import time_machine
from airflow.models import Connection
from airflow.models.dagbundle import DagBundleModel
from airflow.models.team import Team
from airflow.providers.slack.notifications.slack_webhook import SlackWebhookNotifier
from airflow.sdk import DAG, Asset, AssetOrTimeSchedule
from airflow.utils.session import create_session
from sqlalchemy import delete

from airflow_delayjobs import DataReadySensor, Holidays, HolidayTimetable, SqlRecipients
from airflow_delayjobs.admin.db.catalogs import Access
from airflow_delayjobs.admin.health_checks import find_quick_problems
from airflow_delayjobs.catalog.tasks import BadRowsOperator
from airflow_delayjobs.desk.model.day_records import LoadSizes
from dev.seed_history import carry_on, store_dags
from tests.metadata_fixtures import REPORTS


def found(result):
    assert result.exit == (1 if result.rows else None)
    return [(row["check"], *row["dag_ids"]) for row in result.rows]


def test_a_holiday_list_is_named_from_60_days_before_its_end(shop, cli):
    holidays = Holidays.dates(["2027-01-01", "2027-12-31"])
    schedule = HolidayTimetable(at="09:00", timezone="UTC", holidays=holidays, on_holiday="skip")
    shop.job("listed", schedule, paused=True)
    shop.job("wrapped", AssetOrTimeSchedule(timetable=schedule, assets=[Asset("load")]))
    shop.job("ends_first", schedule, end_date=datetime(2027, 12, 30))
    with time_machine.travel("2027-10-31T12:00Z"):
        assert found(cli("check")) == []
    with time_machine.travel("2027-11-01T12:00Z"):
        result = cli("check")
    assert found(result) == [("holidays", "listed", "wrapped")]
    assert "ends on 2027-12-31" in result.rows[0]["problem"]


def test_a_schedule_with_no_next_run(shop, cli):
    ended = {"start_date": datetime(2027, 1, 1), "end_date": datetime(2027, 2, 1)}
    shop.job("expired", **ended)
    shop.job("retired", paused=True, **ended)
    shop.job("single", "@once", start_date=datetime(2027, 1, 1))
    shop.job("by_hand", None)
    shop.job("yearly", "@yearly")
    for dag_id in ("expired", "retired", "single"):
        shop.run(dag_id, shop.due(60), shop.due(60))
    shop.save()
    carry_on(["single"])
    assert found(cli("check")) == [("schedule", "expired")]


def test_bad_catalog_rows(shop, cli):
    with DAG("catalog") as dag:
        BadRowsOperator(task_id="bad_rows", problems=["Row 3 has no time.", "Row 9 names no source."])
    store_dags([dag])
    result = cli("check")
    assert [row["problem"] for row in result.rows] == ["Row 3 has no time.", "Row 9 names no source."]
    assert result.exit == 1


def test_missing_connections(shop, cli, monkeypatch):
    shop.report(
        "sales", "in_the_database", to=SqlRecipients(conn_id="people", sql="SELECT email FROM readers")
    )
    shop.report("templated", "{{ params.conn }}")
    with DAG("mapped") as dag:
        DataReadySensor.partial(task_id="wait", conn_id="regions").expand(sql=["SELECT 1", "SELECT 2"])
    store_dags([dag])
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", "smtp://127.0.0.1")
    with create_session() as session:
        session.add(Connection(conn_id="in_the_database", conn_type="sqlite"))
    result = cli("check")
    with create_session() as session:
        session.execute(delete(Connection).where(Connection.conn_id == "in_the_database"))
    assert found(result) == [("connection", "sales"), ("connection", "mapped")]
    assert "'people' is missing" in result.rows[0]["problem"]


def test_a_connection_is_looked_up_for_the_dags_team(shop, cli, monkeypatch):
    shop.report("sales", "own")
    monkeypatch.setenv("AIRFLOW__CORE__MULTI_TEAM", "True")
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", "smtp://127.0.0.1")
    with create_session() as session:
        session.get(DagBundleModel, "seeded").teams = [Team(name="finance")]
    try:
        monkeypatch.setenv("AIRFLOW_CONN__LEGAL___OWN", "sqlite://")
        assert [row["problem"] for row in cli("check").rows] == [
            "The connection 'own' is missing for the team finance."
        ]
        monkeypatch.setenv("AIRFLOW_CONN__FINANCE___OWN", "sqlite://")
        assert cli("check").rows == []
    finally:
        with create_session() as session:
            session.get(DagBundleModel, "seeded").teams = []
            session.flush()
            session.execute(delete(Team))


def test_holidays_are_listed_as_read(cli, tmp_path):
    path = tmp_path / "days.csv"
    path.write_text("date,name\n02/01/2027,[bold]Day off\n")
    assert "date_order" in cli("holidays", path).exit
    assert cli("holidays", path, "--date-order", "dmy").rows == [
        {"date": "2027-01-02", "weekday": "Saturday", "name": "[bold]Day off"}
    ]


@pytest.mark.parametrize("name", ["missing.csv", "."])
def test_a_holiday_file_that_cannot_be_read(cli, tmp_path, name):
    assert str(tmp_path) in cli("holidays", tmp_path / name).exit


def test_a_holiday_files_columns_can_be_named(cli, tmp_path):
    path = tmp_path / "shutdown.csv"
    path.write_text("Name;From;To\nShutdown;28.12.2027;29.12.2027\n")
    rows = cli("holidays", path, "--date-column", "2", "--end-column", "To").rows
    assert [row["date"] for row in rows] == ["2027-12-28", "2027-12-29"]


def test_a_redirect_is_named_and_only_a_bad_one_is_a_fault(shop, cli, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DELAYJOBS__REDIRECT_TO", "staging@example.com")
    [row] = cli("check").rows
    assert row["check"] == "redirect" and "goes to staging@example.com alone" in row["problem"]
    [on_the_page] = find_quick_problems(Access(), datetime.now(UTC))
    assert on_the_page.problem == row["problem"] and not on_the_page.is_error
    monkeypatch.setenv("AIRFLOW__DELAYJOBS__REDIRECT_TO", "staging")
    assert found(cli("check")) == [("config",)]


@pytest.mark.parametrize(
    ("at_least", "loads", "has_note"),
    [("50%", 0, True), ("50%", 2, True), ("50%", 3, False), (100, 0, False)],
)
def test_a_share_with_no_usual_size_yet_is_a_note(
    shop, open_catalog, cli, monkeypatch, at_least, loads, has_note
):
    monkeypatch.setenv("AIRFLOW_CONN_WAREHOUSE", "sqlite://")
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", "smtp://127.0.0.1")
    catalog = open_catalog(REPORTS, at_least=at_least)
    if loads:
        catalog.put(LoadSizes({f"2026-0{month + 1}-01": 900 for month in range(loads)}), "Orders")
    result = cli("check")
    assert result.exit is None
    assert [row["check"] for row in result.rows] == ["sizes"] * has_note
    assert all(f"for Orders ({loads} of 3 loads recorded), so" in row["problem"] for row in result.rows)
    assert [one.check for one in find_quick_problems(Access(), shop.now)] == ["sizes"] * has_note
    assert find_quick_problems(Access(dag_ids=["another"]), shop.now) == []


@pytest.mark.parametrize(("others", "notes"), [([], 1), (["bi@example.com"], 0)])
def test_admins_whom_the_watchdog_cannot_reach_are_a_note(shop, open_catalog, cli, others, notes):
    open_catalog(REPORTS, admin=[SlackWebhookNotifier(text="{{ notice.text }}"), *others])
    assert [row["check"] for row in cli("check").rows].count("watchdog") == notes
