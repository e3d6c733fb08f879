"""Make a store's keys fit MySQL, where Airflow's key column has no four-byte characters such as emoji."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable
from typing import Any

from airflow_delayjobs.common.storage.chunked import KeyValueStore

_WIDE_SEGMENT = re.compile("[^/]*[\U00010000-\U0010ffff][^/]*")


def portable_key(key: str) -> str:
    """Replace each path segment that has a four-byte character with its hash."""
    if key.isascii():
        return key
    return _WIDE_SEGMENT.sub(lambda match: f"~{hashlib.sha256(match[0].encode()).hexdigest()[:32]}", key)


class PortableKeyStore:
    """A store wrapper that writes portable keys, and also finds the plain keys that 0.3.0 wrote."""

    def __init__(self, store: KeyValueStore) -> None:
        self._store = store
        self._rejects_plain_keys = False

    def get(self, key: str, /) -> Any:
        value = self._store.get(portable_key(key))
        return self._call_with_plain_key(self._store.get, key) if value is None else value

    def set(self, key: str, value: Any, /) -> None:
        self._store.set(portable_key(key), value)

    def delete(self, key: str, /) -> None:
        self._call_with_plain_key(self._store.delete, key)
        self._store.delete(portable_key(key))

    def _call_with_plain_key(self, method: Callable[[str], Any], key: str) -> Any:
        if self._rejects_plain_keys or portable_key(key) == key:
            return None
        try:
            return method(key)
        except Exception:
            # A task gets the same error for a rejected key as for an outage. In an outage this fails too.
            self._store.get(portable_key(key))
            self._rejects_plain_keys = True
            return None
