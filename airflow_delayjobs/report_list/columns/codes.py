"""A report's code, and the task id that is derived from it."""

from __future__ import annotations

import hashlib
import re

from airflow_delayjobs.common.text import one_line

RESERVED_PREFIXES = ("wait__", "delay__", "ending__", "owner_delay__", "owner_ending__")
"""The prefixes of the task ids that the catalog reserves for its own tasks."""

_TASK_ID = re.compile(r"(?!.*\.\.)[\w.-]{1,200}")
_CODE = re.compile(r"(?=.*[^\W_])[^\x00-\x1f\x7f-\x9f\ud800-\udfff]{1,200}")


def parse_code(value: object, column: str) -> str:
    if not (isinstance(value, str) and (_TASK_ID.fullmatch(value) or is_printable_code(value))):
        raise ValueError(
            f"{column}={value!r} must be text on one line, up to 200 characters, with a letter or digit."
        )
    if own_task_id(value).startswith(RESERVED_PREFIXES):
        raise ValueError(f"{column}={value!r} starts like one of the catalog's own tasks. Rename it.")
    return value


def is_printable_code(value: object) -> bool:
    return isinstance(value, str) and bool(_CODE.fullmatch(value))


def own_task_id(code: str) -> str:
    """Return the code if it is a valid task id. Otherwise a hash keeps ``RPT 1`` distinct from ``RPT/1``."""
    if _TASK_ID.fullmatch(code):
        return code
    stem = "_".join(re.findall(r"[^\W_]+", code))[:100]
    return f"{stem}_{hashlib.sha256(one_line(code).casefold().encode()).hexdigest()[:8]}"


def code_key(code: object) -> str:
    """Return the case-insensitive key that identifies a report in ``needs`` and in the book."""
    return own_task_id(str(code)).casefold()
