"""The CPU time from a query to a saved file, against pandas and polars on the same PostgreSQL table.

Each figure is the median of three processes, and leaves out their imports.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dev import postgres
from dev.bench.query_email import execute

ROWS = 100_000
TABLE = f"""CREATE TABLE sales AS
    SELECT n AS id, 'Client n° ' || n % 5000 AS client, md5(n::text) AS reference,
    round((n * 7919 % 100000) / 100.0 - 50, 2) AS amount, nullif(n % 17, 0) AS quantity,
    (n % 1000 / 7.0)::float AS rate, date '2026-01-01' + n % 365 AS day,
    timestamp '2026-01-01' + n * interval '37 s' AS at FROM generate_series(1, {ROWS}) AS n"""
SQL = "SELECT * FROM sales"


def prepare_ours(path):
    import xlsxwriter  # noqa: F401

    def save(sql):
        execute(conn_id="dw", sql=sql, attachment=path.name, save_to=path.parent)

    return save


def prepare_pandas(path):
    import pandas
    import sqlalchemy

    engine = sqlalchemy.create_engine(os.environ["BENCH_URI"])

    def save(sql):
        frame = pandas.read_sql(sql, engine)
        (frame.to_excel if path.suffix == ".xlsx" else frame.to_csv)(path, index=False)

    return save


def prepare_polars(path):
    import polars
    import sqlalchemy

    engine = sqlalchemy.create_engine(os.environ["BENCH_URI"])

    def save(sql):
        frame = polars.read_database(sql, engine)
        (frame.write_excel if path.suffix == ".xlsx" else frame.write_csv)(path)

    return save


WRITERS = {"ours": prepare_ours, "pandas": prepare_pandas, "polars": prepare_polars}


def time_writer(writer, name):
    with tempfile.TemporaryDirectory() as folder:
        save = WRITERS[writer](Path(folder, name))
        save(f"{SQL} LIMIT 20")  # finishes the lazy imports
        started = time.process_time()
        save(SQL)
        print(time.process_time() - started)


def measure(env, writer, name):
    command = [sys.executable, "-m", __spec__.name, writer, name]
    runs = [subprocess.check_output(command, env=os.environ | env, text=True) for _ in range(3)]
    return statistics.median(float(output.splitlines()[-1]) for output in runs)


def main():
    with tempfile.TemporaryDirectory() as home, postgres.Postgres() as server:
        server.execute("postgres", TABLE)
        env = {
            "AIRFLOW_HOME": home,
            "AIRFLOW_CONN_DW": server.uri("postgres", "postgres"),
            "BENCH_URI": server.uri("postgres", "postgresql+psycopg"),
        }
        print(f"CPU-s for {ROWS:,} rows of 8 columns, from a query to a saved file")
        for name in ("rows.xlsx", "rows.csv"):
            ours, *peers = (measure(env, writer, name) for writer in WRITERS)
            ratios = (
                f"{writer} {peer:.2f} (ratio {ours / peer:.2f})"
                for writer, peer in zip(list(WRITERS)[1:], peers, strict=True)
            )
            print(f"  {name:<9} ours {ours:.2f}, {', '.join(ratios)}", flush=True)


if __name__ == "__main__":
    time_writer(*sys.argv[1:]) if sys.argv[1:] else main()
