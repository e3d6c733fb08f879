"""Version 1 of the book, and of its triggers. These literals must never change."""

import json
from datetime import date
from importlib import import_module

import pytest

from airflow_delayjobs.desk import book, records

T = '"2027-03-02T09:00:00+00:00"'
TERMS = '{"dag_id": "s_0900_daily", "task_id": "a", "schedule": "s_0900_daily:1f", "sources": ["dw"]}'
ROW = f"""{{"code": "a", "name": "A", "terms": {TERMS}, "zone": "UTC", "by_mail": true, "promised": ["10:00"],
"readers": [{{"address": "ann@example.com", "name": "Ann"}}], "language": "fr"}}"""
KEYS = {
    ("Head",): f""""began": {T}, "pruned_before": "2027-02-28", "ran_at": {T}, "parsed": {T}, "handled": "ab",
    "alarm": {T}, "open_days": ["2027-03-02"], "endings_since": {T}, "stuck_since": {T}""",
    (
        "Calendar",
    ): f""""zone": "UTC", "after": "11:00", "dues": {{"s_0900_daily:1f": {{"2027-03-02": [{T}]}}}},
    "sources": {{"dw": {{"name": "DW", "sensor": "wait__dw", "interval": 5.0, "escalate_at": 0.0,
    "expected_by": "-1 22:00"}}}}""",
    ("RowPage", 3): f""""rows": {{"a": {{"row": {ROW}, "since": {T}, "standing": "bad", "changed_at": {T},
    "former": [{TERMS}], "edit": {{"row": {ROW}, "standing": "good", "seen_at": {T}}}}}}}""",
    ("Parsed",): f'"digest": "ab", "since": {T}',
    ("DayRecord", "2027-03-02"): f""""seen": {{"dw": {T}}}, "adopted": ["d/r"],
    "deliveries": {{"a/1": {{"code": "a", "name": "A", "due": {T}, "promised": {T}, "sources": ["dw"],
    "outcome": "ready", "reason": "arrived", "announced": true, "late": true, "said": "ready"}}}},
    "incidents": {{"dw": {{"since": {T}, "state": "landed", "number": 2, "landed_at": {T}, "asked_at": {T},
    "unwatched_since": {T}, "answer": "1", "passed_on": {T}, "announced": true, "said": "ready"}}}},
    "make_ups": [{{"dag_id": "d", "run_id": "r", "due": {T}, "deliveries": ["a/1"], "made_at": {T}}}],
    "undelivered": [{{"to": "b@example.com", "subject": "S", "problem": "550", "about": ["a/1"],
    "final": true}}]""",
    ("ToldPage", "2027-03-02", 0): """"entries": [{"to": "ann@example.com", "name": "Ann", "id": "<1@x>",
    "reports": {"a/1": "delayed"}}]""",
    ("SentReport", "2027-03-02", "a/1"): f""""dag_id": "d", "run_id": "r", "due": {T}, "sent_at": {T},
    "had_data": false, "completed": true""",
    ("Claim", "2027-03-02", "a/1"): '"dag_id": "d", "run_id": "r", "task_id": "a"',
    ("AskedRuns", "d"): f'"runs": {{"mine": {T}}}',
    ("Landings", "dw"): f'"days": {{"2027-03-01": null, "2027-03-02": {T}}}',
    ("Announcement", "2027-03-02", "dw"): f'"at": {T}, "eta": {T}, "note": "Soon"',
    ("SharedAnswer", "dw"): f'"day": "2027-03-02", "asker": "r/a", "at": {T}, "ready": true',
    ("Bell",): f'"rung_at": {T}',
}
NAMES = "head calendar rows parsed day told sent claim asked landings announcement answer bell".split()  # noqa: SIM905


@pytest.mark.parametrize(("key", "name"), list(zip(KEYS, NAMES, strict=True)), ids=NAMES)
def test_each_key_opens_whole(key, name):
    kind, *path = key
    stored = json.loads(f'{{"version": 1, {KEYS[key]}}}')
    store = {"/".join([name, *map(str, path)]): stored | {"added": 1}}
    assert book.Book(store).get(getattr(records, kind), *path).to_stored(brief=True) == stored


def test_a_row_stays_on_its_page():
    assert [book.page_of(code) for code in ("a", "0042")] == [3, 10]
    assert book.key_of(records.DayRecord, date(2027, 3, 2)) == "day/2027-03-02"


@pytest.mark.parametrize(("name", "more"), [("DeskTrigger", {}), ("ReadingTrigger", {"digest": "ab"})])
def test_the_watchers_open_whole(name, more):
    module, arguments = "airflow_delayjobs.triggers.desk", {"catalog": "shop", "version": 1, **more}
    trigger = getattr(import_module(module), name)(**arguments, added=1)
    assert trigger.serialize() == (f"{module}.{name}", arguments)
