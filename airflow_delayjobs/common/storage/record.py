"""Typed, versioned records that are stored in the user's Airflow database."""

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
    """The record was written by a later release."""


@dataclass(frozen=True)
class Record:
    """Base class of stored records.

    Unknown fields are ignored, so a new field with a default needs no new version. Increase the version, and
    implement ``migrate``, only if an older release would misread the record.
    """

    version: int = field(default=1, kw_only=True)

    def to_stored(self, *, brief: bool = False) -> dict[str, Any]:
        """Convert to plain values. With ``brief``, omit the fields that have their default."""
        fields = _adapter(type(self)).dump_python(self, warnings=False, exclude_defaults=brief)
        return {"version": self.version, **fields}

    @classmethod
    def from_stored(cls, stored: Any) -> Self:
        """Load a record from a dict, or from JSON text, which is how a trigger event's XCom is stored."""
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
        """Convert the fields of an older version to the current version."""
        raise NotImplementedError


def rename_fields(fields: dict[str, Any], new_names: dict[str, str]) -> dict[str, Any]:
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
    """Build every record type's pydantic adapter now, instead of on first use."""
    for record in Record.__subclasses__():
        _adapter(record)


def _adapter(record: type) -> TypeAdapter[Any]:
    if record not in _adapters:
        _adapters[record] = TypeAdapter(record)
    return _adapters[record]
