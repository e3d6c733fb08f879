"""A shop's lists, as the product reads them."""

from collections import defaultdict
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

from airflow_delayjobs.catalog.catalog import Catalog
from airflow_delayjobs.catalog.list_loader import Listing
from airflow_delayjobs.catalog.sources import Source
from airflow_delayjobs.messaging.transport.channels import Chat, parse_channels

CHANNELS = parse_channels({"#team": Chat("team")})
RENAMED = "_v2"
"""How the key of a source ends once it has been changed."""
_OF_SOURCE = ("escalate_at", "expected_by", "at_least", "recheck", "loaded_by", "load_starts", "loads_on")


class Reading:
    """One version of the shop's lists. One that is not ``lasting`` is a file that was cut short."""

    def __init__(self, world, reports, lasting):
        self.reports, self.lasting = list(reports), lasting
        self.since = max(world.now, world.down_until)  # Airflow cannot know of an edit while it is down.
        self.homes = {report.code: world.home_of(report.code) for report in reports}
        self.catalogs = {
            name: CatalogReading(world, name, [one for one in reports if self.homes[one.code] == name], self)
            for name in sorted({world.name, *world.homes.values()})
        }

    def of_dag(self, dag_id):
        return self.catalogs.get(dag_id.partition("_")[0])


class CatalogReading:
    def __init__(self, world, name, reports, whole):
        self.whole = whole
        keys = {source: source + RENAMED * (source in world.renamed) for source in world.sources}
        rows = [(f"line {number}", _with_keys(report, keys)) for number, report in enumerate(reports, 2)]
        sources = {
            keys[source]: _source(source, **{name: given[name] for name in _OF_SOURCE if name in given})
            for source, given in world.sources.items()
        }
        catalog = self.catalog = Catalog(
            name=name,
            listing=Listing(lambda _: rows, is_file=True),
            sources=sources,
            calendar={
                "timezone": world.zone.key,
                "holidays": world.holidays,
                "on_holiday": world.holidays and "skip",
            },
            dag_args={"end_date": world.last_due},
            run=print,
            operator=None,
            task_args={},
            recipients=[],
            after=world.grace,
            smtp_conn_id="smtp",
            from_email=None,
            channels=CHANNELS,
            summary_at=world.summary_at,
        )
        good, bad = catalog.validate_rows(rows)
        dags = defaultdict(list)
        for row in (row for row in good if not row.dag_id):
            dags[catalog.dag_id(row.timing)].append(row)
        self.dags = dict(dags)
        intervals = {key: world.limits[source].interval for source, key in keys.items()}
        sensors = {
            key: SimpleNamespace(source=key, task_id=f"wait__{key}", poke_interval=intervals[key])
            for key in {source for row in good for source in row.sources}
        }
        self.plan = catalog.build_spec(good, bad, sensors)
        self._schedules = {
            catalog.build_setup(row).schedule: row.timing for row in [*good, *catalog.salvage_rows(bad)]
        }
        self.due_times = cache(self._dues)

    def _dues(self, first, last):
        return {key: self.catalog.due_times(timing, first, last) for key, timing in self._schedules.items()}

    def upstream(self, dag_id):
        """Each task of a DAG and the sensors that it follows, sensors first."""
        reports = {
            row.own_task_id: [f"wait__{one}" for one in row.sources] for row in self.dags.get(dag_id, ())
        }
        return {sensor: [] for sensors in reports.values() for sensor in sensors} | reports


@cache
def _source(name, **arguments):
    return Source("dw", f"SELECT 1 FROM {name}", owner="oncall@example.com", **arguments)


def list_readers(report):
    given = report.recipients or []
    if isinstance(given, dict):  # A burst has them by value.
        given = {reader for readers in given.values() for reader in readers}
    listed = given.split(", ") if isinstance(given, str) else given
    return sorted("chat:team" if reader == "#team" else reader for reader in listed)


def sources_of(report):
    if not report.source:
        return []
    return report.source.split(" + ") if isinstance(report.source, str) else list(report.source)


def _with_keys(report, keys):
    renamed = [keys.get(source, source) for source in sources_of(report)]
    return report if renamed == sources_of(report) else replace(report, source=renamed)


def steady_inputs(world, code):
    """The reports that a pack has needed in every list, and that were daily and unchanged throughout."""
    lists = [{row.code: row for row in reading.reports} for reading in world.readings if reading.lasting]
    forms = [set(rows[code].needs or ()) for rows in lists if code in rows]
    needs = set.intersection(*forms) if forms else set()
    first = lists[0]
    return [
        one
        for one in sorted(needs)
        if one in first and not first[one].days and all(rows.get(one) == first[one] for rows in lists)
    ]
