"""A deployment with catalogs that are late this minute: for the desk's faults, and for the upgrade."""

from datetime import datetime, timedelta
from pathlib import Path

from dev.deployment import Deployment
from dev.shop import morning_zone
from dev.stories import kinds, wait_for_kinds
from dev.support import wait_for

ZONE = morning_zone()
ENV = {
    "CATALOG_ZONE": ZONE.key,
    "AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": "30",  # five minutes by default
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "20",
}
_DAG_FILE = Path(__file__).parents[1] / "tests" / "faults" / "catalog_dags.py"


def catalog_files(name, *rows):
    """:param rows: Each one's code, source, minutes ago that it was due, and readers."""
    lines = [
        f"{code},{code.upper()},{source},{datetime.now(ZONE) - timedelta(minutes=ago):%H:%M},"
        + ";".join(f"{reader}.{name}@example.com" for reader in readers)
        for code, source, ago, readers in rows
    ]
    return {
        f"{name}.py": _DAG_FILE.read_text(),
        f"{name}.csv": "\n".join(["code,name,source,at,recipients", *lines]),
    }


class CatalogSite(Deployment):
    def __enter__(self):
        super().__enter__()
        self.sql("CREATE TABLE sent (id text, had_data bool)")
        return self

    def write(self, files):
        for name, text in files.items():
            (self.airflow.dags / name).write_text(text)

    def sent(self, name):
        """The catalog's reports that have gone, once for each time, and whether their data was there."""
        rows = self.sql("SELECT id, had_data FROM sent WHERE id LIKE %s ORDER BY id", [f"{name}.%"])
        return [(id.partition(".")[2], had_data) for id, had_data in rows]

    def hears(self, name, reader, *expected):
        wait_for_kinds(self.mailbox, f"{reader}.{name}@example.com", *expected)

    def heard(self, name, reader):
        return kinds(self.mailbox, f"{reader}.{name}@example.com")

    def wait_for_desk(self, name):
        """Wait until all of a desk's runs have succeeded. If one does not, the error has its log's end."""
        dag_id = f"{name}_desk"
        not_green = "SELECT run_id, state FROM dag_run WHERE dag_id = %s AND state != 'success'"

        def runs():
            return self.metadata.execute("airflow", not_green, [dag_id])

        def what():
            logs = [self.airflow.run(dag_id, run_id).log("desk")[-4000:] for run_id, _ in runs()]
            return "\n".join([f"{dag_id}, which has {runs()}", *logs])

        wait_for(lambda: not runs(), what)

    def settle(self):
        """Wait until no run is open, but those of DAGs that are gone."""
        open_runs = "dag_run JOIN dag USING (dag_id) WHERE state IN ('queued', 'running') AND NOT is_stale"
        wait_for(lambda: not self.count(open_runs), "the runs to end", interval=2)
