"""The Airflow plugin. Every task loads it, so nothing heavy is imported here."""

from __future__ import annotations

from datetime import date
from typing import Any
from urllib.parse import quote

from airflow.plugins_manager import AirflowPlugin

from airflow_delayjobs.timetables.holiday import HolidayTimetable


def run_date() -> date:
    """``{{ macros.delayjobs.run_date() }}``: the date of this run's due time in the DAG's time zone."""
    from airflow_delayjobs.adapters.run_context import run_date

    return run_date()


def is_rerun(*args: Any, **kwargs: Any) -> bool:
    """``{{ macros.delayjobs.is_rerun() }}``: see :func:`airflow_delayjobs.is_rerun`."""
    from airflow_delayjobs.adapters.run_history import is_rerun

    return is_rerun(*args, **kwargs)


class DelaysPage:
    """An ASGI app that imports the real one, and FastAPI with it, at the first request."""

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from airflow_delayjobs.web.app import app

        await app(scope, receive, send)


def _hourglass(colour: str) -> str:
    return "data:image/svg+xml," + quote(
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="none" stroke="{colour}" '
        'stroke-width="2" stroke-linecap="round" stroke-linejoin="round">'
        '<path d="M5 2.5h14M5 21.5h14M7 2.5V7l10 10v4.5M17 2.5V7L7 17v4.5"/></svg>'
    )


class DelayJobsPlugin(AirflowPlugin):
    name = "delayjobs"
    timetables = [HolidayTimetable]
    macros = [run_date, is_rerun]
    fastapi_apps = [{"name": "Delays", "app": DelaysPage(), "url_prefix": "/delayjobs"}]
    external_views = [
        {
            "name": "Delays",
            "href": "delayjobs/",  # relative to the UI's <base>, which has the path of [api] base_url
            "url_route": "delays",
            "destination": "nav",
            "nav_top_level": True,
            "icon": _hourglass("#1c2a47"),
            "icon_dark_mode": _hourglass("#dbe4f2"),
        }
    ]
