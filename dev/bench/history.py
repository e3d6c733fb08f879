"""API calls that a question about today costs on a daily DAG, with 100 past runs and with 10,000."""

import os
import tempfile
from datetime import UTC, datetime, timedelta

from dev.bench.past_runs import PastRun, write_past
from dev.local_airflow import LocalAirflow

SIZES = (100, 10_000)
MOST_GROWTH = 1.1
LAST_DAY = datetime(2026, 3, 16, 3, tzinfo=UTC)

DAGS = f"""
import time
from unittest import mock

import httpx
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, task

from airflow_delayjobs import run_history

for size in {SIZES}:
    with DAG(f"daily_{{size}}"):
        EmptyOperator(task_id="load")

with DAG("ask"):

    @task
    def ask():
        from airflow.sdk.execution_time.comms import CommsDecoder

        def counting(owner):
            return mock.patch.object(owner, "send", autospec=True, side_effect=owner.send)

        rows = []
        for api in (None, "airflow_api"):
            for task_id in (None, "load"):
                for query in ("isCompletedTodaySuccessful", "isDueTodaySuccessful"):
                    costs = []
                    for size in {SIZES}:
                        began = time.perf_counter()
                        with counting(httpx.Client if api else CommsDecoder) as send:
                            history = run_history(f"daily_{{size}}", task_id=task_id, api_conn_id=api)
                            answer = history.query(query)
                        costs.append([answer, send.call_count, time.perf_counter() - began])
                    rows.append([api, task_id, query, costs])
        return rows

    ask()
"""


def main():
    with tempfile.TemporaryDirectory(prefix="delayjobs-bench-") as home:
        os.environ["AIRFLOW_HOME"] = home
        airflow = LocalAirflow(home)
        (airflow.dags / "history.py").write_text(DAGS)
        with airflow:
            for size in SIZES:
                airflow.wait_for_dags(f"daily_{size}")
                past = [PastRun(LAST_DAY - timedelta(days)) for days in range(size)]
                write_past(airflow.env["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"], f"daily_{size}", past)
            rows = []
            for expected, days in ((True, 0), (False, 1)):
                run = airflow.trigger("ask", logical_date=LAST_DAY + timedelta(days, hours=6))
                if run.wait() != "success":
                    raise SystemExit(run.log("ask"))
                rows += [(expected, *row) for row in run.xcom("ask")]

    print(f"Target: at most {MOST_GROWTH} times the calls with {SIZES[1]:,} past runs as with {SIZES[0]}.")
    print(f"{'through':9}{'of':6}{'query':28}{'answer':8}{f'{SIZES[0]} runs':>20}{f'{SIZES[1]:,} runs':>20}")
    for expected, api, task_id, query, costs in rows:
        if any(answer is not expected for answer, _, _ in costs):
            raise SystemExit(f"{query} should have been {expected}: {costs}")
        figures = "".join(f"{f'{calls} calls, {seconds:.2f} s':>20}" for _, calls, seconds in costs)
        verdict = "met" if costs[1][1] <= costs[0][1] * MOST_GROWTH else "MISSED"
        through, of = "REST" if api else "Task SDK", "task" if task_id else "DAG"
        print(f"{through:9}{of:6}{query:28}{'yes' if expected else 'no':8}{figures}  {verdict}")


if __name__ == "__main__":
    main()
