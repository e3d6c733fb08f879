"""``[delayjobs] redirect_to``: one address gets everything."""

import re
from pathlib import Path

import pytest

import airflow_delayjobs
from airflow_delayjobs.messaging.transport import redirect
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.message import Message, html_from_text
from airflow_delayjobs.messaging.transport.send_loop import send_messages
from dev.mailbox import html_of, text_of

STAGING, OPTION = "staging@example.com", "AIRFLOW__DELAYJOBS__REDIRECT_TO"
LATE_RUN = """
from airflow.sdk import BaseNotifier
from airflow_delayjobs import Chat, LogEmailNotifier

class Pager(BaseNotifier):
    def notify(self, context):
        open(%r, "w").close()

wait = DataReadySensor(task_id="wait", conn_id="warehouse", sql="SELECT 0", max_checks=1,
                       on_timeout="succeed")
to = ["ann@example.com", Chat("sales"), Pager()]
warn = DelayEmailOperator(task_id="warn", sensor=wait, to=to, report="Cash")
mail = QueryEmailOperator(
    task_id="mail", conn_id="warehouse", sql="SELECT 1", to="bob@example.com", subject="File",
    on_success_callback=LogEmailNotifier(to="oncall@example.com"),
)
wait >> mail >> CompletionEmailOperator(task_id="done", delay_email=warn)
"""


def send(to="ann@example.com"):
    recorded = []
    letter = Message(Person(to), "<1@example.com>", "Late", "It is late.", html_from_text("It is late."))
    return send_messages([letter], recorded.append, "smtp_default", None), recorded


def test_a_mail_says_whom_it_was_for_and_is_recorded_as_theirs(mailbox, monkeypatch):
    send("o'neil&co@example.com")
    monkeypatch.setenv(OPTION, f" Staging <{STAGING}> ")
    _, [recorded] = send("o'neil&co@example.com")
    real, mail = mailbox.messages
    assert (mail.recipients, mail["To"]) == ([STAGING], f"Staging <{STAGING}>")
    assert mail["Subject"] == "[For o'neil&co@example.com] Late"
    assert text_of(mail).startswith("This was for o'neil&co@example.com.") and "is late" in text_of(mail)
    assert "neil&amp;co@example.com" in html_of(mail)
    assert mail["Message-ID"] != real["Message-ID"]
    assert recorded.to.address == "o'neil&co@example.com"


def test_notices_chats_pages_reports_and_logs(run_dag, sqlite_warehouse, mailbox, monkeypatch, tmp_path):
    monkeypatch.setenv(OPTION, STAGING)
    assert run_dag(LATE_RUN % str(tmp_path / "paged")).state == "success"
    assert {tuple(mail.recipients) for mail in mailbox.messages} == {(STAGING,)}
    meant_for = {re.match(r"\[For ([\w:]+)", subject)[1] for subject in mailbox.subjects(STAGING)}
    assert meant_for == {"ann", "bob", "oncall", "chat:sales", "Pager"}
    assert not (tmp_path / "paged").exists()


@pytest.mark.parametrize(
    "value", ["staging", "a@example.com, b@example.com", "a@example.com b", ";", "False"]
)
def test_a_bad_value_sends_nothing(mailbox, monkeypatch, value):
    monkeypatch.setenv(OPTION, value)
    result, recorded = send()
    assert "redirect_to must be one mail address" in result.problems()[0]
    assert (mailbox.messages, recorded, result.is_retryable) == ([], [], False)


def test_the_deployment_says_whether_a_staging_copys_dags_start_paused(monkeypatch):
    assert redirect.paused_upon_creation() is False
    monkeypatch.setenv(OPTION, STAGING)
    assert redirect.paused_upon_creation() is None


def test_only_the_send_loop_reaches_a_mail_server_or_a_chat():
    root = Path(airflow_delayjobs.__file__).parent
    way_out = re.compile(r"import .*\b(SmtpSession|post|send_through)\b")
    assert [file.name for file in root.rglob("*.py") if way_out.search(file.read_text())] == ["send_loop.py"]
