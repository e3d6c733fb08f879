"""The loop that sends every message, and its retry schedule."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from airflow_delayjobs.messaging.transport import domains, redirect
from airflow_delayjobs.messaging.transport.addresses import is_mail
from airflow_delayjobs.messaging.transport.chat import post_message
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.sent_log import FILE_PREFIX
from airflow_delayjobs.messaging.transport.smtp import SendError, SmtpSession

RETRY_WINDOW = timedelta(hours=1)
OUTCOME_RETRY_WINDOW = timedelta(hours=24)
"""Longer, because a reader who got a delay notice is waiting for the outcome, however late it comes."""
RETRY_DELAYS = (timedelta(seconds=15), timedelta(minutes=5))
SENDER_RETRY_DELAY = timedelta(minutes=15)
"""The pause after a fault of the sender. Microsoft 365 throttles a mailbox that keeps repeating one."""
MessageHandler = Callable[[Message], None]
log = logging.getLogger("airflow.task")


@dataclass
class SendResult:
    """The number of messages sent, and the error for each recipient that failed."""

    sent: int = 0
    failed: dict[str, SendError] = field(default_factory=dict)

    @property
    def is_retryable(self) -> bool:
        return any(error.temporary for error in self.failed.values())

    @property
    def sender_fault(self) -> SendError | None:
        return next((error for error in self.failed.values() if error.sender_fault), None)

    def problems(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for recipient, error in self.failed.items():
            by_reason.setdefault(str(error), []).append(recipient)
        return [f"Not sent to {', '.join(recipients)}: {reason}" for reason, recipients in by_reason.items()]


def send_messages(
    messages: Iterable[Message],
    record: MessageHandler,
    smtp_conn_id: str,
    from_email: str | None,
    dag_id: str = "",
) -> SendResult:
    """Send mail, chat and pager messages, applying ``allowed_domains`` and ``redirect_to`` to all of them.

    :param dag_id: The DAG that sends them. A catalog's DAGs may have their own allowed domains.
    """
    with SmtpSession(smtp_conn_id, from_email) as smtp:

        def send_mail(message: Message) -> None:
            if allowed := domains.find_allowed(dag_id):
                allowed.check(message.to.address)
            smtp.send(message)

        def post(message: Message) -> None:
            post_message(message, may_mail=not domains.is_limited(dag_id))

        def send_redirected(message: Message) -> None:
            allowed, to = domains.find_allowed(dag_id), message.to.address
            # Refuse what production would refuse. A folder's location may have an @ too.
            if allowed and is_mail(to) and not to.startswith(FILE_PREFIX):
                allowed.check(to)
            mail = redirect.redirect_message(message, allowed)
            log.info(
                "[delayjobs] redirect_to redirects the message for %s to %s.",
                message.to.address,
                mail.to.address,
            )
            smtp.send(mail)

        if redirect.is_enabled():
            return send_through(send_redirected, send_redirected, messages, record)
        return send_through(send_mail, post, messages, record)


def send_through(
    mail: MessageHandler, chat: MessageHandler, messages: Iterable[Message], record: MessageHandler
) -> SendResult:
    """Send and then record each message in turn.

    After a mail server error, no further mail is tried. After a channel's error, nothing further is tried on
    that channel, so that a pager gets its notices in order.
    """
    result = SendResult()
    outage: SendError | None = None
    for message in messages:
        by_mail = is_mail(to := message.to.address)
        if earlier_error := outage if by_mail else result.failed.get(to):
            result.failed[to] = earlier_error
            continue
        try:
            (mail if by_mail else chat)(message)
        except SendError as error:
            result.failed[to] = error
            if not error.personal:
                outage = error
            log.warning("Could not send to %s. %s", to, error)
        else:
            record(message)
            result.sent += 1
            log.info("Sent to %s: %s", to, message.subject)
    return result


def next_retry_time(
    failing_since: datetime, now: datetime, retry_window: timedelta | None = None, sender_fault: bool = False
) -> datetime | None:
    """Return when to retry, or None to give up.

    :param failing_since: When the outage began. Callers reset it whenever a message is sent.
    :param sender_fault: The server has refused the sender.
    """
    retry_window, elapsed = retry_window or RETRY_WINDOW, now - failing_since
    if elapsed >= retry_window:
        return None
    if sender_fault:
        return now + SENDER_RETRY_DELAY
    return now + min(max(elapsed / 3, min(RETRY_DELAYS[0], retry_window / 3)), RETRY_DELAYS[1])
