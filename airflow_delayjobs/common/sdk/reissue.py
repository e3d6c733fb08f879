"""The runs that send reports again after a ``reissue``, as their own tasks see them."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow.sdk import Context

REISSUE_PREFIX = "reissue__"
"""How the id of such a run starts."""
NOTE_KEY = "delayjobs_note"
"""In its conf: the admin's note."""


def correction_note(context: Context | None = None) -> str | None:
    """The admin's note if this run corrects a report that has been sent, and otherwise None.

    :param context: Needed in a callback; a task's own is found without it.
    """
    from airflow.sdk import get_current_context

    dag_run = (context or get_current_context())["dag_run"]
    if not dag_run.run_id.startswith(REISSUE_PREFIX):
        return None
    return (dag_run.conf or {}).get(NOTE_KEY)
