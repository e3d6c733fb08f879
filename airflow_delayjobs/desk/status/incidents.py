"""When a source's incident opens and ends, and the keys of its notices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from airflow_delayjobs.common.time.walltime import to_instant
from airflow_delayjobs.desk.model.day_records import Announcement, DayRecord, Incident
from airflow_delayjobs.desk.model.limits import MAX_CHECK_INTERVAL_AFTERWARDS, MIN_CHECK_INTERVAL
from airflow_delayjobs.desk.model.run_states import SensorTask
from airflow_delayjobs.desk.model.states import IncidentState
from airflow_delayjobs.readiness.result import CheckResult, format_value

MAX_CHECK_INTERVAL_WHILE_OPEN = timedelta(minutes=5)
"""The longest interval while reports depend on the result."""
MIN_CHECK_WINDOW = timedelta(hours=6)
"""Checks continue until midnight, and for at least this long, as a wait may end just before midnight."""


def advance_incident(
    incident: Incident | None, sensors: Sequence[SensorTask], now: datetime
) -> Incident | None:
    """Open or update an incident from the source's sensors, in runs that hold or just sent a report."""
    missed = [sensor for sensor in sensors if sensor.has_missed]
    if incident and incident.landed_at:  # Only a wait that began after the arrival opens another.
        missed = [sensor for sensor in missed if sensor.wait and sensor.wait.started_at > incident.landed_at]
    if not incident or incident.landed_at:
        if not missed:
            return incident
        since = min((sensor.wait.started_at for sensor in missed if sensor.wait), default=now)
        incident = _open_next_incident(incident, since) if incident else Incident(since)

    incident = _with_checks(incident, sensors)
    if incident.landed_at:
        return incident
    if not all(sensor.ended for sensor in sensors):
        return replace(incident, unwatched_since=None)
    if missed:
        is_released = all(sensor.is_released for sensor in missed)
        incident = replace(incident, state=IncidentState.RELEASED if is_released else IncidentState.GAVE_UP)
    if missed and not incident.unwatched_since:
        incident = replace(incident, wait_ended_at=now)
    return replace(incident, unwatched_since=incident.unwatched_since or now)


def _open_next_incident(earlier: Incident, since: datetime) -> Incident:
    """Open a source's next incident. If its owner still awaits the earlier outcome, this one's ends both."""
    is_outcome_owed = earlier.was_mentioned and earlier.last_news != earlier.state.notice_kind
    return Incident(since, number=earlier.number + 1, was_mentioned=is_outcome_owed)


def _with_checks(incident: Incident, sensors: Sequence[SensorTask]) -> Incident:
    """Apply the sensors' checks. The first ready result ends the incident; until then the latest counts."""
    waits = [sensor.wait for sensor in sensors if sensor.wait]
    checks = [
        (wait.checked_at, wait) for wait in waits if wait.checked_at and wait.checked_at >= incident.since
    ]
    for at, wait in sorted(checks, key=lambda check: check[0]):
        if wait.phase == "ready":
            return _with_result(incident, wait.last_result, at)
        if not incident.asked_at or incident.asked_at < at:
            incident = _with_result(incident, wait.last_result, at)
    return incident


def _with_result(incident: Incident, result: CheckResult, at: datetime) -> Incident:
    value = True if result.ready and result.value is None else result.value  # Not every sensor has a value.
    text = f"none ({result.problem})" if result.problem else format_value(result.short or value)
    incident = replace(incident, asked_at=at, answer=text, size=result.size, short=result.short)
    if result.ready:
        return replace(incident, state=IncidentState.ARRIVED, landed_at=at, unwatched_since=None)
    return incident


def record_source_check(record: DayRecord, source: str, result: CheckResult, at: datetime) -> DayRecord:
    """Update the day's record with the result of a check that the desk ran itself."""
    incident = record.incidents.get(source)
    # No report is sent on this result, so a load that is large enough need not have settled: it opens no
    # incident, and ends an open one if its size is unchanged.
    if result.settles_at and (not incident or incident.size == result.size):
        result = replace(result, ready=True)
    if result.ready:
        record = replace(record, seen={source: at} | record.seen)
    if result.ready and not incident:
        return record
    incident = _with_result(incident or Incident(at, unwatched_since=at), result, at)
    return replace(record, incidents=record.incidents | {source: incident})


def next_check_time(incident: Incident, interval: float, day: date, zone: str) -> datetime | None:
    """Return when the desk next checks a source that no sensor waits for, or None if it has stopped."""
    since, checked_at = incident.unwatched_since, incident.asked_at
    if not since:
        return None
    is_open = incident.state is IncidentState.OPEN
    if is_open and (not checked_at or checked_at < since):
        return since  # An edit removed its sensor, which may have seen the data arrive.
    last = max(since, checked_at or since)
    backoff = min(
        (last - since) / 4, MAX_CHECK_INTERVAL_WHILE_OPEN if is_open else MAX_CHECK_INTERVAL_AFTERWARDS
    )
    check_at = last + max(backoff, MIN_CHECK_INTERVAL, timedelta(seconds=interval))
    midnight = to_instant(day + timedelta(days=1), time.min, ZoneInfo(zone))
    return check_at if check_at < max(midnight, since + MIN_CHECK_WINDOW) else None


def expire_incident(incident: Incident, interval: float, day: date, zone: str) -> Incident:
    """Give up an incident that only the desk follows, once the desk has stopped checking."""
    is_checked_by_desk = incident.state is IncidentState.OPEN and incident.unwatched_since
    if is_checked_by_desk and not next_check_time(incident, interval, day, zone):
        return replace(incident, state=IncidentState.GAVE_UP)
    return incident


def is_announcement_current(announcement: Announcement, incident: Incident) -> bool:
    """Check whether an announcement is about the current wait, and not an earlier one."""
    is_of_earlier_incident = incident.number > 1 and announcement.at < incident.since
    is_of_earlier_wait = incident.wait_ended_at is not None and announcement.at < incident.wait_ended_at
    return not is_of_earlier_incident and not is_of_earlier_wait


def incident_key(source: str, incident: Incident | None) -> str:
    """Build an incident's key for sent notices. Its suffix distinguishes it from a delivery's key."""
    return f"{incident_key_prefix(source, incident)}{incident.number if incident else 1}/incident"


def failure_key(source: str, incident: Incident) -> str:
    """Build the key that marks a sent notice as naming the failure of the source's load."""
    return f"{incident_key_prefix(source, incident)}{incident.number}/failure"


def announcement_key(source: str, incident: Incident | None, announcement: Announcement) -> str:
    """Build an announcement's key for sent notices."""
    return f"{incident_key_prefix(source, incident)}{announcement.at.isoformat()}/update"


def incident_key_prefix(source: str, incident: Incident | None) -> str:
    """Return the prefix of a source's notice keys, which a rename of the source does not change."""
    return f"{(incident and incident.began_as) or source}/"


def is_source_key(key: str) -> bool:
    return key.endswith(("/incident", "/failure", "/update", "/change"))
