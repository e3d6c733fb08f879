"""Wait until an asset has had the day's event."""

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
    """Holds what follows it until an asset has an event for the run's day, with no worker between checks.

    Takes :class:`~airflow_delayjobs.sensors.base.WaitingSensor`'s arguments too.

    :param asset: An ``Asset``, its name or URI, an ``Asset.ref`` or an ``AssetAlias``.
    :param after: From when an event counts: a time on the load day, or "-1 22:00" for the evening before.
        From that time of the next load day, events are that day's.
    :param source: The name that mails and pages show; by default the asset's.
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
        # Not an inlet: that would register a mistyped asset, or one that clashes with its maker's.
        self.asset = asset
        self.after = LoadTime.parse(after, "after")
        self._name, self._uri = name, uri
        self._when = ""

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)
        zone, period = current_run(context).zone, self._period(context)
        if period.first and period.last:
            first, last = (moment.astimezone(zone) for moment in (period.first, period.last + TICK))
            self._when = f" since {first:%Y-%m-%d %H:%M %Z}, and before {last:%Y-%m-%d %H:%M %Z}"

    def check(self, context: Context, seconds: float) -> CheckResult:
        period = self._period(context)
        try:
            if isinstance(self.asset, AssetAlias):
                came = find_first_alias_event(self.asset.name, period)
            else:
                came = find_first_event(self._name, self._uri, period)
        except HistoryUnavailableError as error:
            return CheckResult(problem=str(error))
        self.log.info("%s %s.", self.describe_check(), "Yes" if came else "No")
        return CheckResult(True, came.isoformat()) if came else CheckResult(value="no event")

    def describe_check(self) -> str:
        return self.masked(f"Has the asset {self._name or self._uri} had an event{self._when}?")

    def _period(self, context: Context) -> Period:
        run = current_run(context)
        following = self.load_days.next_load_day(run.date, self.business_days(context))
        first, end = (self.after.on(day, run.zone) for day in (self.load_day(context), following))
        return Period(first, end - TICK)
