"""Send messages over one SMTP connection, with a separate result for each.

Airflow's hook is used only to connect and log in. Its own sending retries at once and hides rejections.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import re
import smtplib
import ssl
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.transport.addresses import Person, parse_people
from airflow_delayjobs.messaging.transport.message import Message, encode_message, envelope_address

# Microsoft 365, Gmail and SendGrid check the sender only once they have the whole message. A reply that may
# be about one recipient, such as a list that is closed to this sender, must not be matched here.
_SENDER_REJECTED = re.compile(r"SendAsDenied|verified Sender Identity|\s5\.(1\.[78]|7\.60)\s")
_SENDER_BLOCKED = re.compile(  # These last until a quota is renewed, or the sender's mailbox is emptied.
    r"SubmissionQuotaExceeded|(sending|relay) (limit|quota)|\s5\.2\.25[1-5]\s"
    r"|mailbox full; STOREDRV\.Submission|STOREDRV\.Submission\.Exception:QuotaExceeded"
)
_SENDER_TOO_FAST = re.compile(r"submission rate|\s4\.3\.2\s")  # These pass within a minute.
_TOO_LARGE = re.compile(r"\s5\.(3\.4|2\.3)\s|answered 552 .*(size|too (large|big|much))", re.IGNORECASE)
_LOGIN_REQUIRED, _CLOSING = 530, 421
_BASE64_GROWTH = 78 / 57  # 57 bytes become a line of 76 characters.
_ATTACHMENT_HEADER_BYTES = 300
_SIZE_OPTION = "max_attachment_mb (for a log, max_log_mb)"


class SendError(Exception):
    """A message could not be sent.

    :param temporary: Whether a later retry may succeed.
    :param personal: Whether the error concerns only this message, so that others can still be sent.
    :param sender_fault: Whether the server has refused the sender or its login, which an admin must know.
    """

    def __init__(
        self, reason: str, *, temporary: bool, personal: bool = False, sender_fault: bool = False
    ) -> None:
        super().__init__(reason)
        self.temporary = temporary
        self.personal = personal
        self.sender_fault = sender_fault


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
            head = next(chunks)
            size = len(head) + sum(_estimate_encoded_size(path) for _, path in message.files)
            client = self._begin_data(sender, to, size, ["SMTPUTF8", "BODY=8BITMIME"] * utf8)
            for chunk in itertools.chain([head], chunks):
                client.send(chunk)
            _check_reply(client.getreply(), smtplib.SMTPDataError)
        except SendError:
            raise
        except Exception as error:
            if not (send_error := self._classify_error(error)).personal:
                self._disconnect()
            raise send_error from error

    def _begin_data(self, sender: str, to: str, size: int, options: list[str]) -> smtplib.SMTP:
        """Send the commands up to DATA. Reconnect if needed: many servers limit messages per connection."""
        reused = self._client is not None
        client = self._client or self._connect()
        try:
            if reused:
                _check_reply(client.rset())
            client.ehlo_or_helo_if_needed()
            _check_reply(client.mail(sender, [*options, *self._declare_size(client, size)]))
            _check_reply(client.rcpt(to), smtplib.SMTPDataError)
            _check_reply(client.docmd("DATA"), smtplib.SMTPDataError)
        except OSError as error:
            send_error = self._classify_error(error)
            if not reused or send_error.personal or send_error.sender_fault:
                raise
            self._disconnect()
            return self._begin_data(sender, to, size, options)
        return client

    def _declare_size(self, client: smtplib.SMTP, size: int) -> list[str]:
        """Return the option that declares a mail's size. Raise if the server has announced a lower limit."""
        if not client.has_extn("size"):
            return []
        announced = client.esmtp_features["size"]
        limit = int(announced) if announced.isdecimal() else 0  # Zero means that there is none.
        if 0 < limit < size:
            largest_file_mb = (
                math.floor(limit / _BASE64_GROWTH * 0.98 / 1e4) / 100
            )  # Leave room for the text.
            raise SendError(
                f"SMTP connection {self._conn_id!r}: the mail has {size:,} bytes once encoded, and the "
                f"server takes {limit:,} at most. Send a smaller file, and set {_SIZE_OPTION} to "
                f"{largest_file_mb:g} or less.",
                temporary=False,
                personal=True,
            )
        return [f"SIZE={size}"]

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
            return _classify_reply(code, reason, names_recipient=isinstance(error, smtplib.SMTPDataError))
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


def _classify_reply(code: int, reason: str, names_recipient: bool) -> SendError:
    """Decide whose fault a server's refusal is, and whether it can pass.

    :param names_recipient: The reply came after the server was given the recipient.
    """
    is_permanent = code >= 500
    if _SENDER_REJECTED.search(reason) or code == _LOGIN_REQUIRED:
        return SendError(reason, temporary=not is_permanent, sender_fault=True)
    if _SENDER_TOO_FAST.search(reason):
        return SendError(reason, temporary=True)
    if _SENDER_BLOCKED.search(reason):
        return SendError(reason, temporary=True, sender_fault=True)
    if _TOO_LARGE.search(reason):
        hint = f"Send a smaller file, and lower {_SIZE_OPTION} to fit the server's limit."
        return SendError(f"{reason.rstrip('.')}. {hint}", temporary=False, personal=True)
    if names_recipient and code != _CLOSING:
        return SendError(reason, temporary=not is_permanent, personal=True)
    return SendError(reason, temporary=not is_permanent, sender_fault=is_permanent)


def _estimate_encoded_size(attachment: Path) -> int:
    return math.ceil(attachment.stat().st_size * _BASE64_GROWTH) + _ATTACHMENT_HEADER_BYTES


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
