"""Convert a check's exception to a result, for a wait whose query and login have worked before."""

from __future__ import annotations

import re

from airflow.sdk.log import redact

from airflow_delayjobs.readiness.result import CheckResult

# For services that authenticate every request, such as Trino and Airflow's REST API.
_LOGIN_MESSAGE = re.compile(
    r"\b(log[io]n|password|authenticat\w+|credentials?|unauthori[sz]ed|401)\b", re.IGNORECASE
)


class LoginError(Exception):
    """Connecting to the database or file store failed, for a reason other than a clear outage."""


def result_from_error(error: Exception) -> CheckResult:
    text = " ".join(str(redact(f"{type(error).__name__}: {error}")).split())
    is_login_error = isinstance(error, LoginError) or _LOGIN_MESSAGE.search(text)
    return CheckResult(problem=text[:300], error="login" if is_login_error else "check")
