"""Airflow's four services on loopback, in a folder that is thrown away."""

import contextlib
import json
import os
import secrets
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import httpx
import psutil

from dev.support import HOST, TIMEOUT, free_port, wait_for

SERVICES = {
    "api-server": ["api-server"],
    "dag-processor": ["dag-processor"],
    "scheduler": ["scheduler", "--skip-serve-logs"],  # the log servers would listen on every interface
    "triggerer": ["triggerer", "--skip-serve-logs"],
}
_NOT_INHERITED = ("AIRFLOW", "PYTHONDONTWRITEBYTECODE")  # with the second, every task would compile anew
ENDED = ("success", "failed")


class LocalAirflow:
    """Put DAG files in ``dags``, then enter it.

    :param home: An empty folder.
    :param database: The metadata database's URI; SQLite in ``home`` by default.
    :param connections: Connection ids and their URIs or JSON. ``airflow_api`` is this Airflow's own API.
    :param env: More environment variables, for every service.
    :param path: A path for ``[api] base_url``, such as "/airflow".
    """

    def __init__(self, home, *, database=None, connections=None, env=None, path="", port=None):
        self.home = Path(home)
        self.dags = self.home / "dags"
        self.dags.mkdir(parents=True, exist_ok=True)
        self.port = port or free_port()
        self.url = f"http://{HOST}:{self.port}{path}"
        self.passwords = {"admin": secrets.token_hex(6), "viewer": secrets.token_hex(6)}
        self.processes = {}
        (self.home / "passwords.json").write_text(json.dumps(self.passwords))
        own_api = {"conn_type": "http", "host": self.url, "login": "admin"}
        connections = {
            "airflow_api": json.dumps({**own_api, "password": self.passwords["admin"]}),
            **(connections or {}),
        }
        settings = {
            "API__HOST": HOST,
            "API__PORT": self.port,
            "API__BASE_URL": self.url,
            "API__SECRET_KEY": secrets.token_hex(16),
            "API_AUTH__JWT_SECRET": secrets.token_hex(32),
            "CORE__EXECUTION_API_SERVER_URL": f"{self.url}/execution/",
            "CORE__LOAD_EXAMPLES": False,
            "CORE__PARALLELISM": 4,
            "CORE__SIMPLE_AUTH_MANAGER_USERS": "admin:admin,viewer:viewer",
            "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": self.home / "passwords.json",
            "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 300,
            "DAG_PROCESSOR__PARSING_PROCESSES": 1,
            "DATABASE__SQL_ALCHEMY_CONN": database or f"sqlite:///{self.home}/airflow.db?timeout=10",
        }
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)},
            "AIRFLOW_HOME": str(self.home),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            **{f"AIRFLOW__{name}": str(value) for name, value in settings.items()},
            **{f"AIRFLOW_CONN_{name.upper()}": value for name, value in connections.items()},
            **(env or {}),
        }
        # With more requests at once than it has database connections, the API server stalls.
        few = httpx.Limits(max_connections=3, keepalive_expiry=2)
        self._client = httpx.Client(base_url=self.url, timeout=90, trust_env=False, limits=few)

    def __enter__(self):
        try:
            self.prepare_database()
            for name in SERVICES:
                self.start(name)
            wait_for(self.healthy, f"Airflow to start; see the logs in {self.home}", timeout=240)
            self._client.headers["Authorization"] = f"Bearer {self.token()}"
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)
        self._client.close()

    def prepare_database(self):
        """Create the metadata database. No service is running yet."""
        self.cli("db", "migrate")
        if (self.home / "airflow.db").exists():  # four services share it, and readers must not block
            with contextlib.closing(sqlite3.connect(self.home / "airflow.db")) as database:
                database.execute("PRAGMA journal_mode = WAL")

    def start(self, service, name=None, *arguments):
        """Start a service; give a ``name`` to run a second one of its kind."""
        self.start_command(name or service, [*SERVICES[service], *arguments], self.env)

    def start_command(self, name, arguments, env):
        with (self.home / f"{name}.log").open("ab") as log:
            self.processes[name] = psutil.Popen(
                [sys.executable, "-m", "airflow", *arguments],
                env=env,
                cwd=env["AIRFLOW_HOME"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def kill(self, name):
        """Kill a service and all that it started, with no time to tidy up."""
        process = self.processes.pop(name)
        with contextlib.suppress(psutil.NoSuchProcess):
            process.suspend()
            for child in process.children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def kill_worker(self, task_instance_id):
        """Kill the processes of one running task, and return whether there were any."""
        killed = False
        for process in self.processes["scheduler"].children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):  # other tasks end meanwhile
                if task_instance_id in " ".join(process.cmdline()):
                    process.kill()
                    killed = True
        return killed

    def cli(self, *arguments, check=True):
        command = [sys.executable, "-m", "airflow", *map(str, arguments)]
        done = subprocess.run(command, env=self.env, cwd=self.home, capture_output=True, text=True)
        if check and done.returncode:
            raise RuntimeError(f"airflow {arguments} failed:\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}")
        return done

    def token(self, user="admin"):
        login = {"username": user, "password": self.passwords[user]}
        return self._client.post("/auth/token", json=login).raise_for_status().json()["access_token"]

    def api(self, method, path, body=None, **parameters):
        for _ in range(4):  # SQLite's "database is locked" comes as a 500, and changes nothing
            response = self._client.request(method, f"/api/v2/{path}", json=body, params=parameters)
            if response.status_code != 500:
                break
        if response.is_error:
            raise httpx.HTTPStatusError(response.text, request=response.request, response=response)
        return response.json() if response.content else None

    def wait_for_dags(self, *dag_ids, timeout=TIMEOUT):
        for dag_id in dag_ids:
            wait_for(
                lambda dag_id=dag_id: self._client.get(f"/api/v2/dags/{dag_id}/details").is_success,
                lambda dag_id=dag_id: f"DAG {dag_id}; import errors: {self.api('GET', 'importErrors')}",
                timeout,
            )

    def unpause(self, dag_id):
        self.wait_for_dags(dag_id)
        self.api("PATCH", f"dags/{dag_id}", {"is_paused": False})

    def trigger(self, dag_id, run_id=None, logical_date=None, conf=None):
        self.unpause(dag_id)
        body = {"dag_run_id": run_id, "logical_date": logical_date and logical_date.isoformat()}
        return self.run(dag_id, self.api("POST", f"dags/{dag_id}/dagRuns", {**body, "conf": conf or {}}))

    def run(self, dag_id, run):
        return Run(self, dag_id, run if isinstance(run, str) else run["dag_run_id"])

    def runs(self, dag_id):
        found = self.api("GET", f"dags/{dag_id}/dagRuns", order_by="run_after", limit=100)
        return [self.run(dag_id, run) for run in found["dag_runs"]]

    def healthy(self):
        for name, process in self.processes.items():
            if process.poll() is not None:
                raise RuntimeError(f"The {name} ended:\n{(self.home / f'{name}.log').read_text()[-3000:]}")
        try:
            health = self.api("GET", "monitor/health")
        except httpx.HTTPError:
            return False
        return all(
            health[part]["status"] == "healthy" for part in ("scheduler", "triggerer", "dag_processor")
        )


class Run:
    """One DAG run, seen through the REST API and its log files."""

    def __init__(self, airflow, dag_id, run_id):
        self.airflow, self.dag_id, self.run_id = airflow, dag_id, run_id
        self.path = f"dags/{dag_id}/dagRuns/{quote(run_id, safe='')}"

    def details(self):
        return self.airflow.api("GET", self.path)

    def state(self):
        return self.details()["state"]

    def tasks(self):
        found = self.airflow.api("GET", f"{self.path}/taskInstances", limit=100)
        return {task["task_id"]: task for task in found["task_instances"]}

    def states(self):
        return {task_id: task["state"] for task_id, task in self.tasks().items()}

    def wait(self, timeout=TIMEOUT):
        """Wait until the run has ended, and return its state."""
        # Dozens of tests wait at once. Polling more often would take the API server from the tasks.
        wait_for(lambda: self.state() in ENDED, lambda: f"{self.path} to end: {self.states()}", timeout, 4)
        return self.state()

    def wait_for_task(self, task_id, *states, timeout=TIMEOUT):
        wait_for(
            lambda: self.states().get(task_id) in states,
            lambda: f"{task_id} of {self.path} to be {states}: {self.states()}",
            timeout,
            1,
        )

    def xcom(self, task_id, key="return_value"):
        return self.airflow.api("GET", f"{self.path}/taskInstances/{task_id}/xcomEntries/{key}")["value"]

    def clear(self, *task_ids, **options):
        """Clear these tasks, or all. Options are the API's: ``only_failed``, ``include_downstream``."""
        body = {"dry_run": False, "dag_run_id": self.run_id, "only_failed": False, **options}
        if task_ids:
            body["task_ids"] = list(task_ids)
        self.airflow.api("POST", f"dags/{self.dag_id}/clearTaskInstances", body)

    def mark(self, task_id, state):
        self.airflow.api("PATCH", f"{self.path}/taskInstances/{task_id}", {"new_state": state})

    def log_files(self, task_id):
        folder = self.airflow.home / "logs" / f"dag_id={self.dag_id}" / f"run_id={self.run_id}"
        return sorted((folder / f"task_id={task_id}").glob("*"))

    def log(self, task_id):
        """All that the task and its triggers logged, as raw JSON lines."""
        return "".join(path.read_text() for path in self.log_files(task_id))

    def executions(self, task_id):
        """How often a worker ran the task."""
        return self.log(task_id).count("Filling up the DagBag")
