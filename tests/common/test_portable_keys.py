"""Keys with four-byte characters, in a store that takes them and in one that does not."""

import pytest

from airflow_delayjobs.common.storage.portable_keys import PortableKeyStore


class Store(dict):
    set = dict.__setitem__

    def delete(self, key):
        self.pop(key, None)


def test_a_plain_key_is_read_replaced_and_deleted():
    inner = Store({"sent/📈/1": "old", "sent/é/1": "narrow"})
    store = PortableKeyStore(inner)
    assert [store.get(f"sent/{code}/1") for code in "📈📉é"] == ["old", None, "narrow"]
    store.set("sent/📈/1", "new")
    assert [store.get(f"sent/{code}/1") for code in "📈📉"] == ["new", None]
    store.delete("sent/📈/1")
    assert inner == {"sent/é/1": "narrow"}


def test_an_outage_is_not_mistaken_for_a_rejected_key():
    class Failing(Store):
        def get(self, key):
            if self.pop("up", False):
                return
            raise ConnectionError

    with pytest.raises(ConnectionError):
        PortableKeyStore(Failing(up=True)).get("sent/📈/1")
