"""Emit metrics through Airflow's ``stats``, so that they go wherever Airflow sends its own."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable
from typing import Any

from airflow.sdk.configuration import conf
from airflow.sdk.observability import stats

log = logging.getLogger(__name__)


def increment(name: str, count: int = 1, **tags: str) -> None:
    _emit(stats.incr, name, count, tags)


def set_gauge(name: str, value: float, **tags: str) -> None:
    _emit(stats.gauge, name, value, tags)


def _emit(send: Callable[..., Any], name: str, value: float, tags: dict[str, str]) -> None:
    """Send one metric, with its tags' values in its name if the backend would drop the tags."""
    tags = {key: re.sub(r"[^A-Za-z0-9_-]", _replace_character, text) for key, text in tags.items()}
    try:
        send(".".join(["delayjobs", name, *(() if _keeps_tags() else tags.values())]), value, tags=tags)
    except Exception as error:  # A broken metrics backend must not stop reports or notices.
        log.warning("Could not emit the metric %s: %r", name, error)


def _keeps_tags() -> bool:
    def is_on(option: str) -> bool:
        return conf.getboolean("metrics", option, fallback=False)

    return not is_on("statsd_on") or is_on("statsd_datadog_enabled") or is_on("statsd_influxdb_enabled")


def _replace_character(match: re.Match[str]) -> str:
    """Replace a character that a name cannot have. Names in other scripts must stay distinct."""
    return "_" if match[0].isascii() else f"u{ord(match[0]):04x}"
