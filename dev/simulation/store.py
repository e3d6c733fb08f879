"""An asset's state store in the model of Airflow, and a book that reads it cheaply."""

import json
from functools import cache, lru_cache

from airflow_delayjobs.common.storage.portable_keys import portable_key
from airflow_delayjobs.desk.book.book import Book, storage_key

_storage_key = cache(storage_key)


class Store(dict):
    """Holds each value as JSON. ``largest`` is the size of the largest value that it has ever had."""

    largest = 0

    def read_json(self, key):
        return super().get(key)

    def get(self, key):
        return json.loads(self.read_json(key) or "null")

    def set(self, key, value):
        self[key] = json.dumps(value)
        self.largest = max(self.largest, len(self[key]))

    def delete(self, key):
        self.pop(key, None)


class CachingBook(Book):
    """Reads the store whenever a ``Book`` would, but decodes each distinct text only once."""

    def __init__(self, store):
        super().__init__(store)
        self._texts = store

    def get(self, kind, *path):
        key = _storage_key(kind, *path)
        if key not in self._cache:
            self._cache[key] = self._load(kind, key)
        return self._cache[key]

    def _load(self, kind, key):
        text = self._texts.read_json(portable_key(key))
        return text and (_decode(kind, text) or super()._load(kind, key))


@lru_cache(maxsize=500)
def _decode(kind, text):
    """Return None for a value that is damaged or in chunks, which only ``Book`` can handle."""
    return None if '"in_parts"' in text else Book(Store(value=text))._load(kind, "value")
