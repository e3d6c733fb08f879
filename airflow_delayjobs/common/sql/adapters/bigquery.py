"""BigQuery, through Google's client. The hook's cursor loses types, and pastes parameters into the SQL."""

from __future__ import annotations

import copy
import itertools
import math
import re
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from importlib import import_module
from typing import Any

from airflow_delayjobs.common.sql.adapters.base import Adapter, Row

_BUSY_STATUSES = (429, 500, 502, 503, 504)
_BUSY_REASONS = ("rateLimitExceeded", "jobRateLimitExceeded", "backendError", "jobBackendError")
_OUTAGE_CLASSES = ("RetryError", "TransportError")
_PARAMETER_TYPES = {  # a subclass comes before its base
    bool: "BOOL",
    int: "INT64",
    float: "FLOAT64",
    Decimal: "NUMERIC",
    str: "STRING",
    bytes: "BYTES",
    datetime: "DATETIME",
    date: "DATE",
    time: "TIME",
}
_NUMERIC_PLACES = 9
_QUOTED_PLACEHOLDER = re.compile(r"""(['"`])%(\(\w+\))?s\1""")


class BigQueryAdapter(Adapter):
    _job: Any = None

    @staticmethod
    def create_hook(airflow_connection: Any) -> Any:
        hooks = import_module("airflow.providers.google.cloud.hooks.bigquery")
        return hooks.BigQueryHook(gcp_conn_id=airflow_connection.conn_id)

    @staticmethod
    def is_outage(error: BaseException) -> bool | None:
        if type(error).__name__ in _OUTAGE_CLASSES:
            return True
        if not (status := getattr(error, "code", None)):
            return None
        # A rate limit can have the status 403.
        reasons = [
            detail.get("reason") for detail in getattr(error, "errors", ()) if isinstance(detail, dict)
        ]
        return status in _BUSY_STATUSES or any(reason in _BUSY_REASONS for reason in reasons)

    def open_cursor(self) -> Any:
        """Create the client, which takes a cursor's place."""
        return self.hook.get_client(project_id=self.hook.project_id, location=self.hook.location)

    def execute(self) -> None:
        bigquery = import_module("google.cloud.bigquery")
        config = bigquery.QueryJobConfig.from_api_repr(
            {"query": {}, **copy.deepcopy(self.hook.api_resource_configs)}
        )
        if config.use_legacy_sql is None:
            config.use_legacy_sql = self.hook.use_legacy_sql
        config.priority = config.priority or self.hook.priority
        config.labels = {**config.labels, **self.hook.labels}
        if self.statement.seconds and not config.job_timeout_ms:  # also holds if this process dies
            config.job_timeout_ms = math.ceil(self.statement.seconds * 1000)
        sql = self._bind_parameters(config) if self.statement.parameters else self.statement.sql
        # The client retries for ten minutes, and could start a job long after a check has timed out.
        retry = None if self.statement.limit else bigquery.DEFAULT_RETRY
        self._job = self.cursor.query(sql, config, retry=retry, job_retry=None)
        self._result = self._job.result(max_results=self.statement.limit, retry=retry, job_retry=None)
        self._rows = iter(self._result)

    def has_result(self) -> bool:
        return bool(self._result.schema) and self._job.num_dml_affected_rows is None

    def column_names(self) -> list[str]:
        return [field.name for field in self._result.schema]

    def fetch(self, count: int) -> list[Row]:
        return list(map(tuple, itertools.islice(self._rows, count)))

    def cancel(self) -> None:
        if self._job and self._job.state != "DONE":
            self._job.cancel()

    def _bind_parameters(self, config: Any) -> str:
        """Add the parameters to the job, and return the SQL with a generated name for each placeholder."""
        sql, parameters = self.statement.sql, self.statement.parameters or ()
        if config.use_legacy_sql:
            raise ValueError(
                "BigQuery's legacy SQL has no parameters. "
                'Add {"use_legacy_sql": false} to the connection\'s extra.'
            )
        if quoted := _QUOTED_PLACEHOLDER.search(sql):
            raise ValueError(f"Remove the quotes from {quoted[0]}: a parameter is a value, and needs none.")
        values = parameters.values() if isinstance(parameters, Mapping) else parameters
        marks, bound = [], list(config.query_parameters)
        for value in values:
            if value is None or value in ([], ()):  # these have no type
                marks.append("NULL" if value is None else "[]")
            else:
                bound.append(_create_parameter(f"p{len(bound)}", value))
                marks.append(f"@{bound[-1].name}")
        config.query_parameters = bound
        if isinstance(parameters, Mapping):
            return sql % dict(zip(parameters, marks, strict=True))
        return sql % tuple(marks)


def _create_parameter(name: str, value: Any) -> Any:
    bigquery = import_module("google.cloud.bigquery")
    if isinstance(value, list | tuple):
        return bigquery.ArrayQueryParameter(name, _find_type(value[0]), value)
    return bigquery.ScalarQueryParameter(name, _find_type(value), value)


def _find_type(value: Any) -> str:
    if isinstance(value, datetime) and value.tzinfo:
        return "TIMESTAMP"
    if isinstance(value, Decimal) and len(f"{value:f}".partition(".")[2]) > _NUMERIC_PLACES:
        return "BIGNUMERIC"
    for python_type, name in _PARAMETER_TYPES.items():
        if isinstance(value, python_type):
            return name
    raise ValueError(f"BigQuery takes no parameter of type {type(value).__name__}. Pass it as text.")
