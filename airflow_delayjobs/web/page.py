"""Render the Delays page as a single file, build its timeline's data, and write exports."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from datetime import datetime, tzinfo
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from airflow_delayjobs.admin.actions.registry import API_ACTIONS, Action
from airflow_delayjobs.admin.db.durations import Span
from airflow_delayjobs.admin.forecast import exports
from airflow_delayjobs.admin.forecast.jobs import Job
from airflow_delayjobs.common.exceptions import RequestError
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState

FORMATS = {
    "csv": "text/csv; charset=utf-8",
    "sqlite": "application/vnd.sqlite3",
    "ics": "text/calendar; charset=utf-8",
    "html": "text/html; charset=utf-8",
}
_ASSETS = Path(__file__).parent / "assets"
_LABELS = {
    "state": {state: {"words": state.info.label, "tone": state.info.tone} for state in DeliveryState},
    "correction": {state: {"words": state.label, "tone": state.tone} for state in CorrectionState},
}
_SCRIPTS = (
    "common",
    "clock",
    "actions",
    "now",
    "wrong",
    "marks",
    "timeline",
    "lateness",
    "reports",
    "sent",
    "main",
)


@cache
def _load_assets() -> tuple[jinja2.Template, dict[str, str]]:
    """Return the template, and its inline script, style and content security policy."""

    def read(name: str) -> str:
        return (_ASSETS / name).read_text(encoding="utf-8")

    def csp_hash(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    script = "\n".join(read(f"{name}.js") for name in _SCRIPTS)
    style = read("page.css") + read("views.css")
    policy = (
        f"default-src 'none'; script-src {csp_hash(script)}; style-src {csp_hash(style)}; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    template = jinja2.Environment(autoescape=True).from_string(read("page.html"))
    return template, {"script": script, "style": style, "policy": policy}


def render(snapshot: dict[str, Any] | None = None) -> str:
    """Render the page. With a ``snapshot``, it is a timeline that works without a server."""
    template, assets = _load_assets()
    actions = {} if snapshot else {name: _describe_action(action) for name, action in API_ACTIONS.items()}
    return template.render(**assets, snapshot=snapshot, actions=actions, labels=_LABELS)


def _describe_action(action: Action) -> dict[str, Any]:
    """Return what ``actions.js`` needs for an action's buttons and dialog."""
    return {
        "label": action.name.capitalize(),
        "confirmLabel": action.confirm_label,
        "fields": [asdict(argument) for argument in action.arguments if argument.label],
        "isCorrection": action.is_correction,
        "reusesNote": action.reuses_note,
    }


def build_timeline_data(jobs: Iterable[Job], span: Span, now: datetime) -> dict[str, Any]:
    return {
        "now": now.timestamp(),
        "start": span[0],
        "end": span[1],
        "jobs": [_serialize_job(job) for job in jobs],
    }


def _serialize_job(job: Job) -> dict[str, Any]:
    copied = ("dag_id", "name", "schedule", "tags", "paused", "in_airflow", "holidays", "note", "problem")
    return {
        **{name: getattr(job, name) for name in (*copied, "variant", "reports", "matched")},
        "estimate": job.estimate and job.estimate._asdict(),
        "series": _compress_starts(job.starts),
        "first_run_only": sorted(job.first_run_only),
        "past": [
            (
                run.start,
                run.end,
                run.state,
                run.run_id,
                run.waits,
                run.expected_end,
                run.variant,
                run.earlier_waits,
            )
            for run in job.past
        ],
    }


def _compress_starts(starts: Sequence[float]) -> list[list[float]]:
    """Compress evenly spaced start times into [first, step, count] triples."""
    series: list[list[float]] = []
    for start in starts:
        last = series[-1] if series else None
        if last and last[2] == 1:
            last[1:] = start - last[0], 2
        elif last and last[0] + last[1] * last[2] == start:
            last[2] += 1
        else:
            series.append([start, 0, 1])
    return series


def parse_export_format(name: str) -> str:
    if (kind := name.rpartition(".")[2].lower()) not in FORMATS:
        raise RequestError(f"Cannot export {name!r}: the name must end in .csv, .sqlite, .ics or .html.")
    return kind


def export(
    path: Path, jobs: Sequence[Job], span: Span, zone: tzinfo, now: datetime, opens_at: float | None = None
) -> None:
    """Write the jobs in the format of ``path``'s extension. An existing file is replaced atomically.

    :param opens_at: The time that an HTML timeline first shows, if not the start of ``span``.
    """
    kind, names = parse_export_format(path.name), exports.get_matched_names(jobs)
    with exports.atomic_write(path) as temporary:
        if kind == "csv":
            exports.write_csv(temporary, exports.iter_rows(jobs, zone), names)
        elif kind == "sqlite":
            exports.write_sqlite(temporary, exports.iter_rows(jobs, zone), jobs, names)
        elif kind == "ics":
            exports.write_ics(temporary, exports.iter_rows(jobs, zone), now, names)
        else:
            snapshot = build_timeline_data(jobs, span, now) | {
                "version": exports.VERSION,
                "zone": getattr(zone, "key", "UTC"),
                "opens_at": opens_at or span[0],
            }
            temporary.write_text(render(snapshot), encoding="utf-8", newline="")
