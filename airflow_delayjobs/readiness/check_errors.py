"""A check that raised, as an answer, for a wait whose query and login are known to be good."""

from __future__ import annotations

import re

from airflow.sdk.log import redact

from airflow_delayjobs.readiness.result import CheckResult

# For what logs in with each request, as Trino and Airflow's REST API do.
_LOGIN = re.compile(r"\b(log[io]n|password|authenticat\w+|credentials?|unauthori[sz]ed|401)\b", re.IGNORECASE)


class LoginError(Exception):
    """The database or the store gave no connection, and was not plainly down."""


def result_from_error(error: Exception) -> CheckResult:
    text = " ".join(str(redact(f"{type(error).__name__}: {error}")).split())
    refused = isinstance(error, LoginError) or _LOGIN.search(text)
    return CheckResult(problem=text[:300], error="login" if refused else "check")
