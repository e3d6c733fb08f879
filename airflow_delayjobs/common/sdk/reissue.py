"""Let a task find out whether its run is a reissue."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow.sdk import Context

REISSUE_PREFIX = "reissue__"
"""The prefix of a reissue's run id."""
NOTE_KEY = "delayjobs_note"
"""The key of the admin's note in the run's conf."""


def correction_note(context: Context | None = None) -> str | None:
    """Return the admin's note if this run corrects a report that was already sent, and otherwise None.

    :param context: The Airflow context. Required in a callback; a task uses its own by default.
    """
    from airflow.sdk import get_current_context

    dag_run = (context or get_current_context())["dag_run"]
    if not dag_run.run_id.startswith(REISSUE_PREFIX):
        return None
    return (dag_run.conf or {}).get(NOTE_KEY)
