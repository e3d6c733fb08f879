"""Version 1 of what the sensors and mail tasks store. These literals must never change."""

import json
from datetime import UTC, date, datetime
from importlib import import_module

import pytest

from airflow_delayjobs import Holidays, HolidayTimetable
from airflow_delayjobs.common.run import Run
from airflow_delayjobs.common.sdk.durable_task_store import KeyList, RunList
from airflow_delayjobs.messaging.notices.lateness import WatchSpec
from airflow_delayjobs.messaging.notices.records import MailReceipts, MailState, NoticeSummary, SeenLate
from airflow_delayjobs.messaging.transport.sent_log import SentLog, SentMessage
from airflow_delayjobs.readiness.wait_state import Wait
from airflow_delayjobs.sensors.wait_store import SavedWait

STATUS = """{"version": 1, "source": "Sales", "interval": 60.0, "started_at": "2026-12-30T14:00:00+00:00",
"deadline": "2026-12-30T22:00:00+00:00", "max_checks": null, "on_timeout": "fail", "phase": "waiting",
"checks": 3, "answered": true, "checked_at": "2026-12-30T14:02:00+00:00", "check_seconds": 0.1, "value": 0,
"problem": null, "late_since": "2026-12-30T14:00:00+00:00"}"""
RUN = """{"version": 1, "dag_id": "d", "run_id": "r", "run_type": "scheduled", "zone": "America/Toronto",
"due": "2026-12-31T02:00:00+00:00", "started": "2026-12-31T02:00:01+00:00"}"""
WATCH = """{"version": 1, "ours": {"wait": true}, "groups": [["wait"]], "after": "+1 02:00"}"""
NOTICES = """{"version": 1, "sensors": ["wait"], "late_reports": [""], "untold": 0,
"told": {"a@example.com": {"address": "A@example.com", "name": "", "reports": [""]}}}"""
SENT = """{"version": 1, "entries": [{"to": "a@example.com", "name": "", "reports": {"": "ready"}}]}"""
TRIGGERS = {
    "airflow_delayjobs.triggers.data_ready.DataReadyTrigger": f"""{{"spec": {{"version": 1, "run": {RUN},
    "wait": {STATUS}, "task_id": "wait", "map_index": -1, "ends_task": true, "push_result": true, "question":
    {{"conn_id": "dw", "sql": "SELECT 1", "parameters": null, "ready_when": "true",
    "query_timeout": 60}}}}}}""",
    "airflow_delayjobs.triggers.file_ready.FileReadyTrigger": f"""{{"spec": {{"version": 1, "run": {RUN},
    "wait": {STATUS}, "task_id": "wait", "map_index": -1, "ends_task": true, "push_result": true, "question":
    {{"path": "/in/a.csv", "conn_id": null, "stable_for": 60, "folder": "/in", "query_timeout": 60}}}}}}""",
    "airflow_delayjobs.triggers.delay_watch.DelayWatchTrigger": f"""{{"watch": {json.dumps(WATCH)}, "again":
    {{"version": 1, "run": {RUN}, "seen_late": ["wait"], "retry_at": null, "retry_groups": []}}}}""",
}


ENDINGS = """{"version": 1, "sensors": ["wait"], "late_reports": [""], "untold": 1,
"told": {"a@example.com": {"reports": {"": "ready"}}}}"""
SENT_DELAY = """{"version": 1, "entries": [{"to": "A@example.com", "name": "Ann", "reports": ["r"]}]}"""
RECORDS = [
    (KeyList, '{"version": 1, "clears": 0, "started": "2026-12-30T14:00:00+00:00", "keys": ["k"]}'),
    (RunList, '{"version": 1, "runs": {"0123456789abcdef0123": "2026-12-30"}}'),
    (Wait, STATUS),
    (Run, RUN),
    (WatchSpec, WATCH),
    (SeenLate, '{"version": 1, "seen_late": ["wait"]}'),
    (
        MailReceipts,
        '{"version": 1, "to": ["a@x.org"], "got": [], "missed": ["a@x.org"], "had": [], "empty": false}',
    ),
    (MailState, '{"version": 1, "outage_since": "2026-12-30T14:00:00+00:00", "outage_max_tries": 5}'),
]


@pytest.mark.parametrize(("kind", "text"), RECORDS)
def test_records_open_whole(kind, text):
    assert kind.from_stored(text) == kind.from_stored(json.loads(text))
    assert kind.from_stored(text).to_stored().items() >= json.loads(text).items()


@pytest.mark.parametrize(("kind", "text"), [*RECORDS, (NoticeSummary, NOTICES)])
def test_a_later_release_may_add_fields_but_not_change_their_meaning(kind, text):
    assert kind.from_stored(json.loads(text) | {"added": [1]}) == kind.from_stored(text)
    with pytest.raises(ValueError, match=f"{kind.__name__} has format version 9"):
        kind.from_stored(json.loads(text) | {"version": 9})


def test_they_mean_what_they_did():
    saved = SavedWait.from_stored(f'{{"version": 1, "wait": {STATUS}, "max_tries": 2, "crashes": 0}}')
    assert saved.wait.next_check == datetime(2026, 12, 30, 14, 3, tzinfo=UTC)
    assert Run.from_stored(RUN).date == date(2026, 12, 30)
    assert NoticeSummary.from_stored(NOTICES) == NoticeSummary(
        ["wait"], [""], {"a@example.com": SentMessage("A@example.com", "", {"": "delayed"})}
    )
    assert NoticeSummary.from_stored(ENDINGS).told == {
        "a@example.com": SentMessage("a@example.com", "", {"": "ready"})
    }
    for text, sent in [
        (SENT, SentMessage("a@example.com", "", {"": "ready"})),
        (SENT_DELAY, SentMessage("A@example.com", "Ann", {"r": "delayed"})),
    ]:
        assert SentLog({"delayjobs_sent_0": json.loads(text)}).entries == [sent]


@pytest.mark.parametrize("path", TRIGGERS)
def test_deferred_triggers_open_whole(path):
    module, _, name = path.rpartition(".")
    arguments = json.loads(TRIGGERS[path])
    assert getattr(import_module(module), name)(**arguments).serialize() == (path, arguments)


@pytest.mark.parametrize("path", [path for path in TRIGGERS if "ready" in path])
def test_a_deferred_sensors_question_can_still_be_asked(path):
    module, _, name = path.rpartition(".")
    kind = getattr(import_module(module), name).check_class
    with kind.shared(**json.loads(TRIGGERS[path])["spec"]["question"]) as question:
        assert question.new_probe(None).login in ("dw", "/in/a.csv")


def test_a_timetable_passes_over_a_field_that_it_does_not_know():
    timetable = HolidayTimetable(
        at="09:00", timezone="UTC", holidays=Holidays.dates(["2027-01-01"]), on_holiday="skip"
    )
    stored = timetable.serialize()
    assert (
        HolidayTimetable.deserialize(stored | {"added": 1, "holidays": stored["holidays"] | {"added": 1}})
        == timetable
    )
