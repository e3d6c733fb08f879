"""One run date of one catalog: its clock, its warehouse, its file, and all that came of it."""

import heapq
import itertools
import json
import random
from collections import defaultdict
from dataclasses import replace
from datetime import date, time, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

from airflow_delayjobs.catalog.catalog import Catalog
from airflow_delayjobs.catalog.sources import Source
from airflow_delayjobs.common.walltime import DayClock, to_instant
from airflow_delayjobs.notices.lateness import parse_after
from airflow_delayjobs.waiting.wait import Limits
from dev.simulation.airflow import Airflow, Crash
from dev.simulation.desk import CHANNELS, Desk


class Store(dict):
    def get(self, key):
        return json.loads(self[key]) if key in self else None

    def set(self, key, value):
        self[key] = json.dumps(value)

    def delete(self, key):
        self.pop(key, None)


class Reading:
    """One version of the list, as the product reads it."""

    def __init__(self, world, reports, lasting):
        self.reports, self.since, self.lasting = list(reports), world.now, lasting
        calendar = {"timezone": world.zone.key, "holidays": None, "on_holiday": None}
        rows = [(f"line {number}", report) for number, report in enumerate(reports, 2)]
        catalog = self.catalog = Catalog(
            "shop",
            world.sources,
            calendar,
            {"end_date": world.last_due},
            print,
            None,
            {},
            [],
            world.grace,
            "smtp",
            None,
            channels=CHANNELS,
        )
        good, bad = catalog.check(rows)
        self.dags = defaultdict(list)
        for row in (row for row in good if not row.dag_id):
            self.dags[catalog.dag_id(row.timing)].append(row)
        self.dags = dict(self.dags)
        sensors = {
            key: SimpleNamespace(source=key, task_id=f"wait__{key}", poke_interval=world.limits[key].interval)
            for key in {source for row in good for source in row.sources}
        }
        days = world.day - timedelta(days=8), world.day + timedelta(days=2)
        dues = {catalog.terms(row).schedule: catalog.dues(row.timing, *days) for row in good}
        self.plan = replace(catalog.plan(good, bad, sensors), dues=dues)

    def upstream(self, dag_id):
        """Each task of a DAG and the sensors that it follows, sensors first."""
        reports = {
            row.own_task_id: [f"wait__{one}" for one in row.sources] for row in self.dags.get(dag_id, ())
        }
        return {sensor: [] for sensors in reports.values() for sensor in sensors} | reports


class World:
    """Times are "09:00" on the run date, or "+1 02:00".

    :param sources: For each, the sensor's limits and ``escalate_at``. On-call owns them all.
    """

    def __init__(
        self,
        reports,
        sources,
        *,
        day=date(2027, 3, 2),
        zone="UTC",
        versioned=False,
        after=None,
        seed=0,
        begins="00:00",
    ):
        self.day, self.zone, self.grace = day, ZoneInfo(zone), parse_after(after)
        self.now = self.time(begins) - timedelta(minutes=1)
        self.last_due = to_instant(day + timedelta(days=1), time.min, self.zone) - timedelta(seconds=1)
        self.random = random.Random(seed)
        self.sources, self.limits = {}, {}
        for key, given in sources.items():
            limits = {
                "poke_interval": 60,
                "until": "17:00",
                "timeout": None,
                "max_checks": None,
                "on_timeout": "fail",
            }
            self.limits[key] = Limits.parse(
                **{name: given.get(name, value) for name, value in limits.items()}
            )
            self.sources[key] = Source(
                "dw",
                "SELECT 1",
                owner="oncall@example.com",
                escalate_at=given.get("escalate_at"),
                expected_by=given.get("expected_by"),
            )
        self.store, self.story, self.mails, self.sendings = Store(), [], [], []
        self.loads = defaultdict(list)  # by source: when the run date's data came or went
        self.waived, self.broken, self.slow, self.queued = set(), set(), {}, {}
        self.longest_queue, self.writes_until_crash = 5, None
        self.quiet = False
        self._events, self._order = [], itertools.count()
        self.airflow, self.desk = Airflow(self, versioned), Desk(self)
        self.readings, self.desk_was_away = [], False
        self.write(reports, parsed_after=0)

    def time(self, clock):
        return DayClock.parse(clock, "time").on(self.day, self.zone) if isinstance(clock, str) else clock

    def at(self, moment, action):
        heapq.heappush(self._events, (max(self.time(moment), self.now), next(self._order), action))

    def after(self, seconds, action):
        self.at(self.now + timedelta(seconds=seconds), action)

    def until(self, moment):
        end = self.time(moment)
        while self._events and self._events[0][0] <= end:
            self.now, _, action = heapq.heappop(self._events)
            self.quiet = False
            action()
            if not self.quiet:
                self.airflow.schedule()
                self.desk.notice_change()
        self.now = end
        return self

    def do(self, what, action):
        """Have someone act now."""
        self.note(what)
        self.after(0, action)
        return self.until(self.now)

    def note(self, text):
        self.story.append(f"{self.now.astimezone(self.zone):%d %H:%M:%S} {text}")

    def write(self, reports, parsed_after=20, lasting=True):
        self.file = Reading(self, reports, lasting)
        self.readings.append(self.file)
        rows = "; ".join(
            f"{r.code} {r.source} {r.at} {r.days or ''} {'' if r.active else 'off'}" for r in reports
        )
        self.note(f"the list{'' if lasting else ', cut short,'} says: {rows}")
        self.after(parsed_after, self.airflow.parse)
        return self

    def edit(self, code, parsed_after=20, **changes):
        """Change a row. With no changes, take it out."""
        rows = [row for row in self.file.reports if changes or row.code != code]
        return self.write(
            [replace(row, **changes) if row.code == code else row for row in rows], parsed_after
        )

    def load(self, *sources, there=True):
        for source in sources:
            self.loads[source].append((self.now, there))
            self.note(f"{source} {'lands' if there else 'is withdrawn'}")
        return self

    def has_data(self, source, day, moment):
        changes = [there for at, there in self.loads[source] if at <= moment]
        return day < self.day or bool(changes and changes[-1])

    def queue_seconds(self, task_id):
        return self.queued.get(task_id) or self.random.uniform(1, self.longest_queue)

    def report_seconds(self, code):
        return self.slow.get(code, 5)

    def may_crash(self):
        if self.writes_until_crash is not None:
            self.writes_until_crash -= 1
            if self.writes_until_crash < 0:
                self.writes_until_crash = None
                raise Crash

    def sent(self, code):
        """When the report went, as local times."""
        return [f"{one.at.astimezone(self.zone):%H:%M}" for one in self.sendings if one.request.code == code]

    def inbox(self, name):
        return [mail for mail in self.mails if mail.to.address == f"{name}@example.com"]

    def heard(self, name):
        """Each notice as what it said of each report or source."""
        return [{key.split("/")[0]: kind for key, kind in mail.reports.items()} for mail in self.inbox(name)]
