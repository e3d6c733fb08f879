"""The recipe of docs/guides/mail-server.md, with the real msal, against stand-ins on loopback."""

import json
import re
import ssl
import sys
import threading
from datetime import timedelta
from pathlib import Path

import msal
import pytest
import trustme

from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.send_loop import send_messages
from dev.mailbox import Mailbox
from dev.stories import kinds
from dev.support import HOST
from dev.token_service import TOKEN, TokenService

PAGE = (Path(__file__).parents[3] / "docs/guides/mail-server.md").read_text()
RECIPE = json.loads(re.search(r"```json\n(.*?)```", PAGE, re.S)[1])


@pytest.fixture
def authority(loopback_only, monkeypatch, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(name, str(tmp_path / "ca.pem"))
    return authority


@pytest.fixture(autouse=True)
def tokens(authority, monkeypatch):
    """Airflow's hook names Microsoft's host. msal is given ours instead, and looks for no other."""
    application = msal.ConfidentialClientApplication

    def on_loopback(authority, **credentials):
        ours = f"{service.url}/{authority.rpartition('/')[2]}"
        return application(authority=ours, instance_discovery=False, azure_region=False, **credentials)

    with TokenService(authority) as service:
        monkeypatch.setattr(msal, "ConfidentialClientApplication", on_loopback)
        yield service
        service.answering.set()
        for thread in threading.enumerate():
            if thread.name == "delayjobs":  # one that was given up must not outlive the fixture
                thread.join(10)


@pytest.fixture
def exchange(request, authority, monkeypatch):
    """A mail server that takes nothing without the token, behind the recipe's connection."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(tls)
    server, extra = {"tls_context": tls, "require_starttls": True}, {}
    if getattr(request, "param", "") == "ssl":
        server = {"ssl_context": tls, "auth_require_tls": False}
        extra = {"disable_ssl": False, "disable_tls": True}

    def point(**more):
        changes = {"host": HOST, "port": box.port, "extra": RECIPE["extra"] | extra | more}
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(RECIPE | changes))

    with Mailbox(**server) as box:
        box.oauth, box.point = (RECIPE["login"], TOKEN), point
        point()
        yield box


def send(count=3):
    letters = [Message(Person(f"r{n}@example.com"), f"<{n}@b>", "Late", "Text", "Text") for n in range(count)]
    return send_messages(letters, lambda _: None, "smtp_default", None)


def refusal(status, description):
    return status, json.dumps({"error": "refused", "error_description": description})


@pytest.mark.parametrize("exchange", ["starttls", "ssl"], indirect=True)
def test_one_token_serves_a_round(exchange, tokens):
    assert (send().failed, len(exchange.messages)) == ({}, 3)
    [(path, form)] = tokens.requests
    assert path == f"/{RECIPE['extra']['tenant_id']}/token"
    for name in ("client_id", "client_secret", "scope"):
        assert form[name] == RECIPE["extra"][name]


@pytest.mark.parametrize("step", ["discovery", "token"])
@pytest.mark.parametrize(
    "reply", [(503, "Service Unavailable"), (500, ""), refusal(429, "AADSTS90055: Too many requests.")]
)
def test_a_busy_token_service_is_tried_again(exchange, tokens, step, reply):
    tokens.refusals[step].append(reply)
    result = send()
    assert [error.temporary for error in result.failed.values()] == [True] * 3
    assert "token service" in result.problems()[0]
    assert send().sent == 3


def test_a_silent_token_service_is_tried_again(exchange, tokens):
    exchange.point(timeout=1)
    tokens.answering.clear()
    result = send()
    assert result.is_retryable and "token service did not answer" in result.problems()[0]


def test_a_reader_is_told_after_the_token_service_was_down(
    run_dag, exchange, tokens, sqlite_warehouse, monkeypatch
):
    monkeypatch.setattr(
        "airflow_delayjobs.messaging.transport.send_loop.RETRY_DELAYS", (timedelta(seconds=0.1),) * 2
    )
    tokens.refusals["token"].append((503, "Service Unavailable"))
    run_dag("""
        wait = DataReadySensor(task_id="wait", conn_id="warehouse", sql="SELECT 0", max_checks=1)
        warn = DelayEmailOperator(task_id="warn", sensor=wait, to="ann@example.com")
        wait >> EmptyOperator(task_id="report") >> CompletionEmailOperator(task_id="done", delay_email=warn)
    """)
    assert (kinds(exchange, "ann@example.com"), len(tokens.requests)) == (["not coming"], 2)


@pytest.mark.parametrize(
    ("step", "reply", "words"),
    [
        ("token", refusal(401, "AADSTS7000222: The client secret has expired."), "secret has expired"),
        ("discovery", refusal(400, "AADSTS90002: No such tenant."), "check your tenant"),
    ],
)
def test_a_wrong_setting_is_named_and_not_retried(exchange, tokens, step, reply, words):
    tokens.refusals[step].append(reply)
    result = send()
    assert words in result.problems()[0] and not result.is_retryable and not result.sent


def test_a_token_that_the_server_refuses_is_not_retried(exchange, tokens):
    exchange.oauth = ("other@example.com", TOKEN)
    result = send()
    assert "535" in result.problems()[0] and not result.is_retryable and len(tokens.requests) == 1


def test_without_msal_the_extra_is_named(exchange, monkeypatch):
    monkeypatch.setitem(sys.modules, "msal", None)
    result = send()
    assert "[m365]" in result.problems()[0] and not result.is_retryable


@pytest.mark.parametrize(
    ("reply", "temporary"),
    [
        ("554 5.2.252 SendAsDenied; a@example.com not allowed to send as b@example.com", False),
        ("554 5.2.0 STOREDRV.Submission.Exception:SendAsDeniedException.MapiExceptionSendAsDenied", False),
        ("550 5.7.60 SMTP; Client does not have permissions to send as this sender", False),
        ("550 5.1.8 Access denied, bad outbound sender", False),
        ("554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException", True),
        ("432 4.3.2 Concurrent connections limit exceeded", True),
        ("550 5.4.5 Daily user sending limit exceeded", True),
    ],
)
def test_a_refusal_of_the_sender_stops_the_round(exchange, reply, temporary):
    exchange.data_replies = [reply] * 50
    result = send(50)
    assert (len(exchange.data_replies), len(result.failed), result.is_retryable) == (49, 50, temporary)


@pytest.mark.parametrize(
    "reply",
    [
        "550 5.7.133 Sender not authenticated for group",
        "554 5.7.1 <reports@example.com>: Sender address rejected: Access denied",
        "552 5.2.2 Mailbox quota exceeded",
    ],
)
def test_a_refusal_for_one_reader_costs_the_others_nothing(exchange, reply):
    exchange.data_replies = [reply]
    result = send()
    assert (result.sent, list(result.failed)) == (2, ["r0@example.com"])
