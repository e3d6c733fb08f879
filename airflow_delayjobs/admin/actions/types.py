"""The plan of an admin action, and the interface through which actions reach Airflow."""

from __future__ import annotations

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Protocol

from airflow_delayjobs.admin.actions.registry import MAX_NOTE_LENGTH, ActionRequest
from airflow_delayjobs.admin.db.catalogs import StoredCatalog
from airflow_delayjobs.admin.db.writes import CLEAR, RESTART
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.model.admin_actions import AdminAction
from airflow_delayjobs.desk.model.day_records import Announcement
from airflow_delayjobs.desk.model.run_states import RunId

STALE_PREVIEW = "Things have changed since this was shown, so nothing was done. Look again."
_TASK_CHANGES = {CLEAR: "clear", RESTART: "clear", "success": "mark successful", "skipped": "mark skipped"}


class Backend(Protocol):
    """What an action on a catalog needs from Airflow. The metadata database and the simulator provide it."""

    @property
    def catalogs(self) -> Sequence[StoredCatalog]:
        """Return all catalogs that have a book, including removed ones."""

    def can_read(self, dag_id: str) -> bool:
        """Check whether the user may read a DAG."""

    def find_tried_tasks(self, runs: Collection[RunId]) -> Mapping[RunId, Collection[str]]:
        """Return the ids of the tasks that have run before, for each run."""

    def change_tasks(self, changes: Mapping[RunId, Mapping[str, str]]) -> bool:
        """Mark or clear tasks. Return False, with nothing changed, if one is in an unexpected state."""

    def write_audit_log(self, details: Mapping[str, Any], **log_fields: str) -> None:
        """Add an entry for the current action and user to the audit log."""

    def lock_action_log(self, catalog: StoredCatalog) -> None:
        """Lock a book's action log against other admins, so that the next read of it is current."""

    def commit(self) -> None:
        """Make the writes so far visible to other processes."""


@dataclass
class ActionPlan:
    """The changes that a request would make.

    :param source: The source's key, or its name outside a catalog. Empty if the target is not a source.
    :param reports: A line of the preview for each affected report.
    :param dag_ids: The affected DAGs, for which the user needs permission.
    :param tasks: By run and task id: the state to set, ``CLEAR`` or ``RESTART``.
    :param announce_on: The run dates that get the ``announcement``. If that is None, theirs is deleted.
    :param to_record: A run date, and the entry to add to its action log.
    :param earlier_actions: How many entries that log had when the plan was made.
    :param starts_runs: The desk will start runs in ``dag_ids``.
    :param changes_nothing: The request is already in effect, so the plan is not applied.
    """

    request: ActionRequest
    source: str
    catalog: StoredCatalog | None = None
    summary: str = ""
    reports: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    dag_ids: set[str] = field(default_factory=set)
    tasks: dict[RunId, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    announcement: Announcement | None = None
    announce_on: list[date] = field(default_factory=list)
    to_record: tuple[date, AdminAction] | None = None
    earlier_actions: int = 0
    starts_runs: bool = False
    changes_nothing: bool = False

    @property
    def digest(self) -> str:
        """Return a hash of what the admin confirms. A plan whose hash has changed since is not applied."""
        confirmed = {
            "summary": self.summary,
            "tasks": sorted((*run, *change) for run, tasks in self.tasks.items() for change in tasks.items()),
            "announce_on": [day.isoformat() for day in self.announce_on],
            "earlier_actions": self.earlier_actions,
        }
        return hashlib.sha256(json.dumps(confirmed).encode()).hexdigest()[:16]

    def to_preview(self) -> dict[str, Any]:
        runs = [
            f"{run.dag_id}, {run.run_id}: {_TASK_CHANGES[next(iter(tasks.values()))]} {', '.join(tasks)}"
            for run, tasks in self.tasks.items()
        ]
        text = {"summary": self.summary, "reports": self.reports, "remarks": self.remarks}
        return text | {"runs": runs, "digest": self.digest}


def parse_note(text: str) -> str:
    note = one_line(text)
    if len(note) > MAX_NOTE_LENGTH:
        raise RequestError(f"The note has {len(note):,} characters, and may have {MAX_NOTE_LENGTH:,}.")
    return note


def describe_retry(source: str, unchecked: Sized, failed: Sized) -> str:
    """Summarize a retry of the reports that a source blocked, and of those that failed after a release."""
    sentences = []
    if unchecked:
        sentences.append(f"Check {source} again, and if its data is there send {format_count(unchecked)}.")
    if failed:
        reports = format_count(failed, "failed report")
        sentences.append(f"Run {reports} again, without the data if {source} is still missing.")
    return " ".join(sentences)


def describe_target(action: AdminAction) -> str:
    return f"the source {action.source}" if action.source else f"the report {action.codes[0]}"


def format_count(items: Sized, noun: str = "report") -> str:
    return f"{len(items):,} {noun}{'' if len(items) == 1 else 's'}"
