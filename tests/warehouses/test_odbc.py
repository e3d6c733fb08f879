"""The odbc provider, pyodbc and FreeTDS's ODBC driver, against pysqlbridge, an emulator of SQL Server."""

import struct
import threading
from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from pysqlbridge.catalog import Catalog
from pysqlbridge.logins import Login, LoginStore
from pysqlbridge.server import BridgeServer
from pysqlbridge.tds.result import Column, ColumnType, Integer, QueryError, QueryResult

from dev.support import HOST

pyodbc = pytest.importorskip("pyodbc", reason="unixodbc is not installed", exc_type=ImportError)
pytestmark = pytest.mark.skipif("FreeTDS" not in pyodbc.drivers(), reason="tdsodbc is not installed")

TIMES = [
    datetime(2027, 1, 2, 3, 4, 5, 678901, timezone(timedelta(hours=5, minutes=30))),
    datetime(2027, 1, 2, 23, 0, tzinfo=timezone(-timedelta(hours=3, minutes=30))),
    None,
]


class DateTimeOffset(ColumnType):
    """TDS's datetimeoffset(7): the time and the date in UTC, and then the offset in minutes."""

    def type_info(self):
        return bytes([0x2B, 7])

    def encode(self, value):
        if value is None:
            return b"\x00"
        utc = value.astimezone(UTC)
        ticks = (
            (utc - utc.replace(hour=0, minute=0, second=0, microsecond=0)) // timedelta(microseconds=1) * 10
        )
        days, minutes = (utc.date() - date.min).days, value.utcoffset() // timedelta(minutes=1)
        return b"\x0a" + ticks.to_bytes(5, "little") + days.to_bytes(3, "little") + struct.pack("<h", minutes)


@pytest.fixture(autouse=True)
def server(connect, monkeypatch):
    catalog, one = Catalog(), QueryResult([Column("n", Integer())], [[1]])

    def answer(query):
        if query.sql == "EXEC times":
            return QueryResult([Column("at", DateTimeOffset())], [[value] for value in TIMES])
        if query.sql == "EXEC two":
            return QueryResult(one.columns, one.rows, following=(one,))
        if query.sql == "EXEC locked":
            raise QueryError("Lock request time out period exceeded.", number=1222)
        return catalog.answer(query)

    logins = LoginStore([Login("reader", "secret", False)])
    with BridgeServer(HOST, 0, query_handler=answer, logins=logins) as bridge:
        threading.Thread(target=bridge.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("AIRFLOW__PROVIDERS_ODBC__ALLOW_DRIVER_IN_EXTRA", "true")
        login = {"host": HOST, "port": bridge.address[1], "login": "reader", "password": "secret"}
        connect(conn_type="odbc", **login, extra={"driver": "FreeTDS", "TDS_Version": "7.4"})
        yield
        bridge.shutdown()


def test_a_datetimeoffset_keeps_its_time_and_offset(read, check):
    _, rows = read("EXEC times")
    assert [str(value) for (value,) in rows] == [str(value) for value in TIMES]
    assert check("EXEC times", ready_when="rows").ready


def test_a_second_result_is_refused(read):
    with pytest.raises(ValueError, match="several results"):
        read("EXEC two")


def test_a_lock_timeout_is_an_outage_and_a_mistake_is_raised(check):
    assert "Lock request" in check("EXEC locked").problem
    with pytest.raises(pyodbc.Error, match="missing"):
        check("SELECT 1 FROM missing")
