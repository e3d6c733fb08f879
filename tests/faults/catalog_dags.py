"""A catalog named after its file, whose reports record that they went, and whether their data was there."""

import os
from pathlib import Path

from airflow_delayjobs import Source, report_dags

NAME = Path(__file__).stem
LOADED = "SELECT COUNT(*) FROM load_log WHERE source = '%s'"


def deliver(report, run_date):
    from airflow.providers.postgres.hooks.postgres import PostgresHook

    sql = "INSERT INTO sent SELECT %s, EXISTS (SELECT FROM load_log WHERE source = %s)"
    PostgresHook("warehouse").run(sql, parameters=[f"{NAME}.{report.code}", f"{NAME}.{report.source}"])


report_dags(
    f"{NAME}.csv",
    name=NAME,
    sources={
        key: Source("warehouse", LOADED % f"{NAME}.{key}", poke_interval=5, owner=f"etl.{NAME}@example.com")
        for key in ("late", "second", "prompt")
    },
    run=deliver,
    timezone=os.environ["CATALOG_ZONE"],
)  # an Airflow DAG file
