"""What a release stored opens whole, and is written back the same."""

import base64
import hashlib
import json
import sqlite3
import zlib
from contextlib import closing
from pkgutil import resolve_name

import pytest

from airflow_delayjobs.admin.forecast.exports import write_sqlite
from airflow_delayjobs.catalog.list_loader import SavedList
from airflow_delayjobs.common.storage.chunked import ChunkedStore
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.messaging.transport.sent_log import SentLog
from tests.stored.literals import FOLDER, label_only, load, without_additions
from tests.stored.tables import NAMES, RECORDS

RELEASED = {"0.3.0": "6eb0afd22ec88af2", "0.4.0": "c07369b99c7517f8"}


def cases(topic):
    return pytest.mark.parametrize(("label", "literal"), load(topic), ids=label_only)


def assert_whole(record, literal):
    written = json.loads(json.dumps(record.to_stored()))
    assert written["version"] >= literal["version"]
    assert without_additions(written, literal) | {"version": literal["version"]} == literal


@pytest.mark.parametrize("release", RELEASED)
def test_released_literals_never_change(release):
    contents = [json.loads(path.read_bytes()) for path in sorted((FOLDER / release).glob("*.json"))]
    checksum = hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16]
    assert checksum == RELEASED[release], f"Users' databases hold these. Restore tests/stored/{release}/."


@cases("records")
def test_a_record_opens_and_writes_back_whole(label, literal):
    assert_whole(RECORDS[label].from_stored(literal), literal)


@cases("defaults")
def test_an_omitted_field_keeps_its_default(label, literal):
    """The book omits a field that has its default, so a new default would change what was stored."""
    assert_whole(RECORDS[label].from_stored(literal["stored"]), literal["opens_as"])


@pytest.mark.parametrize(
    ("label", "literal"), [case for case in load("records") if case[0].startswith("book:")], ids=label_only
)
def test_the_book_finds_a_record_under_its_key(label, literal):
    book = Book({f"{label.removeprefix('book:')}/2027-03-02": literal})
    assert_whole(book.get(RECORDS[label], "2027-03-02"), literal)


@cases("book")
def test_the_book_finds_revisions_and_their_receipts(label, literal):
    book = Book(literal["store"])
    assert [receipt.to for receipt in book.all_receipts(literal["day"], literal["delivery"])] == literal["to"]


@cases("sent_log")
def test_the_sent_log_finds_all_its_pages(label, literal):
    assert [sent.to for sent in SentLog(literal["store"]).entries] == literal["to"]


@cases("names")
def test_a_stored_name_stays(label, literal):
    assert NAMES[label] == literal


@cases("triggers")
def test_a_trigger_opens_and_writes_back_whole(label, literal):
    """The label is the class path, which Airflow stores too."""
    path, arguments = resolve_name(label)(**literal).serialize()
    assert (path, without_additions(arguments, literal)) == (label, literal)


@pytest.mark.parametrize(
    ("label", "literal"), [case for case in load("triggers") if "spec" in case[1]], ids=label_only
)
def test_a_deferred_sensors_check_can_still_be_built(label, literal):
    arguments = literal["spec"]["question"]
    with resolve_name(label).check_class.shared(**arguments) as question:
        assert question.new_probe(None).login == arguments["conn_id"]


@cases("timetables")
def test_a_timetable_opens_and_writes_back_whole(label, literal):
    """Nothing may be added here: a schedule's key is a hash of this."""
    timetable = resolve_name(label).deserialize(literal)
    assert f"{type(timetable).__module__}.{type(timetable).__qualname__}" == label
    assert timetable.serialize() == literal


@cases("saved_list")
def test_a_saved_list_opens_and_writes_back_whole(label, literal):
    saved = SavedList.from_stored(literal["stored"])
    written = SavedList.from_rows(saved.rows(), saved.cells_by_place())
    rows = json.loads(zlib.decompress(base64.b64decode(written.to_stored()["packed"])))
    assert without_additions(rows, literal["rows"]) == literal["rows"]


@cases("large_values")
def test_a_compressed_or_chunked_value_opens_whole(label, literal):
    assert ChunkedStore(literal["store"]).get("key") == literal["value"]


@cases("sqlite_export")
def test_the_sqlite_export_keeps_its_schema(label, literal, tmp_path):
    write_sqlite(tmp_path / "runs.db", [], [], literal["report_names"])
    with closing(sqlite3.connect(tmp_path / "runs.db")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (literal["user_version"],)
        for table, columns in literal["tables"].items():
            found = database.execute("SELECT name, type FROM pragma_table_info(?)", [table])
            assert dict(found).items() >= columns.items()
