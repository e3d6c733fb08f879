"""One story's catalog. The story copies this file under its own name, and writes the list beside it."""

import os
from pathlib import Path

from airflow.providers.standard.sensors.time_delta import WaitSensor
from airflow.sdk import DAG, get_parsing_context, task

from airflow_delayjobs import Source, report_dags

NAME = Path(__file__).stem
LIST = Path(__file__).with_suffix(".csv")
AHEAD = LIST.with_suffix(".ahead")  # an edit that workers see, and the parser does not yet
# The story cut_short needs a worker within the two minutes that an edit takes to count, so it goes first.
PRIORITY = 50 if NAME == "cut_short" else 1


def deliver(report, run_date):
    if report.name == "Broken":
        raise RuntimeError("The report broke.")
    with LIST.with_suffix(".sent").open("a") as sent:
        print(report.code, run_date, file=sent)


def copies(report, **arguments):
    return task(lambda part: deliver(report, part), **arguments).expand(part=["east", "west"])


def source(key, **more):
    sql = f"SELECT COUNT(*) FROM load_log WHERE source = '{NAME}.{key}' AND load_date = '{{{{ run_date }}}}'"
    if NAME == "causes":
        more |= {"loaded_by": f"causes_{key}", "owner": f"{key}.{NAME}@example.com"}
    return Source("warehouse", sql, poke_interval=5, **{"owner": f"etl.{NAME}@example.com", **more})


if NAME == "causes":
    with DAG("causes_brief") as failing:
        task(lambda: 1 / 0, task_id="merge")()
    with DAG("causes_orders") as running:
        WaitSensor(task_id="merge", time_to_wait=60, deferrable=True)
    paused = DAG("causes_ledger", is_paused_upon_creation=True)

handle = DAG(f"{NAME}_file")  # by which the story has this file parsed
if LIST.exists():
    report_dags(
        (AHEAD if AHEAD.exists() and get_parsing_context().task_id else LIST).name,
        sources={
            "orders": source("orders"),
            "ledger": source("ledger"),
            "brief": source("brief", timeout=20),
        },
        name=NAME,
        admin=f"admin.{NAME}@example.com",
        timezone=os.environ["CATALOG_ZONE"],
        dag_args={"default_args": {"priority_weight": PRIORITY}},
        **({"operator": copies} if NAME == "mapped" else {"run": deliver}),
    )
