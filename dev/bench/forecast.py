"""How long a week's forecast takes, and how many queries, as DAGs and their history grow tenfold.

Of every 100 DAGs, 60 are reports with a sensor and both mail tasks, 38 are daily cron jobs and 2 are
hourly, all at their own times. The thousandth runs every minute. Each has 100 past runs.
"""

import io
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, redirect_stdout
from datetime import UTC, datetime, timedelta
from statistics import median

from dev import postgres
from dev.local_airflow import LocalAirflow

SIZES = (100, 1000)
RUNS_EACH = 100
REPEATS = 3


def make_dag(number):
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG

    import airflow_delayjobs as jobs

    hour, minute = divmod(number * 7 % 1440, 60)
    if number % 100 >= 60:
        hourly = number % 100 in (60, 61)
        cron = "* * * * *" if number == 999 else f"{minute} {'*' if hourly else hour} * * *"
        with DAG(f"job_{number}", schedule=cron) as dag:
            EmptyOperator(task_id="work")
        return dag
    schedule = jobs.HolidayTimetable(
        at=f"{hour}:{minute:02}",
        timezone="America/Toronto",
        holidays=jobs.Holidays.country("CA"),
        on_holiday="skip",
    )
    with DAG(f"report_{number}", schedule=schedule) as dag:
        wait = jobs.DataReadySensor(task_id="wait", source=f"load {number % 5}", conn_id="dw", sql="SELECT 1")
        warn = jobs.DelayEmailOperator(task_id="warn", sensor=wait, to="readers@example.com")
        (
            wait
            >> EmptyOperator(task_id="work")
            >> jobs.CompletionEmailOperator(task_id="done", delay_email=warn)
        )
    return dag


def fill(first, last):
    from airflow_delayjobs.common.run import Run
    from airflow_delayjobs.messaging.notices.records import NOTICES_KEY, NoticeSummary
    from airflow_delayjobs.readiness.wait_state import STATUS_KEY
    from dev.seed_history import Rows, carry_on, made_up_wait, store_dags

    dags, rows, now = [make_dag(number) for number in range(first, last)], Rows(), datetime.now(UTC)
    store_dags(dags)
    for dag in dags:
        for days in range(1, RUNS_EACH + 1):
            due = ready = (now - timedelta(days=days)).replace(hour=0, minute=0, second=0, microsecond=0)
            if sensor := dag.task_dict.get("wait"):
                wait = made_up_wait(sensor, Run(dag.dag_id, "", "scheduled", due, due, UTC), due)
                ready = wait.checked_at
            end = ready + timedelta(minutes=10 + days % 7)
            run = rows.run(dag.dag_id, due, end)
            for task in dag.tasks:
                xcoms = {STATUS_KEY: wait.to_stored()} if task is sensor else None
                if task.task_id in ("warn", "done") and wait.late:
                    xcoms = {NOTICES_KEY: NoticeSummary(["wait"]).to_stored()}
                rows.task(run, task.task_id, "success", due, ready if xcoms else end, task.task_type, xcoms)
    rows.save()
    carry_on([dag.dag_id for dag in dags])


def measure():
    """In a new process, so the first figure has nothing cached. Airflow's own start is not counted."""
    from airflow import plugins_manager, settings
    from airflow.cli.cli_parser import get_parser
    from sqlalchemy import event, orm

    from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS
    from airflow_delayjobs.admin.forecast.service import build_forecast
    from airflow_delayjobs.admin.views import lateness
    from airflow_delayjobs.cli import commands
    from airflow_delayjobs.web import page

    orm.configure_mappers()
    plugins_manager.get_timetables_plugins()
    queries, now = [], datetime.now(UTC)
    week = (now.timestamp(), now.timestamp() + 7 * 86_400)
    event.listen(settings.engine, "before_cursor_execute", lambda *_: queries.append(1))

    arguments = get_parser().parse_args(["delayjobs", "forecast", "-o", "json"])

    def command():
        with redirect_stdout(io.StringIO()) as output:
            commands.forecast(arguments)
        return output.getvalue()

    def timed(work):
        queries.clear()
        began = time.perf_counter()
        text = work()
        return {
            "seconds": time.perf_counter() - began,
            "queries": len(queries),
            "size": len(json.loads(text)),
        }

    figures = {
        "forecast": timed(command),
        "timeline": timed(
            lambda: json.dumps(page.build_timeline_data(build_forecast(*week, now), week, now))
        ),
        "lateness": timed(
            lambda: json.dumps(lateness.build_lateness_view(FULL_ACCESS, 30, now), default=str)
        ),
    }
    print(json.dumps(figures))


def measure_reading():
    """What any forecast must ask of Airflow: each DAG's timetable, and the times of its latest 30 runs."""
    from airflow import plugins_manager, settings
    from airflow.models import DagRun
    from airflow.models.serialized_dag import SerializedDagModel
    from airflow.serialization.decoders import decode_timetable
    from sqlalchemy import func, orm, select

    orm.configure_mappers()
    plugins_manager.get_timetables_plugins()
    began, session = time.perf_counter(), settings.Session()
    for dag in session.scalars(select(SerializedDagModel).execution_options(yield_per=100)):
        decode_timetable(dag.data["dag"]["timetable"])
    place = func.row_number().over(partition_by=DagRun.dag_id, order_by=DagRun.run_after.desc())
    runs = select(DagRun.dag_id, DagRun.start_date, DagRun.end_date, place.label("place")).subquery()
    session.execute(select(runs).where(runs.c.place <= 30)).all()
    print(time.perf_counter() - began)


def main():
    with ExitStack() as stack:
        home, cluster, database = stack.enter_context(tempfile.TemporaryDirectory()), None, None
        if postgres.binaries():
            cluster = stack.enter_context(postgres.Postgres())
            cluster.create("airflow")
            database = cluster.uri("airflow", "postgresql+psycopg")
        airflow = LocalAirflow(home, database=database, env={"AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR"})
        airflow.cli("db", "migrate")  # no service is started

        def stage(call):
            command = [sys.executable, "-c", f"from dev.bench.forecast import *; {call}"]
            return subprocess.run(command, env=airflow.env, check=True, stdout=subprocess.PIPE).stdout

        print(
            f"A week ahead, on {'PostgreSQL' if cluster else 'SQLite'}; the median of {REPEATS} new processes"
        )
        for first, size in zip((0, *SIZES), SIZES, strict=False):
            stage(f"fill({first}, {size})")
            if cluster:
                cluster.execute("airflow", "VACUUM ANALYZE")
            tries = [json.loads(stage("measure()").splitlines()[-1]) for _ in range(REPEATS)]
            middle = {
                name: sorted((each[name] for each in tries), key=lambda f: f["seconds"])[REPEATS // 2]
                for name in tries[0]
            }
            began = time.perf_counter()
            airflow.cli("delayjobs", "forecast", "-o", "json")
            print(
                f"{size:,} DAGs, {size * RUNS_EACH:,} past runs, {middle['forecast']['size']:,} runs forecast"
            )
            for name, figure in middle.items():
                print(f"  {name:9} {figure['seconds']:5.2f} s  {figure['queries']} queries")
            print(f"  the whole command, with Airflow's start: {time.perf_counter() - began:.1f} s")
            reading = median(float(stage("measure_reading()").splitlines()[-1]) for _ in range(REPEATS))
            print(f"  only reading the timetables and the runs' times: {reading:.2f} s")


if __name__ == "__main__":
    main()
