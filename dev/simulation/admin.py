"""An admin who recalls, reissues and accepts. The commands' previews and refusals are not modelled."""

from types import SimpleNamespace

from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.admin_actions import AdminAction, Verb
from airflow_delayjobs.desk.model.catalog_records import CatalogCalendar, ChangeMark, Transfers
from airflow_delayjobs.desk.model.day_records import Announcement
from dev.simulation.lists import RENAMED

NOTE = "Two stores were missing."


class Admin:
    """Each act is done in every live catalog that knows its source or report."""

    def __init__(self, world):
        self._world = world

    def recall(self, source="", report="", day=None):
        return self._act(Verb.RECALL, source, report, day)

    def reissue(self, source="", report="", day=None):
        return self._act(Verb.REISSUE, source, report, day)

    def cancel(self, source="", report="", day=None):
        return self._act(Verb.CANCEL, source, report, day)

    def announce(self, source, eta, note=""):
        world, book = self._world, Book(self._world.store)
        book.put(Announcement(world.now, world.time(eta), note), world.today, source)
        book.put(ChangeMark(world.now))
        return world.do(f"an admin announces {source}", lambda: None)

    def plan_outage(self, source, eta, day, note=""):
        """With no ``eta``, it is called off."""
        world, book = self._world, Book(self._world.store)
        word = Announcement(world.now, eta and world.time(eta), note, is_planned=True, calls_off=not eta)
        book.put(word, day, source)
        book.put(book.actions().with_action(day, AdminAction(Verb.PLAN, world.now, source)))
        book.put(ChangeMark(world.now))
        return world.do(f"an admin announces an outage of {source} on {day:%d}", lambda: None)

    def end_recalls(self):
        """Cancel those that are left, as where a report moved while its recall was being ended."""
        for name in self._world.airflow.parsed:
            book = Book(self._world.stores[name])
            for day in self._world.days:
                for act in book.actions().for_day(day).in_force:
                    if act.verb is Verb.RECALL:
                        source, report = act.target
                        self.cancel(source.removesuffix(RENAMED), report, day)

    def accept(self, source, day=None):
        world, day = self._world, day or self._world.today
        if size := world.size_of(source, day):
            world.accepted[source, day] = min(size, world.accepted.get((source, day), size))
            world.loads[source, day].append((world.now, True))
            self._act(Verb.ACCEPT, source, "", day, size)
            sensors = (f"wait__{source}", f"wait__{source}{RENAMED}")
            world.airflow.clear(lambda name, state: name in sensors and state == "deferred")
        return world

    def accept_change(self, source, day=None):
        return self._act(Verb.ACCEPT, source, "", day)

    def _act(self, verb, source, report, day, size=None):
        world, day = self._world, day or self._world.today
        for name in world.airflow.parsed:
            book = Book(world.stores[name])
            rows = {
                code: one for code, one in book.rows().items() if not one.moved_to and not one.awaits_move
            }
            known_keys = book.get(CatalogCalendar).sources if book.get(CatalogCalendar) else {}
            keys = [key for key in known_keys if key.removesuffix(RENAMED) == source]
            # The recall of a report that has moved still holds for the packs that it has left behind.
            hold = book.actions().for_day(day).for_target(("", report)).blocking_action
            ends_a_recall = verb is not Verb.RECALL and hold and hold.verb is Verb.RECALL
            if not keys and report not in rows and not ends_a_recall:
                continue
            former_keys = (book.get(Transfers) or Transfers()).former_keys
            for key in keys or [""]:
                codes, former = [report] if report else [], former_keys.get(key, [])
                last = book.actions().for_day(day).for_target((key, report)).in_force
                if verb is Verb.CANCEL and not (last and last[0].verb is Verb.RECALL):
                    continue
                act = AdminAction(verb, world.now, key, codes, NOTE, former_keys=former, size=size)
                book.put(book.actions().with_action(day, act))
                done = {"verb": verb, "source": source, "report": report, "day": day, "at": world.now}
                world.acts.append(SimpleNamespace(**done, codes=set(rows)))
            book.put(ChangeMark(world.now))
        world.note(f"an admin says: {verb} {source}{report} for {day:%d}")
        world.after(0, lambda: None)  # The watchers look only when something has happened.
        return world
