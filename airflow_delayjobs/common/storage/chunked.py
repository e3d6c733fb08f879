"""Store values of any size in a store that allows 64 KB per key.

A large value is compressed first, because each extra key costs a call. If it is still too large, it is split
into parts, and its own key holds an index of them. There are two banks of parts. A write fills the unused
bank and then switches the index, so a crash leaves either the old value or the new one.
"""

from __future__ import annotations

import base64
import hashlib
import json
import zlib
from typing import Any, NamedTuple, Protocol

from airflow_delayjobs.common.storage.record import known_arguments

_MAX_VALUE_LENGTH = 60_000
_PART_LENGTH = _MAX_VALUE_LENGTH // 2
"""In characters. A part is JSON within JSON, where a character may take two."""
_OTHER_BANK = {"a": "b", "b": "a"}


class KeyValueStore(Protocol):
    def get(self, key: str, /) -> Any: ...
    def set(self, key: str, value: Any, /) -> None: ...
    def delete(self, key: str, /) -> None: ...


class _Index(NamedTuple):
    bank: str
    parts: int
    digest: str


class ChunkedStore:
    """A store wrapper that splits large values. Only one process at a time may write a large value."""

    def __init__(self, store: KeyValueStore) -> None:
        self._store = store
        self._indexes: dict[str, _Index | None] = {}

    def get(self, key: str, /) -> Any:
        """Return a value, or raise ValueError if its parts are corrupt."""
        return _decompress(self._read_joined(key))

    def _read_joined(self, key: str) -> Any:
        tried = None
        while True:
            value = self._read(key)
            index = self._indexes[key]
            if index is None:
                return value
            if index == tried:
                raise ValueError("Some of its parts are missing or changed.")
            parts = [self._store.get(_part_key(key, index.bank, number)) for number in range(index.parts)]
            text = "".join(part["text"] for part in parts if part)
            if _digest(text) == index.digest:
                return json.loads(text)
            tried = index  # A writer may have switched banks meanwhile.

    def set(self, key: str, value: Any, /) -> None:
        value = _compress_if_large(value)
        text = json.dumps(value)
        if len(text) <= _MAX_VALUE_LENGTH:
            self._store.set(key, value)
            self._drop_parts(key)
            return
        self._read(key)
        old_index = self._indexes[key]
        bank = _OTHER_BANK[old_index.bank] if old_index else "a"
        parts = [text[start : start + _PART_LENGTH] for start in range(0, len(text), _PART_LENGTH)]
        for number, part in enumerate(parts):
            self._store.set(_part_key(key, bank, number), {"text": part})
        index = _Index(bank, len(parts), _digest(text))
        self._store.set(key, {"in_parts": index._asdict()})
        self._indexes[key] = index
        if old_index:
            self._empty_bank(key, old_index.bank, old_index.parts)

    def delete(self, key: str, /) -> None:
        if key not in self._indexes:
            self._read(key)
        self._store.delete(key)
        self._drop_parts(key)

    def _read(self, key: str) -> Any:
        value = self._store.get(key)
        is_index = isinstance(value, dict) and "in_parts" in value
        self._indexes[key] = _Index(**known_arguments(_Index, value["in_parts"])) if is_index else None
        return value

    def _drop_parts(self, key: str) -> None:
        if index := self._indexes.pop(key, None):
            self._empty_bank(key, index.bank, index.parts)
            self._empty_bank(key, _OTHER_BANK[index.bank], 0)

    def _empty_bank(self, key: str, bank: str, count: int) -> None:
        """Delete a bank's parts, including any beyond ``count`` that a crashed write left."""
        while self._store.get(_part_key(key, bank, count)):
            count += 1
        for number in reversed(range(count)):
            self._store.delete(_part_key(key, bank, number))


def chunk_keys(key: str, stored_text: str) -> list[str]:
    """Return the keys of a value's parts, given its stored JSON. Most values have none."""
    if not stored_text.startswith('{"in_parts"'):
        return []
    index = json.loads(stored_text)["in_parts"]
    return [_part_key(key, index["bank"], number) for number in range(index["parts"])]


def _compress_if_large(value: Any) -> Any:
    text = json.dumps(value)
    if len(text) <= _MAX_VALUE_LENGTH:
        return value
    return {"zipped": base64.b64encode(zlib.compress(text.encode())).decode()}


def _decompress(value: Any) -> Any:
    if not (isinstance(value, dict) and "zipped" in value):
        return value
    try:
        return json.loads(zlib.decompress(base64.b64decode(value["zipped"])))
    except zlib.error as error:
        raise ValueError(f"It cannot be unpacked: {error}") from None


def _part_key(key: str, bank: str, number: int) -> str:
    return f"{key}~{bank}{number}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
