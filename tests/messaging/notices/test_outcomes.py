"""Each reader's ending is true for them. Under ``dag.test()``, with a real mail server."""

from datetime import UTC, datetime, timedelta

import pytest

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.messaging.notices.lateness import SensorState, WatchSpec
from airflow_delayjobs.messaging.notices.outcomes import SendingTask, compute_outcome
from airflow_delayjobs.messaging.notices.records import MailReceipts
from dev.mailbox import text_of

ANN, BOB, CAT = "ann@example.com", "bob@example.com", "cat@example.com"
LATE = "sql='SELECT COUNT(*) FROM load_log', mode='reschedule', poke_interval=0.5, timeout=60"
GIVES_UP = "sql='SELECT 0', max_checks=1, on_timeout="
PARTS = """
def step(name, works=True, **arguments):
    return task(lambda: 1 / works, task_id=name, **arguments)()
def mail(sql="SELECT 1", to="{ann}, {bob}", **more):
    return QueryEmailOperator(task_id="mail", conn_id="warehouse", sql=sql, to=to, subject="File", **more)
wait = DataReadySensor(task_id="wait", conn_id="warehouse", {sensor})
warn = DelayEmailOperator(task_id="warn", sensor=wait, to="{ann}, {bob}, {cat}", report="Cash")
done = CompletionEmailOperator(task_id="done", delay_email=warn, {done})
"""


@pytest.fixture
def story(run_dag, sqlite_warehouse, mailbox):
    """Run this wiring. The load lands when the first mail does."""

    class Landing(list):
        def append(self, message):
            super().append(message)
            sqlite_warehouse.load("sales")

    mailbox.messages = Landing()
    return lambda wiring, sensor=LATE, done="": run_dag(
        PARTS.format(ann=ANN, bob=BOB, cat=CAT, sensor=sensor, done=done) + wiring
    )


def last(mailbox, address):
    return " ".join(text_of(mailbox.to(address)[-1]).split())


@pytest.mark.parametrize("then", ["", ">> EmptyOperator(task_id='end')", ">> step('archive')"])
def test_whoever_got_the_file_is_not_told_that_it_is_not_coming(story, mailbox, then):
    mailbox.refused["gone@example.com"] = "550 No such user"
    run = story(f"wait >> mail(to='{ANN}, gone@example.com') {then} >> done", done="notify_ready=False")
    assert run.state == "failed"
    assert mailbox.subjects(ANN)[1:] == ["File"]
    if "archive" not in then:
        assert "Cash is ready. The report is complete and has gone out, but" in last(mailbox, CAT)


def test_a_reader_whom_the_file_missed_is_told_so(story, mailbox):
    take = mailbox.handle_DATA

    async def too_large(server, session, envelope):
        refused = envelope.rcpt_tos == [BOB] and b"results.csv" in envelope.content
        return "552 Too large" if refused else await take(server, session, envelope)

    mailbox.handle_DATA = too_large
    story("wait >> step('report') >> mail() >> done")
    assert last(mailbox, ANN).startswith("Cash is ready. The data has arrived, and the report is complete.")
    assert last(mailbox, BOB).startswith(
        "Cash is not coming. The report was produced, but your copy could not be delivered."
    )


@pytest.mark.parametrize("then", ["", ">> step('archive')"])
def test_no_rows_is_nothing_to_report(story, mailbox, then):
    run = story(
        f"wait >> mail('SELECT 1 WHERE 0', if_empty='skip') {then} >> done", done="notify_ready=False"
    )
    assert run.state == "success"
    for reader in (ANN, CAT):
        assert "The data has arrived, and there was nothing to report." in last(mailbox, reader)


def test_each_copy_of_a_mapped_mail_speaks_for_its_own_readers(story, mailbox):
    story(
        "wait >> QueryEmailOperator.partial(task_id='mail', conn_id='warehouse', subject='File')"
        f".expand_kwargs([dict(to='{ANN}', sql='SELECT 1'), dict(to='{BOB}', sql='SELEKT')]) >> done"
    )
    assert last(mailbox, ANN).startswith("Cash is ready.")
    assert last(mailbox, BOB).startswith("Cash is not coming. The data arrived, but")
    assert last(mailbox, CAT).startswith("Cash is incomplete. Part of it went out.")


ALERT = "step('alert', trigger_rule='one_failed')"


@pytest.mark.parametrize(
    "wiring",
    [
        f"wait >> report >> {ALERT} >> done",
        f"wait >> report >> {ALERT} >> step('page') >> done",
        f"a = step('a'); wait >> a >> report; alert = {ALERT}; [wait, a, report] >> alert >> done",
        f"wait >> report; wait >> {ALERT} >> done",
        "wait >> report >> step('tidy', False, trigger_rule='all_done') >> done",
        "wait >> report >> step('tidy', trigger_rule='all_done') >> step('end') >> done",
        "wait >> [report, step('tidy', trigger_rule='all_done')] >> done",
        "a = step('a'); wait >> a >> report; [a, report] >> done",
    ],
)
@pytest.mark.parametrize(("works", "kind"), [(True, "incomplete. The data had not"), (False, "not coming.")])
def test_the_ending_is_the_reports_own(story, mailbox, wiring, works, kind):
    story(f"report = step('report', {works}); {wiring}", GIVES_UP + "'succeed'")
    assert last(mailbox, ANN).startswith(f"Cash is {kind}")


def test_a_join_that_runs_after_a_skipped_report_is_not_the_report(story, mailbox):
    story("wait >> step('report') >> step('join', trigger_rule='none_failed') >> done", GIVES_UP + "'skip'")
    assert last(mailbox, ANN).startswith("Cash is not coming. The data did not arrive")


@pytest.mark.parametrize("gate", ["branch(lambda: None", "short_circuit(lambda: False"])
@pytest.mark.parametrize("before", ["wait", "[wait, warn]"])
def test_a_sensor_that_is_skipped_before_any_check_sends_nothing(story, mailbox, gate, before):
    run = story(f"task.{gate}, task_id='gate')() >> {before}; wait >> step('report') >> done")
    assert (run.state, run.states["done"], mailbox.messages) == ("success", "skipped", [])


@pytest.mark.parametrize(("follows", "mails"), [(None, 0), ("wait", 1)])
def test_someone_elses_sensor_is_skipped_by_a_branch_or_by_itself(run_dag, mailbox, follows, mails):
    run = run_dag(f"""
        from airflow.providers.standard.sensors.python import PythonSensor
        wait = PythonSensor(task_id="wait", python_callable=lambda: False, timeout=0, soft_fail=True)
        warn = DelayEmailOperator(task_id="warn", sensor=wait, to="{ANN}", after=timedelta(hours=1))
        done = CompletionEmailOperator(task_id="done", delay_email=warn)
        task.branch(lambda: {follows!r}, task_id="gate")() >> wait >> EmptyOperator(task_id="report") >> done
    """)
    assert (run.states["wait"], len(mailbox.messages)) == ("skipped", mails)


def test_after_a_killed_worker_nobody_who_may_have_the_file_hears_not_coming():
    fact = compute_outcome([SendingTask("failed", MailReceipts([ANN, BOB], got=[ANN]))], "arrived")
    assert (fact.for_recipient(ANN).reason, fact.for_recipient(BOB).reason) == ("arrived", "not_to_all")


def test_an_empty_result_on_missing_data_is_not_called_nothing_to_report():
    assert (
        compute_outcome([SendingTask("skipped", MailReceipts([ANN], empty=True))], "gave_up").reason
        == "empty_without_data"
    )


NINE = datetime(2027, 1, 4, 9, tzinfo=UTC)


@pytest.mark.parametrize(("after", "minutes"), [(0.0, 15), (3600.0, 60), ("09:05", 15), ("11:00", 120)])
def test_a_sensor_that_does_not_start_is_late_after_15_minutes_and_the_grace(after, minutes):
    watch, run = WatchSpec({"wait": True}, [["wait"]], after), Run("d", "r", "scheduled", NINE, NINE, UTC)
    seen = {"wait": SensorState(None, unblocked=True, idle_since=NINE)}
    late = NINE + timedelta(minutes=minutes)
    assert watch.compute_lateness(["wait"], seen, run, late - timedelta(seconds=1)) == "pending"
    assert watch.compute_lateness(["wait"], seen, run, late) == "late"


@pytest.mark.parametrize(
    ("wiring", "sensor", "words"),
    [
        (
            "wait >> [mail('SELECT 1 WHERE 0', if_empty='skip'), step('audit')] >> done",
            LATE,
            "nothing to report",
        ),
        ("wait >> [mail('SELECT * FROM nope'), step('audit')] >> done", LATE, "could not be produced"),
        ("wait >> task(lambda n: n, task_id='report').expand(n=[]) >> done", LATE, "skipped this time"),
        (
            "wait >> step('report') >> done; "
            "wait >> step('unlock', trigger_rule='all_done') >> step('z') >> done",
            GIVES_UP + "'fail'",
            "did not arrive in time",
        ),
    ],
)
def test_a_success_beside_the_report_is_not_the_report(story, mailbox, wiring, sensor, words):
    story(wiring, sensor)
    for reader in (ANN, CAT):
        last = mailbox.to(reader)[-1]
        assert "not coming" in last["Subject"] and words in text_of(last)


@pytest.mark.parametrize("wiring", ["{}", "{} >> step('archive')", "[{}, step('archive')]"])
def test_a_reader_with_no_rows_in_a_burst_hears_that_there_was_nothing_to_report(story, mailbox, wiring):
    to = {"East": ANN, "West": BOB}
    burst = f"""mail("SELECT 'East' AS region", {to}, burst="region", if_empty="skip")"""
    assert story(f"wait >> {wiring.format(burst)} >> done", done="notify_ready=False").state == "success"
    assert mailbox.subjects(ANN)[1:] == ["File"]
    assert len(mailbox.to(BOB)) == 2 and "there was nothing to report" in last(mailbox, BOB)


def test_each_reader_of_a_burst_that_failed_has_their_own_ending():
    receipts = MailReceipts([ANN, BOB, CAT], got=[ANN], missed=[BOB], skipped=[CAT])
    fact = compute_outcome([SendingTask("failed", receipts)], "arrived")
    assert [fact.for_recipient(reader).reason for reader in (ANN, BOB, CAT)] == [
        "arrived",
        "undelivered",
        "empty",
    ]
