"""Versions 1 and 2 of the book, and of its triggers. These literals must never change."""

import hashlib
import json
from datetime import date
from importlib import import_module

import pytest

from airflow_delayjobs.desk.book import book
from airflow_delayjobs.desk.model import catalog_records, day_records, revisions

T = '"2027-03-02T09:00:00+00:00"'
TERMS = '{"dag_id": "s_0900_daily", "task_id": "a", "schedule": "s_0900_daily:1f", "sources": ["dw"]}'
ROW = f"""{{"code": "a", "name": "A", "terms": {TERMS}, "zone": "UTC", "by_mail": true, "promised": ["10:00"],
"readers": [{{"address": "ann@example.com", "name": "Ann"}}], "language": "fr"}}"""
KEYS = {
    (
        "Checkpoint",
    ): f""""began": {T}, "pruned_before": "2027-02-28", "ran_at": {T}, "parsed": {T}, "handled": "ab",
    "alarm": {T}, "open_days": ["2027-03-02"], "endings_since": {T}, "stuck_since": {T}""",
    (
        "CatalogCalendar",
    ): f""""zone": "UTC", "after": "11:00", "dues": {{"s_0900_daily:1f": {{"2027-03-02": [{T}]}}}},
    "sources": {{"dw": {{"name": "DW", "sensor": "wait__dw", "interval": 5.0, "escalate_at": 0.0,
    "expected_by": "-1 22:00"}}}}""",
    ("RowPage", 3): f""""rows": {{"a": {{"row": {ROW}, "since": {T}, "standing": "bad", "changed_at": {T},
    "former": [{TERMS}], "edit": {{"row": {ROW}, "standing": "good", "seen_at": {T}}}}}}}""",
    ("ParsedCatalog",): f'"digest": "ab", "since": {T}',
    ("DayRecord", "2027-03-02"): f""""seen": {{"dw": {T}}}, "adopted": ["d/r"],
    "deliveries": {{"a/1": {{"code": "a", "name": "A", "due": {T}, "promised": {T}, "sources": ["dw"],
    "outcome": "ready", "reason": "arrived", "announced": true, "late": true, "said": "ready"}}}},
    "incidents": {{"dw": {{"since": {T}, "state": "landed", "number": 2, "landed_at": {T}, "asked_at": {T},
    "unwatched_since": {T}, "answer": "1", "passed_on": {T}, "announced": true, "said": "ready"}}}},
    "make_ups": [{{"dag_id": "d", "run_id": "r", "due": {T}, "deliveries": ["a/1"], "made_at": {T}}}],
    "undelivered": [{{"to": "b@example.com", "subject": "S", "problem": "550", "about": ["a/1"],
    "final": true}}]""",
    (
        "SentNoticePage",
        "2027-03-02",
        0,
    ): """"entries": [{"to": "ann@example.com", "name": "Ann", "id": "<1@x>",
    "reports": {"a/1": "delayed"}}]""",
    ("Revision", "2027-03-02", "a/1"): f""""dag_id": "d", "run_id": "r", "due": {T}, "sent_at": {T},
    "had_data": false, "completed": true""",
    ("Claim", "2027-03-02", "a/1"): '"dag_id": "d", "run_id": "r", "task_id": "a"',
    ("ManualRuns", "d"): f'"runs": {{"mine": {T}}}',
    ("ArrivalHistory", "dw"): f'"days": {{"2027-03-01": null, "2027-03-02": {T}}}',
    ("Announcement", "2027-03-02", "dw"): f'"at": {T}, "eta": {T}, "note": "Soon"',
    ("SharedCheck", "dw"): f'"day": "2027-03-02", "asker": "r/a", "at": {T}, "ready": true',
}
NAMES = "head calendar rows parsed day told sent claim asked landings announcement answer".split()  # noqa: SIM905

KINDS = vars(catalog_records) | vars(day_records) | vars(revisions)


def with_todays_names(text):
    names = {"terms": "setup", "standing": "condition", "said": "last_news", "announced": "was_mentioned"}
    for old, new in names.items():
        text = text.replace(f'"{old}"', f'"{new}"')
    return text.replace('"late": true', '"was_delayed": true')


@pytest.mark.parametrize(("key", "name"), list(zip(KEYS, NAMES, strict=True)), ids=NAMES)
def test_each_key_opens_whole(key, name):
    kind, *path = key
    stored = json.loads(f'{{"version": 1, {KEYS[key]}}}')
    store = {"/".join([name, *map(str, path)]): stored | {"added": 1}}
    opened = book.Book(store).get(KINDS[kind], *path).to_stored(brief=True)
    stored.pop("stuck_since", None)  # Each notice now counts for itself how long it has been tried.
    assert opened | {"version": 1} == json.loads(with_todays_names(json.dumps(stored)))


SLOTS = f'{{"2027-03-02": [{{"number": 2, "due": {T}, "owed": false, "listed": false, "first_due": {T}}}]}}'
RECEIPT = (
    f'{{"to": "a@example.com", "at": {T}, "name": "A", "part": "East", "file": "a.csv", "sha256": "ab"}}'
)
ORIGIN = f'{{"catalog": "x", "copied_from": "2027-03-01", "moved_at": {T}}}'
SECOND = {
    "head": ("Checkpoint", f'"version": 2, "began": {T}, "pruned_before": "2027-02-28", "is_erasing": true'),
    "rows/3": (
        "RowPage",
        f""""version": 2, "rows": {{"a": {{"row": {ROW[:-1]}, "cells": "1f", "is_bad": true}}, "since": {T},
        "edit": {{"row": {ROW}, "standing": "good", "seen_at": {T}, "slots": {SLOTS}}}, "slots": {SLOTS},
        "edited_at": {T}, "arrived_at": {T}, "awaits_move": true, "came_from": "x", "moved_to": "y"}}}}""",
    ),
    "moves": (
        "Transfers",
        f'"version": 1, "origins": {{"a": [{ORIGIN}]}}',
    ),
    "day/2027-03-02": (
        "DayRecord",
        f""""version": 2, "deliveries": {{"a/2": {{"code": "a", "name": "A", "due": {T}, "reopened_at": {T},
        "slow_since": {T}, "usual_seconds": 5.0, "hung": true, "outcome": "incomplete", "reason": "by_hand",
        "missing": ["dw"], "run": ["d", "r"], "ended_at": {T}, "sent_at": {T}}}}},
        "incidents": {{"dw": {{"since": {T}, "state": "released", "wait_ended_at": {T},
        "began_as": "old"}}}}, "undelivered": [{{"to": "b@example.com", "subject": "S", "problem": "451",
        "about": [], "final": false, "since": {T}}}]""",
    ),
    "summary/2027-03-02": (
        "DaySummary",
        f""""version": 1, "reports": {{"a": {{"code": "A", "name": "A", "on_time": 1, "late": 2,
        "incomplete": 3, "not_sent": 4, "under_way": 5, "late_minutes": 6, "blamed": {{"dw": 2}},
        "first_sent": "a/1"}}}},
        "incidents": {{"dw": {{"since": {T}}}}}, "seen": ["dw"], "unsent": ["a/2"], "is_settled": false""",
    ),
    "changed": ("ChangeMark", f'"version": 1, "at": {T}'),
    "told/2027-03-02/0": (
        "SentNoticePage",
        f'"version": 1, "entries": [{{"to": "a@example.com", "at": {T}, "id": "<1@x>", "catalog": "x"}}]',
    ),
    "sent/2027-03-02/a/1/2": (
        "Revision",
        f""""version": 2, "dag_id": "d", "run_id": "r", "due": {T}, "sent_at": {T}, "had_data": true,
        "why": "cleared", "answers": {{"dw": {{"ready": true, "value": "5", "at": {T}}}}},
        "receipts": [{RECEIPT}], "whole": false, "clears": 1, "copies": 2""",
    ),
    "receipts/2027-03-02/a/1/2/0": ("ReceiptPage", f'"version": 1, "receipts": [{RECEIPT}]'),
    "watched/d": (
        "WatchedRuns",
        f'"version": 1, "looked_at": {T}, "count": 3, "runs": {{"r": {T}}}, "checksums": {{"7": 9}}',
    ),
    "matters": (
        "AdminAlerts",
        f""""version": 1, "matters": {{"list": {{"kind": "list", "text": "T", "since": {T},
        "told": ["a@example.com"], "closed": true}}}}""",
    ),
}


@pytest.mark.parametrize("key", SECOND)
def test_each_key_of_version_2_opens_whole(key):
    kind, text = SECOND[key]
    stored = json.loads(with_todays_names(f"{{{text}}}"))
    opened = book.Book({key: stored}).get(KINDS[kind], *key.split("/")[1:])
    assert repr(opened.to_stored(brief=True)).count("<") == repr(stored).count("<")  # No enum is left in it.
    assert opened.to_stored(brief=True) == stored


def test_a_value_in_parts_opens_whole():
    text = f'{{"version": 1, "at": {T}}}'
    index = {"bank": "b", "parts": 2, "digest": hashlib.sha256(text.encode()).hexdigest()[:16]}
    store = {
        "changed": {"in_parts": index},
        "changed~b0": {"text": text[:9]},
        "changed~b1": {"text": text[9:]},
    }
    assert book.Book(store).get(catalog_records.ChangeMark).at.hour == 9


def test_a_compressed_value_opens_whole():
    store = {"changed": {"zipped": "eJyrVipLLSrOzM9TslIw1FFQSiwBMpSMDIzMdQ2MdQ2MQgwsrQwMgEgbTCrVAgBFhAvR"}}
    assert book.Book(store).get(catalog_records.ChangeMark).at.isoformat() == "2027-03-02T09:00:00+00:00"


def test_a_book_of_a_later_release_is_not_begun_anew():
    with pytest.raises(ValueError, match="Install the newest"):
        book.Book({"head": {"version": 99}}).get(catalog_records.Checkpoint)


def test_a_row_stays_on_its_page():
    assert [book.row_page_number(code) for code in ("a", "0042")] == [3, 10]
    assert book.storage_key(day_records.DayRecord, date(2027, 3, 2)) == "day/2027-03-02"


@pytest.mark.parametrize(("name", "more"), [("DeskTrigger", {}), ("ReadingTrigger", {"digest": "ab"})])
def test_the_watchers_open_whole(name, more):
    module, arguments = "airflow_delayjobs.triggers.desk", {"catalog": "shop", "version": 1, **more}
    trigger = getattr(import_module(module), name)(**arguments, added=1)
    assert trigger.serialize() == (f"{module}.{name}", arguments)
