"""Redis on loopback, and Celery workers that stand for other machines."""

import contextlib
import shutil
import socket
import subprocess

from dev.support import HOST, free_port, wait_for


@contextlib.contextmanager
def redis(folder):
    """Gives the settings with which an Airflow uses it."""
    if not (program := shutil.which("redis-server")):
        raise RuntimeError("Install redis-server, from Debian or conda-forge.")
    port = free_port()
    command = [program, "--bind", HOST, "--port", str(port), "--save", "", "--logfile", "redis.log"]
    with subprocess.Popen(command, cwd=folder) as server:
        try:
            wait_for(lambda: _listens(port), "Redis")
            yield {
                "AIRFLOW__CORE__EXECUTOR": "CeleryExecutor",
                "AIRFLOW__CELERY__BROKER_URL": f"redis://{HOST}:{port}/0",
                "AIRFLOW__CELERY__RESULT_BACKEND": f"redis://{HOST}:{port}/1",
            }
        finally:
            server.kill()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def start_worker(airflow, name, home):
    """It has the DAG folder, but its own home, logs and temporary files, and no metadata database."""
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    env = {key: value for key, value in airflow.env.items() if str(airflow.home) not in value} | {
        "HOME": str(home),
        "TMPDIR": str(home / "tmp"),
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(airflow.dags),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{home}/empty.db",
    }
    options = ["--skip-serve-logs", "--concurrency", "2", "--celery-hostname", name]
    airflow.start_command(name, ["celery", "worker", *options], env)
    log = airflow.home / f"{name}.log"
    starts = log.read_text().count(" ready.")
    wait_for(lambda: airflow.healthy() and log.read_text().count(" ready.") > starts, f"the worker {name}")
