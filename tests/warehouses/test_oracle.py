"""The oracle provider and python-oracledb's Python layer.

Oracle's protocol is not published, so a stand-in replaces the driver's compiled layer in this process. It
follows the driver's documentation: a LOB is a locator, unless an output type handler asks for a LONG type.
"""

import sys
import threading
from types import SimpleNamespace
from unittest.mock import MagicMock

import oracledb
import pytest

from dev.support import HOST

COLUMNS = {
    "N": (oracledb.DB_TYPE_NUMBER, oracledb.DB_TYPE_NUMBER, 7),
    "NOTE": (oracledb.DB_TYPE_CLOB, oracledb.DB_TYPE_LONG, "long " * 20_000),
    "NAME": (oracledb.DB_TYPE_NCLOB, oracledb.DB_TYPE_LONG_NVARCHAR, "東京"),
    "SCAN": (oracledb.DB_TYPE_BLOB, oracledb.DB_TYPE_LONG_RAW, b"\x00\xff"),
}
"""Each column's type, the type that fetches it inline, and its value."""


class Server:
    def __init__(self):
        self.error = None
        self.slow = False
        self.cancelled = threading.Event()

    def create_connection(self):
        connection = MagicMock(cancel=self.cancelled.set, create_cursor_impl=self.create_cursor)
        connection.process_sync_operation = self.run
        self.connection = connection
        return connection

    def create_cursor(self, scrollable):
        metadata = [SimpleNamespace(name=name, dbtype=dbtype) for name, (dbtype, _, _) in COLUMNS.items()]
        cursor = MagicMock(arraysize=100, outputtypehandler=None, fetch_metadata=metadata)
        cursor.create_var = lambda _, dbtype, *arguments, **options: dbtype
        return cursor

    def run(self, owner, operation, arguments, options):
        if operation == "connect":
            owner._impl = self.connection
        elif operation == "execute":
            if self.slow:
                self.cancelled.wait(20)
            if self.error:
                raise oracledb.DatabaseError(self.error)
            self.rows = [tuple(self.fetch_value(owner, column) for column in owner.description)]
        elif operation == "fetchmany":
            rows, self.rows = self.rows, []
            return rows
        return None

    def fetch_value(self, cursor, column):
        dbtype, inline_type, value = COLUMNS[column.name]
        asked = cursor.outputtypehandler and cursor.outputtypehandler(cursor, column)
        return value if (asked or dbtype) is inline_type else "a locator"


@pytest.fixture(autouse=True)
def server(connect, monkeypatch):
    stand_in = Server()
    compiled_layer = SimpleNamespace(ThinConnImpl=stand_in.create_connection)
    monkeypatch.setattr(sys.modules["oracledb.connection"], "thin_impl", compiled_layer)
    connect(conn_type="oracle", host=HOST, login="reader", password="dummy", extra={"service_name": "dw"})
    return stand_in


def test_lobs_are_fetched_as_text_and_bytes(read):
    assert read() == (list(COLUMNS), [tuple(value for _, _, value in COLUMNS.values())])
    assert oracledb.defaults.fetch_lobs  # other tasks in the process keep their locators


def test_a_lost_connection_is_an_outage_and_a_mistake_is_raised(server, check):
    server.error = "ORA-03113: end-of-file on communication channel"
    assert check().problem == server.error
    server.error = "ORA-00904: invalid identifier"
    with pytest.raises(oracledb.DatabaseError, match="ORA-00904"):
        check()


def test_a_timed_out_check_is_cancelled(server, check):
    server.slow = True
    assert "took over" in check(seconds=1).problem
    assert server.cancelled.wait(5)
