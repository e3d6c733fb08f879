"""The Delays page as one file, and the data that its timeline draws. Exports are the same page."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from airflow_delayjobs.admin.db.durations import Span
from airflow_delayjobs.admin.forecast import exports
from airflow_delayjobs.admin.forecast.jobs import Job
from airflow_delayjobs.common.exceptions import RequestError

FORMATS = {
    "csv": "text/csv; charset=utf-8",
    "sqlite": "application/vnd.sqlite3",
    "ics": "text/calendar; charset=utf-8",
    "html": "text/html; charset=utf-8",
}
_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = (
    "common",
    "clock",
    "act",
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
def _parts() -> tuple[jinja2.Template, dict[str, str]]:
    def read(name: str) -> str:
        return (_ASSETS / name).read_text(encoding="utf-8")

    def allowed(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    script = "\n".join(read(f"{name}.js") for name in _SCRIPTS)
    style = read("page.css") + read("views.css")
    policy = (
        f"default-src 'none'; script-src {allowed(script)}; style-src {allowed(style)}; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'"
    )
    template = jinja2.Environment(autoescape=True).from_string(read("page.html"))
    return template, {"script": script, "style": style, "policy": policy}


def render(snapshot: dict[str, Any] | None = None) -> str:
    """With a ``snapshot`` it is a timeline that needs no server."""
    template, parts = _parts()
    return template.render(**parts, snapshot=snapshot)


def timeline_data(jobs: Iterable[Job], span: Span, now: datetime) -> dict[str, Any]:
    return {"now": now.timestamp(), "start": span[0], "end": span[1], "jobs": [_job(job) for job in jobs]}


def _job(job: Job) -> dict[str, Any]:
    shown = ("dag_id", "name", "schedule", "tags", "paused", "in_airflow", "holidays", "note", "problem")
    return {
        **{name: getattr(job, name) for name in (*shown, "variant", "reports", "matched")},
        "estimate": job.estimate and job.estimate._asdict(),
        "series": _series(job.starts),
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


def _series(starts: Sequence[float]) -> list[list[float]]:
    """Evenly spaced starts as [first, step, count], so that a run a minute is three numbers."""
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


def export_format(name: str) -> str:
    if (kind := name.rpartition(".")[2].lower()) not in FORMATS:
        raise RequestError(f"Cannot export {name!r}: the name must end in .csv, .sqlite, .ics or .html.")
    return kind


def export(
    path: Path, jobs: Sequence[Job], span: Span, zone: tzinfo, now: datetime, opens_at: float | None = None
) -> None:
    """Write the kind of file that ``path`` names. What is there stays until the new one is complete.

    :param opens_at: Where a timeline opens, if that is after the start of ``span``.
    """
    kind, names = export_format(path.name), exports.get_matched_names(jobs)
    with exports.atomic_write(path) as draft:
        if kind == "csv":
            exports.write_csv(draft, exports.iter_rows(jobs, zone), names)
        elif kind == "sqlite":
            exports.write_sqlite(draft, exports.iter_rows(jobs, zone), jobs, names)
        elif kind == "ics":
            exports.write_ics(draft, exports.iter_rows(jobs, zone), now, names)
        else:
            snapshot = timeline_data(jobs, span, now) | {
                "version": exports.VERSION,
                "zone": getattr(zone, "key", "UTC"),
                "opens_at": opens_at or span[0],
            }
            draft.write_text(render(snapshot), encoding="utf-8", newline="")
