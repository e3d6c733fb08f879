"""The one send loop, and when to go round it again."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from airflow_delayjobs.messaging.transport import redirect
from airflow_delayjobs.messaging.transport.addresses import is_mail
from airflow_delayjobs.messaging.transport.chat import post_message
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.smtp import SendError, SmtpSession

RETRY_WINDOW = timedelta(hours=1)
OUTCOME_RETRY_WINDOW = timedelta(hours=24)
"""A reader who has heard "delayed" is waiting for the ending, however late it comes."""
RETRY_DELAYS = (timedelta(seconds=15), timedelta(minutes=5))
MessageHandler = Callable[[Message], None]
log = logging.getLogger("airflow.task")


@dataclass
class SendResult:
    """How many letters went, and by recipient why the others did not."""

    sent: int = 0
    failed: dict[str, SendError] = field(default_factory=dict)

    @property
    def is_retryable(self) -> bool:
        return any(error.temporary for error in self.failed.values())

    def problems(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for recipient, error in self.failed.items():
            by_reason.setdefault(str(error), []).append(recipient)
        return [f"Not sent to {', '.join(recipients)}: {reason}" for reason, recipients in by_reason.items()]


def send_messages(
    letters: Iterable[Message], record: MessageHandler, smtp_conn_id: str, from_email: str | None
) -> SendResult:
    """Every mail, chat and page leaves through here, so this is where a staging copy redirects them."""
    with SmtpSession(smtp_conn_id, from_email) as smtp:

        def send_redirected(letter: Message) -> None:
            mail = redirect.redirect_message(letter)
            log.info(
                "[delayjobs] redirect_to sends what is for %s to %s.", letter.to.address, mail.to.address
            )
            smtp.send(mail)

        if redirect.is_enabled():
            return send_through(send_redirected, send_redirected, letters, record)
        return send_through(smtp.send, post_message, letters, record)


def send_through(
    mail: MessageHandler, chat: MessageHandler, letters: Iterable[Message], record: MessageHandler
) -> SendResult:
    """Send, then record, letter by letter.

    After a fault of the mail server's, no more mail is tried. After a channel's, no more is tried there, so
    that a pager gets its notices in order.
    """
    result = SendResult()
    outage: SendError | None = None
    for letter in letters:
        by_mail = is_mail(to := letter.to.address)
        if fault := outage if by_mail else result.failed.get(to):
            result.failed[to] = fault
            continue
        try:
            (mail if by_mail else chat)(letter)
        except SendError as error:
            result.failed[to], outage = error, outage if error.personal else error
            log.warning("Could not write to %s. %s", to, error)
        else:
            record(letter)
            result.sent += 1
            log.info("Told %s: %s", letter.to.address, letter.subject)
    return result


def next_retry_time(
    stuck_since: datetime, now: datetime, patience: timedelta | None = None
) -> datetime | None:
    """When to try again, or None to give up. Progress is no outage, so count from the last letter sent."""
    patience, lasted = patience or RETRY_WINDOW, now - stuck_since
    if lasted >= patience:
        return None
    return now + min(max(lasted / 3, min(RETRY_DELAYS[0], patience / 3)), RETRY_DELAYS[1])
