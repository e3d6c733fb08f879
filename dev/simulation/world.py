"""Some run dates of one shop: its clock, its warehouse, its lists, and all that came of it."""

import heapq
import itertools
import random
from collections import defaultdict
from dataclasses import replace
from datetime import date, time, timedelta
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.time.walltime import DayClock, to_instant
from airflow_delayjobs.desk.book.book import Book, read_known_sizes
from airflow_delayjobs.messaging.notices.lateness import parse_after
from airflow_delayjobs.messaging.transport.smtp import SendError
from airflow_delayjobs.readiness.result import CheckResult
from airflow_delayjobs.readiness.size_check import AtLeast
from airflow_delayjobs.readiness.wait_state import WaitLimits
from dev.simulation.admin import Admin
from dev.simulation.airflow import Airflow
from dev.simulation.desk import Desk
from dev.simulation.lists import RENAMED, Reading
from dev.simulation.store import Store
from dev.simulation.worker import Crash

_LIMITS = {"poke_interval": 60, "until": "17:00", "timeout": None, "max_checks": None, "on_timeout": "fail"}


class World:
    """Times are "09:00" on the first run date, or "+1 02:00". The shop begins as one catalog, "shop".

    :param sources: For each, the sensor's limits, ``escalate_at``, ``expected_by``, ``at_least`` and
        ``recheck``. On-call owns them all.
    :param days: On how many run dates reports are due.
    :param uses_mailer: Our own operator mails the rows with ``delivery="email"``, reader by reader, into
        ``report_mails``. Otherwise every report is the user's own code.
    """

    def __init__(
        self,
        reports,
        sources,
        *,
        day=date(2027, 3, 2),
        days=1,
        zone="UTC",
        versioned=False,
        after=None,
        seed=0,
        begins="00:00",
        holidays=None,
        summary_at="",
        uses_mailer=False,
    ):
        self.day, self.zone, self.grace, self.holidays = day, ZoneInfo(zone), parse_after(after), holidays
        self.days = [day + timedelta(days=count) for count in range(days)]
        self.now = self.down_until = self.time(begins) - timedelta(minutes=1)
        self.last_due = to_instant(day + timedelta(days=days), time.min, self.zone) - timedelta(seconds=1)
        self.random = random.Random(seed)
        self.sources, self.summary_at = sources, summary_at
        self.limits = {
            key: WaitLimits.parse(**{name: given.get(name, value) for name, value in _LIMITS.items()})
            for key, given in sources.items()
        }
        self.stores, self.story, self.mails, self.sendings = defaultdict(Store), [], [], []
        self.loads = defaultdict(list)  # by source and run date: when its data came or went
        self.sizes = defaultdict(list)  # likewise: when it came to have which size
        self.receipts = {}  # by code: what its query mail publishes
        self.acts, self.corrections, self.accepted, self.failed_loads = [], [], {}, []
        self.waived, self.broken, self.silent, self.slow, self.queued = set(), set(), set(), {}, {}
        self.mail_is_down, self.chat_is_down, self.refused = False, False, set()
        self.busy, self.sender_is_throttled, self.sender_denials = set(), False, 0
        self.uses_mailer, self.before_step, self.admins = uses_mailer, [], []
        self.tries, self.report_mails, self.refusals, self.bounced = [], [], [], []
        self.longest_queue, self.writes_until_crash, self.store_failures = 5, None, 0
        self.quiet, self.at_next_note, self.store_failed_at = False, [], []
        self._events, self._order = [], itertools.count()
        self.admin = Admin(self)
        self.airflow, self.desks = Airflow(self, versioned), {}
        self.name, self.homes, self.renamed = "shop", {}, set()
        self.readings, self.desk_was_away = [], False
        self.write(reports, parsed_after=0)

    @property
    def desk(self):
        return self.desk_of(self.name)

    @property
    def store(self):
        return self.stores[self.name]

    def desk_of(self, catalog):
        if catalog not in self.desks:
            self.desks[catalog] = Desk(self, catalog)
        return self.desks[catalog]

    def time(self, clock):
        if not isinstance(clock, str):
            return clock
        days, _, clock = clock.rpartition(" ")
        return DayClock.parse(clock, "time").on(self.day + timedelta(days=int(days or 0)), self.zone)

    def at(self, moment, action, is_airflows=False):
        """:param is_airflows: It has to wait while Airflow is down."""
        heapq.heappush(
            self._events, (max(self.time(moment), self.now), next(self._order), action, is_airflows)
        )

    def after(self, seconds, action, is_airflows=False):
        self.at(self.now + timedelta(seconds=seconds), action, is_airflows)

    def until(self, moment):
        end = self.time(moment)
        while self._events and self._events[0][0] <= end:
            self.now, _, action, is_airflows = heapq.heappop(self._events)
            if is_airflows and self.now < self.down_until:
                self.at(self.down_until, action, is_airflows)
                continue
            self.quiet = False
            action()
            if not self.quiet and self.now >= self.down_until:
                self.airflow.schedule()
                for desk in self.desks.values():
                    desk.notice_change()
        self.now = end
        return self

    def do(self, what, action):
        """Have someone act now."""
        self.note(what)
        self.after(0, action)
        return self.until(self.now)

    def note(self, text):
        self.story.append(f"{self.now.astimezone(self.zone):%d %H:%M:%S} {text}")
        while self.at_next_note:
            self.at_next_note.pop()()

    def shut_down(self, until):
        """Stop all of Airflow's services."""
        self.down_until, self.desk_was_away = max(self.down_until, self.time(until)), True
        self.note(f"Airflow is down until {self.down_until.astimezone(self.zone):%d %H:%M:%S}")
        self.after(0, self.restart_triggerer, is_airflows=True)
        return self

    def restart_triggerer(self):
        for desk in self.desks.values():
            desk.replace_watcher(restart=True)

    def write(self, reports, parsed_after=20, lasting=True):
        """:param parsed_after: Seconds until Airflow has seen it; or those for each catalog, by name."""
        catalogs = set(self.file.catalogs if self.readings else ())
        self.file = Reading(self, reports, lasting)
        self.readings.append(self.file)
        rows = "; ".join(
            f"{self.home_of(r.code)}.{r.code} {r.source} {r.at} {r.days or ''} {'' if r.active else 'off'}"
            for r in reports
        )
        self.note(f"the list{'' if lasting else ', cut short,'} says: {rows}")
        for name in sorted(catalogs | set(self.file.catalogs)):
            seconds = parsed_after.get(name, 20) if isinstance(parsed_after, dict) else parsed_after
            self.after(seconds, lambda name=name: self.airflow.parse(name), is_airflows=True)
        return self

    def edit(self, code, parsed_after=20, **changes):
        """Change a row. With no changes, take it out."""
        rows = [row for row in self.file.reports if changes or row.code != code]
        return self.write(
            [replace(row, **changes) if row.code == code else row for row in rows], parsed_after
        )

    def home_of(self, code):
        return self.homes.get(code, self.name)

    def rename(self, name, parsed_after=20):
        """Give the catalog another name, as the renaming of its file does."""
        self.name = name
        return self.write(self.file.reports, parsed_after)

    def move(self, codes, catalog, parsed_after=20):
        """Move some rows to another list."""
        self.homes |= dict.fromkeys(codes, catalog)
        return self.write(self.file.reports, parsed_after)

    def rename_source(self, source, parsed_after=20):
        self.renamed ^= {source}
        self.note(f"the key of {source} is changed")
        return self.write(self.file.reports, parsed_after)

    def load(self, *sources, there=True, day=None, size=1):
        """A load that is under its source's ``at_least`` is not there, unless it is accepted."""
        day = day or self.today
        for source in sources:
            least = self.sources[source].get("at_least")
            is_short = isinstance(least, int) and size < self.accepted.get((source, day), least)
            self.loads[source, day].append((self.now, there and not is_short))
            self.sizes[source, day].append((self.now, size if there else 0))
            self.note(f"{source} {f'lands with {size}' if there else 'is withdrawn'} for {day:%d}")
        return self

    @property
    def today(self):
        return min(max(self.now.astimezone(self.zone).date(), self.day), self.days[-1])

    def has_data(self, source, day, moment):
        changes = [there for at, there in self.loads[source.removesuffix(RENAMED), day] if at <= moment]
        return day < self.day or bool(changes and changes[-1])

    def size_of(self, source, day):
        sizes = self.sizes[source.removesuffix(RENAMED), day]
        return sizes[-1][1] if sizes else 1_000_000 * (day < self.day)

    def ask(self, source, day):
        if source.removesuffix(RENAMED) in self.silent:
            return CheckResult(problem="the database took over 60 seconds")
        size = self.size_of(source, day)
        return CheckResult(size > 0, size, size=size)

    def size_rule(self, catalog, source, day):
        given = self.sources[source.removesuffix(RENAMED)].get("at_least")
        if not given:
            return None
        known = read_known_sizes(Book(self.stores[catalog]), source, day, day, ())
        return AtLeast.parse(given, in_catalog=True).rule(known, stable_for=60)

    def ask_once(self, catalog, source, day):
        """As the desk and a report's task do, with no earlier answer to go by."""
        answer, rule = self.ask(source, day), self.size_rule(catalog, source, day)
        return rule.evaluate(answer, None, self.now) if rule else answer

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

    def is_mailed_by_us(self, report):
        return self.uses_mailer and report.delivery == "email"

    def kill_mailer(self, after_mails, unrecorded=False, is_final=False):
        """Kill the next try that has mailed so many readers.

        :param unrecorded: The last mail has no receipt yet.
        :param is_final: Airflow does not retry the task.
        """

        def kill(mailer, step):
            if len(mailer.mails) == after_mails and (unrecorded or step in ("mail", "end")):
                self.before_step.remove(kill)
                mailer.kill(is_final)

        self.before_step.append(kill)
        return self

    def check_mail_server(self, address, is_report=False):
        """Raise the error with which the server refuses a mail now, if it does."""
        if self.mail_is_down:
            raise SendError("No answer.", temporary=True)
        if self.sender_is_throttled:
            raise SendError("432 Too many mails from this sender.", temporary=True, sender_fault=True)
        if is_report and self.sender_denials:
            self.sender_denials -= 1
            raise SendError("554 This sender is denied.", temporary=False, sender_fault=True)
        if address in self.refused:
            raise SendError("No such mailbox.", temporary=False, personal=True)
        if address in self.busy:
            raise SendError("450 The mailbox is busy.", temporary=True, personal=True)

    def log_sending(self, sending):
        """Log a try that has reached its first reader."""
        sending.at = self.now
        (self.corrections if sending.is_correction else self.sendings).append(sending)

    def received(self, name):
        """Return the subject of each report that our operator has mailed to a reader."""
        return [mail.subject for mail in self.report_mails if mail.to == f"{name}@example.com"]

    def sent(self, code):
        """When the report went, as local times."""
        return [f"{one.at.astimezone(self.zone):%H:%M}" for one in self.sendings if one.code == code]

    def corrected(self, code):
        """When a correction of it went, with the run date's day of the month."""
        return [
            (one.day.day, f"{one.at.astimezone(self.zone):%H:%M}")
            for one in self.corrections
            if one.code == code
        ]

    def inbox(self, name):
        return [mail for mail in self.mails if mail.to.address == f"{name}@example.com"]

    def heard(self, name):
        """Each notice as what it said of each report or source."""
        return [{key.split("/")[0]: kind for key, kind in mail.reports.items()} for mail in self.inbox(name)]
