"""A schedule for DAGs that must always be running."""

from __future__ import annotations

from airflow.sdk import Asset, AssetWatcher

ASSET_NAME = "delayjobs_server_start"


def on_server_start() -> Asset:
    """Return a ``schedule=`` that runs the DAG once when Airflow's triggerer starts or fails over."""
    from airflow_delayjobs.common.sdk.watched_asset import BatchedAsset
    from airflow_delayjobs.triggers.server_start import ServerStartTrigger

    return BatchedAsset(ASSET_NAME, watchers=[AssetWatcher(name=ASSET_NAME, trigger=ServerStartTrigger())])
