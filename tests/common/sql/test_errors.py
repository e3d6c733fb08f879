"""Errors and batches of drivers that the tests do not install, in the shapes that those drivers give them."""

from types import SimpleNamespace

import pymssql
import pytest

from airflow_delayjobs.common.sql.errors import is_outage
from airflow_delayjobs.common.sql.query import Query


def error(path, *arguments, **attributes):
    module, _, name = path.rpartition(".")
    return type(name, (Exception,), {"__module__": module, **attributes})(*arguments)


def odbc(sqlstate, *numbers):
    server = f"[{sqlstate}] [Microsoft][ODBC Driver 18 for SQL Server][SQL Server]"
    return error("pyodbc.Error", sqlstate, "; ".join(f"{server}Near (601) it. ({n})" for n in numbers))


def snowflake(name, message, sqlstate="n/a"):
    return error(f"snowflake.connector.errors.{name}", message, sqlstate=sqlstate)


@pytest.mark.parametrize(
    "outage",
    [
        *(pymssql.OperationalError(number, b"words") for number in (601, 615, 926, 4221, 701, 8645)),
        pymssql.OperationalError((20009, "DB-Lib error message 20009, severity 9")),
        pymssql.OperationalError((18456, b"DB-Lib error message 20009")),  # an earlier login's number
        odbc("HY000", 40613),
        odbc("42000", 1222, 3621),
        error("pyodbc.Error", "42000", "[42000] [FreeTDS][SQL Server]Locked. (1222) (SQLExecDirectW)"),
        snowflake("OperationalError", "250003: Failed to execute request"),
        snowflake("ServiceUnavailableError", "250001 (08001): Service is unavailable", "08001"),
        error("trino.exceptions.Http503Error", "error 503: service unavailable"),
        error("trino.exceptions.TrinoQueryError", "TrinoQueryError(name=SERVER_STARTING_UP)"),
        error("oracledb.exceptions.DatabaseError", "ORA-12514: TNS:listener does not currently know of it"),
        error("oracledb.exceptions.DatabaseError", "ORA-03135: connection lost contact"),
    ],
    ids=str,
)
def test_a_plain_outage(outage):
    assert is_outage(outage)


@pytest.mark.parametrize(
    "mistake",
    [
        pymssql.OperationalError((18456, b"Login failed for user 'etl'.DB-Lib error message 20018")),
        pymssql.OperationalError((18456, "Login failed for user 'etl'.DB-Lib error message 20018")),
        odbc("42000", 102),
        odbc("08001", 20002, 18456),
        snowflake("DatabaseError", "250001 (08001): Failed to connect to DB: JWT token is invalid.", "08001"),
        snowflake("ProgrammingError", "002003 (42S02): SQL compilation error", "42S02"),
        error("trino.exceptions.HttpError", "error 401"),
        error("oracledb.exceptions.DatabaseError", "ORA-01017: invalid username/password; logon denied"),
    ],
    ids=str,
)
def test_bad_sql_and_a_refused_login_are_not(mistake):
    assert not is_outage(mistake)


def over_odbc(*results):
    """The first rows of a batch with these results, where None is a statement's row count."""
    left = list(results)

    class Connection:
        __module__ = "pyodbc"
        description = property(lambda _: left and left[0] and [("n",)])
        cursor = close = execute = add_output_converter = lambda self, *_: self

        def nextset(self):
            del left[0]
            return bool(left)

        def fetchmany(self, count):
            return left[0][:count]

    return Query("dw", "EXEC loaded", None).rows(1, 5, SimpleNamespace(get_conn=Connection))


def test_odbc_is_read_past_row_counts():
    assert over_odbc(None, None, [(7,)], [(8,)]) == [(7,)]
    with pytest.raises(ValueError, match="gives no result"):
        over_odbc(None, None)
