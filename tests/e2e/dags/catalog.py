"""A catalog with a late source, a prompt one and a bad row."""

import os

from airflow_delayjobs import Report, Source, report_dags

AT = os.environ["CATALOG_AT"]
LOADED = "SELECT COUNT(*) FROM load_log WHERE source = 'catalog' AND load_date = '{{ run_date }}'"


def deliver(report, run_date):
    if report.name == "Broken":
        raise RuntimeError("The report broke.")
    return f"{report.code} {run_date}"


report_dags(
    [
        Report("001", "Margins", "slow", AT, recipients="ann.c@example.com; bob.c@example.com"),
        Report("002", "Broken", "slow", AT, recipients="ann.c@example.com"),
        Report("003", "By mail", "slow + quick", AT, delivery="email", recipients="cy.c@example.com"),
        Report("004", "Prompt", "quick", AT, recipients="ann.c@example.com"),
        Report("005", "Lost", "typo", AT),
    ],
    sources={
        "slow": Source("warehouse", LOADED, owner="etl.c@example.com", poke_interval=3),
        "quick": Source("warehouse", "SELECT 1", owner="idle.c@example.com"),
    },
    run=deliver,
    timezone="UTC",
)
