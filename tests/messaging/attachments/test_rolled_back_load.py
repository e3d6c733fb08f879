"""A mail in a hand-written DAG checks its data again if its sensor's result is old."""

from datetime import UTC, datetime

import pytest
import time_machine

from dev.mailbox import text_of

ANN, BOB = "ann@example.com", "bob@example.com"
DAG = """
import sqlite3
from tests.messaging.attachments.test_rolled_back_load import clock

@task
def meanwhile():
    with sqlite3.connect({database!r}) as database:
        database.executescript({change!r})
    clock["traveller"].shift(timedelta(minutes={minutes}))

wait = DataReadySensor(
    task_id="wait",
    conn_id="warehouse",
    sql="SELECT COUNT(*) FROM {{{{ params.table }}}} WHERE day = '{{{{ data_date }}}}'"
    " AND {{{{ loaded() }}}}",
    params=dict(table="sales"),
    poke_interval=1,
    timeout=60,
    {sensor}
)
arguments = dict(task_id="mail", conn_id="warehouse", sql="SELECT n FROM sales", subject="Sales")
arguments.update(params=dict(table="other"), attachment="sales.csv")
mail = {mail}
wait >> meanwhile() >> mail
{wiring}
"""
NOTICES = """
wait >> mail
delay = DelayEmailOperator(task_id="delay", sensor=wait, to="boss@example.com")
mail >> CompletionEmailOperator(task_id="completion", delay_email=delay)
"""
ROLL_BACK = "DELETE FROM sales"
clock = {}


@pytest.fixture
def run(run_dag, sqlite_warehouse, mailbox):
    """Run a DAG in which ``change`` is made, and ``minutes`` pass, between the sensor and the mail."""

    def run(change, minutes=20, sensor="", wiring="wait >> mail", mail=None, misses=0):
        mail = mail or f"QueryEmailOperator(to={ANN!r}, **arguments)"
        database = str(sqlite_warehouse.path)
        parts = {"change": change, "minutes": minutes, "sensor": sensor, "wiring": wiring, "mail": mail}
        macros = f"user_defined_macros=dict(loaded=lambda results=iter([0] * {misses}): next(results, 1))"
        return run_dag(DAG.format(database=database, **parts), macros)

    start = datetime.now(UTC).replace(hour=12)
    sqlite_warehouse.execute(f"CREATE TABLE sales AS SELECT '{start.date()}' AS day, 1 AS n")
    sqlite_warehouse.execute("INSERT INTO sales SELECT day, 2 FROM sales")
    with time_machine.travel(start) as clock["traveller"]:
        yield run


@pytest.mark.parametrize(
    ("change", "sensor"),
    [
        (ROLL_BACK, ""),
        (ROLL_BACK, "on_timeout='skip'"),
        ("DELETE FROM sales WHERE n = 2", "at_least=2, stable_for=0"),
        ("ALTER TABLE sales DROP COLUMN day", "on_timeout='succeed'"),
    ],
    ids=["gone", "never skipped", "too small", "broken check"],
)
def test_the_mail_fails_if_its_data_is_not_confirmed_by_the_deadline(run, mailbox, change, sensor):
    assert (run(change, sensor=sensor).states["mail"], mailbox.messages) == ("failed", [])


def test_an_empty_task_in_between_does_not_hide_the_sensor(run, mailbox):
    finished = run(ROLL_BACK, wiring="wait >> EmptyOperator(task_id='join') >> mail")
    assert (finished.states["mail"], mailbox.messages) == ("failed", [])


def test_a_mapped_mail_checks_too(run, mailbox):
    finished = run(ROLL_BACK, mail=f"QueryEmailOperator.partial(**arguments).expand(to=[{ANN!r}])")
    assert (finished.states["mail"], mailbox.messages) == ("failed", [])


@pytest.mark.parametrize(
    ("change", "options"),
    [("", {}), (ROLL_BACK, {"minutes": 10}), (ROLL_BACK, {"wiring": ""})],
    ids=["still there", "recent result", "a task in between"],
)
def test_the_mail_is_sent_as_usual(run, mailbox, change, options):
    assert run(change, **options).state == "success"
    assert mailbox.subjects(ANN) == ["Sales"]


def test_a_report_that_is_sent_anyway_is_incomplete_in_its_mail_and_its_outcome(run, mailbox):
    run(ROLL_BACK, sensor="on_timeout='succeed', mode='reschedule'", wiring=NOTICES, misses=2)
    assert "is incomplete" in mailbox.subjects("boss@example.com")[-1]
    [mail] = mailbox.to(ANN)
    assert mail["Subject"] == "Incomplete: Sales"
    assert "figures may be missing" in text_of(mail)


def test_the_outcome_of_a_failed_mail_blames_the_data(run, mailbox):
    run(ROLL_BACK, sensor="mode='reschedule'", wiring=NOTICES, misses=2)
    outcome = mailbox.to("boss@example.com")[-1]
    assert "not coming" in outcome["Subject"]
    assert "The data did not arrive in time" in text_of(outcome)


def test_a_rollback_between_two_readers_counts_only_against_the_second(run, mailbox):
    mailbox.refused[BOB] = "550 No such user"
    retry = "retries=1, retry_delay=0, on_retry_callback=lambda context: meanwhile.function()"
    mail = f"QueryEmailOperator(to={[ANN, BOB]}, {retry}, **arguments)"
    finished = run("DELETE FROM sales WHERE n = (SELECT MAX(n) FROM sales)", minutes=10, mail=mail)
    receipts = finished.xcom("mail", "delayjobs_receipts")
    assert (receipts["got"], receipts["missed"], receipts["timed_out"]) == ([ANN], [BOB], False)
    assert mailbox.connections == 1
