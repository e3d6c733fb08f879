"""Read an asset's events through the Task SDK. This works only on a worker."""

from __future__ import annotations

from datetime import datetime

from airflow_delayjobs.common.sdk.context import utc
from airflow_delayjobs.readiness.history import supervisor
from airflow_delayjobs.readiness.history.model import HistoryError
from airflow_delayjobs.readiness.history.time_windows import Period


def find_first_event(name: str | None, uri: str | None, period: Period) -> datetime | None:
    """Return the time of the asset's first event in the period. Find the asset by name, else by URI."""
    asset = name and supervisor.send_request("GetAssetByName", name=name)
    asset = asset or (uri and supervisor.send_request("GetAssetByUri", uri=uri))
    if not asset:
        raise HistoryError(
            f"There is no asset {name or uri!r} in this Airflow. Check its name against the outlets of the "
            "task that makes it."
        )
    return _read_first_event("GetAssetEventByAsset", period, name=asset.name, uri=asset.uri)


def find_first_alias_event(alias: str, period: Period) -> datetime | None:
    return _read_first_event("GetAssetEventByAssetAlias", period, alias_name=alias)


def _read_first_event(request: str, period: Period, **asset_fields: str) -> datetime | None:
    events = supervisor.send_request(
        request, after=period.first, before=period.last, limit=1, **asset_fields
    ).asset_events
    return utc(events[0].timestamp) if events else None
