"""From an admin's request to the source or report that it names, and to what it would touch."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING

from airflow_delayjobs.admin.actions import accept, corrections
from airflow_delayjobs.admin.actions import late_source as acts
from airflow_delayjobs.admin.actions.corrections import CorrectionTarget
from airflow_delayjobs.admin.actions.types import ActionPlan, ActionRequest
from airflow_delayjobs.admin.db.catalogs import (
    FULL_ACCESS,
    StoredCatalog,
    find_unreadable_books,
    load_catalogs,
)
from airflow_delayjobs.admin.db.dags import load_dags
from airflow_delayjobs.admin.views.catalog_sources import CatalogSource
from airflow_delayjobs.admin.views.report_history import BookReader, create_book_readers
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.model.admin_actions import Verb
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.report_list.validation import own_task_id

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.connection import Session
    from airflow_delayjobs.admin.db.runs import Dags

_ON_WRONG_DATA = {"recall": corrections.recall, "reissue": corrections.reissue, "cancel": corrections.cancel}
_MayRead = Callable[[str], bool]


def plan_action(session: Session, request: ActionRequest, now: datetime, may_read: _MayRead) -> ActionPlan:
    """Raises RefusedError if there is nothing to do. What is in no DAG that one ``may_read`` is unknown."""
    if bool(request.source) == bool(request.report):
        raise RequestError("Name a source, or give --report CODE, but not both.")
    dags = load_dags(session, with_stale=True)
    readers = create_book_readers(load_catalogs(session, dags, now, with_gone=True), FULL_ACCESS)
    live = [reader.catalog for reader in readers if not reader.catalog.is_removed]
    catalogs = [one for one in live if request.catalog in (None, one.name) and not request.dag_ids]
    if request.report:
        act = _on_report(request, catalogs, readers, may_read)
    elif source := _find_source(request, catalogs, may_read):
        act = _on_source(request, source, readers)
    else:
        act, readable = ActionPlan(request, request.source), {one: dags[one] for one in dags if may_read(one)}
        if request.verb == "retry" and not request.catalog:
            acts.retry_sensors(act, session, readable, live, now)
        if not act.summary:
            unknown = _unknown_source(request, _sources(request, catalogs, may_read))
            raise RequestError(" ".join([unknown, *find_unreadable_books(session, readable).values()]))
    act.dag_ids |= {run.dag_id for run in act.tasks}
    _remark_on_idle_dags(act, dags)
    return act


def _sources(
    request: ActionRequest, catalogs: list[StoredCatalog], may_read: _MayRead
) -> list[CatalogSource]:
    def is_readable(catalog: StoredCatalog, key: str) -> bool:
        setups = (known.row.setup for known in catalog.rows.values())
        return any(key in setup.sources and may_read(setup.dag_id) for setup in setups)

    found = []
    for catalog in catalogs:
        keys = {key for key in catalog.calendar.sources if is_readable(catalog, key)}
        if may_read(catalog.desk_id):  # A recall outlives the last row that needed its source.
            keys |= {
                act.source for acts in catalog.book.actions().by_day.values() for act in acts if act.source
            }
        found += [CatalogSource(catalog, key, day=request.day) for key in sorted(keys)]
    return found


def _find_source(
    request: ActionRequest, catalogs: list[StoredCatalog], may_read: _MayRead
) -> CatalogSource | None:
    known, wanted = _sources(request, catalogs, may_read), one_line(request.source).casefold()
    found = [one for one in known if one.key.casefold() == wanted]
    found = found or [one for one in known if one.spec.name.casefold() == wanted]
    if len(found) > 1:
        choices = ", ".join(f"{one.key} in {one.catalog.name}" for one in found)
        raise RequestError(f"{request.source!r} could be {choices}. Give its key, and --catalog.")
    return found[0] if found else None


def _unknown_source(request: ActionRequest, known: list[CatalogSource]) -> str:
    others = f" The catalogs have: {', '.join(sorted({one.key for one in known}))}." if known else ""
    also = ", and no other sensor has missed it today" if request.verb == "retry" else ""
    return f"No catalog has a source {request.source!r}{also}.{others}"


def _on_source(request: ActionRequest, source: CatalogSource, readers: list[BookReader]) -> ActionPlan:
    act = ActionPlan(request, source.key, source.catalog)
    target = CorrectionTarget(source.catalog, source.spec.name, source.key, "", readers)
    if request.verb in ("recall", "reissue") or _cancels_a_recall(request, source, target):
        _ON_WRONG_DATA[request.verb](act, target)
    elif request.verb == "accept":
        accept.accept(act, source)
    else:
        acts.ON_LATE_SOURCE[request.verb](act, source)
    return act


def _cancels_a_recall(request: ActionRequest, source: CatalogSource, target: CorrectionTarget) -> bool:
    recalled = [day for day in target.recalled_days if request.day in (None, day)]
    if request.verb != "cancel" or request.waits_only or not recalled:
        return False
    if late := {need.day for need in source.held}.difference(recalled):
        raise RequestError(
            f"{target.name} is recalled for {recalled[0]}, and late for {min(late)}. Give --date."
        )
    return True


def _on_report(
    request: ActionRequest, catalogs: list[StoredCatalog], readers: list[BookReader], may_read: _MayRead
) -> ActionPlan:
    if request.verb not in _ON_WRONG_DATA:
        raise RequestError(f"Only a source can be given to {request.verb}, and not a report.")
    code = own_task_id(one_line(request.report)).casefold()
    names = {one.name: _report_name(one, code, request, may_read) for one in catalogs}
    found = [catalog for catalog in catalogs if names[catalog.name]]
    if not found:
        raise RequestError(f"No catalog has a report with the code {request.report!r}.")
    if len(found) > 1:
        raise RequestError(
            f"{request.report!r} is in {', '.join(one.name for one in found)}. Give --catalog."
        )
    [catalog] = found
    act = ActionPlan(request, "", catalog)
    _ON_WRONG_DATA[request.verb](act, CorrectionTarget(catalog, names[catalog.name], "", code, readers))
    return act


def _report_name(catalog: StoredCatalog, code: str, request: ActionRequest, may_read: _MayRead) -> str:
    """Empty if the catalog has no such report. One that has left the list is known by its records."""
    if known := catalog.rows.get(code):
        is_here = not known.moved_to or (request.verb != "recall" and _withdraws_a_pack(catalog, code))
        return known.row.name if may_read(known.row.setup.dag_id) and is_here else ""
    days = [request.day] if request.day else [catalog.today, *catalog.days_being_corrected]
    deliveries = (one for day in days for one in catalog.book.day(day).deliveries.items())
    names = (delivery.name for key, delivery in deliveries if code_from_key(key) == code)
    return next(names, "") if may_read(catalog.desk_id) else ""


def _withdraws_a_pack(catalog: StoredCatalog, code: str) -> bool:
    """Whether the recall of a report that has moved away still holds for a pack that it left behind."""
    for day in catalog.days_being_corrected:
        hold = catalog.book.actions().for_day(day).for_target(("", code)).blocking_action
        deliveries = catalog.book.day(day).deliveries.items()
        if (
            hold
            and hold.verb is Verb.RECALL
            and any(hold.applies_to(one.lineage(key)) for key, one in deliveries)
        ):
            return True
    return False


def _remark_on_idle_dags(act: ActionPlan, dags: Dags) -> None:
    to_run = act.dag_ids if act.request.verb == "reissue" else {run.dag_id for run in act.tasks}
    for dag_id in sorted(to_run & dags.keys()):
        if (model := dags[dag_id].model).is_stale or model.is_paused:
            why = "is paused" if model.is_paused else "does not import or has left its file"
            act.remarks.append(f"{dag_id} {why}, and nothing runs in it meanwhile.")
    if act.catalog and dags[act.catalog.desk_id].model.is_paused:
        act.remarks.append(f"Nobody is told until {act.catalog.desk_id} is unpaused.")
