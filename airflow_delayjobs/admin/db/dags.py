"""Read serialized DAGs from the metadata database.

The serialized form is read directly. Deserializing every operator, just for its name and downstream tasks,
would take most of a forecast's time.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import pendulum
from airflow.models.dag import DagModel
from airflow.models.dag_version import DagVersion
from airflow.models.errors import ParseImportError
from airflow.models.serialized_dag import SerializedDagModel
from airflow.serialization.decoders import decode_timetable
from airflow.timetables.base import TimeRestriction
from sqlalchemy import false, func, select, true, tuple_

from airflow_delayjobs.admin.db.connection import Session, in_values
from airflow_delayjobs.common.sdk.context import dag_zone

MAIL_ROLES = ("delay", "completion")


class TaskSummary(NamedTuple):
    """A summary of a serialized task.

    :param role: The operator's ``delayjobs_role``, if it has one.
    :param conn_id: The ``conn_id`` argument of any operator.
    :param conn_ids: All connection ids of one of this provider's tasks, except templated ones.
    :param watches: The sensors that a delay task watches.
    :param awaited_dag: The DAG that a sensor waits for.
    :param refused_addresses: Its recipients that were outside the allowed domains when the DAG was parsed.
    """

    task_id: str
    name: str
    role: str
    is_sensor: bool
    downstream: tuple[str, ...]
    conn_id: str
    conn_ids: tuple[str, ...]
    bad_rows: tuple[str, ...]
    watches: tuple[str, ...]
    awaited_dag: str
    refused_addresses: tuple[str, ...]


@dataclass(frozen=True)
class DagSummary:
    """A summary of one version of a serialized DAG.

    :param problem: Why the timetable could not be deserialized, if it could not.
    :param catalog: The catalog's name, if this DAG is a desk.
    :param lacks_admin: Whether this is the desk of a catalog that has no admin.
    :param admin_contacts: For a desk, its stored ``AdminContacts``.
    :param uses_provider: Whether it has any of this provider's tasks.
    """

    timetable: Any
    timetable_json: str
    problem: str | None
    zone: tzinfo
    restriction: TimeRestriction
    tags: list[str]
    params: dict[str, Any]
    tasks: dict[str, TaskSummary]
    catalog: str
    lacks_admin: bool
    admin_contacts: str
    uses_provider: bool

    @property
    def time_timetable(self) -> Any:
        """Return the timetable, or the one inside an ``AssetOrTimeSchedule``."""
        return getattr(self.timetable, "timetable", self.timetable)

    def iter_downstream(self, task_id: str) -> Iterator[TaskSummary]:
        """Yield all tasks downstream of this one, nearest first."""
        queue, seen = [task_id], {task_id}
        for current in queue:
            for child in self.tasks[current].downstream if current in self.tasks else ():
                if child not in seen:
                    seen.add(child)
                    queue.append(child)
                    yield self.tasks[child]

    def find_downstream_reports(self, sensor: str) -> list[TaskSummary]:
        downstream = self.iter_downstream(sensor)
        return [task for task in downstream if task.role not in MAIL_ROLES and not task.is_sensor]

    def find_upstream_sensors(self, task_id: str) -> set[str]:
        return self._upstream_sensors.get(task_id, set())

    @cached_property
    def _upstream_sensors(self) -> dict[str, set[str]]:
        sensors: dict[str, set[str]] = {}
        for sensor in (task for task in self.tasks.values() if task.is_sensor):
            for downstream in self.iter_downstream(sensor.task_id):
                sensors.setdefault(downstream.task_id, set()).add(sensor.task_id)
        return sensors

    def is_watched(self, sensor: str) -> bool:
        return any(sensor in task.watches for task in self.tasks.values())


class StoredDag(NamedTuple):
    model: DagModel
    summary: DagSummary

    @property
    def file(self) -> tuple[str | None, str | None]:
        return self.model.bundle_name, self.model.relative_fileloc

    @property
    def is_paused_or_draining(self) -> bool:
        """Check whether Airflow schedules no more runs. Only from 3.4 on can a DAG be draining."""
        return self.model.is_paused or getattr(self.model, "is_draining", False)


_summaries: dict[str, tuple[str, DagSummary]] = {}
"""A cache of each DAG's latest summary, with the hash of the serialized DAG that it was built from."""


def load_dags(
    session: Session, dag_ids: Collection[str] | None = None, *, with_stale: bool = False
) -> dict[str, StoredDag]:
    """Load the latest version of each DAG, sorted by DAG id.

    :param with_stale: Include DAGs that were removed from their file, or whose file fails to import.
    """
    numbers = select(DagVersion.dag_id, func.max(DagVersion.version_number)).group_by(DagVersion.dag_id)
    newest = select(DagVersion.id).where(tuple_(DagVersion.dag_id, DagVersion.version_number).in_(numbers))
    is_newest = SerializedDagModel.dag_version_id.in_(newest)
    hashes = session.execute(
        select(DagModel, SerializedDagModel.dag_hash)
        .join(SerializedDagModel, SerializedDagModel.dag_id == DagModel.dag_id)
        .where(is_newest, true() if with_stale else ~DagModel.is_stale, in_values(DagModel.dag_id, dag_ids))
    ).all()
    if changed := [m.dag_id for m, digest in hashes if _summaries.get(m.dag_id, ("",))[0] != digest]:
        bodies = select(SerializedDagModel).where(is_newest, in_values(SerializedDagModel.dag_id, changed))
        for body in session.scalars(bodies.execution_options(yield_per=100)):
            _summaries[body.dag_id] = (body.dag_hash, summarize_dag(body.data))
    models = sorted((model for model, _ in hashes if model.dag_id in _summaries), key=lambda m: m.dag_id)
    return {model.dag_id: StoredDag(model, _summaries[model.dag_id][1]) for model in models}


def find_broken_files(session: Session) -> set[tuple[str | None, str | None]]:
    """Return the files that have import errors, in the form of :attr:`StoredDag.file`."""
    query = select(ParseImportError.bundle_name, ParseImportError.filename)
    return {(bundle, name) for bundle, name in session.execute(query)}


def find_draining_dag_ids(session: Session) -> set[str]:
    is_draining = getattr(DagModel, "is_draining", false())
    return set(session.scalars(select(DagModel.dag_id).where(is_draining)))


def get_team_name(dag_id: str) -> str | None:
    return DagModel.get_team_name(dag_id)


def summarize_dag(data: Any) -> DagSummary:
    dag = (json.loads(data) if isinstance(data, str) else data)["dag"]
    tasks = [task["__var"] | task["__var"].get("partial_kwargs", {}) for task in dag["tasks"]]
    desk: dict[str, Any] = next((task for task in tasks if task.get("delayjobs_role") == "desk"), {})
    timetable_json = json.dumps(dag["timetable"], sort_keys=True)
    timetable, problem = None, None
    zone: tzinfo = UTC
    try:
        timetable = _decode_timetable(timetable_json)
        zone = dag_zone(SimpleNamespace(timetable=timetable, timezone=pendulum.timezone(dag["timezone"])))
    except Exception as error:
        problem = f"Its timetable cannot be loaded: {type(error).__name__}: {error}"
    return DagSummary(
        timetable=timetable,
        timetable_json=timetable_json,
        problem=problem,
        zone=zone,
        restriction=_get_time_restriction(dag, tasks),
        tags=sorted(dag.get("tags") or ()),
        params={name: _strip_type_tags(param.get("default")) for name, param in dag.get("params") or ()},
        tasks={task["task_id"]: _summarize_task(task) for task in tasks},
        catalog=desk.get("catalog_name", ""),
        lacks_admin=bool(desk) and not desk.get("has_admin"),
        admin_contacts=desk.get("doc_json") or "",
        uses_provider=any(map(_is_provider_task, tasks)),
    )


@lru_cache(maxsize=4096)
def _decode_timetable(encoded: str) -> Any:
    return decode_timetable(json.loads(encoded))


def _get_time_restriction(dag: dict[str, Any], tasks: list[dict[str, Any]]) -> TimeRestriction:
    """Compute the time restriction as the scheduler does: a task's own dates can widen the DAG's."""
    starts = [_strip_type_tags(part.get("start_date")) or dag.get("start_date") for part in (dag, *tasks)]
    ends = [_strip_type_tags(task.get("end_date")) or dag.get("end_date") for task in tasks]
    earliest = min(filter(None, starts), default=None)
    latest = max(filter(None, [*ends, dag.get("end_date")]), default=None) if all(ends) else None
    first, last = (pendulum.from_timestamp(limit) if limit else None for limit in (earliest, latest))
    return TimeRestriction(first, last, bool(dag.get("catchup")))


def _is_provider_task(task: dict[str, Any]) -> bool:
    return bool(task.get("delayjobs_role")) or task.get("_task_module", "").startswith("airflow_delayjobs.")


def _get_watched_sensors(task: dict[str, Any]) -> tuple[str, ...]:
    arguments = _strip_type_tags(task.get("start_trigger_args") or {}).get("trigger_kwargs") or {}
    return tuple(json.loads(arguments["watch"])["ours"]) if "watch" in arguments else ()


def _summarize_task(task: dict[str, Any]) -> TaskSummary:
    named: list[Any] = []
    role = task.get("delayjobs_role", "")
    if _is_provider_task(task):
        for field in task.get("template_fields", ()):
            if field.endswith(("conn_id", "conn_ids")):
                value = _strip_type_tags(task.get(field))
                named += value if isinstance(value, list) else [value]
    refused = _strip_type_tags(task.get("refused_addresses")) or []
    return TaskSummary(
        task_id=task["task_id"],
        name=task.get("_task_display_name") or task.get("task_display_name") or task["task_id"],
        role=role,
        is_sensor=bool(task.get("_is_sensor")),
        downstream=tuple(sorted(task.get("downstream_task_ids", ()))),
        conn_id=conn_id if isinstance(conn_id := task.get("conn_id"), str) else "",
        conn_ids=tuple(name for name in named if name and isinstance(name, str) and "{{" not in name),
        bad_rows=tuple((task.get("doc") or "").splitlines()) if role == "bad_rows" else (),
        watches=_get_watched_sensors(task) if role == "delay" else (),
        awaited_dag=str(task.get("external_dag_id") or ""),
        # Airflow turns a list that is too long into a truncated text.
        refused_addresses=tuple(refused) if isinstance(refused, list) else (str(refused),),
    )


def _strip_type_tags(value: Any) -> Any:
    """Strip the type tags that Airflow's serialization wraps a value in."""
    if isinstance(value, dict):
        return (
            _strip_type_tags(value["__var"])
            if "__var" in value
            else {k: _strip_type_tags(v) for k, v in value.items()}
        )
    return [_strip_type_tags(item) for item in value] if isinstance(value, list) else value
