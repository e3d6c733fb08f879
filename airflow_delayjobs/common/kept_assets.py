"""Keeping an asset's state store when no DAG names the asset any more.

Airflow's scheduler empties the store of an asset that nothing refers to. An inlet refers to it through an
import error and the removal of its file, but not once its DAG is deleted. An event through an alias refers to
it for good, from Airflow 3.3.2 on. So each asset that holds our records has both.

Airflow records such an event when the task succeeds, and then adds the alias and its link to the asset if
they are new. If two tasks add the same one at once, it fails one of them, with no retry. So no two tasks that
can run together may ever need the same new alias or link.
"""

from __future__ import annotations

from typing import Any

from airflow.sdk import Asset, AssetAlias

from airflow_delayjobs.common import task_sdk

BOOKS_ALIAS = "delayjobs_records"
"""Each desk declares it as an outlet, so that it exists before any desk runs."""


def kept_books() -> list[str]:
    """The names of the books that have had their event. Only a worker can ask."""
    return task_sdk.assets_of_alias(BOOKS_ALIAS)


def keep_book(context: Any, name: str) -> None:
    """Give a book its one event, if it has had none. Only its desk does this, and one run at a time."""
    if name not in kept_books():
        context["outlet_events"][AssetAlias(BOOKS_ALIAS)].add(Asset(name))


def keep_shared_asset(context: Any, name: str) -> None:
    """Give an event to an asset that many tasks use, if it has none. Each try names an alias of its own."""
    if task_sdk.last_event_is_from_a_task(name):
        return
    ti = context["ti"]
    alias = AssetAlias(f"{name}_{ti.id}")
    ti.task.outlets = [*ti.task.outlets, alias]
    context["outlet_events"][alias].add(Asset(name))
