"""Preserve an asset's state store after no DAG refers to the asset any more.

The scheduler empties the store of an unreferenced asset. An inlet remains a reference through an import error
or the removal of the DAG file, but not after the DAG is deleted. From Airflow 3.3.2 on, an event through an
alias is a permanent reference. So a book gets both from its desk, and the backup of task state gets both from
mail tasks.

Airflow records the event when the task succeeds, and creates the alias and its link to the asset if they are
new. If two tasks create the same one at once, one fails with no retry. So tasks that can run concurrently
must never need the same new alias or link.
"""

from __future__ import annotations

from typing import Any

from airflow.sdk import Asset, AssetAlias

from airflow_delayjobs.common.sdk import task_sdk

BOOKS_ALIAS = "delayjobs_records"
"""Each desk has this alias as an inlet, so that Airflow creates it before any desk runs.

As an outlet, it would make Airflow's graph show each desk writing every book.
"""


def list_books() -> list[str]:
    """Return the names of the alias's assets, which include every pinned book. Works only on a worker."""
    return sorted(asset.name for asset in task_sdk.send("GetAssetsByAlias", alias_name=BOOKS_ALIAS).assets)


def pin_book(context: Any, name: str) -> None:
    """Emit one event for a book, if it has none. Only its desk calls this, one run at a time."""
    if name not in list_books():
        _add_event(context, name, AssetAlias(BOOKS_ALIAS))


def pin_shared_asset(context: Any, name: str) -> None:
    """Emit an event for an asset that many tasks use, unless a task already has. Works only on a worker.

    Each try uses its own alias, so this checks the asset's last event. A manually created event has no alias,
    and does not count.
    """
    reply = task_sdk.send("GetAssetEventByAsset", name=name, uri=None, ascending=False, limit=1)
    if not any(event.source_task_id for event in reply.asset_events):
        _add_event(context, name, AssetAlias(f"{name}_{context['ti'].id}"))


def _add_event(context: Any, name: str, alias: AssetAlias) -> None:
    """Emit an event. Airflow accepts events only for a task's outlets, so add the alias to this try's."""
    task = context["ti"].task
    task.outlets = [*task.outlets, alias]
    context["outlet_events"][alias].add(Asset(name))
