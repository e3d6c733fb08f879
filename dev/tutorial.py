"""``make tutorial``: an empty throw-away Airflow for docs/getting-started/, with a mailbox that prints."""

import contextlib
import shlex
import sys

from dev.shop import morning_zone
from dev.showroom import keep_running, showroom

SOON = {
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "5",
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "30",
}
RUN_SQL = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=30).executescript(sys.argv[2])"


def write_shell_setup(airflow, warehouse, zone):
    """Write the file that gives a shell this Airflow's commands, its DAG folder, the zone and ``sql``."""
    variables = {name: value for name, value in airflow.env.items() if name.startswith("AIRFLOW")}
    variables |= {"PATH": airflow.env["PATH"], "TZ": zone.key, "AIRFLOW__CORE__DEFAULT_TIMEZONE": zone.key}
    lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    run_sql = shlex.join([sys.executable, "-c", RUN_SQL, str(warehouse.path)])
    lines.append(f'sql() {{ {run_sql} "$1"; }}')
    lines.append(shlex.join(["cd", str(airflow.dags)]))
    path = airflow.home / "setup.sh"
    path.write_text("\n".join(lines) + "\n")
    return path


def main():
    print("Starting an empty throw-away Airflow. It takes about a minute.", flush=True)
    with showroom(None, SOON) as (airflow, warehouse, mailbox):
        setup = write_shell_setup(airflow, warehouse, morning_zone())
        print(
            f"\nAirflow: {airflow.url}   (admin / {airflow.passwords['admin']}, "
            f"viewer / {airflow.passwords['viewer']})"
            f"\n\nIn a second terminal, run:\n\n    source {shlex.quote(str(setup))}"
            "\n\nMails appear below. Ctrl-C stops and deletes everything.",
            flush=True,
        )
        keep_running(airflow, mailbox)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
