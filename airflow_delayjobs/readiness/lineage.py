"""Describe queries and files for OpenLineage, with mail addresses masked.

The OpenLineage provider is optional, and only it calls the methods that import this module.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence

from airflow.providers.openlineage.extractors import OperatorLineage
from airflow.providers.openlineage.sqlparser import get_openlineage_facets_with_sql
from openlineage.client.event_v2 import Dataset
from openlineage.client.facet_v2 import sql_job

from airflow_delayjobs.common.sql.query import sql_hook
from airflow_delayjobs.readiness.files.location import FileLocation

_MAIL_ADDRESS = re.compile(r"[\w.%+-]{1,64}@[\w-]+(?:\.[\w-]+)*")
_PLACEHOLDER = re.compile(r"%\(\w+\)s|(?<![\w%])%s\b")
_FILE_SERVERS = ("file", "local", "sftp", "ssh")

log = logging.getLogger("airflow.task")


def describe_queries(conn_id: str, queries: Sequence[str]) -> OperatorLineage:
    """Return the SQL, and the tables that it reads if the database's hook supports lineage."""
    inputs = []
    try:
        # The SQL parser does not know the drivers' placeholders.
        statements = [_PLACEHOLDER.sub("NULL", query) for query in queries]
        parsed = get_openlineage_facets_with_sql(sql_hook(conn_id), statements, conn_id, None, False)
        inputs = parsed.inputs if parsed else []
    except Exception as error:  # The hook asks for the default schema, and the database may be down.
        log.warning("Could not find the query's tables for OpenLineage: %r", error)
    text = ";\n".join(query.strip().removesuffix(";") for query in queries)
    return OperatorLineage(inputs=inputs, job_facets={"sql": sql_job.SQLJobFacet(_mask_addresses(text))})


def describe_files(locations: Sequence[FileLocation]) -> OperatorLineage:
    return OperatorLineage(inputs=[file_dataset(location) for location in locations])


def file_dataset(location: FileLocation) -> Dataset:
    """Name a file or folder by OpenLineage's conventions, so that it matches the task that wrote it."""
    host, _, path = location.address.split("://", 1)[-1].partition("/")
    if location.protocol in _FILE_SERVERS:
        return Dataset(f"file://{host}" if host else "file", _mask_addresses(f"/{path}"))
    return Dataset(f"{location.protocol}://{host}", _mask_addresses(path) or "/")


def mail_dataset(dag_id: str, task_id: str) -> Dataset:
    """Name a mailed report after its task, and not after its readers."""
    return Dataset("mail", f"{dag_id}.{task_id}")


def _mask_addresses(text: str) -> str:
    return _MAIL_ADDRESS.sub("***", text)
