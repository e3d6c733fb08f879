"""The sources that are late now, or were missed today. Readers are counted, never named."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import TYPE_CHECKING, Literal

from airflow_delayjobs.desk import incidents
from airflow_delayjobs.desk.facts import RunId
from airflow_delayjobs.notices.lateness import ENDED
from airflow_delayjobs.overview import outlooks, stored_runs
from airflow_delayjobs.overview.catalog_sources import NEVER_RAN, CatalogSource, Need
from airflow_delayjobs.overview.catalogs import Access, stored_catalogs
from airflow_delayjobs.overview.outlooks import Outlook
from airflow_delayjobs.overview.source_history import SensorWait, by_source, missed_today
from airflow_delayjobs.overview.stored_dags import reading, stored_dags

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from airflow_delayjobs.notices.records import Notices
    from airflow_delayjobs.overview.stored_runs import Dags
    from airflow_delayjobs.waiting.wait import Wait

State = Literal["late", "landed", "missed", "released"]
"""``landed``: after its wait had ended, so reports are still owed. ``released``: they went without it."""
_URGENT_FIRST: tuple[State, ...] = ("late", "landed", "missed", "released")


@dataclass
class Readers:
    """:param mails: Whether anything will tell them."""

    mails: bool
    told: int
    untold: int


@dataclass
class SensorRow:
    """:param state: "waiting", or the task's state once it has ended.
    :param reports: Those that it holds, or that its ending has decided.
    :param called_off: Those that will not go, though this sensor still waits.
    """

    dag_id: str
    dag_name: str
    run_id: str
    task_id: str
    map_index: int
    run_date: date
    state: str
    deadline: datetime | None
    on_timeout: str
    reports: list[str]
    called_off: list[str]
    readers: Readers


@dataclass(kw_only=True)
class LateSource:
    """:param key: Its key in its ``catalog``, if it is in one.
    :param dag_id: Set for a sensor that names no source.
    :param held: By something that tells each from all other reports, their names. So are the next two.
    :param owner: "told", "not_yet" or "not_reached"; None if it has none.
    :param acts: The commands that have something to do.
    :param stalled: Airflow schedules nothing in one of its DAGs.
    """

    source: str
    state: State
    since: datetime
    readers: Readers
    sensors: list[SensorRow]
    catalog: str | None = None
    key: str | None = None
    asset_id: int | None = None
    zone: str | None = None
    conn_id: str | None = None
    dag_id: str | None = None
    dag_ids: list[str] = field(default_factory=list)
    checked_at: datetime | None = None
    value: object = None
    problem: str | None = None
    deadline: datetime | None = None
    next_due: datetime | None = None
    landed_at: datetime | None = None
    outlook: Outlook = field(default_factory=Outlook)
    held: dict[str, str] = field(default_factory=dict)
    lost: dict[str, str] = field(default_factory=dict)
    at_risk: dict[str, str] = field(default_factory=dict)
    owner: str | None = None
    acts: list[str] = field(default_factory=list)
    stalled: bool = False


def late_sources(access: Access, now: datetime) -> list[LateSource]:
    """The most urgent first."""
    with reading() as session:
        every = stored_dags(session, with_stale=True)
        dags = {dag_id: dag for dag_id, dag in every.items() if access.has_dag(dag_id)}
        catalogs = stored_catalogs(session, every, now)
        found, covered = [], set()
        for catalog in catalogs:
            for key in catalog.calendar.sources:
                if late := _of_catalog(source := CatalogSource(catalog, key, access), dags):
                    found.append(late)
                    covered |= {(catalog.name, key, one.day) for one in source.days}
        waits = []
        for seen in stored_runs.waits_of_today(session, dags, now):
            known = outlooks.catalog_source(catalogs, seen)
            # The book knows nothing of a past run, nor of a new row while the desk is paused.
            if not known or (seen.live and (known[0].name, known[1], seen.day) not in covered):
                waits.append(seen)
        found += _of_sensors(session, dags, waits, now)
    for late in found:
        late.stalled = any(dags[one].model.is_stale for one in late.dag_ids if one in dags)
    return sorted(
        found, key=lambda s: (_URGENT_FIRST.index(s.state), s.deadline or s.next_due or s.since, s.source)
    )


def _of_catalog(source: CatalogSource, dags: Dags) -> LateSource | None:
    catalog, found = source.catalog, source.incidents
    looks = [need.look for need in source.needs if need.look]
    waiting = [look.wait for look in looks if look.waiting and look.wait]
    states = {incident.state for incident in found.values()}
    if not source.needs or not (waiting or source.lost or states - {"landed"}):
        return None
    state: State = "landed" if states == {"landed"} else "missed" if source.lost else "released"
    if waiting or "open" in states:
        state = "late"
    elif "gave_up" in states:
        state = "missed"
    day = max((need.day for need in source.held), default=max(found, default=catalog.today))
    waits = [look.wait for look in looks if look.wait and not look.has_data]
    late = LateSource(
        source=source.plan.name,
        state=state,
        since=min(
            [*(one.since for one in found.values()), *(w.started_at for w in waiting)], default=catalog.now
        ),
        readers=_readers_in_book(source, source.held or source.lost or source.needs),
        sensors=_sensors_of_catalog(source, dags),
        catalog=catalog.name,
        key=source.key,
        asset_id=catalog.asset_id,
        zone=catalog.calendar.zone,
        dag_ids=sorted({need.owed.row.terms.dag_id for need in source.held or source.lost or source.needs}),
        deadline=min((wait.gives_up_at for wait in waiting), default=None),
        next_due=min((need.owed.due for need in [*source.held, *source.at_risk]), default=None),
        outlook=outlooks.of_catalog(catalog, source.key, day) if state == "late" else Outlook(),
        held=_names(source, source.held),
        lost=_names(source, source.lost),
        at_risk=_names(source, source.at_risk),
        owner=_owner(source, day),
    )
    _note_last_check(late, waits)
    if incident := found.get(day):
        late.landed_at = incident.landed_at
        if incident.asked_at and (not late.checked_at or incident.asked_at > late.checked_at):
            late.checked_at, late.value, late.problem = incident.asked_at, incident.answer, None
    sensors = (dags[one].outline.tasks.get(source.plan.sensor) for one in late.dag_ids if one in dags)
    late.conn_id = next((task.conn_id for task in sensors if task and task.conn_id), None)
    late.acts = [
        *(["announce"] if source.held or source.at_risk else []),
        *(["release", "cancel"] if any(need.look for need in source.held) else []),
        *(["retry"] if source.lost else []),
    ]
    return late


def _names(source: CatalogSource, needs: Iterable[Need]) -> dict[str, str]:
    return {f"{source.catalog.name} {need.day} {need.owed.key}": need.owed.row.name for need in needs}


def _sensors_of_catalog(source: CatalogSource, dags: Dags) -> list[SensorRow]:
    runs: dict[RunId, list[Need]] = defaultdict(list)
    for need in source.needs:
        look, run = need.look, need.status.run
        if run and run.dag_id in dags and look and (look.waiting or (look.ended and not look.has_data)):
            runs[run].append(need)
    rows = []
    for run, needs in runs.items():
        day, _, _, look = needs[0]
        if not look or look.state == "removed":
            continue
        off = [need for need in needs if look.waiting and need.status.state != "held"]
        rows.append(
            SensorRow(
                dag_id=run.dag_id,
                dag_name=dags[run.dag_id].model.dag_display_name,
                run_id=run.run_id,
                task_id=source.plan.sensor,
                map_index=-1,
                run_date=day,
                state="waiting" if look.waiting else str(look.state),
                deadline=look.wait.gives_up_at if look.wait else None,
                on_timeout=look.wait.outcome if look.wait else "fail",
                reports=[n.owed.row.name for n in needs if not look.waiting or n.status.state == "held"],
                called_off=[need.owed.row.name for need in off if need.status.state != "released"],
                readers=_readers_in_book(source, needs),
            )
        )
    return rows


def _readers_in_book(source: CatalogSource, needs: Collection[Need]) -> Readers:
    told: set[str] = set()
    untold: set[str] = set()
    for today in source.days:
        keys = {need.owed.key for need in needs if need.day == today.day}
        told |= {one.key for one in source.catalog.book.told(today.day) if not keys.isdisjoint(one.reports)}
        untold |= {one.to.lower() for one in today.record.undelivered if not keys.isdisjoint(one.about)}
    return Readers(True, len(told - untold), len(untold))


def _owner(source: CatalogSource, day: date) -> str | None:
    if source.plan.escalate_at is None:
        return None
    book, incident = source.catalog.book, source.incidents.get(day)
    about = incidents.key(source.key, incident.number if incident else 1)
    if any(about in one.about for one in book.day(day).undelivered):
        return "not_reached"
    return "told" if any(about in one.reports for one in book.told(day)) else "not_yet"


def _note_last_check(late: LateSource, waits: Iterable[Wait]) -> None:
    if newest := max(waits, key=lambda wait: wait.checked_at or wait.started_at, default=None):
        late.checked_at, late.value, late.problem = newest.checked_at, newest.value, newest.problem


def _of_sensors(session: Session, dags: Dags, waits: Sequence[SensorWait], now: datetime) -> list[LateSource]:
    groups = by_source(waits)
    shown = {key: [*(s for s in some if s.live), *missed_today(some, now)] for key, some in groups.items()}
    every = [seen for some in shown.values() for seen in some]
    runs = {RunId(seen.dag_id, seen.run_id) for seen in every}
    states, notices = stored_runs.task_states(session, runs), stored_runs.notices_in(session, dags, runs)
    expected = outlooks.of_sensors(session, dags, (seen for seen in every if seen.live), now)

    def readers(some: Iterable[SensorWait]) -> Readers:
        records: dict[int, Notices] = {}
        watched = False
        for seen in some:
            in_run = notices.get(RunId(seen.dag_id, seen.run_id), ())
            records |= {id(record): record for record in in_run if seen.task_id in record.sensors}
            watched |= dags[seen.dag_id].outline.is_watched(seen.task_id)
        told = {address.lower() for record in records.values() for address in record.told}
        return Readers(watched or bool(records), len(told), sum(one.untold for one in records.values()))

    found = []
    for key, some in shown.items():
        if not some:
            continue
        some.sort(key=lambda s: (not s.live, s.wait.gives_up_at, s.dag_id, s.run_id, s.task_id, s.map_index))
        live = [seen for seen in some if seen.live]
        late = LateSource(
            source=key.name,
            state="late",
            since=min(seen.since for seen in live or some),
            readers=readers(live or some),
            sensors=[],
            conn_id=key.conn_id or None,
            dag_id=key.dag_id or None,
            dag_ids=sorted({seen.dag_id for seen in some}),
        )
        _note_last_check(late, (seen.wait for seen in some))
        for seen in some:
            _add_sensor(late, seen, dags, states[RunId(seen.dag_id, seen.run_id)], readers([seen]))
        late.acts = ["retry"] if late.lost else []
        if live:
            late.deadline, late.outlook = live[0].wait.gives_up_at, expected[key, max(s.day for s in live)]
        else:
            last, days = max(s.wait.checked_at or s.since for s in some), {seen.day for seen in some}
            landings = (s.landed_at for s in groups[key] if s.day in days and s.landed_at)
            late.landed_at = min((at for at in landings if at > last), default=None)
            went = all(seen.state == "success" for seen in some)
            late.state = "landed" if late.landed_at else "released" if went else "missed"
        if late.state != "landed" or late.lost:
            found.append(late)
    return found


def _add_sensor(
    late: LateSource, seen: SensorWait, dags: Dags, states: dict[str, set[str | None]], readers: Readers
) -> None:
    model, outline = dags[seen.dag_id]
    reports, called_off = [], []
    for task in outline.reports_after(seen.task_id):
        state, key = states.get(task.task_id, {None}), f"{seen.dag_id} {seen.run_id} {task.task_id}"
        if not seen.live:
            reports.append(task.name)
            if seen.state != "success" and state <= NEVER_RAN:
                late.lost[key] = task.name
        elif not state <= ENDED:
            reports.append(task.name)
            late.held[key] = task.name
        elif "success" not in state:
            called_off.append(task.name)
    late.sensors.append(
        SensorRow(
            dag_id=seen.dag_id,
            dag_name=model.dag_display_name,
            run_id=seen.run_id,
            task_id=seen.task_id,
            map_index=seen.map_index,
            run_date=seen.day,
            state="waiting" if seen.live else str(seen.state),
            deadline=seen.wait.gives_up_at,
            on_timeout=seen.wait.outcome,
            reports=reports,
            called_off=called_off,
            readers=readers,
        )
    )
