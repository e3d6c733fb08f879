"""An asset's events, through the Task SDK. Only a worker may ask for them."""

from __future__ import annotations

from datetime import datetime

from airflow_delayjobs.common.run_context import utc
from airflow_delayjobs.history import supervisor
from airflow_delayjobs.history.entries import HistoryError
from airflow_delayjobs.history.times import Period


def first_event(name: str | None, uri: str | None, period: Period) -> datetime | None:
    """When the first event in the period came, of the asset with this name, or else with this URI."""
    asset = name and supervisor.ask("GetAssetByName", name=name)
    asset = asset or (uri and supervisor.ask("GetAssetByUri", uri=uri))
    if not asset:
        raise HistoryError(
            f"There is no asset {name or uri!r} in this Airflow. Check its name against the outlets of the "
            "task that makes it."
        )
    return _first("GetAssetEventByAsset", period, name=asset.name, uri=asset.uri)


def first_event_of_alias(alias: str, period: Period) -> datetime | None:
    return _first("GetAssetEventByAssetAlias", period, alias_name=alias)


def _first(request: str, period: Period, **which: str) -> datetime | None:
    events = supervisor.ask(request, after=period.first, before=period.last, limit=1, **which).asset_events
    return utc(events[0].timestamp) if events else None
