"""Logging in to a mail server, with a password or with OAuth. Import it late: Airflow's hook is heavy."""

from __future__ import annotations

import json
import re
import smtplib
import socket

from airflow.providers.smtp.hooks.smtp import SmtpHook

from airflow_delayjobs.common.threads import run_in_thread

_REPLY_SECONDS = 600  # RFC 5321: giving up sooner on a slow server's "accepted" sends the mail twice
# msal and the hook give the status only in words. The numbers are Microsoft's for "busy" and "throttled".
_TOKEN_SERVICE_IS_BUSY = re.compile(r"HTTP (Error|status): (5\d\d|429)|AADSTS(50196|90024|90033|90055)\b")


def log_in(conn_id: str) -> smtplib.SMTP:
    """A connection that is ready for mail. A token service that is down raises ``ConnectionError``."""
    hook = _Hook(conn_id)
    try:
        hook.get_conn()
    except BaseException:
        if hook._smtp_client:
            hook._smtp_client.close()
        raise
    client = hook._smtp_client
    if not isinstance(client, smtplib.SMTP) or not client.sock:
        raise ConnectionError("the hook made no connection")
    client.sock.settimeout(_REPLY_SECONDS)
    # A mail is sent in pieces. Without this, the last waits 40 ms for the one before to be acknowledged.
    client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


class _Hook(SmtpHook):
    def _build_client(self) -> smtplib.SMTP:
        """Greet the server. Over SSL the hook would send its token first, which servers refuse."""
        client = super()._build_client()
        client.ehlo_or_helo_if_needed()
        return client

    def _get_oauth2_token(self) -> str:
        """In a thread, since msal has no time limit of its own."""
        try:
            return run_in_thread(super()._get_oauth2_token).result(self.timeout)
        except TimeoutError:
            raise ConnectionError(f"the token service did not answer in {self.timeout} seconds") from None
        except ImportError:
            raise ValueError("OAuth needs msal: pip install 'airflow-provider-delayjobs[m365]'.") from None
        except json.JSONDecodeError:
            raise ConnectionError("the token service answered with a page, not a token") from None
        except Exception as error:
            if busy := _TOKEN_SERVICE_IS_BUSY.search(f"{error} {error.__context__}"):
                raise ConnectionError(f"the token service is busy or down ({busy[0]})") from None
            raise
