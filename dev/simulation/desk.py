"""The real watcher and the real desk, with a simulated outside."""

from datetime import timedelta
from functools import partial
from types import SimpleNamespace

from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.records import Head
from airflow_delayjobs.desk.turn import Turn
from airflow_delayjobs.desk.watcher import AFRESH, Watcher, note_change, note_reading
from airflow_delayjobs.sending.channels import Chat, parse_channels
from airflow_delayjobs.sending.loop import send_through
from airflow_delayjobs.sending.message import Letter
from airflow_delayjobs.sending.people import Person
from airflow_delayjobs.sending.smtp import SendError
from airflow_delayjobs.waiting.wait import Answer
from dev.simulation.airflow import Crash

CHANNELS = parse_channels({"#team": Chat("team")})


class WatchersFacts:
    """As the triggerer has them: each run's states until they are forgotten, and nothing of pauses."""

    def __init__(self, airflow):
        self._airflow, self._states = airflow, {}

    def __getattr__(self, name):
        return getattr(self._airflow, name)

    def states(self, run):
        if run not in self._states:
            self._states[run] = self._airflow.states(run)
        return self._states[run]

    def forget(self, runs):
        self._states = {run: states for run, states in self._states.items() if run not in runs}

    def paused(self, dag_id):
        return False


class Desk:
    identity = ["simulation", "shop"]
    contact = ""
    language = "en"
    channels = tuple(CHANNELS.values())
    link = "https://airflow.example.com/plugin/delays"

    def __init__(self, world):
        self.world = world
        self.runs = []
        self.given_up = []
        self.paused = False
        self.mail_is_down = self.chat_is_down = False
        self.refused = set()
        self.lost_wake_ups = 0
        self._watcher = self._next_look = self._changed = self._digest = None
        self._woken = False

    def replace_watcher(self, restart=False):
        world = self.world
        digest = None if self.paused else world.airflow.parsed.plan.digest
        if self._digest not in (None, digest):
            note_change(Book(world.store), self._digest, world.now)
            self._digest = None
            world.after(30, self.replace_watcher)  # Airflow adds the new trigger a parse later
        elif digest:
            note_reading(Book(world.store), digest, world.now)
            self._digest = digest
        if self.paused:
            self._watcher = None
        elif restart or not self._watcher:
            facts = partial(WatchersFacts, world.airflow)
            self._watcher = Watcher(world.now, Book(world.store), facts, lambda: self._woken)
            self._look_at(world.now + timedelta(seconds=2))

    def pause(self, paused):
        self.paused = paused
        self.replace_watcher()

    def notice_change(self):
        """Polls that would see what the last one saw are left out, to save time."""
        self._changed = self.world.now
        self._look_at(self.world.now + timedelta(seconds=self.world.random.uniform(1, 10)))

    def _look_at(self, moment):
        if self._next_look is None or moment < self._next_look:
            self._next_look = moment
            self.world.at(moment, lambda: self._look(moment))

    def _look(self, planned):
        world = self.world
        world.quiet = True
        if planned != self._next_look:
            return
        self._next_look = None
        if not self._watcher:
            return
        why, again = self._watcher.look(world.now)
        if why and self.lost_wake_ups:
            self.lost_wake_ups -= 1
        elif why:
            self.wake()
        decision = self._watcher.decision
        if not world.airflow.scheduler_is_up and self._woken:
            return
        if decision and again > world.now + timedelta(seconds=5):
            last = [self._changed + AFRESH + timedelta(seconds=1)] if self._changed else []
            alarm = self._watcher.book.get(Head).alarm
            again = min(one for one in [decision.look_again, alarm, *last] if one and one > world.now)
        self._look_at(again)

    def wake(self, by_hand=False):
        self._woken = True
        self.world.after(self.world.random.uniform(3, 10), lambda: self._run(by_hand))

    def _run(self, by_hand):
        world = self.world
        if self.paused or not world.airflow.scheduler_is_up:
            world.quiet = True
            world.after(60, lambda: self._run(by_hand))
            return
        self.runs.append(world.now)
        turn = Turn(
            Book(_Mortal(world)), world.airflow, WatchersFacts(world.airflow), self, world.now, by_hand
        )
        try:
            self.given_up += turn.run(world.file.plan)
            self._woken = False
        except Crash:
            world.note("the desk's worker dies")
            world.after(40, lambda: self._run(by_hand))

    def start(self, make_up, number, rows):
        self.world.may_crash()
        tasks = {row.terms.task_id for row in rows} | {
            f"wait__{one}" for row in rows for one in row.terms.sources
        }
        due = make_up.due + timedelta(microseconds=number)
        return self.world.airflow.start_run(*make_up.run, "operator_triggered", due, tasks)

    def ask(self, source, due):
        ready = self.world.has_data(source, due.astimezone(self.world.zone).date(), self.world.now)
        return Answer(ready, int(ready))

    def times_of(self, run, task_id):
        return self.world.airflow.runs[run].run.due, None

    def data_date(self, source, day):
        return day

    def question(self, source, due):
        return f"SELECT COUNT(*) FROM {source}"

    def readers(self, row, due):
        return row.readers, {}

    def owners(self, source, due):
        return [Person("oncall@example.com")], {}

    def letter(self, to, news, notice, id, thread):
        return Letter(to, id, notice.subject(), notice.body(), "", thread, reports=news.kinds)

    def send(self, letters, record):
        def record_too(letter):
            record(letter)
            self.world.mails[-1].recorded = True

        return send_through(self._mail, self._post, letters, record_too)

    def _mail(self, letter):
        if self.mail_is_down:
            raise SendError("No answer.", temporary=True)
        if letter.to.address in self.refused:
            raise SendError("No such mailbox.", temporary=False, personal=True)
        self._deliver(letter)

    def _post(self, letter):
        if self.chat_is_down:
            raise SendError("No answer.", temporary=True, personal=True)
        self._deliver(letter)

    def _deliver(self, letter):
        world = self.world
        world.may_crash()
        world.mails.append(SimpleNamespace(**vars(letter), at=world.now, recorded=False))
        world.note(f"to {letter.to.address}: {letter.subject} {letter.reports}")


class _Mortal:
    """The store, for a worker that may die before any write."""

    def __init__(self, world):
        self._world, self.get = world, world.store.get

    def set(self, key, value):
        self._world.may_crash()
        self._world.store.set(key, value)

    def delete(self, key):
        self._world.may_crash()
        self._world.store.delete(key)
