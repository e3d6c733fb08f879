"""After a rollback, what a later release stored still opens: fields that are unknown here are ignored."""

import base64
import json
import zlib
from pkgutil import resolve_name

import pytest

from airflow_delayjobs.catalog.list_loader import SavedList
from airflow_delayjobs.common.storage.chunked import ChunkedStore
from tests.stored.literals import label_only, load

LATER = {"added_later": 1}


def cases(topic):
    return pytest.mark.parametrize(("label", "literal"), load(topic), ids=label_only)


@cases("triggers")
def test_a_trigger_ignores_an_unknown_argument(label, literal):
    trigger = resolve_name(label)
    assert trigger(**literal, **LATER).serialize() == trigger(**literal).serialize()


@pytest.mark.parametrize(
    ("label", "literal"), [case for case in load("triggers") if "spec" in case[1]], ids=label_only
)
def test_a_sensors_check_ignores_an_unknown_argument(label, literal):
    arguments = literal["spec"]["question"]
    with resolve_name(label).check_class.shared(**arguments, **LATER) as question:
        assert question.new_probe(None).login == arguments["conn_id"]


@cases("timetables")
def test_a_timetable_ignores_an_unknown_field(label, literal):
    later = literal | LATER
    if "holidays" in literal:
        later["holidays"] = literal["holidays"] | LATER
    assert resolve_name(label).deserialize(later).serialize() == literal


@cases("saved_list")
def test_a_saved_list_ignores_unknown_fields(label, literal):
    rows = [
        row | LATER | ({"report": row["report"] | LATER} if "report" in row else {})
        for row in literal["rows"]
    ]
    packed = base64.b64encode(zlib.compress(json.dumps(rows).encode())).decode()
    later = literal["stored"] | LATER | {"packed": packed}
    assert SavedList.from_stored(later).rows() == SavedList.from_stored(literal["stored"]).rows()


@pytest.mark.parametrize(
    ("label", "literal"),
    [case for case in load("large_values") if "in_parts" in case[1]["store"]["key"]],
    ids=label_only,
)
def test_a_chunked_value_ignores_an_unknown_field_in_its_index(label, literal):
    index = literal["store"]["key"]["in_parts"] | LATER
    assert ChunkedStore(literal["store"] | {"key": {"in_parts": index}}).get("key") == literal["value"]
