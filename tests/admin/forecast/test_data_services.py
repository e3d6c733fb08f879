"""Jobs from a SAP Data Services repository."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from airflow.models import Connection
from airflow.utils.session import create_session
from dateutil import rrule
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import delete

from airflow_delayjobs.admin.forecast.sap_data_services import JobSchedule
from dev.warehouse import SqliteWarehouse

NY = ZoneInfo("America/New_York")
OPTIONS = ("--bods-conn-id", "bods", "--bods-timezone", NY.key)
TABLES = """
CREATE TABLE {0}AL_LANG (GUID text, NAME text, TYPE int, OBJECT_TYPE int, VERSION int);
INSERT INTO {0}AL_LANG VALUES ('g1', 'Sales', 0, 0, 2), ('g1', 'Sales_old', 0, 0, 1),
    ('g1', 'Sales', 0, 0, 3), ('g2', 'Stock', 0, 0, 1), ('g3', 'Off', 0, 0, 1),
    ('g4', 'A_workflow', 1, 0, 1);
CREATE TABLE {0}AL_SCHED_INFO (SCHED_NAME text, JOB_GUID text, START_TIME text, RECURRENCE_TYPE text,
    RECURRENCE_PATTERN text, ACTIVE int, "interval" int, JOB_COMMAND text);
INSERT INTO {0}AL_SCHED_INFO VALUES
    ('nightly', 'g1', '2016-03-10 12:01:00 AM', 'WEEKLY', '-2147483521', 1, NULL, '-Psecret'),
    ('mid-month', 'g2', '2016-03-10 01:30:00 PM', 'monthly ', '-2147467264', 1, 30, '-Psecret'),
    ('odd', 'g2', 'soon', 'WEEKLY', '1', 1, 0, '-Psecret'),
    ('off', 'g3', '2016-03-10 12:01:00 AM', 'WEEKLY', '-2147483521', 0, 0, '-Psecret'),
    ('part', 'g4', '2016-03-10 12:01:00 AM', 'WEEKLY', '-2147483521', 1, 0, '-Psecret');
CREATE TABLE {0}AL_HISTORY (SERVICE text, STATUS text, EXECUTION_TIME text);
INSERT INTO {0}AL_HISTORY VALUES ('Sales', 'D', '60'), ('Sales', 'D', ' 120.0'), ('Sales', 'D', '900'),
    ('Sales', 'D', '0'), ('Sales', 'D', '0'), ('Sales', 'D', NULL), ('Sales', 'E', '5'), ('Sales', 'E', '5')
"""


@pytest.fixture(params=["sqlite", "postgres"])
def repository(request, metadata_db, tmp_path, monkeypatch):
    """The options that name it.

    On SQLite its connection is kept in Airflow's database. On PostgreSQL it has a schema, and its user
    may not read JOB_COMMAND.
    """
    if request.param == "sqlite":
        database = SqliteWarehouse(tmp_path / "bods.db")
        for statement in TABLES.format("").split(";"):
            database.execute(statement)
        with create_session() as session:
            session.add(Connection(conn_id="bods", conn_type="sqlite", host=str(database.path)))
        yield OPTIONS
        with create_session() as session:
            session.execute(delete(Connection).where(Connection.conn_id == "bods"))
        return
    postgres = request.getfixturevalue("postgres")
    postgres.create("bods")
    postgres.execute(
        "bods",
        f"CREATE SCHEMA repo; {TABLES.format('repo.')}; CREATE ROLE bods LOGIN PASSWORD 'bods';"
        "GRANT USAGE ON SCHEMA repo TO bods; GRANT SELECT ON repo.AL_LANG, repo.AL_HISTORY TO bods;"
        "GRANT SELECT (SCHED_NAME, JOB_GUID, START_TIME, RECURRENCE_TYPE, RECURRENCE_PATTERN, ACTIVE, "
        '"interval") ON repo.AL_SCHED_INFO TO bods',
    )
    login = {"login": "bods", "password": "bods", "host": "127.0.0.1", "port": postgres.port}
    monkeypatch.setenv("AIRFLOW_CONN_BODS", json.dumps({"conn_type": "postgres", "schema": "bods", **login}))
    yield (*OPTIONS, "--bods-schema", "repo")


def test_jobs_join_the_forecast(shop, cli, repository):
    result = cli("forecast", "--start", "2027-03-14", "--days", 2, *repository)
    assert [(r["dag_id"], r["start"], r["expected_end"], r["first_run_only"]) for r in result.rows] == [
        ("bods:Sales", "2027-03-14T05:01:00+00:00", "2027-03-14T05:03:00+00:00", False),
        ("bods:Sales", "2027-03-15T04:01:00+00:00", "2027-03-15T04:03:00+00:00", False),
        ("bods:Stock", "2027-03-15T17:30:00+00:00", None, True),
    ]
    assert "bods:Stock: Schedule 'odd' is left out: START_TIME is 'soon'" in result.err
    assert {row["dag_id"] for row in cli("forecast", "--dag-id", "bods:Stock", *repository).rows} == {
        "bods:Stock"
    }


def test_a_repository_that_cannot_be_read_fails_the_command(shop, cli, tmp_path, monkeypatch):
    assert "'bods' could not be read" in cli("forecast", *OPTIONS).exit
    monkeypatch.setenv("AIRFLOW_CONN_BODS", SqliteWarehouse(tmp_path / "other.db").connection())
    assert "AL_SCHED_INFO" in cli("forecast", *OPTIONS).exit
    assert "plain name" in cli("forecast", *OPTIONS, "--bods-schema", "my repo; --").exit


def runs(start_time, kind, pattern, days=70):
    low = datetime(2027, 1, 30, tzinfo=NY).timestamp()
    schedule = JobSchedule.parse(start_time, kind, pattern, None, NY)
    return [datetime.fromtimestamp(start, NY) for start in schedule.starts(NY, low, low + days * 86_400)]


@pytest.mark.parametrize(
    ("start_time", "kind", "pattern", "expected"),
    [
        ("2016-03-10 12:01:00 PM", "MONTHLY", -2147483647, ["02-01 12:01", "03-01 12:01", "04-01 12:01"]),
        (datetime(2016, 3, 10, 6), "MONTHLY", "-1073741824", ["01-31 06:00", "03-31 06:00"]),
        ("2027-03-02 06:00:00.000", "MONTHLY", -2147483647, ["04-01 06:00"]),
        ("2027-02-01 9:00:00 pm", "MONTHLY", 31, ["03-31 21:00"]),
        ("2027-02-01 09:00:00", "WEEKLY", "1", ["02-01 09:00"]),
        ("2027-03-09 02:30:00 AM", "WEEKLY", 7, ["03-14 03:30"]),
        ("2016-03-10 09:00:00", "WEEKLY", 3, []),
    ],
)
def test_patterns(start_time, kind, pattern, expected):
    assert [f"{start:%m-%d %H:%M}" for start in runs(start_time, kind, pattern)] == expected


@given(st.booleans(), st.data())
def test_recurring_patterns_agree_with_rrule(weekly, data):
    days = data.draw(st.sets(st.integers(0, 6 if weekly else 30), min_size=1))
    rule = {"byweekday": days} if weekly else {"bymonthday": [day + 1 for day in days]}
    first = datetime(2027, 1, 30, 9, tzinfo=NY)
    expected = rrule.rrule(rrule.DAILY, first, until=first + timedelta(days=69), **rule)
    pattern = sum(1 << day for day in days) - 2**31
    assert runs("2016-03-10 09:00:00 AM", "WEEKLY" if weekly else "MONTHLY", pattern) == list(expected)


@pytest.mark.parametrize(
    ("kind", "pattern"), [("DAILY", 1), ("WEEKLY", 8), ("MONTHLY", 0), ("WEEKLY", None), ("WEEKLY", -(2**31))]
)
def test_a_pattern_that_names_no_day_is_not_guessed(kind, pattern):
    with pytest.raises(ValueError, match="RECURRENCE_"):
        JobSchedule.parse("2016-03-10 09:00:00", kind, pattern, None, UTC)
