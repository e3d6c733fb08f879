"""Wait until an asset has an event for the run's day."""

from __future__ import annotations

from datetime import time
from typing import TYPE_CHECKING, Any

from airflow.sdk import Asset, AssetAlias
from airflow.sdk.definitions.asset import AssetRef

from airflow_delayjobs.common.sdk.context import current_run
from airflow_delayjobs.readiness.history.asset_events import find_first_alias_event, find_first_event
from airflow_delayjobs.readiness.history.model import HistoryUnavailableError
from airflow_delayjobs.readiness.history.time_windows import TICK, Period
from airflow_delayjobs.readiness.result import CheckResult
from airflow_delayjobs.scheduling.load_days import LoadTime
from airflow_delayjobs.sensors.base import WaitingSensor

if TYPE_CHECKING:
    from airflow.sdk import Context


class AssetReadySensor(WaitingSensor):
    """Waits until an asset has an event for the run's day, without holding a worker between checks.

    Also takes the arguments of :class:`~airflow_delayjobs.sensors.base.WaitingSensor`.

    :param asset: An ``Asset``, its name or URI, an ``Asset.ref`` or an ``AssetAlias``.
    :param after: The time from which an event counts: a time on the load day, or "-1 22:00" for the evening
        before. Events from that time on the next load day belong to that day.
    :param source: The name that notices and pages show. Defaults to the asset's name.
    """

    def __init__(
        self,
        *,
        asset: Asset | AssetAlias | AssetRef | str,
        after: str | time = "00:00",
        source: str | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(asset, str) and asset.strip() and "{{" not in asset:
            asset = Asset(asset)
        if not isinstance(asset, Asset | AssetAlias | AssetRef):
            raise ValueError(
                f"asset={asset!r} must be one Asset, or its name or URI with no template. "
                "For several, wait for each."
            )
        name, uri = getattr(asset, "name", None), getattr(asset, "uri", None)
        super().__init__(source=source or name or uri, **kwargs)
        # Not an inlet: that would register a mistyped asset, or one that conflicts with its producer's.
        self.asset = asset
        self.after = LoadTime.parse(after, "after")
        self._name, self._uri = name, uri
        self._period_text = ""

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)
        zone, period = current_run(context).zone, self._period(context)
        if period.first and period.last:
            first, last = (bound.astimezone(zone) for bound in (period.first, period.last + TICK))
            self._period_text = f" since {first:%Y-%m-%d %H:%M %Z}, and before {last:%Y-%m-%d %H:%M %Z}"

    def check(self, context: Context, seconds: float) -> CheckResult:
        period = self._period(context)
        try:
            if isinstance(self.asset, AssetAlias):
                event_time = find_first_alias_event(self.asset.name, period)
            else:
                event_time = find_first_event(self._name, self._uri, period)
        except HistoryUnavailableError as error:
            return CheckResult(problem=str(error))
        self.log.info("%s %s.", self.describe_check(), "Yes" if event_time else "No")
        return CheckResult(True, event_time.isoformat()) if event_time else CheckResult(value="no event")

    def describe_check(self) -> str:
        return self.mask_secrets(f"Has the asset {self._name or self._uri} had an event{self._period_text}?")

    def _period(self, context: Context) -> Period:
        run = current_run(context)
        next_day = self.load_days.next_load_day(run.date, self.business_days(context))
        first, end = (self.after.on(day, run.zone) for day in (self.load_day(context), next_day))
        return Period(first, end - TICK)
