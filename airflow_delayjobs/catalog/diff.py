"""Describe the differences between two versions of a DAG file's lists."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from airflow_delayjobs.catalog.preview import RowPreview
from airflow_delayjobs.report_list.columns.codes import code_key

_PHRASES = {
    "name": "is called",
    "source": "waits for",
    "needs": "needs",
    "by": "is promised by",
    "dag_id": "is made by the DAG",
    "burst": "is split by",
    "save_to": "is saved to",
}
_DETAILS_OF_NEW_ROWS = ("needs", "burst", "save_to")


def diff_rows(old: Sequence[RowPreview], new: Sequence[RowPreview]) -> list[tuple[RowPreview, str]]:
    """Return each changed row in its new form, with a description. Removed rows come last."""
    before, after = _index_by_code(old), _index_by_code(new)
    # The two files may have different names, and a catalog's default name comes from its file.
    catalogs = {row.catalog for row in old} & {row.catalog for row in new}
    changes = []
    for key, row in after.items():
        previous = before.get(key)
        phrases = list(_describe_new_row(row) if previous is None else _describe_kept_row(previous, row))
        if previous and previous.catalog != row.catalog and catalogs & {previous.catalog, row.catalog}:
            phrases.append(f"moves from the catalog {previous.catalog} to {row.catalog}")
        if phrases:
            changes.append((row, "; ".join(phrases)))
    for key, row in before.items():
        if key not in after:
            phrases = ["removed", *_describe_readers(_get_active_readers(row), {})]
            changes.append((replace(row, next=[], readers={}, problem=""), "; ".join(phrases)))
    return changes


def _index_by_code(rows: Sequence[RowPreview]) -> dict[tuple[str, int], RowPreview]:
    """Index rows by code and occurrence: two catalogs, or a bad and a good row, may share a code."""
    seen: Counter[str] = Counter()
    indexed = {}
    for row in rows:
        key = code_key(row.code)
        seen[key] += 1
        indexed[key, seen[key]] = row
    return indexed


def _get_active_readers(row: RowPreview) -> dict[str, list[str]]:
    return row.readers if row.runs else {}


def _describe_state(row: RowPreview) -> str:
    return "a bad row" if row.problem else row.schedule.lower()


def _describe_new_row(row: RowPreview) -> Iterator[str]:
    yield "new" if row.runs else f"new, but {_describe_state(row)}"
    for column in _DETAILS_OF_NEW_ROWS:
        yield from _describe_detail(column, "", row.details.get(column, ""))
    yield from _describe_readers({}, _get_active_readers(row))


def _describe_kept_row(previous: RowPreview, row: RowPreview) -> Iterator[str]:
    if previous.runs and row.runs:
        if previous.schedule != row.schedule:
            yield f"moves from {previous.schedule} to {row.schedule}"
        elif previous.timetable != row.timetable:
            yield "the dates of its holidays or calendar change"
        for column in {**row.details, **previous.details}:
            yield from _describe_detail(column, previous.details.get(column, ""), row.details.get(column, ""))
    elif row.runs:
        yield f"runs again, and was {_describe_state(previous)}"
    elif previous.runs:
        yield f"stops: {_describe_state(row)}"
    elif _describe_state(previous) != _describe_state(row):
        yield f"{_describe_state(row)}, and was {_describe_state(previous)}"
    yield from _describe_readers(_get_active_readers(previous), _get_active_readers(row))


def _describe_detail(column: str, old: str, new: str) -> Iterator[str]:
    phrase = _PHRASES.get(column, f"has {column}")
    if old and new and old != new:
        yield f"{phrase} {new} in place of {old}"
    elif new and not old:
        yield f"{phrase} {new}"
    elif old and not new:
        yield f"is no longer {phrase[3:]} {old}" if phrase.startswith("is ") else f"no longer {phrase} {old}"


def _describe_readers(old: dict[str, list[str]], new: dict[str, list[str]]) -> Iterator[str]:
    for reader, values in new.items():
        if reader not in old:
            yield f"{reader} gains {_describe_share(values) if values else 'it'}"
        elif _describe_share(values) != _describe_share(old[reader]):
            yield f"{reader} gets {_describe_share(values)} in place of {_describe_share(old[reader])}"
    for reader, values in old.items():
        if reader not in new:
            yield f"{reader} loses {_describe_share(values) if values else 'it'}"


def _describe_share(values: list[str]) -> str:
    return "all rows" if not values or "*" in values else f"the rows of {', '.join(values)}"
