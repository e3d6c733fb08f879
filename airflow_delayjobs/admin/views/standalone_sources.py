"""The sources of hand-written DAGs in the Now view. They have no book, so this reads their sensors."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from airflow_delayjobs.admin.db import runs as stored_runs
from airflow_delayjobs.admin.db.sensor_waits import SensorWait, SourceKey, find_missed_today, group_by_source
from airflow_delayjobs.admin.forecast import arrivals
from airflow_delayjobs.admin.views.source_card import AffectedReport, LateSource, ReaderCounts, TaskRef
from airflow_delayjobs.desk.model.run_states import RunId, SensorTask
from airflow_delayjobs.desk.model.states import SourceEffect
from airflow_delayjobs.desk.status.day import sensor_effect
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES, FAILED_STATES

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.catalogs import StoredCatalog
    from airflow_delayjobs.admin.db.connection import Session
    from airflow_delayjobs.admin.db.dags import DagSummary
    from airflow_delayjobs.admin.db.runs import Dags
    from airflow_delayjobs.messaging.notices.records import NoticeSummary


def build_standalone_cards(
    session: Session,
    dags: Dags,
    catalogs: Sequence[StoredCatalog],
    waits: Sequence[SensorWait],
    now: datetime,
) -> Iterator[LateSource]:
    groups = group_by_source(waits)
    shown = {
        key: [*(wait for wait in group if wait.is_active), *find_missed_today(group, now)]
        for key, group in groups.items()
    }
    shown_waits = [wait for group in shown.values() for wait in group]
    run_ids = {wait.run for wait in shown_waits}
    runs = _Runs(
        dags,
        stored_runs.find_task_states(session, run_ids),
        stored_runs.find_delay_notices(session, dags, run_ids),
    )
    etas = arrivals.find_wait_etas(
        session, dags, catalogs, [wait for wait in shown_waits if wait.is_active], now
    )
    for key, missed in shown.items():
        if not missed:
            continue
        card = runs.build_card(key, missed)
        active = [wait for wait in missed if wait.is_active]
        if active:
            card.outlook = etas[key, max(wait.day for wait in active)]
        else:
            card.landed_at = _find_arrival_after(missed, groups[key])
            is_released = all(wait.state == "success" for wait in missed)
            card.state = "landed" if card.landed_at else "released" if is_released else "missed"
        if card.state != "landed" or card.acts:
            yield card


def find_failed_after_release(
    wait: SensorWait, summary: DagSummary, states: Mapping[str, set[str | None]]
) -> set[str]:
    """Return the ids of the tasks that a sensor let through and that failed, and of those that they block."""
    failed = {
        task.task_id
        for task in summary.find_downstream_reports(wait.task_id)
        if states.get(task.task_id, {None}) <= FAILED_STATES
        if all(states.get(sensor) == {"success"} for sensor in summary.find_upstream_sensors(task.task_id))
    }
    return failed if any("failed" in states[task_id] for task_id in failed) else set()


def _find_arrival_after(missed: Sequence[SensorWait], waits: Sequence[SensorWait]) -> datetime | None:
    """Return when another sensor saw the data that these ended without."""
    last_miss = max(wait.wait.checked_at or wait.since for wait in missed)
    days = {wait.day for wait in missed}
    arrival_times = [wait.arrived_at for wait in waits if wait.day in days and wait.arrived_at]
    return min((at for at in arrival_times if at > last_miss), default=None)


@dataclass
class _Runs:
    """The runs in which some sensor has missed its data: their tasks' states, and their delay notices."""

    dags: Dags
    states: Mapping[RunId, Mapping[str, set[str | None]]]
    notices: Mapping[RunId, list[NoticeSummary]]

    def build_card(self, key: SourceKey, missed: Sequence[SensorWait]) -> LateSource:
        active = [wait for wait in missed if wait.is_active]
        card = LateSource(
            source=key.name,
            state="late",
            since=min(wait.since for wait in active or missed),
            readers=self._count_readers(active or missed),
            conn_id=key.conn_id or None,
            dag_id=key.dag_id or None,
            dag_ids=sorted({wait.dag_id for wait in missed}),
        )
        for wait in sorted(
            missed, key=lambda wait: (not wait.is_active, wait.wait.gives_up_at, _task_ref(wait))
        ):
            sensor, reports = SensorTask(wait.state, wait.wait), list(self._find_affected_reports(wait))
            card.add_sensor(
                sensor, _task_ref(wait), wait.day, reports, self._count_readers([wait]), self.dags
            )
            card.add_reports(reports)
        if card.names(SourceEffect.LOST) or any(map(self._find_failed, missed)):
            card.acts = {"retry": sorted({wait.dag_id for wait in missed if not wait.is_active})}
        return card

    def _find_failed(self, wait: SensorWait) -> set[str]:
        return find_failed_after_release(wait, self.dags[wait.dag_id].summary, self.states[wait.run])

    def _find_affected_reports(self, wait: SensorWait) -> Iterator[AffectedReport]:
        summary, states = self.dags[wait.dag_id].summary, self.states[wait.run]
        sensor, failed = SensorTask(wait.state, wait.wait), self._find_failed(wait)
        for report in summary.find_downstream_reports(wait.task_id):
            own = states.get(report.task_id, {None})
            others = [
                SensorTask(state, None)
                for other in summary.find_upstream_sensors(report.task_id) - {wait.task_id}
                for state in states.get(other, ())
            ]
            effect = (
                SourceEffect.SENT_WITHOUT
                if "success" in own
                else sensor_effect(sensor, others, own <= ENDED_STATES)
            )
            if effect and report.task_id not in failed:
                task = TaskRef(*wait.run, report.task_id)
                yield AffectedReport(" ".join(task[:3]), report.name, effect, task)

    def _count_readers(self, waits: Iterable[SensorWait]) -> ReaderCounts:
        records: dict[int, NoticeSummary] = {}
        is_watched = False
        for wait in waits:
            records |= {
                id(record): record
                for record in self.notices.get(wait.run, ())
                if wait.task_id in record.sensors
            }
            is_watched |= self.dags[wait.dag_id].summary.is_watched(wait.task_id)
        notified = {address.lower() for record in records.values() for address in record.told}
        return ReaderCounts(
            is_watched or bool(records), len(notified), sum(record.untold for record in records.values())
        )


def _task_ref(wait: SensorWait) -> TaskRef:
    return TaskRef(wait.dag_id, wait.run_id, wait.task_id, wait.map_index)
