"""What is stored in a user's database: typed records, each kind with a version of its own."""

from __future__ import annotations

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cache
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, PlainValidator, TypeAdapter

IsoDatetime = Annotated[datetime, PlainValidator(datetime.fromisoformat), PlainSerializer(datetime.isoformat)]
IsoDate = Annotated[date, PlainSerializer(date.isoformat)]
AS_TEXT = PlainSerializer(str, when_used="unless-none")
"""For a field that holds an enum: Airflow's stores take only plain values."""


class NewerFormatError(ValueError):
    """A later release wrote the record."""


@dataclass(frozen=True)
class Record:
    """Unknown fields are passed over, so a new field with a default needs no new version.

    Raise a record's version only where an older release would misread it, and give it a ``migrate``.
    """

    version: int = field(default=1, kw_only=True)

    def to_stored(self, *, brief: bool = False) -> dict[str, Any]:
        """The record in plain values. With ``brief``, without the fields that have their defaults."""
        fields = _adapter(type(self)).dump_python(self, warnings=False, exclude_defaults=brief)
        return {"version": self.version, **fields}

    @classmethod
    def from_stored(cls, stored: Any) -> Self:
        """Airflow keeps an XCom that came with a trigger's event as JSON text, and any other as it is."""
        fields = dict(json.loads(stored) if isinstance(stored, str) else stored)
        version = fields.get("version")
        if not isinstance(version, int) or version < 1:
            raise ValueError(f"This {cls.__name__} has no format version.")
        if version > cls.version:
            raise NewerFormatError(
                f"This {cls.__name__} has format version {version}, and this release reads up to "
                f"{cls.version}. Install the newest airflow-provider-delayjobs on every Airflow component."
            )
        if version < cls.version:
            fields = cls.migrate(fields) | {"version": cls.version}
        return _adapter(cls).validate_python(fields)

    @classmethod
    def migrate(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields of an older version, as this one has them."""
        raise NotImplementedError


def rename_fields(fields: dict[str, Any], new_names: dict[str, str]) -> dict[str, Any]:
    """For a migration: the fields with some under new names."""
    return {new_names.get(name, name): value for name, value in fields.items()}


def known_arguments(cls: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the stored arguments that a class does not take, since another release may have written them."""
    names = _parameter_names(cls)
    return {name: value for name, value in stored.items() if name in names}


@cache
def _parameter_names(cls: type) -> frozenset[str]:
    return frozenset(inspect.signature(cls).parameters)


_adapters: dict[type, TypeAdapter[Any]] = {}


def prepare_records() -> None:
    """Build now what reads and writes each kind of record, which is otherwise done at its first use."""
    for record in Record.__subclasses__():
        _adapter(record)


def _adapter(record: type) -> TypeAdapter[Any]:
    if record not in _adapters:
        _adapters[record] = TypeAdapter(record)
    return _adapters[record]
