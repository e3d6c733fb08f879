"""Plan and apply ``forget``, which erases the book of a catalog that no DAG file defines any more."""

from __future__ import annotations

from collections import defaultdict
from datetime import date, timedelta

from airflow_delayjobs.admin.actions.execute import Database
from airflow_delayjobs.admin.actions.registry import ActionRequest
from airflow_delayjobs.admin.actions.types import ActionPlan
from airflow_delayjobs.admin.db import writes
from airflow_delayjobs.admin.db.catalogs import StoredCatalog, find_desks, load_ownership
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.book.book import saved_list_name
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.sync import copy_records

_MovedCodes = dict[tuple[str, date], set[str]]
"""The codes of the reports that have moved, by owning catalog and run date."""


def plan_forget(request: ActionRequest, database: Database) -> ActionPlan:
    catalog = _find_removed_catalog(request.catalog or "", database)
    count, moved = _count_deliveries(catalog, database)
    summary = (
        f"Erase the book of {catalog.name} for good, "
        f"with {count:,} of its own deliveries and who was told what."
    )
    if owners := ", ".join(sorted({owner for owner, _ in moved})):
        summary += f" The reports that have moved keep their history, in {owners}."
    return ActionPlan(request, source="", summary=summary)


def erase_catalog(plan: ActionPlan, database: Database) -> None:
    """Copy the history of moved reports to their owning catalogs, and then erase the book."""
    catalog = _find_removed_catalog(plan.request.catalog or "", database)
    books = {other.name: other.book for other in database.catalogs}
    _, moved = _count_deliveries(catalog, database)
    for (owner, day), codes in moved.items():
        records = catalog.book.day(day).deliveries
        sources = {
            source for key in records if code_from_key(key) in codes for source in records[key].sources
        }
        copy_records.copy_day(catalog.book, books[owner], day, codes, sources, catalog.name)
        catalog.book.clear_cache()
        books[owner].clear_cache()
    catalog.store.clear()
    writes.detach_asset(database.session, catalog.asset_id)
    writes.delete_variable(database.session, saved_list_name(catalog.name))
    database.write_audit_log({"catalog": catalog.name})


def _find_removed_catalog(name: str, database: Database) -> StoredCatalog:
    if desk := find_desks(database.session, database.dags).get(name):
        state = "does not import just now" if desk.model.is_stale else "still has it"
        raise RequestError(f"{name} is not gone: {desk.model.relative_fileloc} {state}.")
    removed = {catalog.name: catalog for catalog in database.catalogs if catalog.is_removed}
    if name not in removed:
        names = ", ".join(removed) or "none"
        raise RequestError(f"There is no book of a catalog {name!r}. Catalogs that are gone: {names}.")
    return removed[name]


def _count_deliveries(catalog: StoredCatalog, database: Database) -> tuple[int, _MovedCodes]:
    """Count the deliveries that the catalog still owns, and collect those that have moved."""
    ownership, count = load_ownership(database.catalogs), 0
    moved: _MovedCodes = defaultdict(set)
    first = catalog.checkpoint.pruned_before
    for day in (first + timedelta(days=offset) for offset in range((catalog.today - first).days + 2)):
        for code in map(code_from_key, catalog.book.day(day).deliveries):
            owner = ownership.owning_catalog(catalog.name, code, day)
            if owner == catalog.name:
                count += 1
            elif owner:
                moved[owner, day].add(code)
        catalog.book.clear_cache("day")
    return count, moved
