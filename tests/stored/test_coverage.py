"""Every stored field, enum value and trigger argument is in some literal."""

import dataclasses
import inspect
import pkgutil
from enum import Enum
from importlib import import_module
from typing import Literal, get_args, get_origin, get_type_hints

import pytest
from airflow.triggers.base import BaseTrigger

import airflow_delayjobs
from airflow_delayjobs import Report
from airflow_delayjobs.catalog.list_loader import SavedList
from airflow_delayjobs.common.storage.record import Record
from airflow_delayjobs.scheduling.schedule import Schedule
from tests.stored.literals import NEXT_RELEASE, load
from tests.stored.tables import ENUMS, NAMES, RECORDS

REQUIRED = object()


def add_to(topic):
    return f"Add an example to tests/stored/{NEXT_RELEASE}/{topic}.json, or to a new {topic}_<feature>.json."


def subclasses(base):
    """Return the package's own subclasses, at any depth."""
    found = set(base.__subclasses__())
    found = found.union(*map(subclasses, found))
    return {one for one in found if one.__module__.startswith("airflow_delayjobs.")}


def defaults_of(cls):
    """Return the default of each field of a dataclass or named tuple. Other types have no fields."""
    if not dataclasses.is_dataclass(cls):
        return {name: cls._field_defaults.get(name, REQUIRED) for name in getattr(cls, "_fields", ())}
    return {
        field.name: field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        for field in dataclasses.fields(cls)
        if not (field.name == "version" and issubclass(cls, Record))
    }


def values_of(hint):
    """Return the values of an enum or a ``Literal``. Other types have none."""
    if isinstance(hint, type) and issubclass(hint, Enum):
        return {member.value for member in hint}
    return set(get_args(hint)) if get_origin(hint) is Literal else set()


def types_within(hint, parents=()):
    """Yield a type, and recursively those of its fields and arguments. A type may contain itself."""
    if hint in parents:
        return
    yield hint
    if isinstance(hint, type):
        inner = [get_type_hints(hint)[name] for name in defaults_of(hint)]
    else:
        inner = [] if values_of(hint) else get_args(hint)
    for child in inner:
        yield from types_within(child, (*parents, hint))


def filled_fields(value):
    """Yield (class, field) for each field within a value that does not have its default."""
    if defaults := defaults_of(type(value)):
        for name, default in defaults.items():
            if getattr(value, name) != default:
                yield type(value), name
                yield from filled_fields(getattr(value, name))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from filled_fields(item)


@pytest.fixture(scope="module", autouse=True)
def import_every_module():
    for module in pkgutil.walk_packages(airflow_delayjobs.__path__, "airflow_delayjobs."):
        import_module(module.name)


def test_every_record_class_has_a_label():
    missing = subclasses(Record) - set(RECORDS.values())
    assert not missing, f"Add {missing} to RECORDS in tests/stored/tables.py. {add_to('records')}"


@pytest.mark.parametrize("topic", ["records", "saved_list", "timetables"])
def test_every_stored_field_is_in_a_literal(topic):
    roots, open_literal = {
        "records": (subclasses(Record), lambda label, literal: RECORDS[label].from_stored(literal)),
        "saved_list": ([Report], lambda _, literal: SavedList.from_stored(literal["stored"]).rows()),
        "timetables": ([Schedule], lambda _, literal: Schedule.from_json(literal)),
    }[topic]
    classes = {hint for root in roots for hint in types_within(root) if isinstance(hint, type)}
    stored = {(cls, name) for cls in classes for name in defaults_of(cls)}
    covered = set(filled_fields([open_literal(*case) for case in load(topic)]))
    missing = sorted(f"{cls.__name__}.{name}" for cls, name in stored - covered)
    assert not missing, (
        f"No literal gives {', '.join(missing)} a value other than the default. If the field was renamed, "
        f"restore its stored key. If it is new: {add_to(topic)}"
    )


def test_every_stored_enum_has_a_label():
    enums = {hint for record in subclasses(Record) for hint in types_within(record) if values_of(hint)}
    missing = enums - set(ENUMS.values())
    assert not missing, f"Add {missing} to ENUMS in tests/stored/tables.py. {add_to('enums')}"


@pytest.mark.parametrize("label", sorted({*ENUMS, *dict(load("enums"))}))
def test_an_enum_has_exactly_the_values_of_its_literals(label):
    stored = {value for its_label, value in load("enums") if its_label == label}
    values = values_of(ENUMS[label])
    assert not stored - values, f"A release has stored {stored - values}, which must still open."
    assert not values - stored, f"{values - stored} is in no literal of {label!r}. {add_to('enums')}"


def test_every_trigger_argument_is_in_a_literal():
    stored = {
        (f"{trigger.__module__}.{trigger.__name__}", name)
        for trigger in subclasses(BaseTrigger)
        for name, parameter in inspect.signature(trigger).parameters.items()
        if parameter.kind is not parameter.VAR_KEYWORD
    }
    missing = stored - {(path, name) for path, arguments in load("triggers") for name in arguments}
    assert not missing, f"{sorted(missing)} is in no literal. {add_to('triggers')}"


def test_every_stored_name_is_in_a_literal():
    missing = NAMES.keys() - dict(load("names")).keys()
    assert not missing, f"{sorted(missing)} is in no literal. {add_to('names')}"
