"""An admin's request, and what it comes to."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sized
from dataclasses import dataclass, field
from datetime import date, tzinfo
from typing import Any

from airflow_delayjobs.admin.db.catalogs import StoredCatalog
from airflow_delayjobs.admin.db.writes import CLEAR, RESTART
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.model.admin_actions import AdminAction
from airflow_delayjobs.desk.model.day_records import Announcement
from airflow_delayjobs.desk.model.run_states import RunId

MAX_NOTE_LENGTH = 1000


@dataclass(frozen=True)
class ActionRequest:
    """What an admin has asked for.

    :param source: Its key in a catalog, or its name.
    :param report: A code, in place of a source.
    :param waits_only: A cancel is of the source's waits, though it may also be recalled.
    :param day: Only this run date.
    :param dag_ids: For a source outside any catalog: only these DAGs.
    :param eta: Like ``note``, empty keeps what has been announced, and "none" takes it back.
    :param zone: That of ``eta`` and of the preview's times, if it is not the catalog's.
    """

    verb: str
    source: str
    catalog: str | None = None
    day: date | None = None
    dag_ids: tuple[str, ...] = ()
    eta: str = ""
    note: str = ""
    zone: tzinfo | None = None
    report: str = ""
    waits_only: bool = False


@dataclass
class ActionPlan:
    """What a request comes to.

    :param reports: A line for each report that it is about.
    :param tasks: By run and task id, the state to give it, CLEAR or RESTART.
    :param announce_on: The run dates that get the ``announcement``. With none, they lose the one they have.
    :param to_record: What the book gets, and for which run date. That had so many ``earlier_actions``.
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

    @property
    def digest(self) -> str:
        """What someone agreed to. An act whose digest has changed since is not carried out."""
        tasks = sorted((*run, *task) for run, some in self.tasks.items() for task in some.items())
        agreed = (self.summary, tasks, self.announce_on, self.earlier_actions)
        return hashlib.sha256(repr(agreed).encode()).hexdigest()[:16]

    def preview(self) -> dict[str, Any]:
        words = {CLEAR: "clear", RESTART: "clear", "success": "mark successful", "skipped": "mark skipped"}
        runs = [
            f"{run.dag_id}, {run.run_id}: {words[next(iter(tasks.values()))]} {', '.join(tasks)}"
            for run, tasks in self.tasks.items()
        ]
        shown = {"summary": self.summary, "reports": self.reports, "remarks": self.remarks}
        return shown | {"runs": runs, "digest": self.digest}


def parse_note(text: str) -> str:
    note = one_line(text)
    if len(note) > MAX_NOTE_LENGTH:
        raise RequestError(f"The note has {len(note):,} characters, and may have {MAX_NOTE_LENGTH:,}.")
    return note


def format_count(things: Sized, noun: str = "report") -> str:
    return f"{len(things):,} {noun}{'' if len(things) == 1 else 's'}"
