"""Send messages over one SMTP connection, with a separate result for each.

Airflow's hook is used only to connect and log in. Its own sending retries at once and hides rejections.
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

# Microsoft 365, Gmail and SendGrid check the sender only once they have the whole message. A reply that may
# be about one recipient, such as a list that is closed to this sender, must not be matched here.
_SENDER_REJECTED = re.compile(r"SendAsDenied|verified Sender Identity|\s5\.(1\.[78]|2\.252|7\.60)\s")
_SENDER_OVER_LIMIT = re.compile(r"SubmissionQuotaExceeded|submission rate|sending (limit|quota)|\s4\.3\.2\s")


class SendError(Exception):
    """A message could not be sent.

    :param temporary: Whether a later retry may succeed.
    :param personal: Whether the error concerns only this message, so that others can still be sent.
    """

    def __init__(self, reason: str, *, temporary: bool, personal: bool = False) -> None:
        super().__init__(reason)
        self.temporary = temporary
        self.personal = personal


def deployment_id() -> str:
    """Return a string that distinguishes this Airflow deployment from others that run the same DAGs."""
    from airflow.sdk.configuration import conf

    return " ".join(conf.get("api", option, fallback="") or "" for option in ("base_url", "instance_name"))


class SmtpSession:
    """An SMTP connection that is opened on first use. ``send`` raises only :class:`SendError`."""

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
        self._disconnect()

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
            raise self._classify_error(error) from error

    def send(self, message: Message) -> None:
        try:
            sender, to = envelope_address(self.sender), envelope_address(message.to)
            utf8 = not (sender + to).isascii()
            chunks = encode_message(message, self.sender, utf8)
        except ValueError as error:  # such as a domain that has no IDNA form
            raise SendError(str(error), temporary=False, personal=True) from error
        try:
            client = self._begin_data(sender, to, ["SMTPUTF8", "BODY=8BITMIME"] * utf8)
            for chunk in chunks:
                client.send(chunk)
            _check_reply(client.getreply(), smtplib.SMTPDataError)
        except Exception as error:
            if not (send_error := self._classify_error(error)).personal:
                self._disconnect()
            raise send_error from error

    def _begin_data(self, sender: str, to: str, options: list[str]) -> smtplib.SMTP:
        """Send the commands up to DATA. Reconnect if needed: many servers limit messages per connection."""
        reused = self._client is not None
        client = self._client or self._connect()
        try:
            if reused:
                _check_reply(client.rset())
            client.ehlo_or_helo_if_needed()
            _check_reply(client.mail(sender, options))
            _check_reply(client.rcpt(to), smtplib.SMTPDataError)
            _check_reply(client.docmd("DATA"), smtplib.SMTPDataError)
        except OSError as error:
            if not reused or self._classify_error(error).personal:
                raise
            self._disconnect()
            return self._begin_data(sender, to, options)
        return client

    def _connect(self) -> smtplib.SMTP:
        from airflow_delayjobs.messaging.transport.smtp_auth import log_in

        self._client = log_in(self._conn_id)
        return self._client

    def _disconnect(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _classify_error(self, error: Exception) -> SendError:
        reason = f"SMTP connection {self._conn_id!r}: {_describe_error(error)}"
        if code := getattr(error, "smtp_code", None):
            if _SENDER_OVER_LIMIT.search(reason):
                return SendError(reason, temporary=True)
            personal = isinstance(error, smtplib.SMTPDataError) and not _SENDER_REJECTED.search(reason)
            return SendError(reason, temporary=code < 500, personal=personal and code != 421)
        if isinstance(error, smtplib.SMTPNotSupportedError) and self._client:  # An address needs SMTPUTF8.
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


def _describe_error(error: Exception) -> str:
    if isinstance(error, smtplib.SMTPResponseException):
        reply = error.smtp_error
        text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
        return f"the server answered {error.smtp_code} {one_line(text)}"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error) or type(error).__name__


def _check_reply(reply: tuple[int, bytes], error_class: Any = smtplib.SMTPResponseException) -> None:
    if not 200 <= reply[0] < 400:
        raise error_class(*reply)
