"""Which files a path takes: markers, braces and unfinished uploads."""

import os
import time

import pytest

from airflow_delayjobs import FileReadySensor

OLD, EMPTY, GROWING = ("data", 600), ("", 600), ("data", 0)
UNFINISHED, HELD = "an unfinished upload", "a file that may still be growing"


@pytest.mark.parametrize(
    ("pattern", "files", "found"),
    [
        ("rates_0301*", {"rates_0301.csv.filepart": OLD}, UNFINISHED),
        ("*", dict.fromkeys(["a.part", "b.TMP", "c.crdownload", "d._COPYING_", "~$e.xlsx"], OLD), UNFINISHED),
        ("day/**", {"day/_temporary/0/part-0.csv": OLD}, UNFINISHED),
        ("day/*/*/*.csv", {"day/_temporary/0/part-0.csv": OLD}, UNFINISHED),
        ("rates*", {"rates.csv": OLD, "rates.csv.filepart": OLD}, "rates.csv"),
        ("*.csv", {"a.csv": OLD, "b.csv.filepart": OLD}, f"{UNFINISHED}, b.csv.filepart"),
        ("*.csv", {"a.csv": OLD, "a.csv.filepart": GROWING}, HELD),
        ("day/**", {"day/a.csv": OLD, "day/_temporary/b": GROWING}, f"{UNFINISHED}, day/_temporary/b"),
        ("*.csv", {"a.csv": OLD, "b.txt.filepart": GROWING}, "a.csv"),
        ("*.part", {"a.part": OLD}, "a.part"),
        ("a.tmp", {"a.tmp": OLD}, "a.tmp"),
        ("*", {"counterpart.csv": OLD}, "counterpart.csv"),
        ("day/_SUCCESS", {"day/_SUCCESS": EMPTY}, "day/_SUCCESS"),
        ("**/_SUCCESS", {"day/_temporary/0/_SUCCESS": EMPTY}, UNFINISHED),
        ("*.done", {"a.done": EMPTY}, "a.done"),
        ("*.OK", {"a.OK": EMPTY}, "a.OK"),
        ("a.done.*", {"a.done.20270301": EMPTY}, "a.done.20270301"),
        ("ready.txt", {"ready.txt": EMPTY}, "ready.txt"),
        ("*.{done,ok}", {"a.ok": EMPTY}, "a.ok"),
        ("day/*", {"day/_SUCCESS": EMPTY, "day/part-0": EMPTY}, "an empty file"),
        ("orders_complete*", {"orders_complete.csv": EMPTY}, "an empty file"),
        ("orders_complete.txt", {"orders_complete.txt": EMPTY}, "an empty file"),
        ("*.{csv,txt}", {"a.txt": OLD, "b.xml": OLD}, "a.txt"),
        ("*.{csv,txt}", {"a.txt": OLD, "b.csv": GROWING}, HELD),
        ("{east,west}/a_{01..03}.csv", {"west/a_02.csv": OLD}, "west/a_02.csv"),
        ("{4f2a}.csv", {"{4f2a}.csv": OLD}, "{4f2a}.csv"),
    ],
)
def test_what_a_path_takes(tmp_path, pattern, files, found):
    for name, (text, age) in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, (time.time() - age,) * 2)
    answer = FileReadySensor(task_id="wait", path=f"{tmp_path}/{pattern}", after=None).check({}, 10)
    assert answer.ready == (found in files)
    assert answer.value.replace(f"{tmp_path}/", "") == found


def test_too_many_alternatives_are_refused():
    with pytest.raises(ValueError, match="over 1000 names"):
        FileReadySensor(task_id="wait", path="/in/{1..999999999}.csv")
