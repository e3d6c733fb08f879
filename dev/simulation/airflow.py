"""A model of Airflow as a catalog meets it: a parser, a scheduler, workers and a triggerer.

Whatever is the product's to decide is decided by the product: sensors advance a real ``Wait``, and reports
ask the real gate.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

from airflow_delayjobs.common.runs import Run
from airflow_delayjobs.desk import gate
from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.facts import STOOD_DOWN, RunId
from airflow_delayjobs.notices.lateness import ENDED
from airflow_delayjobs.schedules.recurrence import Recurrence
from airflow_delayjobs.schedules.schedule import Schedule
from airflow_delayjobs.waiting.wait import Answer


class Crash(BaseException):
    """A worker dies."""


@dataclass
class Task:
    state: str | None = None
    wait: object = None
    skipped: str | None = None
    doubt: tuple | None = None
    cleared: bool = False
    has_run: bool = False
    turn: int = 0  # raised by whatever ends the task from outside, so that its pending steps lapse


@dataclass
class DagRun:
    run: Run
    reading: object
    only: set | None = None
    tasks: dict = field(default_factory=dict)
    open: bool = True
    cleared: bool = False


class Airflow:
    """Also the desk's ``Facts``."""

    def __init__(self, world, versioned):
        self.world, self.versioned = world, versioned
        self.parsed = None
        self.runs = {}
        self.last_scheduled = {}
        self.paused_dags = set()
        self.scheduler_is_up = True
        self._next_runs = {}

    def states(self, run):
        return {name: [task.state] for name, task in self.runs[run].tasks.items()} if run in self.runs else {}

    def states_of_task(self, dag_id, task_id):
        found = ((run, one.tasks.get(task_id)) for run, one in self.runs.items() if run.dag_id == dag_id)
        return {run.run_id: [task.state] for run, task in found if task}

    def run_ids(self, dag_id, task_id):
        return [run.run_id for run in self.runs if run.dag_id == dag_id]

    def run_state(self, run):
        states = {task.state for task in self.runs[run].tasks.values()}
        return "running" if not states <= ENDED else "failed" if "failed" in states else "success"

    def wait(self, run, sensor):
        return self._task(run, sensor).wait

    def why_skipped(self, run, task_id):
        return self._task(run, task_id).skipped

    def receipts(self, run, task_id):
        return None

    notices = receipts

    def paused(self, dag_id):
        return dag_id in self.paused_dags

    def _task(self, run, name):
        return self.runs[run].tasks.get(name, Task()) if run in self.runs else Task()

    def parse(self):
        self.parsed, self._next_runs = self.world.file, {}
        self.world.desk.replace_watcher()

    def start_run(self, dag_id, run_id, run_type, due, only=None):
        if dag_id not in self.parsed.dags:
            return False
        if (key := RunId(dag_id, run_id)) not in self.runs:
            run = Run(dag_id, run_id, run_type, due, self.world.now, self.world.zone)
            tasks = {name: Task() for name in self.parsed.upstream(dag_id)}
            self.runs[key] = DagRun(run, self.parsed, only, tasks)
            self.world.note(f"{dag_id} starts {run_id}")
        return True

    def schedule(self):
        if not self.scheduler_is_up:
            return
        live = sorted(self.parsed.dags.keys() - self.paused_dags)
        for dag_id in live:
            self._create_run(dag_id)
        for one in self.runs.values():
            if one.open and one.run.dag_id in live:
                self._advance(one)

    def _create_run(self, dag_id):
        now = self.world.now
        if (known := self._next_runs.get(dag_id)) and known > now:
            return
        timetable = self.parsed.catalog.timetable(self.parsed.dags[dag_id][0].timing)
        due = Recurrence(Schedule.from_json(timetable.serialize())).next_due(
            last=self.last_scheduled.get(dag_id),
            earliest=None,
            latest=int(self.world.last_due.timestamp()),
            catchup=False,
            now=int(now.timestamp()),
        )
        moment = self._next_runs[dag_id] = datetime.fromtimestamp(due or 2**33, UTC)
        if moment <= now:
            self.last_scheduled[dag_id] = due
            self.start_run(dag_id, RunId.scheduled(dag_id, moment).run_id, "scheduled", moment)
            self._create_run(dag_id)
        elif due:
            self.world.at(moment, lambda: None)

    def _advance(self, one):
        upstream = (one.reading if self.versioned else self.parsed).upstream(one.run.dag_id)
        for name, task in one.tasks.items():
            if name not in upstream and task.state not in ("removed", "running"):
                task.state, task.turn = "removed", task.turn + 1
        for name, sensors in upstream.items():
            task = one.tasks.setdefault(name, Task())
            if task.state not in (None, "removed", "scheduled"):
                continue
            before = {one.tasks[sensor].state for sensor in sensors}
            if before <= {"success"}:
                task.state = "queued"
                self._later(self.world.queue_seconds(name), one, name, self._start)
            else:
                task.state = (
                    "upstream_failed" if "failed" in before else "skipped" if "skipped" in before else None
                )
        one.open = not all(task.state in ENDED for task in one.tasks.values())

    def _later(self, seconds, one, name, step):
        task = one.tasks[name]
        turn = task.turn
        moment = self.world.now + timedelta(seconds=seconds)
        self.world.at(moment, lambda: task.turn == turn and step(one, name, task))

    def _reschedule(self, one, name, task):
        task.state = "up_for_reschedule"
        self._later(30, one, name, lambda *_: setattr(task, "state", None))

    def _start(self, one, name, task):
        reading = one.reading if self.versioned else self.world.file
        if name not in reading.upstream(one.run.dag_id):
            return self._reschedule(one, name, task)
        if one.only is not None and name not in one.only and not task.cleared:
            task.state = "skipped"
            return None
        gate.sign_in(one.run, one.cleared, Book(self.world.store), self.world.now)
        if name.startswith("wait__"):
            source = name.removeprefix("wait__")
            if not (task.wait and task.wait.phase == "waiting") or task.cleared:
                task.wait = self.world.limits[source].begin(source, one.run, self.world.now)
            task.cleared = False
            return self._check(one, name, task)
        task.state, task.skipped = "running", None
        return self._later(
            self.world.random.uniform(0, 3), one, name, lambda *step: self._ask(reading, *step)
        )

    def _check(self, one, name, task):
        now = self.world.now
        ready = self.world.has_data(task.wait.source, one.run.date, now)
        wait = task.wait = task.wait.after(Answer(ready, int(ready)), now, now)
        if wait.phase == "waiting":
            self.world.quiet = task.state == "deferred"
            task.state = "deferred"
            self._later((wait.next_check - now).total_seconds(), one, name, self._check)
        else:
            task.state = {"succeed": "success", "skip": "skipped", "fail": "failed"}[wait.outcome]
            self.world.note(f"{name} of {one.run.dag_id}: {wait.phase}")

    def _ask(self, reading, one, name, task):
        """As ``ReportHooks.before``."""
        world, run, catalog = self.world, one.run, reading.catalog
        row = next(row for row in reading.dags[run.dag_id] if row.own_task_id == name)
        terms = catalog.terms(row)
        request = gate.Request(
            code=name.casefold(),
            terms=terms,
            run=run,
            dues=reading.plan.dues[terms.schedule][str(run.date)],
            sensors={source: catalog.sensor_id(source) for source in row.sources},
            cleared=task.cleared,
            run_cleared=one.cleared,
            doubted_since=task.doubt[1] if task.doubt and task.doubt[0] == terms else None,
            pinned=self.versioned,
        )
        book = Book(world.store)
        verdict = gate.ask_to_send(request, book, self, world.now)
        if not all(world.has_data(source, run.date, world.now) for source in verdict.ask_anew):
            verdict = gate.Verdict("stand_down", "A load has been withdrawn.")
        if verdict.action == "wait":
            task.doubt = terms, request.doubted_since or world.now
            self._reschedule(one, name, task)
        elif verdict.action == "stand_down":
            gate.withdraw_claim(request, book)
            task.state, task.skipped = "skipped", STOOD_DOWN
            world.note(f"{name} of {run.dag_id} stands down: {verdict.why}")
        else:
            sending = SimpleNamespace(request=request, book=book, had_data=verdict.had_data, began=world.now)
            sending.waits = {sensor: task.wait for sensor, task in one.tasks.items()}  # they may run again
            self._later(world.report_seconds(name), one, name, lambda *step: self._finish(sending, *step))

    def _finish(self, sending, one, name, task):
        world, request = self.world, sending.request
        task.has_run = True
        if name in world.broken:
            task.state = "failed"
            world.note(f"{name} fails")
            return
        asked = task.cleared or gate.is_manual(one.run)
        world.sendings.append(SimpleNamespace(**vars(sending), at=world.now, asked=asked, run=one))
        world.note(f"{request.key} is sent by {one.run.dag_id} {one.run.run_id}")
        gate.record_sending(request, sending.had_data, sending.book, world.now)
        task.state, task.cleared = "success", False

    def mark(self, source, state):
        """An admin ends the source's waits by hand."""
        for one in self.runs.values():
            task = one.tasks.get(f"wait__{source}")
            if task and task.state == "deferred":
                task.state, task.turn = state, task.turn + 1
                self.world.waived |= {(source, one.run.date)} if state == "success" else set()

    def clear(self, wanted):
        """:param wanted: Given a task's id and its state, whether to clear it."""
        for one in self.runs.values():
            for name, task in one.tasks.items():
                if one.run.dag_id in self.parsed.dags and wanted(name, task.state):
                    task.cleared = task.has_run or name.startswith("wait__")
                    task.state, task.turn = None, task.turn + 1
                    one.run, one.open, one.cleared = replace(one.run, started=self.world.now), True, True
