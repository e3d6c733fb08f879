"""What is particular to each database. ``base.py`` has the defaults, which suit any DB-API driver."""

from __future__ import annotations

from airflow_delayjobs.common.sql.adapters.base import Adapter
from airflow_delayjobs.common.sql.adapters.bigquery import BigQueryAdapter
from airflow_delayjobs.common.sql.adapters.databricks import DatabricksAdapter
from airflow_delayjobs.common.sql.adapters.mysql import MySqlAdapter, MySqlConnectorAdapter
from airflow_delayjobs.common.sql.adapters.oracle import OracleAdapter
from airflow_delayjobs.common.sql.adapters.postgres import Psycopg2Adapter, PsycopgAdapter
from airflow_delayjobs.common.sql.adapters.snowflake import SnowflakeAdapter
from airflow_delayjobs.common.sql.adapters.sql_server import OdbcAdapter, PymssqlAdapter
from airflow_delayjobs.common.sql.adapters.sqlite import SqliteAdapter
from airflow_delayjobs.common.sql.adapters.trino import TrinoAdapter

_BY_PACKAGE: dict[str, type[Adapter]] = {
    "airflow.providers.google": BigQueryAdapter,
    "databricks": DatabricksAdapter,
    "google": BigQueryAdapter,
    "mysql": MySqlConnectorAdapter,
    "MySQLdb": MySqlAdapter,
    "oracledb": OracleAdapter,
    "psycopg": PsycopgAdapter,
    "psycopg2": Psycopg2Adapter,
    "pymssql": PymssqlAdapter,
    "pymysql": MySqlAdapter,
    "pyodbc": OdbcAdapter,
    "snowflake": SnowflakeAdapter,
    "sqlite3": SqliteAdapter,
    "trino": TrinoAdapter,
}
_BY_CONNECTION_TYPE: dict[str | None, type[Adapter]] = {
    "databricks": DatabricksAdapter,
    "google_cloud_platform": BigQueryAdapter,
}
"""The connection types whose default hook does not run SQL."""


def adapter_for_driver(connection_or_error: object) -> type[Adapter]:
    """Find the adapter by the package that defines a driver's connection or exception."""
    module = f"{type(connection_or_error).__module__}."
    return next((adapter for name, adapter in _BY_PACKAGE.items() if module.startswith(f"{name}.")), Adapter)


def adapter_for_connection_type(conn_type: str | None) -> type[Adapter]:
    return _BY_CONNECTION_TYPE.get(conn_type, Adapter)
