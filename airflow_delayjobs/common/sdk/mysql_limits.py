"""Detect MySQL as the metadata database, and reject the ids that it cannot store."""

from __future__ import annotations

import re
from collections.abc import Iterable

_FOUR_BYTE_CHARACTER = re.compile("[\U00010000-\U0010ffff]")


def is_known_mysql() -> bool:
    """Check whether the SDK was configured for MySQL, which it shows only in how it validates names.

    The DAG processor always has that setting, and a remote worker may not.
    """
    from airflow.sdk import Asset

    try:
        Asset("é")
    except ValueError:
        return True
    return False


def check_ids(ids: Iterable[str]) -> None:
    """Raise an error if Airflow's id columns, which are utf8mb3 on MySQL, cannot hold a DAG or task id."""
    for text in ids:
        if (match := _FOUR_BYTE_CHARACTER.search(text)) and is_known_mysql():
            raise ValueError(
                f"Airflow's MySQL database cannot store the character {match[0]!r} in the id {text!r}. "
                "Remove it from the report's code, the source's key or the catalog's name. "
                "A report's name may keep it."
            )
