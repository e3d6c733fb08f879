"""What the Now view and ``check`` show of the DAGs that load a catalog's sources."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.catalogs import StoredCatalog
    from airflow_delayjobs.admin.db.runs import Dags


def find_load_problems(catalog: StoredCatalog, dags: Dags) -> Iterator[tuple[str, list[str]]]:
    """Yield a message for each load DAG that is missing or paused, with the DAGs whose readers may see it.

    :param dags: The DAGs that are not stale.
    """
    for source, dag_id in catalog.calendar.loaded_sources.items():
        subject = f"The source {source} of {catalog.name} is loaded by the DAG {dag_id!r}"
        if dag_id not in dags:
            fix = "Fix that DAG, or the id that the source gives."
            yield f"{subject}, which does not exist or does not import. {fix}", [catalog.desk_id]
        elif dags[dag_id].model.is_paused:
            yield f"{subject}, which is paused. Unpause it.", [dag_id]
