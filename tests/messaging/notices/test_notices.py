"""The delay and completion mails under ``dag.test()``, against a real SMTP server."""

import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import trustme
from aiosmtpd.smtp import AuthResult
from airflow.sdk.execution_time.context import AssetStateStoreAccessor
from airflow.utils.session import create_session
from sqlalchemy import text

from airflow_delayjobs.common.sdk.durable_task_store import DurableTaskStore
from airflow_delayjobs.messaging.transport.sent_log import SentPage
from dev.mailbox import Mailbox, html_of, text_of
from dev.stories import kinds

ANN, BOB = "ann@example.com", "bob@example.com"
UNTIL_TOLD = "'SELECT COUNT(*) FROM load_log', mode='reschedule', poke_interval=0.5, timeout=60"
GOES_ANYWAY = "'SELECT 0', max_checks=1, on_timeout='succeed'"


def body(sensor=GOES_ANYWAY, warn=f"to={ANN!r}", done="", report="EmptyOperator(task_id='report')"):
    return f"""
        wait = DataReadySensor(task_id="wait", conn_id="warehouse", sql={sensor})
        warn = DelayEmailOperator(task_id="warn", sensor=wait, {warn})
        wait >> {report} >> CompletionEmailOperator(task_id="done", delay_email=warn, {done})
    """


@pytest.fixture(autouse=True)
def lands_once_told(sqlite_warehouse, mailbox):
    """The load lands when the first mail does."""

    class Landing(list):
        def append(self, message):
            super().append(message)
            sqlite_warehouse.load("sales")

    mailbox.messages = Landing()


def test_on_time_both_are_skipped(run_dag, mailbox):
    run = run_dag(body("'SELECT 1'"))
    assert (run.states["warn"], run.states["done"], mailbox.messages) == ("skipped", "skipped", [])


def test_each_person_gets_their_own_delayed_and_ending(run_dag, mailbox):
    to = f"""to=['"Sales, East" <{ANN}>; {BOB}', {ANN.upper()!r}], report='Daily sales'"""
    run = run_dag(body(UNTIL_TOLD + ", source='Sales load'", to))
    assert run.state == "success"
    assert kinds(mailbox, ANN) == kinds(mailbox, BOB) == ["delayed", "ready"]
    assert len({message["Message-ID"] for message in mailbox.messages}) == len(mailbox.messages) == 4
    assert mailbox.connections == 2
    delayed, ready = mailbox.to(ANN)
    assert [(to.display_name, to.addr_spec) for to in delayed["To"].addresses] == [("Sales, East", ANN)]
    assert delayed["Subject"].startswith("Daily sales is delayed")
    for part in (text_of(delayed), html_of(delayed)):
        assert "Waiting for Sales load:" in part and "We wait until" in part
    assert ready["References"] == ready["In-Reply-To"] == delayed["Message-ID"]


def test_a_late_run_leaves_copies_that_a_clear_cannot_reach_and_one_on_time_leaves_none(run_dag, mailbox):
    def copies():
        with create_session() as session:
            return set(session.execute(text("SELECT key, value FROM asset_state_store")).all())

    before = copies()
    run_dag(body("'SELECT 1'"))
    assert copies() == before
    run_dag(body(UNTIL_TOLD))
    pages = [SentPage.from_stored(value) for key, value in copies() - before if key.endswith("_sent_0")]
    assert sorted(sent.reports[""] for page in pages for sent in page.entries) == ["delayed", "ready"]


def test_the_mails_go_though_the_copies_are_out_of_reach(run_dag, mailbox, monkeypatch):
    monkeypatch.setattr(
        "airflow_delayjobs.common.sdk.task_sdk.asset_store",
        lambda name: AssetStateStoreAccessor(name="absent"),
    )
    assert (run_dag(body(UNTIL_TOLD)).state, kinds(mailbox, ANN)) == ("success", ["delayed", "ready"])


def test_a_cleared_run_whose_copies_cannot_be_read_gets_an_ending(run_dag, mailbox, monkeypatch):
    monkeypatch.setattr(DurableTaskStore, "may_have_lost_keys", True)
    assert (run_dag(body("'SELECT 1'")).state, kinds(mailbox, ANN)) == ("success", ["ready"])


def test_one_check_then_incomplete(run_dag, mailbox):
    run = run_dag(body(done="notify_ready=False"))
    assert (run.state, run.states["report"], kinds(mailbox, ANN)) == ("success", "success", ["incomplete"])


def test_a_report_that_arrives_by_mail_needs_no_ready(run_dag, mailbox):
    run = run_dag(body(UNTIL_TOLD, done="notify_ready=False"))
    assert (run.states["done"], kinds(mailbox, ANN)) == ("success", ["delayed"])


def test_a_clean_up_task_does_not_hide_a_report_that_did_not_go(run_dag, mailbox):
    tasks = "EmptyOperator(task_id='report') >> EmptyOperator(task_id='tidy', trigger_rule='all_done')"
    run = run_dag(body("'SELECT 0', max_checks=1, on_timeout='skip'", report=tasks))
    assert (run.states["tidy"], kinds(mailbox, ANN)) == ("success", ["not coming"])


def test_a_completion_beside_the_report_still_waits_for_it(run_dag, mailbox):
    wiring = body("'SELECT 0', max_checks=1, on_timeout='succeed'", report="wait")
    run_dag(wiring.replace("wait >> wait", "wait >> task(lambda: 1 / 0, task_id='report')(); wait"))
    assert kinds(mailbox, ANN) == ["not coming"]


def test_a_mapped_report_counts_every_copy(run_dag, mailbox):
    run = run_dag(body(report="task(lambda n: 1 / n, task_id='report').expand(n=[1, 0])"))
    assert (run.state, kinds(mailbox, ANN)) == ("failed", ["incomplete"])
    assert "Only part of it went out" in text_of(mailbox.messages[0])


def test_a_broken_check_is_not_called_a_delay(run_dag, mailbox):
    run_dag(body("'SELEKT'"))
    assert kinds(mailbox, ANN) == ["not coming"]
    assert "could not confirm" in text_of(mailbox.messages[0])


def test_a_test_of_an_old_date_sends_nothing(run_dag, mailbox):
    run = run_dag(body(), logical_date=datetime.now(UTC) - timedelta(days=3))
    assert (run.states["warn"], mailbox.messages) == ("skipped", [])


def test_a_451_gives_exactly_one_message(run_dag, mailbox, monkeypatch):
    monkeypatch.setattr(
        "airflow_delayjobs.messaging.transport.send_loop.RETRY_DELAYS", (timedelta(seconds=1),) * 2
    )
    mailbox.data_replies.append("451 Try again later")
    run = run_dag(
        body(warn=f"to='{ANN}, {BOB}'"),
        "default_args={'retries': 0, 'execution_timeout': timedelta(0, 0.001)}",
    )
    assert run.states["done"] == "success"
    assert kinds(mailbox, ANN) == kinds(mailbox, BOB) == ["incomplete"]
    assert mailbox.data_replies == []


def test_a_long_outage_fails_the_completion_alone(run_dag, mailbox, monkeypatch):
    monkeypatch.setattr(
        "airflow_delayjobs.messaging.transport.send_loop.RETRY_DELAYS", (timedelta(seconds=0.2),) * 2
    )
    monkeypatch.setattr("airflow_delayjobs.messaging.transport.send_loop.RETRY_WINDOW", timedelta(seconds=1))
    monkeypatch.setattr(
        "airflow_delayjobs.messaging.transport.send_loop.OUTCOME_RETRY_WINDOW", timedelta(seconds=1)
    )
    mailbox.stop()
    run = run_dag(body("'SELECT 0', mode='reschedule', poke_interval=1, max_checks=4, on_timeout='succeed'"))
    assert run.state == "success"
    assert run.states == {"wait": "success", "warn": "success", "report": "success", "done": "failed"}


def test_a_refused_address_costs_the_others_nothing(run_dag, mailbox):
    mailbox.refused[ANN] = "550 No such user"
    run = run_dag(body(UNTIL_TOLD, f"to='{ANN}, {BOB}'"))
    assert kinds(mailbox, BOB) == ["delayed", "ready"]
    assert (run.state, run.states["warn"], run.states["done"]) == ("success", "success", "failed")


def test_whoever_was_told_gets_the_ending_though_the_lookup_changed(run_dag, mailbox):
    sql = f"SELECT IIF(COUNT(*), '{BOB}', :first) FROM load_log WHERE '{{{{ run_date }}}}' LIKE '2%'"
    run_dag(body(UNTIL_TOLD, f"to=SqlRecipients('warehouse', {sql!r}, {{'first': {ANN!r}}})"))
    assert (kinds(mailbox, ANN), kinds(mailbox, BOB)) == (["delayed", "ready"], ["ready"])


def test_notices_reach_a_lookup_that_gives_burst_values(run_dag, mailbox):
    sql = f"SELECT '{BOB}', 'East'"
    run_dag(body(UNTIL_TOLD, f"to=SqlRecipients('warehouse', {sql!r})"))
    assert kinds(mailbox, BOB) == ["delayed", "ready"]


def test_a_lookup_that_finds_nobody_is_undelivered(run_dag):
    run = run_dag(body(warn="to=SqlRecipients('warehouse', 'SELECT source FROM load_log')"))
    assert (run.state, run.states["done"]) == ("success", "failed")
    assert run.xcom("done", "delayjobs_notices")["untold"] == 1


def test_a_throttling_server_is_no_outage(run_dag, mailbox, monkeypatch):
    monkeypatch.setattr(
        "airflow_delayjobs.messaging.transport.send_loop.RETRY_DELAYS", (timedelta(seconds=0.5),) * 2
    )
    monkeypatch.setattr("airflow_delayjobs.messaging.transport.send_loop.RETRY_WINDOW", timedelta(seconds=3))
    monkeypatch.setattr(
        "airflow_delayjobs.messaging.transport.send_loop.OUTCOME_RETRY_WINDOW", timedelta(seconds=3)
    )
    mailbox.limit = (5, 1)
    readers = [f"reader{number}@example.com" for number in range(30)]
    run = run_dag(body(warn=f"to={readers}"))
    assert run.states["done"] == "success"
    assert [message.recipients[0] for message in mailbox.messages] == readers


def test_a_broken_lookup_costs_the_others_nothing(run_dag, mailbox):
    run = run_dag(
        body(UNTIL_TOLD, "to=[SqlRecipients('warehouse', 'SELEKT'), '{{ params.to }}']"),
        f"params={{'to': [{BOB!r}]}}",
    )
    assert (run.state, run.states["done"], kinds(mailbox, BOB)) == ("success", "failed", ["delayed", "ready"])


@pytest.mark.parametrize(
    "tail", ["\nBcc: eve@example.com", " =?utf-8?q?=0D=0ABcc:_eve@example.com?= {{ 1 }}"]
)
def test_a_name_stays_text(run_dag, mailbox, tail):
    run_dag(body(warn=f"to={ANN!r}, report={'Ventes <b>été</b> 遅延' + tail!r}"))
    [message] = mailbox.messages
    assert message["Subject"].startswith("Ventes <b>été</b> 遅延 ")
    assert "Bcc" not in message and message.recipients == [ANN]
    assert f"Ventes <b>été</b> 遅延 {tail.strip()}" in text_of(message)
    assert "Ventes &lt;b&gt;été&lt;/b&gt; 遅延" in html_of(message)


def test_templates_replace_the_wording_and_a_broken_one_loses_no_mail(run_dag, mailbox):
    warn = f"to='Ann <{ANN}>', report='Ventes', "
    warn += "subject='{{ report }} en retard', body='<i>{{ name }}, {{ run_date }}'"
    run_dag(
        body(
            UNTIL_TOLD,
            warn,
            "subject={'ready': '{{ nonsense }}'}, body={'ready': 'Voilà {{ dag.dag_id[:3] }}'}",
        )
    )
    delayed, ready = mailbox.messages
    assert delayed["Subject"] == "Ventes en retard"
    assert "&lt;i&gt;Ann, 20" in html_of(delayed)
    assert ready["Subject"].startswith("Ventes is ready") and text_of(ready) == "Voilà dag\n"


def test_a_digest_tells_each_person_of_their_own_reports(run_dag, mailbox):
    run = run_dag(f"""
        late = DataReadySensor(task_id="late", conn_id="warehouse", sql={UNTIL_TOLD})
        prompt = DataReadySensor(task_id="prompt", conn_id="warehouse", sql="SELECT 1")
        a, b = (EmptyOperator(task_id=name, task_display_name=f"Report {{name}}") for name in "AB")
        c = task(lambda: 1 / 0, task_id="C", task_display_name="Report C")()
        to = {{"A": "{ANN}, {BOB}", "B": "{ANN}, cy@example.com", "C": "{ANN}"}}
        warn = DelayEmailOperator(task_id="warn", sensor=[late, prompt], to=to)
        late >> [a, c]
        prompt >> b
        [a, b, c] >> CompletionEmailOperator(task_id="done", delay_email=warn)
    """)
    assert run.state == "failed"
    delayed, ending = map(text_of, mailbox.to(ANN))
    assert "- Report A\n- Report C\n" in delayed
    assert "- Report C: not coming (it could not be produced)\n- Report A: ready\n" in ending
    assert kinds(mailbox, ANN) == ["delayed", "not coming"]
    assert kinds(mailbox, BOB) == ["delayed", "ready"]
    assert not any(
        "Report C" in text_of(message) or ANN in message.as_string() for message in mailbox.to(BOB)
    )
    assert not any("Report B" in text_of(message) for message in mailbox.messages)
    assert mailbox.to("cy@example.com") == []


@pytest.mark.parametrize("security", ["starttls", "ssl"])
def test_secure_servers_with_a_login(run_dag, monkeypatch, tmp_path, security):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    logins = []

    def log_in(server, session, envelope, mechanism, given):
        logins.append((given.login, given.password))
        return AuthResult(success=True)

    tls = {"tls_context": context, "require_starttls": True, "auth_required": True}
    server = tls if security == "starttls" else {"ssl_context": context, "auth_require_tls": False}
    with Mailbox(authenticator=log_in, **server) as box:
        extra = {"disable_ssl": security != "ssl", "disable_tls": security == "ssl"}
        monkeypatch.setenv("AIRFLOW_CONN_SECURE", box.connection("robot", "secret", **extra))
        run_dag(body(warn=f"to={ANN!r}, smtp_conn_id='secure', from_email='Équipe BI <bi@example.com>'"))
    assert (kinds(box, ANN), logins) == (["incomplete"], [(b"robot", b"secret")])
    assert box.messages[0]["From"] == "Équipe BI <bi@example.com>"


@pytest.mark.parametrize("late", [False, True])
def test_the_example_finishes_under_airflow_dags_test(
    dag_files, metadata_db, sqlite_warehouse, mailbox, late
):
    example = Path(__file__).parents[3] / "example_dags" / "daily_sales.py"
    (dag_files.folder / example.name).write_text(example.read_text())
    if not late:
        sqlite_warehouse.load("sales", "2026-01-06")
    command = [sys.executable, "-m", "airflow", "dags", "test", "daily_sales", "2026-01-06T09:00:00-05:00"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == late
    assert ("Sending the sales report for 2026-01-06" in done.stdout) is not late
    assert ("Sales warehouse was not ready when the wait ended" in done.stdout + done.stderr) is late
