"""The CPU time that a catalog's DAG file takes to parse, beyond importing Airflow."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

DAG_FILE = """
import time
from airflow.sdk import DAG, BaseOperator

with DAG("warm_up"):
    BaseOperator(task_id="warm_up")
began = time.process_time()
from airflow_delayjobs import Holidays, Source, report_dags

dags = report_dags(
    "reports.csv",
    sources={f"s{n}": Source("dw", "SELECT 1", owner="etl@example.com", until="17:00") for n in range(5)},
    run=print,
    timezone="America/Toronto",
    holidays=Holidays.country("CA"),
    on_holiday="skip",
)
for dag in dags:  # as Airflow's parser does
    dag.validate()
    dag.check_cycle()
    dag.resolve_template_files()
print(time.process_time() - began)
"""


def parse_seconds(reports):
    rows = (
        f"{n:05},Report {n},s{n % 5},0{6 + n % 4}:00,mon-fri,r{n % 97}@example.com\n" for n in range(reports)
    )
    with tempfile.TemporaryDirectory() as home:
        (Path(home) / "reports.csv").write_text("code,name,source,at,days,recipients\n" + "".join(rows))
        (Path(home) / "dag.py").write_text(DAG_FILE)
        command, env = [sys.executable, f"{home}/dag.py"], {**os.environ, "AIRFLOW_HOME": home}
        return min(float(subprocess.check_output(command, env=env).split()[-1]) for _ in range(3))


if __name__ == "__main__":
    small, large = parse_seconds(300), parse_seconds(3000)
    print(f"Parsing a catalog of 300 reports: {small:.2f} CPU-s")
    print(f"Parsing a catalog of 3,000: {large:.2f} CPU-s, {large / small:.1f} times that")
