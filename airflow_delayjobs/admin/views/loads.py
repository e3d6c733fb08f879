"""What the Now view and ``check`` show of the DAGs that load a catalog's sources."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date
from typing import TYPE_CHECKING

from airflow_delayjobs.admin.db.loads import read_load, read_load_time
from airflow_delayjobs.admin.views.source_card import LateSource, LoadRow

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.catalogs import Access, StoredCatalog
    from airflow_delayjobs.admin.db.runs import Dags


def add_load(card: LateSource, catalog: StoredCatalog, source: str, day: date, access: Access) -> None:
    """Add the cause to a source's card, and its details if the user may read the load's DAG."""
    if not (load := read_load(catalog, source, day)):
        return
    card.cause = str(load.cause)
    if access.has_dag(load.dag_id):
        run_id = load.run.run_id if load.run else None
        card.load = LoadRow(load.dag_id, run_id, load.task_id or None, read_load_time(catalog, load))


def find_load_problems(catalog: StoredCatalog, dags: Dags) -> Iterator[tuple[str, list[str]]]:
    """Yield a message for each load DAG that is missing or paused, with the DAGs whose readers may see it.

    :param dags: The DAGs that are not stale.
    """
    for source, dag_id in catalog.calendar.loaded_sources.items():
        subject = f"The source {source} of {catalog.name} is loaded by the DAG {dag_id!r}"
        if dag_id not in dags:
            fix = "Fix that DAG, or the id that the source gives."
            yield f"{subject}, which does not exist or does not import. {fix}", [catalog.desk_id]
        elif dags[dag_id].is_paused_or_draining:
            yield f"{subject}, which is paused. Unpause it.", [dag_id]
