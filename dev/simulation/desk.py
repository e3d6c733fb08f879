"""The real watcher and the real desk, with a simulated outside."""

import re
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

from airflow_delayjobs.common.run import time_from_run_id
from airflow_delayjobs.desk.book.interfaces import DatedRun
from airflow_delayjobs.desk.model.catalog_records import Checkpoint
from airflow_delayjobs.desk.planner.planner import MAX_PLAN_INTERVAL
from airflow_delayjobs.desk.runtime.executor import DeskRun
from airflow_delayjobs.desk.runtime.watcher import (
    FULL_REFRESH_INTERVAL,
    Watcher,
    record_catalog_change,
    record_parsed_catalog,
)
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.send_loop import send_through
from airflow_delayjobs.messaging.transport.smtp import SendError
from airflow_delayjobs.readiness.result import CheckResult
from dev.simulation.lists import CHANNELS
from dev.simulation.store import CachingBook
from dev.simulation.worker import Crash, other_books


class WatchersFacts:
    """As the triggerer has them: each run's states until they are refreshed, and nothing of pauses."""

    def __init__(self, airflow):
        self._airflow, self._states, self._counts, self._waits = airflow, {}, {}, {}
        self._failures = {}

    def __getattr__(self, name):
        return getattr(self._airflow, name)

    def task_states(self, run):
        if run not in self._states:
            self._states[run] = self._airflow.task_states(run)
        return self._states[run]

    def run_count(self, dag_id):
        return self._counts.setdefault(dag_id, self._airflow.run_count(dag_id))

    def failure_count(self, dag_id):
        return self._failures.setdefault(dag_id, self._airflow.failure_count(dag_id))

    def wait(self, run, sensor):
        wait = self._waits[run, sensor] = self._airflow.wait(run, sensor)
        return wait

    def refresh(self, runs):
        states = {run: self._airflow.task_states(run) for run in runs if run in self._states}
        counts = {dag_id: self._airflow.run_count(dag_id) for dag_id, _ in runs if dag_id in self._counts}
        failures = {dag: self._airflow.failure_count(dag) for dag, _ in runs if dag in self._failures}
        has_settled = any(
            wait and wait.phase == "settling" and wait != self._airflow.wait(run, sensor)
            for (run, sensor), wait in self._waits.items()
            if run in runs
        )
        before = self._states, self._counts, self._failures
        self._states, self._counts = self._states | states, self._counts | counts
        self._failures = self._failures | failures
        return has_settled or before != (self._states, self._counts, self._failures)

    def is_paused(self, dag_id):
        return False


class Desk:
    """One catalog's watcher, and the ``Services`` of its desk."""

    deployment = "simulation"
    contact = ""
    language = "en"
    channels = tuple(CHANNELS.values())
    link = "https://airflow.example.com/plugin/delays"

    def __init__(self, world, catalog):
        self.world, self.catalog, self.store = world, catalog, world.stores[catalog]
        self.runs = []
        self.given_up = []
        self.unreadable = {}
        self.admin = list(world.admins)
        self.paused = self.has_run = False
        self.lost_wake_ups = self.listings = 0
        self._watcher = self._next_look = self._changed = self._digest = self._others = None
        self._woken = False
        self._notices = {}

    def replace_watcher(self, restart=False):
        world = self.world
        reading = None if self.paused else world.airflow.parsed.get(self.catalog)
        digest = reading and reading.plan.digest
        if self._digest not in (None, digest):
            record_catalog_change(CachingBook(self.store), self._digest, world.now)
            self._digest = None
            world.after(30, self.replace_watcher, is_airflows=True)  # Airflow adds the new one a parse later.
        elif digest:
            record_parsed_catalog(CachingBook(self.store), digest, world.now)
            self._digest = digest
        if not reading:
            self._watcher = None
        elif restart or not self._watcher:
            facts = partial(WatchersFacts, world.airflow)
            self._watcher = Watcher(world.now, CachingBook(self.store), facts, lambda: self._woken)
            self._look_at(world.now + timedelta(seconds=2))

    def pause(self, paused):
        self.paused = paused
        self.replace_watcher()

    def notice_change(self):
        """Polls that would see what the last one saw are left out, to save time."""
        self._changed = self.world.now
        if self._watcher:
            self._look_at(self.world.now + timedelta(seconds=self.world.random.uniform(1, 10)))

    def _look_at(self, moment):
        if self._next_look is None or moment < self._next_look:
            self._next_look = moment
            self.world.at(moment, lambda: self._look(moment), is_airflows=True)

    def _look(self, planned):
        world = self.world
        world.quiet = True
        if planned != self._next_look:
            return
        self._next_look = None
        if not self._watcher:
            return
        why, again = self._watcher.poll(world.now)
        if why and self.lost_wake_ups:
            self.lost_wake_ups -= 1
        elif why:
            self.wake()
        decision = self._watcher.plan
        if not world.airflow.scheduler_is_up and self._woken:
            return
        if decision and again > world.now + timedelta(seconds=5):
            last = [self._changed + FULL_REFRESH_INTERVAL + timedelta(seconds=1)] if self._changed else []
            head = self._watcher.book.get(Checkpoint)
            alarm = head.alarm if head else again
            coming = [
                one for one in [self._next_useful_poll(decision), alarm, *last] if one and one > world.now
            ]
            again = min(coming, default=again)
        self._look_at(again)

    def _next_useful_poll(self, plan):
        """Leave out the hourly polls between the end of all work and the next run date."""
        world, moment = self.world, plan.next_poll_at
        if moment == plan.now + MAX_PLAN_INTERVAL and not world.summary_at and all(map(_is_done, plan.days)):
            while moment.astimezone(world.zone).date() == plan.now.astimezone(world.zone).date():
                moment += MAX_PLAN_INTERVAL
        return moment

    def wake(self, by_hand=False):
        self._woken = True
        self.world.after(self.world.random.uniform(3, 10), lambda: self._run(by_hand), is_airflows=True)

    def _run(self, by_hand):
        world = self.world
        if self.catalog not in world.file.catalogs:  # Its worker finds no such DAG.
            self._woken = False
            return
        if self.paused or not world.airflow.scheduler_is_up:
            world.quiet = True
            world.after(60, lambda: self._run(by_hand), is_airflows=True)
            return
        self.runs.append(world.now)
        self._others = other_books(world, self.catalog, lambda name: _Mortal(world, world.stores[name]))
        book, facts = CachingBook(_Mortal(world, self.store)), world.airflow
        desk_run = DeskRun(book, facts, WatchersFacts(facts), self, world.now, by_hand)
        try:
            desk_run.run(world.file.catalogs[self.catalog].plan)
        except Crash:
            world.note(f"the worker of {self.catalog}'s desk dies")
            world.after(40, lambda: self._run(by_hand), is_airflows=True)
            return
        self.given_up += desk_run.given_up
        self.unreadable |= desk_run.unreadable
        self._woken, self.has_run = False, True

    def now(self):
        return self.world.now

    def load_day(self, source, day):
        catalog = self.world.file.catalogs[self.catalog].catalog
        return catalog.sources[source].load_day(day, catalog.calendar)

    def due_times(self, first, last):
        return self.world.file.catalogs[self.catalog].due_times(first, last)

    def other_books(self):
        return self._others

    def is_gone(self, catalog):
        return catalog not in self.world.airflow.parsed

    def is_paused(self, catalog):
        return self.world.desk_of(catalog).paused

    def erase_catalog(self, catalog):
        self.world.stores[catalog].clear()

    def run_before(self, dag_id, moment):
        """Here, only scheduled runs have a logical date."""
        ids = (run.run_id for run in self.world.airflow.runs if run.dag_id == dag_id)
        dated = [
            DatedRun(one, time_from_run_id(one), time_from_run_id(one))
            for one in ids
            if one.startswith("scheduled")
        ]
        earlier = [run for run in dated if run.logical_date < moment]
        return max(earlier, key=lambda run: run.logical_date, default=None)

    def run_ids(self, dag_id, task_ids):
        self.listings += 1
        return [run.run_id for run in self.world.airflow.runs if run.dag_id == dag_id]

    def task_error(self, run, task_id):
        return "RuntimeError: It broke."

    def link_to_log(self, run, task_id):
        return f"https://airflow.example.com/dags/{run.dag_id}/tasks/{task_id}"

    def admins(self):
        return self.admin, {}

    summary_readers = admins

    def start_run(self, make_up, logical_date, rows):
        self.world.may_crash()
        tasks = {row.setup.task_id for row in rows} | {
            f"wait__{one}" for row in rows for one in row.setup.sources
        }
        return self.world.airflow.start_run(*make_up.run, "operator_triggered", logical_date, tasks)

    def check_source(self, source, due):
        if source not in self.world.file.catalogs[self.catalog].catalog.sources:
            return CheckResult(problem="There is no such source.", error="check")
        return self.world.ask_once(self.catalog, source, due.astimezone(self.world.zone).date())

    def run_times(self, run, task_id):
        return self.world.airflow.runs[run].run.due, None

    def data_date(self, source, day):
        return day

    def describe_check(self, source, due):
        return f"SELECT COUNT(*) FROM {source}"

    def readers(self, row, due):
        return row.readers, {}

    def owners(self, source, due):
        return [Person("oncall@example.com")], {}

    def build_message(self, to, notice, id, thread):
        self._notices[id] = notice
        return Message(to, id, notice.subject(), notice.body(), "", thread, kind=notice.kind)

    def send(self, letters, record):
        def record_too(letter):
            record(letter)
            self.world.mails[-1].recorded = True

        return send_through(self._mail, self._post, letters, record_too)

    def _mail(self, letter):
        try:
            self.world.check_mail_server(letter.to.address)
        except SendError as error:
            if not error.temporary:
                self._log_bounce(letter)
            raise
        self._deliver(letter)

    def _post(self, letter):
        if self.world.chat_is_down:
            raise SendError("No answer.", temporary=True, personal=True)
        self._deliver(letter)

    def _deliver(self, letter):
        world = self.world
        world.may_crash()
        world.mails.append(self._describe(letter))
        world.note(f"to {letter.to.address}: {letter.subject} {letter.reports}")

    def _log_bounce(self, letter):
        """Log a notice as tried. Having bounced, it promises no further notice."""
        mail = self._describe(letter)
        mail.says = [
            (day, label, "bounced_recall" if kind == "withdrawn" else kind)
            for day, label, kind in mail.says
            if kind != "delayed"
        ]
        self.world.bounced.append(mail)
        self.world.note(f"bounced by {letter.to.address}: {letter.subject} {letter.reports}")

    def _describe(self, letter):
        says = _what_it_says(letter, self._notices[letter.id], self._label)
        return SimpleNamespace(
            **vars(letter), at=self.world.now, recorded=False, says=says, catalog=self.catalog
        )

    def _label(self, day, item):
        """The one that a notice of that day alone would give the item."""
        deliveries = CachingBook(self.store).day(day).deliveries
        return next(
            key
            for key, one in deliveries.items()
            if one.name == item.name and item.due.startswith(f"{one.due.astimezone(self.world.zone):%H:%M}")
        )


def _is_done(day_plan):
    states = (status.state for _, status in day_plan.status.deliveries.values())
    return not (day_plan.is_open or day_plan.is_correcting or any(state.is_open for state in states))


def _what_it_says(letter, notice, label_of):
    """Each thing as its run date, a label and its kind. A label starts with a code or a source's key."""
    if notice.kind in ("to_mend", "summary", "planned", "on_time"):  # They are no part of a report's story.
        return []
    if not getattr(notice, "last_date", None):
        told = {label: kind for label, kind in letter.reports.items() if kind != "update"}
        return [(notice.run_date, label, kind) for label, kind in told.items()]
    days = (notice.run_date + timedelta(days=count) for count in range(28))
    by_number = {day.day: day for day in days}
    dated = [(by_number[int(re.search(r" on (\d+) ", item.due)[1])], item) for item in notice.items]
    return [(day, label_of(day, item), item.kind) for day, item in dated]


class _Mortal:
    """A store, for a worker that may die before any write."""

    def __init__(self, world, store):
        self._world, self._store = world, store
        self.get, self.read_json = store.get, store.read_json

    def set(self, key, value):
        self._world.may_crash()
        self._store.set(key, value)

    def delete(self, key):
        self._world.may_crash()
        self._store.delete(key)
