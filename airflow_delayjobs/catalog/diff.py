"""How two versions of a DAG file's lists differ, in plain words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from airflow_delayjobs.catalog.preview import RowPreview
from airflow_delayjobs.report_list.validation import code_key

_PHRASES = {
    "name": "is called",
    "source": "waits for",
    "needs": "needs",
    "by": "is promised by",
    "dag_id": "is made by the DAG",
    "burst": "is split by",
    "save_to": "is saved to",
}
_SAID_OF_A_NEW_ROW = ("needs", "burst", "save_to")


def diff_rows(old: Sequence[RowPreview], new: Sequence[RowPreview]) -> list[tuple[RowPreview, str]]:
    """Each row that differs, as it now is, and how. Those that are gone come last."""
    before, after = _by_code(old), _by_code(new)
    # The two files may have different names, from which a lone catalog takes its own.
    catalogs = {row.catalog for row in old} & {row.catalog for row in new}
    found = []
    for key, row in after.items():
        was = before.get(key)
        phrases = list(_of_new_row(row) if was is None else _of_kept_row(was, row))
        if was and was.catalog != row.catalog and catalogs & {was.catalog, row.catalog}:
            phrases.append(f"moves from the catalog {was.catalog} to {row.catalog}")
        if phrases:
            found.append((row, "; ".join(phrases)))
    for key, row in before.items():
        if key not in after:
            phrases = ["removed", *_of_readers(_readers(row), {})]
            found.append((replace(row, next=[], readers={}, problem=""), "; ".join(phrases)))
    return found


def _by_code(rows: Sequence[RowPreview]) -> dict[tuple[str, int], RowPreview]:
    """Two catalogs may have one code, and so may a bad row and a good one."""
    seen: Counter[str] = Counter()
    found = {}
    for row in rows:
        key = code_key(row.code)
        seen[key] += 1
        found[key, seen[key]] = row
    return found


def _readers(row: RowPreview) -> dict[str, list[str]]:
    return row.readers if row.runs else {}


def _state(row: RowPreview) -> str:
    return "a bad row" if row.problem else row.schedule.lower()


def _of_new_row(row: RowPreview) -> Iterator[str]:
    yield "new" if row.runs else f"new, but {_state(row)}"
    for column in _SAID_OF_A_NEW_ROW:
        yield from _of_detail(column, "", row.details.get(column, ""))
    yield from _of_readers({}, _readers(row))


def _of_kept_row(was: RowPreview, row: RowPreview) -> Iterator[str]:
    if was.runs and row.runs:
        if was.schedule != row.schedule:
            yield f"moves from {was.schedule} to {row.schedule}"
        elif was.timetable != row.timetable:
            yield "the dates of its holidays or calendar change"
        for column in {**row.details, **was.details}:
            yield from _of_detail(column, was.details.get(column, ""), row.details.get(column, ""))
    elif row.runs:
        yield f"runs again, and was {_state(was)}"
    elif was.runs:
        yield f"stops: {_state(row)}"
    elif _state(was) != _state(row):
        yield f"{_state(row)}, and was {_state(was)}"
    yield from _of_readers(_readers(was), _readers(row))


def _of_detail(column: str, old: str, new: str) -> Iterator[str]:
    phrase = _PHRASES.get(column, f"has {column}")
    if old and new and old != new:
        yield f"{phrase} {new} in place of {old}"
    elif new and not old:
        yield f"{phrase} {new}"
    elif old and not new:
        yield f"is no longer {phrase[3:]} {old}" if phrase.startswith("is ") else f"no longer {phrase} {old}"


def _of_readers(old: dict[str, list[str]], new: dict[str, list[str]]) -> Iterator[str]:
    for reader, values in new.items():
        if reader not in old:
            yield f"{reader} gains {_share(values) if values else 'it'}"
        elif _share(values) != _share(old[reader]):
            yield f"{reader} gets {_share(values)} in place of {_share(old[reader])}"
    for reader, values in old.items():
        if reader not in new:
            yield f"{reader} loses {_share(values) if values else 'it'}"


def _share(values: list[str]) -> str:
    return "all rows" if not values or "*" in values else f"the rows of {', '.join(values)}"
