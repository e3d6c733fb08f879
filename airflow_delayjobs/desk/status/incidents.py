"""When a source's incident opens and ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.time.walltime import to_instant
from airflow_delayjobs.desk.model.day_records import Announcement, DayRecord, Incident
from airflow_delayjobs.desk.model.limits import (
    MAX_CHECK_INTERVAL_AFTERWARDS,
    MAX_CHECK_INTERVAL_WHILE_OPEN,
    MIN_CHECK_INTERVAL,
    MIN_CHECK_WINDOW,
)
from airflow_delayjobs.desk.model.run_states import SensorTask
from airflow_delayjobs.desk.model.states import IncidentState
from airflow_delayjobs.readiness.result import CheckResult, format_value


def advance_incident(
    incident: Incident | None, sensors: Sequence[SensorTask], now: datetime
) -> Incident | None:
    """The incident, given the source's sensors in the runs that hold, or have just sent, some report."""
    missed = [sensor for sensor in sensors if sensor.has_missed]
    if incident and incident.landed_at:  # Only a wait that began after the landing opens another.
        missed = [sensor for sensor in missed if sensor.wait and sensor.wait.started_at > incident.landed_at]
    if not incident or incident.landed_at:
        if not missed:
            return incident
        since = min((sensor.wait.started_at for sensor in missed if sensor.wait), default=now)
        incident = Incident(since, number=incident.number + 1 if incident else 1)

    incident = _with_checks(incident, sensors)
    if incident.landed_at:
        return incident
    if not all(sensor.ended for sensor in sensors):
        return replace(incident, unwatched_since=None)
    if missed:
        went_ahead = all(sensor.is_released for sensor in missed)
        incident = replace(incident, state=IncidentState.RELEASED if went_ahead else IncidentState.GAVE_UP)
    if missed and not incident.unwatched_since:
        incident = replace(incident, wait_ended_at=now)
    return replace(incident, unwatched_since=incident.unwatched_since or now)


def _with_checks(incident: Incident, sensors: Sequence[SensorTask]) -> Incident:
    """The first check that saw the data ends the incident. Until then it has the latest answer."""
    waits = [sensor.wait for sensor in sensors if sensor.wait]
    checks = [
        (wait.checked_at, wait) for wait in waits if wait.checked_at and wait.checked_at >= incident.since
    ]
    for at, wait in sorted(checks, key=lambda check: check[0]):
        if wait.phase == "ready":
            return _with_answer(incident, wait.last_result, at)
        if not incident.asked_at or incident.asked_at < at:
            incident = _with_answer(incident, wait.last_result, at)
    return incident


def _with_answer(incident: Incident, answer: CheckResult, at: datetime) -> Incident:
    value = True if answer.ready and answer.value is None else answer.value  # Not every sensor has a value.
    text = f"none ({answer.problem})" if answer.problem else format_value(answer.short or value)
    incident = replace(incident, asked_at=at, answer=text, size=answer.size, short=answer.short)
    if answer.ready:
        return replace(incident, state=IncidentState.ARRIVED, landed_at=at, unwatched_since=None)
    return incident


def record_source_check(record: DayRecord, source: str, answer: CheckResult, at: datetime) -> DayRecord:
    """The day's record once the desk has itself asked a source."""
    incident = record.incidents.get(source)
    # No report goes by this answer. A load that is large enough raises no alarm, and ends one if unchanged.
    if answer.settles_at and (not incident or incident.size == answer.size):
        answer = replace(answer, ready=True)
    if answer.ready:
        record = replace(record, seen={source: at} | record.seen)
    if answer.ready and not incident:
        return record
    incident = _with_answer(incident or Incident(at, unwatched_since=at), answer, at)
    return replace(record, incidents=record.incidents | {source: incident})


def next_check_time(incident: Incident, interval: float, day: date, zone: str) -> datetime | None:
    """When the desk asks a source that no sensor waits for: ever less often, until the day is over."""
    since, asked_at = incident.unwatched_since, incident.asked_at
    if not since:
        return None
    is_open = incident.state is IncidentState.OPEN
    if is_open and (not asked_at or asked_at < since):
        return since  # Its sensor left with an edit, and may have seen it land.
    last = max(since, asked_at or since)
    growing = min(
        (last - since) / 4, MAX_CHECK_INTERVAL_WHILE_OPEN if is_open else MAX_CHECK_INTERVAL_AFTERWARDS
    )
    question = last + max(growing, MIN_CHECK_INTERVAL, timedelta(seconds=interval))
    midnight = to_instant(day + timedelta(days=1), time.min, ZoneInfo(zone))
    return question if question < max(midnight, since + MIN_CHECK_WINDOW) else None


def expire_incident(incident: Incident, interval: float, day: date, zone: str) -> Incident:
    """An incident that only the desk has followed is given up when the desk stops asking."""
    is_the_desks = incident.state is IncidentState.OPEN and incident.unwatched_since
    if is_the_desks and not next_check_time(incident, interval, day, zone):
        return replace(incident, state=IncidentState.GAVE_UP)
    return incident


def is_announcement_current(announcement: Announcement, incident: Incident) -> bool:
    """An admin's word is about the wait that went on then, and not about a later one."""
    is_of_earlier_incident = incident.number > 1 and announcement.at < incident.since
    is_of_earlier_wait = incident.wait_ended_at is not None and announcement.at < incident.wait_ended_at
    return not is_of_earlier_incident and not is_of_earlier_wait


def incident_key(source: str, incident: Incident | None) -> str:
    """An incident's key in the record of notices. Its last word tells it from a delivery's key."""
    return f"{incident_key_prefix(source, incident)}{incident.number if incident else 1}/incident"


def announcement_key(source: str, incident: Incident | None, announcement: Announcement) -> str:
    """The same for an announcement."""
    return f"{incident_key_prefix(source, incident)}{announcement.at.isoformat()}/update"


def incident_key_prefix(source: str, incident: Incident | None) -> str:
    """How those keys start. They stay the same when the source is renamed."""
    return f"{(incident and incident.began_as) or source}/"


def is_source_key(key: str) -> bool:
    return key.endswith(("/incident", "/update", "/change"))
