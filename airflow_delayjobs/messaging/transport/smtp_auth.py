"""Log in to a mail server with a password or OAuth. Import this lazily: Airflow's hook is slow to load."""

from __future__ import annotations

import json
import re
import smtplib
import socket

from airflow.providers.smtp.hooks.smtp import SmtpHook

from airflow_delayjobs.common.threads import run_in_thread

_REPLY_SECONDS = 600  # RFC 5321: giving up sooner on a slow server's "accepted" sends the mail twice
# msal and the hook report the status only as text. The AADSTS codes mean "busy" or "throttled".
_TOKEN_SERVICE_IS_BUSY = re.compile(r"HTTP (Error|status): (5\d\d|429)|AADSTS(50196|90024|90033|90055)\b")


def log_in(conn_id: str) -> smtplib.SMTP:
    """Return a logged-in connection. Raise ``ConnectionError`` if the token service is down."""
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
    # Mail is sent in chunks. Without this, the last one waits 40 ms for the previous acknowledgement.
    client.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


class _Hook(SmtpHook):
    def _build_client(self) -> smtplib.SMTP:
        """Send EHLO first. Over SSL the hook would start with its token, which servers reject."""
        client = super()._build_client()
        client.ehlo_or_helo_if_needed()
        return client

    def _get_oauth2_token(self) -> str:
        """Fetch the token in a thread, because msal has no timeout of its own."""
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
