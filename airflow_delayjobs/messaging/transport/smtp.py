"""Sending over one SMTP connection, with each message's own fate.

Airflow's hook only connects and logs in. Its own sending retries at once and hides a refusal.
"""

from __future__ import annotations

import contextlib
import re
import smtplib
import ssl
from functools import cached_property
from typing import Any, Self

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.transport.addresses import Person, parse_people
from airflow_delayjobs.messaging.transport.message import Message, encode_message, envelope_address

# Microsoft 365, Gmail and SendGrid judge the sender only once they have the whole message. A reply that may
# be about one recipient, such as a list that is closed to this sender, must not be matched here.
_SENDER_REFUSED = re.compile(r"SendAsDenied|verified Sender Identity|\s5\.(1\.[78]|2\.252|7\.60)\s")
_SENDER_OVER_LIMIT = re.compile(r"SubmissionQuotaExceeded|submission rate|sending (limit|quota)|\s4\.3\.2\s")


class SendError(Exception):
    """A message did not go.

    :param temporary: Worth trying again later.
    :param personal: About this message alone: the next person's may well go.
    """

    def __init__(self, reason: str, *, temporary: bool, personal: bool = False) -> None:
        super().__init__(reason)
        self.temporary = temporary
        self.personal = personal


def deployment_id() -> str:
    """What tells this Airflow's mails from those of another that runs the same DAGs."""
    from airflow.sdk.configuration import conf

    return " ".join(conf.get("api", option, fallback="") or "" for option in ("base_url", "instance_name"))


class SmtpSession:
    """Connects on first use. ``send`` raises only :class:`SendError`."""

    def __init__(self, conn_id: str, from_email: str | None = None) -> None:
        self._conn_id = conn_id
        self._from_email = from_email
        self._client: smtplib.SMTP | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._client and self._client.sock:
            with contextlib.suppress(OSError):
                self._client.sock.settimeout(5)
                self._client.quit()
        self._drop()

    @cached_property
    def sender(self) -> Person:
        from airflow.sdk import BaseHook
        from airflow.sdk.configuration import conf

        try:
            text = (
                self._from_email
                or BaseHook.get_connection(self._conn_id).extra_dejson.get("from_email")
                or conf.get("email", "from_email", fallback=None)
            )
            if not text:
                raise ValueError("no sender is set. Give from_email to the task or to the connection.")
            return parse_people(text, "from_email")[0]
        except Exception as error:
            raise self._fault(error) from error

    def send(self, letter: Message) -> None:
        try:
            sender, to = envelope_address(self.sender), envelope_address(letter.to)
            utf8 = not (sender + to).isascii()
            pieces = encode_message(letter, self.sender, utf8)
        except ValueError as error:  # such as a domain that has no IDNA form
            raise SendError(str(error), temporary=False, personal=True) from error
        try:
            client = self._begin(sender, to, ["SMTPUTF8", "BODY=8BITMIME"] * utf8)
            for piece in pieces:
                client.send(piece)
            _expect(client.getreply(), smtplib.SMTPDataError)
        except Exception as error:
            if not (fault := self._fault(error)).personal:
                self._drop()
            raise fault from error

    def _begin(self, sender: str, to: str, options: list[str]) -> smtplib.SMTP:
        """Get as far as DATA. Many servers allow only so many messages on one connection."""
        used = self._client is not None
        client = self._client or self._connect()
        try:
            if used:
                _expect(client.rset())
            client.ehlo_or_helo_if_needed()
            _expect(client.mail(sender, options))
            _expect(client.rcpt(to), smtplib.SMTPDataError)
            _expect(client.docmd("DATA"), smtplib.SMTPDataError)
        except OSError as error:
            if not used or self._fault(error).personal:
                raise
            self._drop()
            return self._begin(sender, to, options)
        return client

    def _connect(self) -> smtplib.SMTP:
        from airflow_delayjobs.messaging.transport.smtp_auth import log_in

        self._client = log_in(self._conn_id)
        return self._client

    def _drop(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _fault(self, error: Exception) -> SendError:
        reason = f"SMTP connection {self._conn_id!r}: {_in_words(error)}"
        if code := getattr(error, "smtp_code", None):
            if _SENDER_OVER_LIMIT.search(reason):
                return SendError(reason, temporary=True)
            personal = isinstance(error, smtplib.SMTPDataError) and not _SENDER_REFUSED.search(reason)
            return SendError(reason, temporary=code < 500, personal=personal and code != 421)
        if isinstance(error, smtplib.SMTPNotSupportedError) and self._client:  # an address needs SMTPUTF8
            return SendError(reason, temporary=False, personal=True)
        if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
            hint = "For STARTTLS set the extra disable_ssl; for a plain server, disable_tls too."
            return SendError(f"{reason}. {hint}", temporary=False)
        if isinstance(error, smtplib.SMTPNotSupportedError):
            return SendError(
                f"{reason} For an SSL or a plain server, set the extra disable_tls.", temporary=False
            )
        # The hook turns a server that hangs up into an AirflowException.
        return SendError(
            reason, temporary=isinstance(error.__context__ or error, OSError) or isinstance(error, OSError)
        )


def _in_words(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPResponseException):
        reply = error.smtp_error
        text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
        return f"the server answered {error.smtp_code} {one_line(text)}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) or type(error).__name__


def _expect(reply: tuple[int, bytes], refusal: Any = smtplib.SMTPResponseException) -> None:
    if not 200 <= reply[0] < 400:
        raise refusal(*reply)
