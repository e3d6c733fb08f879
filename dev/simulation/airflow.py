"""A model of Airflow as a catalog meets it: a parser, a scheduler, workers and a triggerer.

Whatever is the product's to decide is decided by the product: sensors advance a real ``Wait``, and each
report is a real ``ReportGuard``.
"""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from types import SimpleNamespace

from airflow_delayjobs.common.run import Run
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.guard.lifecycle import ReportGuard, register_unexpected_run
from airflow_delayjobs.desk.guard.request import GuardAction, TaskAttempt
from airflow_delayjobs.desk.model.run_states import SKIPPED_BY_GUARD, RunId
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES
from airflow_delayjobs.messaging.transport.addresses import is_mail
from airflow_delayjobs.scheduling.recurrence import Recurrence
from airflow_delayjobs.scheduling.schedule import Schedule
from dev.simulation.lists import RENAMED
from dev.simulation.mailer import Mailer
from dev.simulation.worker import Worker


@dataclass
class Task:
    state: str | None = None
    wait: object = None
    skipped: str | None = None
    cleared: bool = False
    tries: int = 0
    max_tries: int = 0
    is_rescheduled: bool = False
    is_resumed: bool = False
    receipts: object = None
    memory: dict = field(default_factory=dict)
    turn: int = 0  # raised by whatever ends the task from outside, so that its pending steps lapse


@dataclass
class DagRun:
    run: Run
    reading: object
    only: set | None = None
    tasks: dict = field(default_factory=dict)
    open: bool = True
    clears: int = 0


class Airflow:
    """Also the desk's ``Facts``. ``parsed`` has the reading of each catalog that is not stale."""

    def __init__(self, world, versioned):
        self.world, self.versioned = world, versioned
        self.parsed = {}
        self.dags = {}
        self.runs = {}
        self.last_scheduled = {}
        self.paused_dags = set()
        self.scheduler_is_up = True
        self.unreadable = {}
        self._next_runs = {}

    def task_states(self, run):
        return {name: [task.state] for name, task in self.runs[run].tasks.items()} if run in self.runs else {}

    def run_count(self, dag_id):
        return sum(run.dag_id == dag_id for run in self.runs)

    def failure_count(self, dag_id):
        runs = [run for run in self.runs if run.dag_id == dag_id]
        task_states = [task.state for run in runs for task in self.runs[run].tasks.values()]
        return [*task_states, *map(self.run_state, runs)].count("failed")

    def run_state(self, run):
        states = {task.state for task in self.runs[run].tasks.values()}
        return "running" if not states <= ENDED_STATES else "failed" if "failed" in states else "success"

    def wait(self, run, sensor):
        return self._task(run, sensor).wait

    def skip_reason(self, run, task_id):
        return self._task(run, task_id).skipped

    def receipts(self, run, task_id):
        return self.world.receipts.get(task_id) or self._task(run, task_id).receipts

    def notices(self, run, task_id):
        return None

    def is_paused(self, dag_id):
        return dag_id in self.paused_dags

    def _task(self, run, name):
        return self.runs[run].tasks.get(name, Task()) if run in self.runs else Task()

    def parse(self, catalog=None):
        catalog = catalog or self.world.name
        self.parsed.pop(catalog, None)
        if reading := self.world.file.catalogs.get(catalog):
            self.parsed[catalog] = reading
        self.dags = {dag_id: one for one in self.parsed.values() for dag_id in one.dags}
        self._next_runs = {}
        self.world.desk_of(catalog).replace_watcher()

    def start_run(self, dag_id, run_id, run_type, due, only=None):
        if not (reading := self.dags.get(dag_id)):
            return False
        if (key := RunId(dag_id, run_id)) not in self.runs:
            run = Run(dag_id, run_id, run_type, due, self.world.now, self.world.zone)
            tasks = {name: Task() for name in reading.upstream(dag_id)}
            self.runs[key] = DagRun(run, reading, only, tasks)
            self.world.note(f"{dag_id} starts {run_id}")
        return True

    def fail_load(self, source):
        """Add a failed run of the DAG that loads a source."""
        now, dag_id = self.world.now, self.world.sources[source]["loaded_by"]
        key = RunId.scheduled(dag_id, now)
        run = Run(*key, "scheduled", now, now, self.world.zone)
        self.runs[key] = DagRun(run, None, tasks={"merge": Task("failed")})
        self.world.failed_loads.append((source, now))
        self.world.note(f"the load of {source} fails")

    def schedule(self):
        if not self.scheduler_is_up:
            return
        live = sorted(self.dags.keys() - self.paused_dags)
        for dag_id in live:
            self._create_run(dag_id)
        for one in self.runs.values():
            if one.open and one.run.dag_id in live:
                self._advance(one)

    def _create_run(self, dag_id):
        now = self.world.now
        if (known := self._next_runs.get(dag_id)) and known > now:
            return
        reading = self.dags[dag_id]
        timetable = reading.catalog.timetable(reading.dags[dag_id][0].timing)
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
            self.world.at(moment, lambda: None, is_airflows=True)

    def _advance(self, one):
        upstream = (one.reading if self.versioned else self.dags[one.run.dag_id]).upstream(one.run.dag_id)
        for name, task in one.tasks.items():
            if name not in upstream and task.state not in ("removed", "running"):
                task.state, task.turn = "removed", task.turn + 1
        for name, sensors in upstream.items():
            task = one.tasks.setdefault(name, Task())
            if task.state not in (None, "removed", "scheduled"):
                continue
            before = {one.tasks[sensor].state for sensor in sensors}
            if before <= {"success"}:
                task.tries += not task.is_rescheduled
                task.state, task.is_rescheduled = "queued", False
                self._later(self.world.queue_seconds(name), one, name, self._start)
            else:
                task.state = (
                    "upstream_failed" if "failed" in before else "skipped" if "skipped" in before else None
                )
        one.open = not all(task.state in ENDED_STATES for task in one.tasks.values())

    def _later(self, seconds, one, name, step):
        task = one.tasks[name]
        turn = task.turn
        self.world.after(seconds, lambda: task.turn == turn and step(one, name, task), is_airflows=True)

    def _reschedule(self, one, name, task, seconds=30):
        """To save time, a pack that has waited for long looks again only once something has happened."""
        task.state, task.is_rescheduled = "up_for_reschedule", True

        def wake(*_):
            task.state, task.turn = None, task.turn + 1

        turn = task.turn
        if seconds > 60:
            self.world.at_next_note.append(
                lambda: task.turn == turn and self._later(seconds, one, name, wake)
            )
        self._later(7200 if seconds > 60 else seconds, one, name, wake)

    def start_again(self, one, name, seconds):
        """Retry a task that is up for retry, or continue a deferred or rescheduled one in the same try."""

        def wake(one, name, task):
            task.is_resumed, task.is_rescheduled = task.state == "deferred", task.state != "up_for_retry"
            task.state = "scheduled"

        self._later(seconds, one, name, wake)

    def _start(self, one, name, task):
        world, dag_id = self.world, one.run.dag_id
        reading = one.reading if self.versioned else world.file.of_dag(dag_id)
        if not reading or name not in reading.upstream(dag_id):
            return self._reschedule(one, name, task)
        if one.only is not None and name not in one.only and task.tries == 1:
            task.state = "skipped"
            return None
        register_unexpected_run(one.run, one.clears > 0, Book(world.stores[reading.catalog.name]), world.now)
        if name.startswith("wait__"):
            source = name.removeprefix("wait__")
            if not (task.wait and task.wait.is_open) or task.cleared:
                task.wait = world.limits[source.removesuffix(RENAMED)].begin(source, one.run, world.now)
            rule = world.size_rule(reading.catalog.name, source, one.run.date)
            task.wait, task.cleared = replace(task.wait, size_rule=rule), False
            return self._check(one, name, task)
        task.state, task.skipped = "running", None
        return self._later(world.random.uniform(0, 3), one, name, lambda *step: self._begin(reading, *step))

    def _check(self, one, name, task):
        now = self.world.now
        before = task.wait
        wait = task.wait = before.after_check(
            before.evaluate(self.world.ask(before.source, one.run.date), now), now, now
        )
        if wait.is_open:
            self.world.quiet = task.state == "deferred" and wait.phase == before.phase
            task.state = "deferred"
            self._later((wait.next_check - now).total_seconds(), one, name, self._check)
        else:
            task.state = {"succeed": "success", "skip": "skipped", "fail": "failed"}[wait.outcome]
            self.world.note(f"{name} of {one.run.dag_id}: {wait.phase}")

    def _begin(self, reading, one, name, task):
        world, run, catalog = self.world, one.run, reading.catalog
        row = next(row for row in reading.dags[run.dag_id] if row.own_task_id == name)
        attempt = TaskAttempt(task.tries, task.max_tries, one.clears)
        resumed, task.is_resumed = task.is_resumed, False
        task.receipts = task.receipts if resumed else None  # Airflow clears the XComs of an earlier try.
        request = replace(
            catalog.build_request(row, run, attempt),
            pinned=self.versioned,
            resumed=resumed,
            is_built_in_mail=world.is_mailed_by_us(row.report),
        )
        worker = Worker(world, catalog, row, one, task)
        report = ReportGuard(request, worker)
        verdict = report.before()
        if verdict.action is GuardAction.WAIT:
            self._reschedule(one, name, task, verdict.retry_delay.total_seconds())
        elif verdict.action is GuardAction.SKIP:
            task.state, task.skipped = "skipped", SKIPPED_BY_GUARD
            world.note(f"{name} of {run.dag_id} stands down: {verdict.reason}")
        else:
            sending = SimpleNamespace(
                code=name,
                day=run.date,
                due=run.due.replace(microsecond=0),
                began=world.now,
                is_resumed=resumed,
                run=one,
                cleared=task.cleared,
                asked=task.cleared or run.run_type == "manual",
                readers=sorted(person.address for person in row.readers),
                waits={sensor: task.wait for sensor, task in one.tasks.items()},  # They may run again.
                sources=row.sources,
                needs=row.needs,
                by_mail=row.arrives_by_mail,
                report=report,
                key=report._key,
                clear=task.max_tries,
                is_correction=request.is_reissue,
                is_ours=request.is_built_in_mail,
                was_killed=False,
                reached=[],
            )
            if sending.is_ours:
                world.tries.append(sending)
                Mailer(world, row, sending, task, worker).resume()
                return
            self._later(world.report_seconds(name), one, name, lambda *step: self._finish(sending, *step))

    def _finish(self, sending, one, name, task):
        world = self.world
        if name in world.broken:
            task.state = "failed"
            world.note(f"{name} fails")
            sending.report.failed()
            return
        sending.reached = [reader for reader in sending.readers if is_mail(reader) or not sending.by_mail]
        world.log_sending(sending)
        world.note(f"{name} is sent by {one.run.dag_id} {one.run.run_id}")
        sending.report.after()
        task.state, task.cleared = "success", False

    def mark(self, source, state):
        """An admin ends the source's waits by hand."""
        for one in self.runs.values():
            for task in filter(None, (one.tasks.get(f"wait__{source}{end}") for end in ("", RENAMED))):
                if task.state == "deferred":
                    task.state, task.turn = state, task.turn + 1
                    self.world.waived |= {(source, one.run.date)} if state == "success" else set()

    def clear(self, wanted):
        """:param wanted: Given a task's id and its state, whether to clear it."""
        for one in self.runs.values():
            for name, task in one.tasks.items():
                if one.run.dag_id in self.dags and wanted(name, task.state):
                    self.clear_task(one, task)

    def clear_task(self, dag_run, task):
        task.cleared, task.max_tries = task.tries > 0, task.tries
        task.state, task.turn = None, task.turn + 1
        task.is_rescheduled = task.is_resumed = False
        dag_run.run, dag_run.open = replace(dag_run.run, started=self.world.now), True
        dag_run.clears += 1
