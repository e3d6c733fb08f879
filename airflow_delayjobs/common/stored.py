"""The version number on everything that is stored in a user's database."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

VERSION = 1


def stamp(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {"version": VERSION, **fields}


def unstamp(stored: Any, what: str) -> dict[str, Any]:
    """The fields of a stored record. Airflow keeps an XCom that came with a trigger's event as JSON text."""
    fields = dict(json.loads(stored) if isinstance(stored, str) else stored)
    if (version := fields.pop("version", None)) != VERSION:
        raise ValueError(
            f"This {what} has format version {version}, and this release reads version {VERSION}. "
            "Install the same, newest release of airflow-provider-delayjobs on every Airflow component."
        )
    return fields
