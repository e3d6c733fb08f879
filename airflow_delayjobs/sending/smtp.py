"""Sending over one SMTP connection, with each message's own fate.

Airflow's hook only connects and logs in. Its own sending retries at once and hides a refusal.
"""

from __future__ import annotations

import contextlib
import smtplib
import ssl
from email.message import EmailMessage
from functools import cached_property
from typing import Self

from airflow_delayjobs.sending.people import Person, parse_people

_REPLY_SECONDS = 600  # RFC 5321: giving up sooner on a slow server's "accepted" sends the mail twice


class MailError(Exception):
    """:param temporary: Worth trying again later.
    :param personal: About this message alone: the next person's may well go.
    """

    def __init__(self, reason: str, *, temporary: bool, personal: bool = False) -> None:
        super().__init__(reason)
        self.temporary = temporary
        self.personal = personal


def deployment() -> str:
    """What tells this Airflow's mails from those of another that runs the same DAGs."""
    from airflow.sdk.configuration import conf

    return " ".join(conf.get("api", option, fallback="") or "" for option in ("base_url", "instance_name"))


class SmtpSession:
    """Connects on first use. ``sender`` and ``send`` raise only :class:`MailError`."""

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

    def send(self, message: EmailMessage) -> None:
        if self._client and self._send(message, may_be_stale=True):
            return
        self._send(message, may_be_stale=False)

    def _send(self, message: EmailMessage, *, may_be_stale: bool) -> bool:
        """False where the server wants a new connection: many allow only so many messages on one."""
        try:
            client = self._client or self._connect()
        except Exception as error:
            raise self._fault(error) from error
        try:
            if may_be_stale and not _is_alive(client):
                self._drop()
                return False
            client.send_message(message)
        except Exception as error:
            fault = self._fault(error)
            if not (fault.personal and client.sock):
                self._drop()
            if may_be_stale and (isinstance(error, smtplib.SMTPSenderRefused) or _code(error) == 421):
                return False
            raise fault from error
        return True

    def _connect(self) -> smtplib.SMTP:
        from airflow.providers.smtp.hooks.smtp import SmtpHook

        client = SmtpHook(self._conn_id).get_conn()._smtp_client
        if not isinstance(client, smtplib.SMTP) or not client.sock:
            raise ConnectionError("the hook made no connection")
        client.sock.settimeout(_REPLY_SECONDS)
        self._client = client
        return client

    def _drop(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _fault(self, error: Exception) -> MailError:
        reason = f"SMTP connection {self._conn_id!r}: {type(error).__name__}: {error}"
        if code := _code(error):
            personal = isinstance(error, smtplib.SMTPRecipientsRefused | smtplib.SMTPDataError)
            return MailError(reason, temporary=code < 500, personal=personal and code != 421)
        if isinstance(error, smtplib.SMTPNotSupportedError) and self._client:  # an address needs SMTPUTF8
            return MailError(reason, temporary=False, personal=True)
        if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError):
            hint = "For STARTTLS set the extra disable_ssl; for a plain server, disable_tls too."
            return MailError(f"{reason}. {hint}", temporary=False)
        if isinstance(error, smtplib.SMTPNotSupportedError):
            return MailError(
                f"{reason} For an SSL or a plain server, set the extra disable_tls.", temporary=False
            )
        # The hook turns a server that hangs up into an AirflowException.
        return MailError(
            reason, temporary=isinstance(error.__context__ or error, OSError) or isinstance(error, OSError)
        )


def _is_alive(client: smtplib.SMTP) -> bool:
    try:
        return client.noop()[0] == 250
    except OSError:
        return False


def _code(error: Exception) -> int | None:
    if isinstance(error, smtplib.SMTPRecipientsRefused):
        return next(iter(error.recipients.values()))[0]
    return getattr(error, "smtp_code", None)
