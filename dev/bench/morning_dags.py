"""The DAG files of the morning benchmark. Both sides build only the DAG that a worker asks for."""

SOURCES = [f"source{number}" for number in range(5)]
INTERVAL = 30
READERS = 50

_HEAD = f"""
from datetime import UTC, datetime, timedelta
from airflow.sdk import DAG, Asset, get_parsing_context

SQL = "SELECT COUNT(*) FROM load_log WHERE source = 'source%d'"
WAIT = dict(conn_id="warehouse", poke_interval={INTERVAL}, timeout=7200)
ONCE = dict(schedule="@once", start_date=datetime.fromisoformat("{{due}}"))

def deliver():
    print("Sent.")

def wanted(prefix, count):
    only = get_parsing_context().dag_id
    return [(prefix + str(n), n) for n in range(count) if only in (None, prefix + str(n))]
"""
_STOCK = "from airflow.providers.common.sql.sensors.sql import SqlSensor\n"
_TIMER = "from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync\n"
_ONE_DAG = """
from airflow.sdk import task

only = get_parsing_context().task_id
with DAG("reports", **ONCE):
    if only is None or only.startswith("wait"):
        from airflow.providers.common.sql.sensors.sql import SqlSensor

        sensor = dict(deferrable=True, inlets=[Asset("book")], **WAIT)
        waits = [SqlSensor(task_id=f"wait{{n}}", sql=SQL % n, **sensor) for n in range(5)]
    for n in range({reports}):
        if only is None:
            waits[n % 5] >> task(deliver, task_id=f"report{{n}}")()
        elif only == f"report{{n}}":
            task(deliver, task_id=only)()
"""
_TWO_CALLS = """
def deliver():
    from airflow.sdk.execution_time.context import AssetStateStoreAccessor

    book = AssetStateStoreAccessor(name="book")
    if not book.get(only):
        print("Sent.")
        book.set(only, True)
"""

_BODIES = {
    "stock_sensors": _STOCK
    + """
for dag_id, n in wanted("report", {reports}):
    with DAG(dag_id, **ONCE):
        SqlSensor(task_id="wait", sql=SQL % (n % 5), deferrable=True, **WAIT)
""",
    "stock_timers": _TIMER
    + """
for dag_id, n in wanted("report", {reports}):
    with DAG(dag_id, **ONCE):
        DateTimeSensorAsync(task_id="wait", target_time="{ends}", end_from_trigger=True)
""",
    "our_sensors": """
from airflow_delayjobs import DataReadySensor

for dag_id, n in wanted("report", {reports}):
    with DAG(dag_id, **ONCE):
        DataReadySensor(task_id="wait", sql=SQL % (n % 5), **WAIT)
""",
    "our_mails": """
from airflow.sdk import task
from airflow_delayjobs import CompletionEmailOperator, DataReadySensor, DelayEmailOperator

for dag_id, n in wanted("report", {reports}):
    with DAG(dag_id, **ONCE):
        wait = DataReadySensor(task_id="wait", sql=SQL % (n % 5), **WAIT)
        warn = DelayEmailOperator(task_id="warn", sensor=wait, to=f"reader{{n}}@example.com")
        hour = timedelta(hours=1)
        call = DelayEmailOperator(task_id="call", sensor=wait, to="oncall@example.com", after=hour)
        report = task(deliver, task_id="report")()
        wait >> report >> CompletionEmailOperator(task_id="done", delay_email=warn)
        report >> CompletionEmailOperator(task_id="called", delay_email=call)
""",
    "stock_assets": """
from airflow.sdk import task

for dag_id, n in wanted("source", 5):
    from airflow.providers.common.sql.sensors.sql import SqlSensor

    with DAG(dag_id, **ONCE):
        SqlSensor(task_id="wait", sql=SQL % n, deferrable=True, outlets=[Asset(dag_id)], **WAIT)
for dag_id, n in wanted("report", {reports}):
    with DAG(dag_id, schedule=[Asset(f"source{{n % 5}}")]):
        task(deliver, task_id="report")()
""",
    "stock_one_dag": _ONE_DAG,
    "stock_two_calls": _TWO_CALLS + _ONE_DAG,
    "our_catalog": """
from airflow.sdk import task
from airflow_delayjobs import Source, report_dags

report_dags(
    "reports.csv",
    sources={{f"source{{n}}": Source(sql=SQL % n, owner="etl@example.com", **WAIT) for n in range(5)}},
    operator=lambda report, **arguments: task(deliver, **arguments)(),
    timezone="UTC",
)
""",
    "our_thousand": """
from airflow_delayjobs import DataReadySensor

for dag_id, n in wanted("report", {reports} // 20):
    with DAG(dag_id, **ONCE):
        for sensor in range(20):
            DataReadySensor(task_id=f"wait{{sensor}}", sql=SQL % (sensor % 5), **WAIT)
""",
    "stock_thousand": _TIMER
    + """
for dag_id, n in wanted("report", {reports} // 20):
    with DAG(dag_id, **ONCE):
        for sensor in range(20):
            DateTimeSensorAsync(task_id=f"wait{{sensor}}", target_time="{ends}", end_from_trigger=True)
""",
}

WARM_UP = """
from datetime import UTC, datetime
from airflow.providers.common.sql.sensors.sql import SqlSensor
from airflow.sdk import DAG
from airflow_delayjobs import DataReadySensor

with DAG("warm_up", schedule="@once", start_date=datetime(2026, 1, 1, tzinfo=UTC)):
    for task_id, kind in (("stock", SqlSensor), ("ours", DataReadySensor)):
        sql = "SELECT (nextval('warm_up') > 12)::int"
        kind(task_id=task_id, conn_id="warehouse", sql=sql, poke_interval=2, deferrable=True)
"""


def dag_files(name, reports, due, ends=None):
    """:param ends: When the stock timers end their tasks."""
    text = (_HEAD + _BODIES[name]).format(reports=reports, due=due.isoformat(), ends=ends)
    files = {"morning.py": text}
    if name == "our_catalog":
        rows = (
            f"report{n},Report {n},source{n % 5},{due:%H:%M:%S},reader{n % READERS}@example.com\n"
            for n in range(reports)
        )
        files["reports.csv"] = "code,name,source,at,recipients\n" + "".join(rows)
    return files
