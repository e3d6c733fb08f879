"""Find the source or report that an admin's request names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from airflow_delayjobs.admin.actions.registry import ACTIONS, ActionRequest
from airflow_delayjobs.admin.actions.types import Backend
from airflow_delayjobs.admin.db.catalogs import StoredCatalog
from airflow_delayjobs.admin.views.catalog_sources import CatalogSource
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.model.admin_actions import ActionKind, DayActions
from airflow_delayjobs.desk.model.catalog_records import Transfers
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.report_list.columns.codes import own_task_id


class UnknownSourceError(RequestError):
    """No catalog has the requested source or report in a DAG that the user may read."""


@dataclass
class CorrectionTarget:
    """The subject of a recall or reissue: a source's key, or else a report's code.

    :param all_catalogs: Needed because a report that has moved has its earlier days in another book.
    """

    catalog: StoredCatalog
    all_catalogs: Sequence[StoredCatalog]
    name: str
    source: str = ""
    code: str = ""

    def get_actions(self, day: date) -> DayActions:
        return self.catalog.book.actions().for_day(day).for_target((self.source, self.code))

    @cached_property
    def recalled_days(self) -> list[date]:
        in_force = {day: self.get_actions(day).in_force for day in self.catalog.days_being_corrected}
        return sorted(
            day for day, actions in in_force.items() if actions and actions[0].verb is ActionKind.RECALL
        )


def find_source(request: ActionRequest, backend: Backend) -> CatalogSource:
    """Find the requested source by its key, or else by its name."""
    if bool(request.source) == bool(request.report):
        raise RequestError("Give a source or a report's code, but not both.")
    if request.report:
        raise RequestError(f"Only a source can be given to {request.verb}, and not a report.")
    sources = [
        CatalogSource(catalog, key, day=request.day)
        for catalog in _select_catalogs(request, backend)
        for key in sorted(_find_readable_source_keys(catalog, request, backend))
    ]
    wanted = one_line(request.source).casefold()
    matches = [source for source in sources if source.key.casefold() == wanted]
    matches = matches or [source for source in sources if source.spec.name.casefold() == wanted]
    if len(matches) > 1:
        choices = ", ".join(f"{source.key} in {source.catalog.name}" for source in matches)
        raise RequestError(f"{request.source!r} could be {choices}. Give its key, and the catalog.")
    if not matches:
        keys = ", ".join(sorted({source.key for source in sources}))
        hint = f" The catalogs have: {keys}." if keys else ""
        if ACTIONS[request.verb].is_correction and not request.day:
            hint += " For a source that no row needs any more, give the date on which it was used."
        also = ", and no other sensor has missed it today" if ACTIONS[request.verb].fallback_preview else ""
        raise UnknownSourceError(f"No catalog has a source {request.source!r}{also}.{hint}")
    return matches[0]


def find_correction_target(request: ActionRequest, backend: Backend) -> CorrectionTarget:
    if request.source or not request.report:
        source = find_source(request, backend)
        return CorrectionTarget(source.catalog, backend.catalogs, source.spec.name, source=source.key)
    code = own_task_id(one_line(request.report)).casefold()
    targets = [
        CorrectionTarget(catalog, backend.catalogs, name, code=code)
        for catalog in _select_catalogs(request, backend)
        if (name := _find_report_name(catalog, code, request, backend))
    ]
    if not targets:
        raise UnknownSourceError(f"No catalog has a report with the code {request.report!r}.")
    if len(targets) > 1:
        choices = ", ".join(target.catalog.name for target in targets)
        raise RequestError(f"{request.report!r} is in {choices}. Give the catalog.")
    return targets[0]


def _select_catalogs(request: ActionRequest, backend: Backend) -> list[StoredCatalog]:
    """Return the catalogs to search. A request that lists DAGs is for a source outside any catalog."""
    return [
        catalog
        for catalog in backend.catalogs
        if not catalog.is_removed and request.catalog in (None, catalog.name) and not request.dag_ids
    ]


def _find_readable_source_keys(catalog: StoredCatalog, request: ActionRequest, backend: Backend) -> set[str]:
    setups = (report.row.setup for report in catalog.rows.values())
    keys = {key for setup in setups if backend.can_read(setup.dag_id) for key in setup.sources}
    keys &= catalog.calendar.sources.keys()
    if backend.can_read(catalog.desk_id):  # A recall can outlive the last row that needed its source.
        by_day = catalog.book.actions().by_day
        keys |= {action.source for actions in by_day.values() for action in actions if action.source}
    if ACTIONS[request.verb].is_correction:
        keys |= _find_used_source_keys(catalog, request.day or catalog.today, backend)
    return keys


def _find_used_source_keys(catalog: StoredCatalog, day: date, backend: Backend) -> set[str]:
    """Return the sources that a run date's reports were made from, whether or not a row still needs them."""
    keys: set[str] = set()
    for key, delivery in catalog.book.day(day).deliveries.items():
        report = catalog.rows.get(code_from_key(key))
        dag_id = report.row.setup.dag_id if report else catalog.desk_id
        if backend.can_read(dag_id) and not (report and report.moved_to):
            keys.update(delivery.sources)
    # A renamed source is known by its new key alone, which also covers the reports that are yet to be sent.
    return keys.difference(*(catalog.book.get(Transfers) or Transfers()).former_keys.values())


def _find_report_name(catalog: StoredCatalog, code: str, request: ActionRequest, backend: Backend) -> str:
    """Return a report's name, or "" if the catalog lacks it. A removed report is found by its records."""
    if report := catalog.rows.get(code):
        is_here = not report.moved_to or (
            request.verb != ActionKind.RECALL and _is_pack_recalled(catalog, code)
        )
        return report.row.name if backend.can_read(report.row.setup.dag_id) and is_here else ""
    days = [request.day] if request.day else [catalog.today, *catalog.days_being_corrected]
    deliveries = (item for day in days for item in catalog.book.day(day).deliveries.items())
    names = (delivery.name for key, delivery in deliveries if code_from_key(key) == code)
    return next(names, "") if backend.can_read(catalog.desk_id) else ""


def _is_pack_recalled(catalog: StoredCatalog, code: str) -> bool:
    """Check whether the recall of a report that has moved away still applies to a pack in this catalog."""
    for day in catalog.days_being_corrected:
        blocker = catalog.book.actions().for_day(day).for_target(("", code)).blocking_action
        lineages = (delivery.lineage(key) for key, delivery in catalog.book.day(day).deliveries.items())
        if blocker and blocker.verb is ActionKind.RECALL and any(map(blocker.applies_to, lineages)):
            return True
    return False
