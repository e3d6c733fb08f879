"""The sources of hand-written DAGs in the Now view. They have no book, so their sensors' statuses tell."""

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
from airflow_delayjobs.messaging.notices.lateness import ENDED_STATES

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.catalogs import StoredCatalog
    from airflow_delayjobs.admin.db.connection import Session
    from airflow_delayjobs.admin.db.runs import Dags
    from airflow_delayjobs.messaging.notices.records import NoticeSummary


def late_in_dags(
    session: Session,
    dags: Dags,
    catalogs: Sequence[StoredCatalog],
    waits: Sequence[SensorWait],
    now: datetime,
) -> Iterator[LateSource]:
    groups = group_by_source(waits)
    shown = {
        key: [*(s for s in some if s.is_active), *find_missed_today(some, now)]
        for key, some in groups.items()
    }
    every = [seen for some in shown.values() for seen in some]
    run_ids = {seen.run for seen in every}
    runs = _Runs(
        dags,
        stored_runs.find_task_states(session, run_ids),
        stored_runs.find_delay_notices(session, dags, run_ids),
    )
    expected = arrivals.find_wait_etas(
        session, dags, catalogs, [seen for seen in every if seen.is_active], now
    )
    for key, missed in shown.items():
        if not missed:
            continue
        late = runs.card(key, missed)
        live = [seen for seen in missed if seen.is_active]
        if live:
            late.outlook = expected[key, max(seen.day for seen in live)]
        else:
            late.landed_at = _landing_after(missed, groups[key])
            is_released = all(seen.state == "success" for seen in missed)
            late.state = "landed" if late.landed_at else "released" if is_released else "missed"
        if late.state != "landed" or late.names(SourceEffect.LOST):
            yield late


def _landing_after(missed: Sequence[SensorWait], waits: Sequence[SensorWait]) -> datetime | None:
    """When another sensor saw the data that these ended without."""
    last_miss, days = (
        max(seen.wait.checked_at or seen.since for seen in missed),
        {seen.day for seen in missed},
    )
    landings = [seen.arrived_at for seen in waits if seen.day in days and seen.arrived_at]
    return min((at for at in landings if at > last_miss), default=None)


@dataclass
class _Runs:
    """The runs in which some sensor has missed its data: their tasks' states, and their delay notices."""

    dags: Dags
    states: Mapping[RunId, Mapping[str, set[str | None]]]
    notices: Mapping[RunId, list[NoticeSummary]]

    def card(self, key: SourceKey, missed: Sequence[SensorWait]) -> LateSource:
        live = [seen for seen in missed if seen.is_active]
        late = LateSource(
            source=key.name,
            state="late",
            since=min(seen.since for seen in live or missed),
            readers=self._readers(live or missed),
            conn_id=key.conn_id or None,
            dag_id=key.dag_id or None,
            dag_ids=sorted({seen.dag_id for seen in missed}),
        )
        for seen in sorted(
            missed, key=lambda seen: (not seen.is_active, seen.wait.gives_up_at, _place(seen))
        ):
            sensor, reports = SensorTask(seen.state, seen.wait), list(self._affected(seen))
            late.add_sensor(sensor, _place(seen), seen.day, reports, self._readers([seen]), self.dags)
            late.add_reports(reports)
        if late.names(SourceEffect.LOST):
            late.acts = {"retry": sorted({seen.dag_id for seen in missed if not seen.is_active})}
        return late

    def _affected(self, seen: SensorWait) -> Iterator[AffectedReport]:
        outline, states = self.dags[seen.dag_id].summary, self.states[seen.run]
        sensor = SensorTask(seen.state, seen.wait)
        for report in outline.find_downstream_reports(seen.task_id):
            own = states.get(report.task_id, {None})
            others = [
                SensorTask(state, None)
                for other in outline.find_upstream_sensors(report.task_id) - {seen.task_id}
                for state in states.get(other, ())
            ]
            effect = (
                SourceEffect.SENT_WITHOUT
                if "success" in own
                else sensor_effect(sensor, others, own <= ENDED_STATES)
            )
            if effect:
                place = TaskRef(*seen.run, report.task_id)
                yield AffectedReport(" ".join(place[:3]), report.name, effect, place)

    def _readers(self, waits: Iterable[SensorWait]) -> ReaderCounts:
        records: dict[int, NoticeSummary] = {}
        is_watched = False
        for seen in waits:
            records |= {id(one): one for one in self.notices.get(seen.run, ()) if seen.task_id in one.sensors}
            is_watched |= self.dags[seen.dag_id].summary.is_watched(seen.task_id)
        told = {address.lower() for record in records.values() for address in record.told}
        return ReaderCounts(
            is_watched or bool(records), len(told), sum(one.untold for one in records.values())
        )


def _place(seen: SensorWait) -> TaskRef:
    return TaskRef(seen.dag_id, seen.run_id, seen.task_id, seen.map_index)
