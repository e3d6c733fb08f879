"""What a catalog's sensors and reports do before and after their own work, whatever their operators."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowRescheduleException, AirflowSkipException

from airflow_delayjobs.common import task_sdk
from airflow_delayjobs.common.run_context import current_run, now
from airflow_delayjobs.common.stored import Moment, Record
from airflow_delayjobs.desk import gate
from airflow_delayjobs.desk.book import Book
from airflow_delayjobs.desk.facts import MAKE_UP, NOTHING_TO_SEND, SKIP_KEY, STOOD_DOWN
from airflow_delayjobs.desk.plan import Terms
from airflow_delayjobs.desk.records import SharedAnswer
from airflow_delayjobs.desk.task_sdk import SdkFacts, is_resuming, open_book

if TYPE_CHECKING:
    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.catalog.reports import GoodRow

MAKE_UP_TASKS = "delayjobs_tasks"
"""In a make-up run's conf: the sensors and reports that it is for."""
LOOK_AGAIN = timedelta(seconds=30)
_DOUBT_KEY = "delayjobs_doubt"
_COPY_KEY = "delayjobs_copy_sent"
_ANSWER_KEPT = timedelta(minutes=1)
_ASKING = timedelta(minutes=2)
log = logging.getLogger("airflow.task")


def add_hooks(task: Any, before: Any, after: Any = None, skipped: Any = None) -> None:
    """Run ours ahead of the task's own. Airflow has no public way to add a hook to a task once it is made."""
    mapped = getattr(task, "partial_kwargs", None)
    for name, ours in (("pre_execute", before), ("post_execute", after)):
        if ours and mapped is None:
            setattr(task, f"_{name}_hook", _both(ours, getattr(task, f"_{name}_hook")))
        elif ours and mapped is not None:
            mapped[name] = _both(ours, mapped.get(name))
    if skipped:
        task.on_skipped_callback = [skipped, *(task.on_skipped_callback or ())]


def _both(ours: Callable[..., None], theirs: Any) -> Callable[..., None]:
    def hook(*arguments: Any) -> None:
        ours(arguments[0])
        if theirs:
            theirs(*arguments)

    return hook


@contextlib.contextmanager
def _if_the_book_opens(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("Could not %s, and going on without: %r", what, error)


def _enter(catalog: str, context: Any, book: Book | None = None) -> None:
    """Skip what a make-up run is not for, and tell the desk of what it does not expect."""
    run, ti, dag_run = current_run(context), context["ti"], context["dag_run"]
    is_for = (dag_run.conf or {}).get(MAKE_UP_TASKS, ())
    if run.run_id.startswith(MAKE_UP) and ti.try_number == 1 and ti.task_id not in is_for:
        raise AirflowSkipException("This make-up run is for other reports.")
    with _if_the_book_opens("tell the desk of this run"):
        gate.sign_in(run, bool(dag_run.clear_number), book or open_book(catalog), now())


def _is_copy(context: Any) -> bool:
    return context["ti"].map_index not in (None, -1)


@dataclass
class SensorHook:
    catalog: str

    def __call__(self, context: Any) -> None:
        _enter(self.catalog, context)


@dataclass(frozen=True)
class Doubt(Record):
    """Since when a report's task has seen these terms, and waited."""

    terms: Terms
    since: Moment
    version: int = field(default=1, kw_only=True)


class ReportHooks:
    """A report that cannot read the book goes by its sensors alone: losing it is worse than doubling it."""

    def __init__(self, catalog: Catalog, row: GoodRow) -> None:
        self._catalog, self._row = catalog, row
        self._had_data = True
        self._stood_down = False
        self._book: Book | None = None

    def __deepcopy__(self, memo: Any) -> ReportHooks:
        return self

    def before(self, context: Any) -> None:
        self._stood_down = True
        book = self._book = open_book(self._catalog.name)
        _enter(self._catalog.name, context, book)
        request, facts = self._request(context), SdkFacts()
        verdict = self._verdict(request, context, facts)
        for source in verdict.ask_anew:
            if not self._is_still_there(source, request, book, context):
                verdict = gate.Verdict("stand_down", f"{source} had its data, and no longer says so.")
                break
        if verdict.action == "wait":
            log.info("Not yet. %s", verdict.why)
            raise AirflowRescheduleException(now() + LOOK_AGAIN)
        if verdict.action == "stand_down":
            task_sdk.publish(request.run, request.terms.task_id, SKIP_KEY, STOOD_DOWN)
            with _if_the_book_opens("withdraw this run's claim"):
                gate.withdraw_claim(request, book)
            raise AirflowSkipException(f"This run does not send the report. {verdict.why}")
        self._had_data, self._stood_down = verdict.had_data, False

    def after(self, context: Any) -> None:
        with _if_the_book_opens("record the sending"):
            book = self._book or open_book(self._catalog.name)
            gate.record_sending(self._request(context), self._had_data, book, now())
            if _is_copy(context):
                context["task_state_store"].set(_COPY_KEY, True)

    def skipped(self, context: Any) -> None:
        if not self._stood_down:
            task_sdk.publish(current_run(context), context["ti"].task_id, SKIP_KEY, NOTHING_TO_SEND)

    def _request(self, context: Any) -> gate.Request:
        catalog, row, run, ti = self._catalog, self._row, current_run(context), context["ti"]
        return gate.Request(
            code=row.own_task_id.casefold(),
            terms=catalog.terms(row),
            run=run,
            dues=catalog.dues(row.timing, run.date, run.date)[str(run.date)],
            sensors={source: catalog.sensor_id(source) for source in row.sources},
            cleared=ti.try_number > 1 and ti.max_tries > (ti.task.retries or 0),  # a retry does not raise it
            run_cleared=bool(context["dag_run"].clear_number),
            resumed=is_resuming(context),
            new_copy=_is_copy(context) and not context["task_state_store"].get(_COPY_KEY),
            follows_sensors=ti.task.trigger_rule == "all_success",
            pinned=bool(getattr(getattr(ti, "bundle_instance", None), "version", None)),
        )

    def _verdict(self, request: gate.Request, context: Any, facts: SdkFacts) -> gate.Verdict:
        with _if_the_book_opens("read the book"):
            verdict = gate.ask_to_send(request, self._book or open_book(self._catalog.name), facts, now())
            if verdict.action != "wait" or request.doubted_since:
                return verdict
            stored = context["task_state_store"].get(_DOUBT_KEY)
            if stored and (doubt := Doubt.from_stored(stored)).terms == request.terms:
                return self._verdict(replace(request, doubted_since=doubt.since), context, facts)
            context["task_state_store"].set(_DOUBT_KEY, Doubt(request.terms, now()).to_stored())
            return verdict
        return gate.without_the_book(request, facts, now())

    def _is_still_there(self, source: str, request: gate.Request, book: Book, context: Any) -> bool:
        """The reports that one landing releases start together, and one of them asks for all."""
        from airflow_delayjobs.catalog.asking import ask

        if source not in self._catalog.sources:  # a run on an earlier bundle version does not know it
            return False
        mine = SharedAnswer(request.run.date, f"{request.run.run_id}/{request.terms.task_id}", now())
        with _if_the_book_opens("share the answer"):
            while True:
                book.forget("answer")
                shared = book.get(SharedAnswer, source)
                age = now() - shared.at if shared and shared.day == mine.day else timedelta.max
                if (
                    shared
                    and shared.ready is not None
                    and age < (gate.FRESH if shared.ready else _ANSWER_KEPT)
                ):
                    return shared.ready
                if not shared or shared.ready is not None or age > _ASKING:
                    book.put(replace(mine, at=now()), source)
                elif shared.asker == mine.asker:
                    break
                time.sleep(1)
        answer = ask(self._catalog, source, context)
        log.info("Asked %s anew, as its answer was over 15 minutes old: %s", source, answer)
        with _if_the_book_opens("share the answer"):
            book.put(replace(mine, at=now(), ready=answer.ready), source)
        return answer.ready
