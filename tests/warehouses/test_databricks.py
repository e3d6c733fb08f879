"""The databricks provider and connector, against a stand-in for a SQL warehouse's Thrift API."""

import threading
from datetime import UTC, date, datetime

import pyarrow
import pytest
from databricks.sql.thrift_api.TCLIService import TCLIService, ttypes
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TTransport import TMemoryBuffer

from dev.support import HOST

OK = ttypes.TStatus(ttypes.TStatusCode.SUCCESS_STATUS)
HANDLE = ttypes.THandleIdentifier(b"0" * 16, b"1" * 16)
State, Type = ttypes.TOperationState, ttypes.TTypeId


class Warehouse:
    def __init__(self):
        self.columns = {"n": (Type.BIGINT_TYPE, [7])}
        self.statements = []
        self.http_status = self.error = None
        self.slow = False
        self.accept_seconds = 0
        self.cancelled = threading.Event()

    def answer(self, method, path, body):
        if self.http_status:
            return self.http_status, b""
        if method == "GET":  # feature flags
            return 200, {"flags": []}
        reply = TMemoryBuffer()
        TCLIService.Processor(self).process(TBinaryProtocol(TMemoryBuffer(body)), TBinaryProtocol(reply))
        return 200, reply.getvalue()

    def table(self):
        return pyarrow.table({name: values for name, (_, values) in self.columns.items()})

    def OpenSession(self, request):
        version = ttypes.TProtocolVersion.SPARK_CLI_SERVICE_PROTOCOL_V8
        return ttypes.TOpenSessionResp(OK, version, ttypes.TSessionHandle(HANDLE))

    def ExecuteStatement(self, request):
        self.statements.append(request)
        self.cancelled.wait(self.accept_seconds)
        handle = ttypes.TOperationHandle(HANDLE, ttypes.TOperationType.EXECUTE_STATEMENT, True)
        return ttypes.TExecuteStatementResp(OK, handle)

    def GetOperationStatus(self, request):
        if self.slow:
            state = State.CANCELED_STATE if self.cancelled.wait(0.1) else State.RUNNING_STATE
        else:
            state = State.ERROR_STATE if self.error else State.FINISHED_STATE
        return ttypes.TGetOperationStatusResp(OK, state, errorMessage=self.error)

    def GetResultSetMetadata(self, request):
        columns = [
            ttypes.TColumnDesc(
                name, ttypes.TTypeDesc([ttypes.TTypeEntry(ttypes.TPrimitiveTypeEntry(kind))]), 0
            )
            for name, (kind, _) in self.columns.items()
        ]
        return ttypes.TGetResultSetMetadataResp(
            OK,
            ttypes.TTableSchema(columns),
            resultFormat=ttypes.TSparkRowSetType.ARROW_BASED_SET,
            arrowSchema=self.table().schema.serialize().to_pybytes(),
        )

    def FetchResults(self, request):
        batches = [
            ttypes.TSparkArrowBatch(batch.serialize().to_pybytes(), batch.num_rows)
            for batch in self.table().to_batches()
        ]
        rows = ttypes.TRowSet(0, [], arrowBatches=batches)
        return ttypes.TFetchResultsResp(OK, False, rows, self.GetResultSetMetadata(request))

    def CancelOperation(self, request):
        self.cancelled.set()
        return ttypes.TCancelOperationResp(OK)

    def CloseOperation(self, request):
        return ttypes.TCloseOperationResp(OK)

    def CloseSession(self, request):
        return ttypes.TCloseSessionResp(OK)


@pytest.fixture(autouse=True)
def server(serve, connect):
    stand_in = Warehouse()
    address = f"{HOST}:{serve(stand_in.answer)}"
    extra = {"http_path": "/sql", "_connection_uri": f"http://{address}/sql", "enable_telemetry": False}
    extra |= {"_retry_delay_min": 0.1, "_retry_delay_max": 0.1}
    stand_in.connect = lambda **more: connect(
        conn_type="databricks", host=address, password="dummy", extra=extra | more
    )
    stand_in.connect()
    return stand_in


def test_a_check_binds_its_parameters(server, check):
    assert check("SELECT :day", parameters={"day": date(2027, 1, 2)}).value == 7
    assert check("SELECT ?", parameters=["O'Neil"]).value == 7
    sent = [(one.statement, one.parameters[0].value.stringValue) for one in server.statements]
    assert sent == [("SELECT :day", "2027-01-02"), ("SELECT ?", "O'Neil")]


def test_a_report(server, read):
    values = (datetime(2027, 1, 2, tzinfo=UTC), date(2027, 1, 2), 12.5)
    server.columns = {
        "at": (Type.TIMESTAMP_TYPE, [values[0]] * 2500),
        "day": (Type.DATE_TYPE, [values[1]] * 2500),
        "amount": (Type.DOUBLE_TYPE, [12.5] * 2500),
        "n": (Type.BIGINT_TYPE, [None, *range(1, 2500)]),
    }
    assert read() == (list(server.columns), [(*values, n or None) for n in range(2500)])
    assert not server.statements[0].useArrowNativeTypes.complexTypesAsArrow


@pytest.mark.parametrize("status", [429, 502, 503])
@pytest.mark.parametrize("limit", ["_retry_stop_after_attempts_count", "_retry_stop_after_attempts_duration"])
def test_a_busy_service_is_an_outage_when_the_driver_stops_retrying(server, check, status, limit):
    server.connect(**{limit: 1})
    server.http_status = status
    problem = check(seconds=10).problem
    assert problem and "took over" not in problem


def test_mistakes_are_raised(server, check):
    server.error = "[TABLE_OR_VIEW_NOT_FOUND] loads"
    with pytest.raises(Exception, match="TABLE_OR_VIEW_NOT_FOUND"):
        check()
    server.http_status = 401
    with pytest.raises(Exception, match="Could not log in"):
        check()


@pytest.mark.parametrize("accept_seconds", [0, 2.5], ids=["running", "accepted after the timeout"])
def test_a_timed_out_check_is_cancelled(server, check, accept_seconds):
    server.slow, server.accept_seconds = True, accept_seconds
    assert "took over" in check(seconds=2).problem
    assert server.cancelled.wait(10)
