"""``[delayjobs] allowed_domains``, in the send loop."""

import json
import os
import subprocess
import sys

import pytest
from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from airflow.sdk import DAG

from airflow_delayjobs import Chat
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.recipients import parse_to
from airflow_delayjobs.messaging.transport.send_loop import send_messages
from dev.support import HOST

OPTION, REDIRECT = "AIRFLOW__DELAYJOBS__ALLOWED_DOMAINS", "AIRFLOW__DELAYJOBS__REDIRECT_TO"
ANN, OUTSIDER = "ann@example.com", "eve@example.net"


def send(*to):
    recorded = []
    messages = [
        Message(person, f"<{number}@b>", "Late", "Text", "Text", context={"dag": DAG("d")})
        for number, person in enumerate(parse_to(list(to)))
    ]
    result = send_messages(messages, recorded.append, "smtp_default", None)
    return result, [message.to.address for message in recorded]


@pytest.mark.parametrize(
    ("setting", "allowed", "refused"),
    [
        ("Example.COM", ["a@example.com", "B@EXAMPLE.com"], ["a@eu.example.com", "a@myexample.com"]),
        ("example.com", [ANN], ["a@example.com.example.net", "example.com@example.net", "a@example.co"]),
        ("*.example.com", ["a@eu.example.com", "a@x.eu.example.com"], [ANN, "a@myexample.com"]),
        ("Ann@Example.com", [ANN, "ANN@example.com"], ["joann@example.com", "ann@eu.example.com"]),
        ("BÜCHER.example", ["a@xn--bcher-kva.example", "b@bücher.example"], ["a@bucher.example"]),
        ("*.xn--bcher-kva.example", ["a@eu.Bücher.example"], ["a@bücher.example"]),
        ("strasse.example", ["a@strasse.example"], ["a@straße.example"]),
        ("example.com, *.example.com", [ANN], ["a@ex\u0430mple.com", "a@ü_x.example.com"]),
        (" @example.com;*@example.org,\n x.example ", [ANN, "a@example.org", "a@x.example"], [OUTSIDER]),
    ],
)
def test_only_allowed_addresses_are_mailed(mailbox, monkeypatch, setting, allowed, refused):
    monkeypatch.setenv(OPTION, setting)
    result, recorded = send(*refused, *allowed)
    assert (recorded, list(result.failed), len(mailbox.messages)) == (allowed, refused, len(allowed))
    for error in result.failed.values():
        assert str(error) == "The address is not in [delayjobs] allowed_domains."
        assert error.personal and not error.temporary


@pytest.mark.parametrize(
    "setting",
    ["", " ", ",", "*", "example.com, *example.org", "['example.com']", "https://example.com", "a@*.b.com"],
)
@pytest.mark.parametrize("redirect_to", ["", ANN])
def test_an_empty_or_bad_setting_allows_nothing(mailbox, monkeypatch, setting, redirect_to):
    monkeypatch.setenv(OPTION, setting)
    monkeypatch.setenv(REDIRECT, redirect_to)
    result, recorded = send(ANN)
    assert (mailbox.connections, recorded, result.is_retryable) == (0, [], False)
    assert "[delayjobs] allowed_domains" in result.problems()[0] and "No mail is sent" in result.problems()[0]


@pytest.mark.slow
def test_the_configuration_file_that_airflow_writes_leaves_it_unset(tmp_path):
    code = (
        "from airflow.configuration import conf;"
        "from airflow_delayjobs.messaging.transport.domains import find_allowed; print(find_allowed())"
    )
    for _ in ("writes the file", "reads it"):
        environment = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
        output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
        assert output.split()[-1] == "None"


def test_a_staging_copy_refuses_what_production_would(mailbox, monkeypatch):
    monkeypatch.setenv(OPTION, "example.com")
    monkeypatch.setenv(REDIRECT, "staging@example.com")
    folder = Person("file:s3://conn@bucket/a.csv")
    result, recorded = send(OUTSIDER, ANN, Chat("sales"), folder)
    assert (list(result.failed), recorded) == ([OUTSIDER], [ANN, "chat:sales", folder.address])
    assert [mail.recipients for mail in mailbox.messages] == [["staging@example.com"]] * 3


def test_a_redirect_to_a_refused_address_sends_nothing(mailbox, monkeypatch):
    monkeypatch.setenv(OPTION, "example.com")
    monkeypatch.setenv(REDIRECT, OUTSIDER)
    result, recorded = send(ANN, Chat("sales"))
    assert (mailbox.messages, recorded) == ([], [])
    assert f"redirect_to is {OUTSIDER}, which is not in" in result.problems()[0]


@pytest.mark.parametrize("setting", ["example.com", ""])
@pytest.mark.parametrize(
    "channel", [Chat("by_mail"), SmtpNotifier(to=OUTSIDER, subject="-", html_content="Late")]
)
def test_a_channel_that_sends_mail_is_no_way_around_it(mailbox, loopback_only, monkeypatch, channel, setting):
    url = f"mailto://{HOST}:{mailbox.port}?from=reports@example.com&to={OUTSIDER}&mode=insecure"
    monkeypatch.setenv("AIRFLOW_CONN_BY_MAIL", json.dumps({"conn_type": "generic", "password": url}))
    assert send(channel)[0].failed == {} and len(mailbox.to(OUTSIDER)) == 1
    monkeypatch.setenv(OPTION, setting)
    result, recorded = send(channel)
    assert (len(mailbox.messages), recorded, result.is_retryable) == (1, [], False)
    assert "allowed_domains cannot check" in result.problems()[0]
