"""Tell a file store's outage from its refusal, whichever driver reports it."""

from __future__ import annotations

import errno
import socket

# s3fs gives EBUSY for "slow down" and "unavailable".
_OUTAGE_ERRNOS = (errno.EBUSY, errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETUNREACH, errno.ESTALE)
_OUTAGE_STATUSES = (408, 429, 500, 502, 503, 504)
# By name, as the drivers are optional. gcsfs raises ProxyError for a 502.
_OUTAGE_CLASSES = ("ConnectionLost", "SFTPConnectionLost", "SFTPNoConnection", "ProxyError")
_REFUSAL_CLASSES = ("SFTPPermissionDenied", "ClientAuthenticationError")


def http_status(error: BaseException) -> int | None:
    """Return the HTTP status of an error from botocore, gcsfs or Azure's SDK."""
    if isinstance(response := getattr(error, "response", None), dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    if type(error) is OSError and str(error).startswith("Forbidden:"):  # gcsfs keeps no status for this one.
        return 403
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return status if isinstance(status, int) and status >= 400 else None


def is_refusal(error: BaseException) -> bool:
    """Check whether the store refused the login, or the login lacks a right."""
    return (
        isinstance(error, PermissionError)
        or http_status(error) in (401, 403)
        or type(error).__name__ in _REFUSAL_CLASSES
    )


def is_outage(error: BaseException | None) -> bool:
    """Check for a network error or an overloaded store, including one that a driver has wrapped."""
    while error:
        if isinstance(error, ConnectionError | TimeoutError | socket.gaierror):
            return True
        if isinstance(error, OSError) and error.errno in _OUTAGE_ERRNOS:
            return True
        if http_status(error) in _OUTAGE_STATUSES or type(error).__name__ in _OUTAGE_CLASSES:
            return True
        error = error.__cause__ or error.__context__
    return False
