"""A workbook's size is known while it is written."""

import hashlib

import pytest

from airflow_delayjobs.messaging.attachments.formats import (
    MEGABYTE,
    QueryResult,
    TooLargeError,
    write_results,
)


def sheets(count, rows):
    def row(sheet, number):
        return [number, hashlib.sha512(f"{sheet} {number}".encode()).hexdigest(), "the same in each row"]

    return [
        QueryResult(f"s{n}", ["n", "hash", "same"], map(row, [n] * rows, range(rows))) for n in range(count)
    ]


def write(path, results, max_mb):
    write_results(path / "r", "r.xlsx", results, max_rows=10**6, max_mb=max_mb)
    return (path / "r").stat().st_size


@pytest.mark.parametrize(("count", "rows"), [(1, 100_000), (20, 1000)])
def test_an_oversized_workbook_is_refused_soon_after_the_limit(tmp_path, count, rows):
    results = sheets(count, rows)
    with pytest.raises(TooLargeError, match=r"max_attachment_mb=0\.3"):
        write(tmp_path, results, 0.3)
    assert sum(result.count for result in results) < 6000
    assert list(tmp_path.iterdir()) == []


def test_a_workbook_that_just_fits_is_written(tmp_path):
    size = write(tmp_path, sheets(2, 5000), 18)
    assert write(tmp_path, sheets(2, 5000), (size + 50) / MEGABYTE) == pytest.approx(size, abs=50)
