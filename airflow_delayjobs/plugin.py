"""The Airflow plugin. Every task loads it, so nothing heavy is imported here."""

from __future__ import annotations

import logging
import sys
from datetime import date
from typing import Any
from urllib.parse import quote

from airflow.plugins_manager import AirflowPlugin

from airflow_delayjobs.preload import preload
from airflow_delayjobs.timetables.holiday import HolidayTimetable


def run_date() -> date:
    """``{{ macros.delayjobs.run_date() }}``: the date of this run's due time in the DAG's time zone."""
    from airflow_delayjobs.common.sdk.context import run_date

    return run_date()


def business_day(count: int) -> date:
    """``{{ macros.delayjobs.business_day(-1) }}``: see :func:`airflow_delayjobs.business_day`."""
    from airflow_delayjobs.common.sdk.context import business_day

    return business_day(count)


def is_rerun(*args: Any, **kwargs: Any) -> bool:
    """``{{ macros.delayjobs.is_rerun() }}``: see :func:`airflow_delayjobs.is_rerun`."""
    from airflow_delayjobs.readiness.history.api import is_rerun

    return is_rerun(*args, **kwargs)


def correction_note() -> str | None:
    """``{{ macros.delayjobs.correction_note() }}``: see :func:`airflow_delayjobs.correction_note`."""
    from airflow_delayjobs.common.sdk.reissue import correction_note

    return correction_note()


class DelaysPage:
    """An ASGI app that imports the real one, and FastAPI with it, at the first request."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from airflow_delayjobs.web.app import app

        await app(scope, receive, send)


def _hourglass(line: str, glass: str) -> str:
    """Airflow shows one picture whether or not its button is pressed, so the glass is filled."""
    return "data:image/svg+xml," + quote(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="{glass}" stroke="{line}" '
        'stroke-width="2" stroke-linejoin="round"><path d="M4 2h16v4.5L14 12l6 5.5V22H4v-4.5l6-5.5-6-5.5z"/>'
        f'<path d="M8 19h8l-4-3.5z" fill="{line}" stroke="none"/></svg>'
    )


class DelayJobsPlugin(AirflowPlugin):
    name = "delayjobs"
    timetables = [HolidayTimetable]
    macros = [run_date, business_day, is_rerun, correction_note]
    fastapi_apps = [{"name": "Delays", "app": DelaysPage(), "url_prefix": "/delayjobs"}]
    external_views = [
        {
            "name": "Delays",
            "href": "delayjobs/",  # relative to the UI's <base>, which has the path of [api] base_url
            "url_route": "delays",
            "destination": "nav",
            "nav_top_level": True,
            "icon": _hourglass("#3a5575", "#fff"),
            "icon_dark_mode": _hourglass("#b4c0d0", "none"),
        }
    ]

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        """Not a listener's ``on_starting``: with any listener, Airflow refuses ``end_from_trigger``."""
        try:
            preload(sys.argv[1:])
        except Exception:  # it only saves time, and without the plugin no timetable loads
            logging.getLogger(__name__).warning("Could not preload the provider.", exc_info=True)
