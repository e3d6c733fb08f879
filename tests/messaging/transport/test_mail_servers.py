"""Faults of the sender, and a server's size limit."""

import random
import re
from datetime import UTC, datetime, timedelta

import pytest

from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.send_loop import next_retry_time, send_messages
from dev.mailbox import Mailbox

MAILBOX_FULL = (
    "554 5.2.2 mailbox full; STOREDRV.Submission.Exception:QuotaExceededException.MapiExceptionQuotaExceeded"
)
PASSING_FAULTS = [
    MAILBOX_FULL,
    *(f"550 5.2.{number} Sender throttled" for number in range(251, 256)),
    "450 4.2.1 Peak SMTP relay limit exceeded for customer",
    "550 5.4.5 Daily SMTP relay limit exceeded for user",
]


def send(*files):
    """Send one mail for each file, or with no attachment for None, each to another reader."""
    messages = [
        Message(Person(f"r{n}@example.com"), f"<{n}@b>", "S", "T", "T", files=[("a.csv", file)] * bool(file))
        for n, file in enumerate(files)
    ]
    return send_messages(messages, lambda _: None, "smtp_default", None)


class RefusingMailbox(Mailbox):
    """Takes one mail, and then gives ``reply`` to every ``command``."""

    command, reply, refusals = "", "", 0

    def _refuse(self, command):
        if self.messages and command == self.command:
            self.refusals += 1
            return self.reply
        return None

    async def handle_MAIL(self, server, session, envelope, address, options):
        return self._refuse("MAIL") or await super().handle_MAIL(server, session, envelope, address, options)

    async def handle_RCPT(self, server, session, envelope, address, options):
        return self._refuse("RCPT") or await super().handle_RCPT(server, session, envelope, address, options)

    async def handle_DATA(self, server, session, envelope):
        return self._refuse("DATA") or await super().handle_DATA(server, session, envelope)


@pytest.fixture
def server(request, monkeypatch):
    with RefusingMailbox(data_size_limit=getattr(request, "param", None)) as box:
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", box.connection())
        yield box


@pytest.fixture
def file_of_size(tmp_path):
    def write(size):
        (tmp_path / str(size)).write_bytes(random.Random(size).randbytes(size))
        return tmp_path / str(size)

    return write


@pytest.mark.parametrize("command", ["MAIL", "RCPT", "DATA"])
@pytest.mark.parametrize("reply", PASSING_FAULTS)
def test_a_fault_of_the_sender_is_met_once_and_the_mail_is_kept(server, command, reply):
    server.command, server.reply = command, reply
    result = send(*[None] * 5)
    assert (result.sent, server.refusals) == (1, 1)
    assert [(error.temporary, error.personal) for error in result.failed.values()] == [(True, False)] * 4
    assert reply in str(result.sender_fault)


def test_a_missing_login_is_not_taken_for_each_readers_fault(server):
    server.command, server.reply = "RCPT", "530 5.7.0 Authentication required"
    result = send(*[None] * 5)
    assert (server.refusals, result.is_retryable, bool(result.sender_fault)) == (1, False, True)


@pytest.mark.parametrize(
    "reply",
    [
        "554 5.2.2 mailbox full",
        "450 4.2.1 The user you are trying to contact is receiving mail too quickly",
        "554 5.2.0 STOREDRV.Submission.Exception:InvalidRecipientsException",
    ],
)
def test_a_similar_reply_about_a_reader_stops_nobody_else(mailbox, reply):
    mailbox.refused["r0@example.com"] = reply
    result = send(None, None, None)
    assert (result.sent, list(result.failed), result.sender_fault) == (2, ["r0@example.com"], None)


def test_a_blocked_sender_is_tried_a_few_times_in_an_hour():
    start = time = datetime(2027, 1, 4, tzinfo=UTC)
    tries = []
    while time := next_retry_time(start, time, sender_fault=True):
        tries.append(time - start)
    assert tries == [timedelta(minutes=minutes) for minutes in (15, 30, 45, 60)]


@pytest.mark.parametrize("server", [200_000], indirect=True)
def test_a_mail_over_the_announced_size_is_not_uploaded_and_smaller_ones_are_sent(server, file_of_size):
    large, small = file_of_size(160_000), file_of_size(100)  # The large one fits until it is encoded.
    result = send(large, small, large, small)
    assert [mail.recipients for mail in server.messages] == [["r1@example.com"], ["r3@example.com"]]
    [problem] = result.problems()
    assert "takes 200,000 at most" in problem and "answered" not in problem
    assert (result.is_retryable, result.sender_fault, server.connections) == (False, None, 1)

    advised_mb = float(re.search(r"max_attachment_mb .* to ([\d.]+) or less", problem)[1])
    assert advised_mb > 0.13 and send(file_of_size(int(advised_mb * 1_000_000))).sent == 1


@pytest.mark.parametrize("command", ["MAIL", "DATA"])
def test_a_limit_that_was_not_announced_names_the_option_too(server, file_of_size, command):
    server.command, server.reply = command, "552 5.3.4 Message size exceeds fixed maximum message size"
    result = send(None, file_of_size(100))
    [error] = result.failed.values()
    assert "max_attachment_mb" in str(error) and error.personal and not error.temporary
