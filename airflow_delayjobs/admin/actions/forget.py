"""Erasing the book of a catalog that is gone."""

from __future__ import annotations

from collections import defaultdict
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING

from airflow_delayjobs.admin.db import writes
from airflow_delayjobs.admin.db.catalogs import StoredCatalog, find_desks, load_catalogs, load_ownership
from airflow_delayjobs.admin.db.connection import open_session
from airflow_delayjobs.admin.db.dags import load_dags
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.book.book import saved_list_name
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.sync import copy_records

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.connection import Session

Moved = dict[tuple[str, date], set[str]]
"""By the catalog that they are in now and by run date, the codes of reports that have moved."""


def forget(name: str, now: datetime, *, for_real: bool = False, user: str = "") -> str:
    """Say what forgetting a catalog erases, and ``for_real`` do it.

    The earlier days of reports that have moved go to their new catalogs first, as they are those catalogs'.
    """
    with open_session() as session:
        dags = load_dags(session, with_stale=True)
        catalogs = {one.name: one for one in load_catalogs(session, dags, now, with_gone=True)}
        if desk := find_desks(session, dags).get(name):
            state = "does not import just now" if desk.model.is_stale else "still has it"
            raise RequestError(f"{name} is not gone: {desk.model.relative_fileloc} {state}.")
        if name not in catalogs:
            gone = ", ".join(one.name for one in catalogs.values() if one.is_removed) or "none"
            raise RequestError(f"There is no book of a catalog {name!r}. Catalogs that are gone: {gone}.")
        catalog = catalogs[name]
        own, moved = _deliveries(catalog, catalogs)
        if for_real:
            _hand_over(catalog, moved, catalogs)
            _erase(session, catalog)
            writes.write_audit_log(session, "forget", user, {"catalog": name})
    summary = f"Erase the book of {name} for good, with {own:,} of its own deliveries and who was told what."
    if new_homes := ", ".join(sorted({home for home, _ in moved})):
        summary += f" The reports that have moved keep their history, in {new_homes}."
    return summary


def _deliveries(catalog: StoredCatalog, catalogs: dict[str, StoredCatalog]) -> tuple[int, Moved]:
    """How many are the catalog's own, and those that are not."""
    known, own = load_ownership(catalogs.values()), 0
    moved: Moved = defaultdict(set)
    first = catalog.checkpoint.pruned_before
    for day in (first + timedelta(days=count) for count in range((catalog.today - first).days + 2)):
        for key in catalog.book.day(day).deliveries:
            home = known.owning_catalog(catalog.name, code_from_key(key), day)
            if home == catalog.name:
                own += 1
            elif home:
                moved[home, day].add(code_from_key(key))
        catalog.book.clear_cache("day")
    return own, moved


def _hand_over(catalog: StoredCatalog, moved: Moved, catalogs: dict[str, StoredCatalog]) -> None:
    for (home, day), codes in moved.items():
        old, new = catalog.book, catalogs[home].book
        deliveries = [one for key, one in old.day(day).deliveries.items() if code_from_key(key) in codes]
        sources = {source for delivery in deliveries for source in delivery.sources}
        copy_records.copy_day(old, new, day, codes, sources, catalog.name)
        old.clear_cache()
        new.clear_cache()


def _erase(session: Session, catalog: StoredCatalog) -> None:
    catalog.store.clear()
    writes.detach_asset(session, catalog.asset_id)
    writes.delete_variable(session, saved_list_name(catalog.name))
