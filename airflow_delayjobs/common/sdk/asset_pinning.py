"""Keeping an asset's state store when no DAG names the asset any more.

Airflow's scheduler empties the store of an asset that nothing refers to. An inlet refers to it through an
import error and the removal of its file, but not once its DAG is deleted. An event through an alias refers to
it for good, from Airflow 3.3.2 on. So a desk gives its book both, and mail tasks do so for their copies.

Airflow records such an event when the task succeeds, and then adds the alias and its link to the asset if
they are new. If two tasks add the same one at once, it fails one of them, with no retry. So no two tasks that
can run together may ever need the same new alias or link.
"""

from __future__ import annotations

from typing import Any

from airflow.sdk import Asset, AssetAlias

from airflow_delayjobs.common.sdk import task_sdk

BOOKS_ALIAS = "delayjobs_records"
"""Each desk has it as an inlet, so that Airflow adds it before any desk runs.

As an outlet, it would make Airflow's graph show each desk writing every book.
"""


def list_books() -> list[str]:
    """The assets of the alias, among them each book that has had its event. Only a worker can ask."""
    return task_sdk.assets_of_alias(BOOKS_ALIAS)


def pin_book(context: Any, name: str) -> None:
    """Give a book its one event, if it has had none. Only its desk does this, and one run at a time."""
    if name not in list_books():
        _add_event(context, name, AssetAlias(BOOKS_ALIAS))


def pin_shared_asset(context: Any, name: str) -> None:
    """Give an event to an asset that many tasks use, unless a task has given it one.

    Each try uses an alias of its own. So this looks at the asset's last event, and not at an alias. An event
    that a person made by hand went through no alias, and does not count.
    """
    if not task_sdk.last_event_is_from_a_task(name):
        _add_event(context, name, AssetAlias(f"{name}_{context['ti'].id}"))


def _add_event(context: Any, name: str, alias: AssetAlias) -> None:
    """Airflow takes an event only through one of the task's outlets, so this try gets one more."""
    task = context["ti"].task
    task.outlets = [*task.outlets, alias]
    context["outlet_events"][alias].add(Asset(name))
