"""A report's task, when the server refuses its sender or its size."""

from datetime import UTC, datetime, timedelta

import pytest
from airflow.sdk.exceptions import TaskDeferred

from dev.mailbox import Mailbox
from tests.messaging.attachments.mails import ANN, BOB, CAT
from tests.messaging.transport.test_mail_servers import MAILBOX_FULL


def test_a_full_mailbox_holds_the_report_for_a_later_try(run, mailbox):
    mailbox.data_replies = [MAILBOX_FULL] * 3
    with pytest.raises(TaskDeferred) as deferral:
        run("SELECT 1", to=[ANN, BOB, CAT])
    assert len(mailbox.data_replies) == 2
    assert deferral.value.trigger.moment - datetime.now(UTC) > timedelta(minutes=10)
    mailbox.data_replies = []
    assert [mail.recipients for mail in run("SELECT 1", to=[ANN, BOB, CAT])] == [[ANN], [BOB], [CAT]]


def test_a_report_over_the_servers_size_fails_and_names_the_option(run, monkeypatch):
    with Mailbox(data_size_limit=50_000) as small:
        monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", small.connection())
        with pytest.raises(Exception, match=r"takes 50,000 at most.*max_attachment_mb"):
            run("SELECT hex(randomblob(30000))", to=[ANN, BOB])
    assert small.messages == []
