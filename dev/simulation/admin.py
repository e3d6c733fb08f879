"""A simulated admin, who runs the real admin actions against the model of Airflow."""

from types import SimpleNamespace

from airflow_delayjobs.admin.actions.registry import ACTIONS, ActionRequest, load_function
from airflow_delayjobs.admin.db.catalogs import StoredCatalog
from airflow_delayjobs.admin.db.writes import CLEAR, RESTART
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.book.book import Book, desk_id
from airflow_delayjobs.desk.model.admin_actions import ActionKind
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, Checkpoint
from dev.simulation.lists import RENAMED

NOTE = "Two stores were missing."
_NO_CACHE = SimpleNamespace(
    prefetch=lambda keys: None, prefetch_sequences=lambda sequences: None, evict=lambda *prefixes: None
)


class Backend:
    """The actions' ``Backend``. The model has no permissions, audit log, locks or transactions."""

    def __init__(self, world):
        self._airflow, self.catalogs = world.airflow, []
        for name, store in sorted(world.stores.items()):
            book = Book(store)
            checkpoint, calendar = book.get(Checkpoint), book.get(CatalogCalendar)
            if checkpoint and calendar:
                catalog = StoredCatalog(
                    name, desk_id(name), 0, None, _NO_CACHE, book, checkpoint, calendar, world.now
                )
                catalog.is_removed, catalog.run_states = name not in world.airflow.parsed, world.airflow
                self.catalogs.append(catalog)

    def can_read(self, dag_id):
        return True

    def find_tried_tasks(self, runs):
        return {
            run: {name for name, task in self._airflow.runs[run].tasks.items() if task.tries} for run in runs
        }

    def change_tasks(self, changes):
        for run, by_task in changes.items():
            dag_run = self._airflow.runs[run]
            for name, change in by_task.items():
                assert change in (CLEAR, RESTART), "The simulated admin never marks a task."
                self._airflow.clear_task(dag_run, dag_run.tasks[name])
        return True

    def write_audit_log(self, details, **log_fields):
        pass

    def lock_action_log(self, catalog):
        pass

    def commit(self):
        pass


class Admin:
    """Runs each action in every live catalog, under whichever key the source has there.

    An action that all catalogs reject raises an error, unless ``ignores_rejections`` is set.
    """

    def __init__(self, world):
        self._world = world
        self.ignores_rejections = False

    def recall(self, source="", report="", day=None):
        self._run("recall", source, report, day, note=NOTE)
        return self._world

    def reissue(self, source="", report="", day=None):
        self._run("reissue", source, report, day, note=NOTE)
        return self._world

    def cancel(self, source="", report="", day=None):
        self._run("cancel", source, report, day)
        return self._world

    def retry(self, source="", report="", day=None):
        self._run("retry", source, report, day)
        return self._world

    def announce(self, source, eta, note=""):
        self._run("announce", source, eta=eta, note=note)
        return self._world.until(self._world.now)

    def plan_outage(self, source, eta, day, note=""):
        """Announce an outage, or cancel it if ``eta`` is None."""
        world = self._world
        clock = f"{world.time(eta).astimezone(world.zone):%H:%M}" if eta else "none"
        self._run("announce", source, day=day, eta=clock, note=note)
        return world.until(world.now)

    def accept(self, source, day=None):
        """Accept a small load, which from then on counts as present."""
        world, day = self._world, day or self._world.today
        for plan in self._run("accept", source, day=day):
            if size := plan.to_record[1].size:
                world.accepted[source, day] = min(size, world.accepted.get((source, day), size))
                if world.size_of(source, day) >= size:
                    world.loads[source, day].append((world.now, True))
        return world

    accept_change = accept

    def end_recalls(self):
        """Cancel the remaining recalls, such as that of a report that moved while it was being reissued."""
        for name in self._world.airflow.parsed:
            for day in self._world.days:
                for action in Book(self._world.stores[name]).actions().for_day(day).in_force:
                    if action.verb is ActionKind.RECALL:
                        source, report = action.target
                        self.cancel(source.removesuffix(RENAMED), report, day)

    def _run(self, verb, source, report="", day=None, **arguments):
        """Preview and apply an action, and return the plans that were applied."""
        world, action, day = self._world, ACTIONS[verb], day or self._world.today
        plans, errors = [], []
        for name in world.airflow.parsed:
            for key in self._find_keys(name, source):
                backend = Backend(world)
                request = ActionRequest(verb, key, report, name, day, **arguments)
                try:
                    plan = load_function(action.preview)(request, backend)
                except RequestError as error:
                    errors.append(str(error))
                    continue
                if verb == "cancel" and not plan.to_record:  # The checks do not model cancelled waits.
                    continue
                load_function(action.effect)(plan, backend)
                plans.append(plan)
                rows = plan.catalog.rows.items()
                codes = {code for code, row in rows if not row.moved_to and not row.awaits_move}
                world.acts.append(
                    SimpleNamespace(
                        verb=verb, source=source, report=report, day=day, at=world.now, codes=codes
                    )
                )
        command = f"{verb} {source}{report} for {day:%d}"
        if not plans and not self.ignores_rejections:
            raise RequestError(f"{command} was rejected: {errors}")
        world.note(f"an admin runs {command}" + "".join(f"; rejected: {error}" for error in errors))
        world.after(0, lambda: None)  # The watchers poll only after an event.
        return plans

    def _find_keys(self, catalog, source):
        calendar = Book(self._world.stores[catalog]).get(CatalogCalendar)
        keys = [key for key in calendar.sources if key.removesuffix(RENAMED) == source] if calendar else []
        return keys or [source]
