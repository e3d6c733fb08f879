"""The Airflow plugin. Every task loads it, so nothing heavy is imported here."""

from __future__ import annotations

import logging
import sys
from datetime import date
from functools import cached_property
from typing import Any
from urllib.parse import quote

from airflow.plugins_manager import AirflowPlugin

from airflow_delayjobs.preload import preload
from airflow_delayjobs.timetables.holiday import HolidayTimetable


def run_date() -> date:
    """Return the run date, for ``{{ macros.delayjobs.run_date() }}``."""
    from airflow_delayjobs.common.sdk.context import run_date

    return run_date()


def business_day(count: int) -> date:
    """Call :func:`airflow_delayjobs.business_day`, for ``{{ macros.delayjobs.business_day(-1) }}``."""
    from airflow_delayjobs.common.sdk.context import business_day

    return business_day(count)


def is_rerun(*args: Any, **kwargs: Any) -> bool:
    """Call :func:`airflow_delayjobs.is_rerun`, for ``{{ macros.delayjobs.is_rerun() }}``."""
    from airflow_delayjobs.readiness.history.api import is_rerun

    return is_rerun(*args, **kwargs)


def correction_note() -> str | None:
    """Call :func:`airflow_delayjobs.correction_note`, for ``{{ macros.delayjobs.correction_note() }}``."""
    from airflow_delayjobs.common.sdk.reissue import correction_note

    return correction_note()


def _hourglass_icon(stroke: str, fill: str) -> str:
    """Build the icon as a data URL. It is filled, because the selected button shows the same image."""
    return "data:image/svg+xml," + quote(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="{fill}" stroke="{stroke}" '
        'stroke-width="2" stroke-linejoin="round"><path d="M4 2h16v4.5L14 12l6 5.5V22H4v-4.5l6-5.5-6-5.5z"/>'
        f'<path d="M8 19h8l-4-3.5z" fill="{stroke}" stroke="none"/></svg>'
    )


class DelayJobsPlugin(AirflowPlugin):
    name = "delayjobs"
    timetables = [HolidayTimetable]
    macros = [run_date, business_day, is_rerun, correction_note]
    external_views = [
        {
            "name": "Delays",
            "href": "delayjobs/",  # relative to the UI's <base>, which has the path of [api] base_url
            "url_route": "delays",
            "destination": "nav",
            "nav_top_level": True,
            "icon": _hourglass_icon("#3a5575", "#fff"),
            "icon_dark_mode": _hourglass_icon("#b4c0d0", "none"),
        }
    ]

    @cached_property
    def fastapi_apps(self) -> list[Any]:  # type: ignore[override]
        """Build the app on first use, which is in the API server: FastAPI is slow to import."""
        from airflow_delayjobs.web.server_app import ServerApp

        return [{"name": "Delays", "app": ServerApp(), "url_prefix": "/delayjobs"}]

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        """Preload the provider. This is no listener, as any listener disables ``end_from_trigger``."""
        try:
            preload(sys.argv[1:])
        except Exception:  # preloading is optional, and an error here would stop the timetable from loading
            logging.getLogger(__name__).warning("Could not preload the provider.", exc_info=True)
