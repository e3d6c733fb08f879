"""Large values in a store that takes 64 KB a key."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs.common.storage.chunked import ChunkedStore
from dev.simulation.world import Store


def noise(seed, size=80_000):
    """A value that compression cannot bring into one key."""
    return {"text": random.Random(seed).randbytes(size).hex()}


OLD, NEW = noise("old"), noise("new")
VALUES = st.one_of(
    st.builds(lambda sign, count: {"text": sign * count}, st.sampled_from('a"\\é😀'), st.integers(0, 90_000)),
    st.builds(noise, st.just(0), st.integers(0, 90_000)),
)


@given(st.lists(VALUES, min_size=1, max_size=4))
def test_any_value_comes_back_and_leaves_nothing_behind(values):
    store = Store()
    for value in values:
        parts = ChunkedStore(store)
        parts.get("k")
        parts.set("k", value)
        assert ChunkedStore(store).get("k") == value
    ChunkedStore(store).delete("k")
    assert store.largest <= 65_535 and store == {}


class Dying(Store):
    writes = None

    def set(self, key, value):
        if self.writes == 0:
            raise SystemExit
        self.writes = self.writes and self.writes - 1
        super().set(key, value)


@pytest.mark.parametrize("writes", range(1, 5))
def test_a_crash_in_mid_write_leaves_the_old_value(writes):
    store = Dying()
    ChunkedStore(store).set("k", OLD)
    store.writes = writes
    with pytest.raises(SystemExit):
        ChunkedStore(store).set("k", NEW)
    assert ChunkedStore(store).get("k") == OLD
    ChunkedStore(store).delete("k")
    assert store == {}


def test_a_reader_that_a_writer_overtakes_reads_again():
    store = Store()
    ChunkedStore(store).set("k", OLD)
    get = store.get

    def overtaken(key):
        if key != "k":
            store.get = get
            ChunkedStore(store).set("k", NEW)
        return get(key)

    store.get = overtaken
    assert ChunkedStore(store).get("k") == NEW


def test_a_missing_part_is_an_error():
    store = Store()
    ChunkedStore(store).set("k", OLD)
    store.delete(max(store))
    with pytest.raises(ValueError, match="parts are missing"):
        ChunkedStore(store).get("k")


def test_a_large_value_that_repeats_itself_takes_one_key():
    store, rows = Store(), [{"code": f"report{number}", "at": "09:00"} for number in range(5000)]
    ChunkedStore(store).set("k", rows)
    assert (list(store), ChunkedStore(store).get("k")) == (["k"], rows)


def test_a_compressed_value_that_is_damaged_is_an_error():
    with pytest.raises(ValueError, match="cannot be unpacked"):
        ChunkedStore({"k": {"zipped": "AAAA"}}).get("k")
