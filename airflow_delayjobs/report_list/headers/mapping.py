"""Match a list's headings to columns, and reject a filled column that is not understood.

An ignored column can send a report to the wrong people, on the wrong day or without its input. So a filled
column must be one of ours, be mapped in ``columns=``, or be plainly descriptive.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from airflow_delayjobs.report_list.columns.table import COLUMNS
from airflow_delayjobs.report_list.headers.frequency import WEEKDAYS, match_weekdays
from airflow_delayjobs.report_list.headers.suggestions import (
    UNDECIDED,
    explain_unknown_headings,
    find_named_column,
    split_words,
)
from airflow_delayjobs.report_list.report import MAIL_FIELDS

EXTRA = "extra"
"""In ``columns=``, a column that the catalog only copies to ``report.extra``."""
REQUIRED = ("code", "name", "source", "at")
FOR_OPERATORS = ("query", "format")
"""The columns that are no field of ``Report``: ``mail_query`` reads them from ``report.extra``."""
DESCRIPTIVE = (
    "note",
    "remark",
    "comment",
    "description",
    "owner",
    "department",
    "team",
    "category",
    "cost centre",
    "cost center",
    "business unit",
)
"""The headings that need no mapping. Each counts only as a whole heading, in the singular or the plural."""

_NOT_IN_EXTRA = (*REQUIRED, "days", "on_holiday", "delivery", "recipients", "active")
"""Stored row digests cover ``report.extra``, so this must not change."""
_COMMON_ELSEWHERE = ("start", "end", "months", "format")
"""These do not mark a sheet as a report list: a sheet of holidays has them too."""
_REPEATABLE = ("recipients", "active", "inactive", "frequency")
_REPLACES = {"dag_id": "source", "needs": "source", "cron": "at"}
"""A list with one of these columns can do without a required one."""
_SPELLINGS = {"sources": "source", "recipient": "recipients", "onholiday": "on_holiday", "weekdays": "days"}
_DAY_HEADING = re.compile(r"[mtwrfs]|(?:mo|tu|we|th|fr|sa|su)(?:[a-z]{0,2}\.?|[a-z]+day)")
_RUN_TOGETHER = {name.replace("_", ""): name for name in COLUMNS}


class Heading(NamedTuple):
    """One column of a file.

    :param column: A key of ``COLUMNS``, one of ``WEEKDAYS``, or ``EXTRA``.
    :param extra_keys: The keys under which ``report.extra`` holds its cells.
    """

    text: str
    column: str
    extra_keys: tuple[str, ...]


def normalize_heading(heading: str) -> str:
    key = re.sub(r"[\s_-]+", "_", heading.strip().lower())
    return _SPELLINGS.get(key, key)


def check_columns(columns: Mapping[str, str]) -> None:
    allowed = (*COLUMNS, *WEEKDAYS, EXTRA)
    if not isinstance(columns, Mapping) or not all(isinstance(heading, str) for heading in columns):
        raise ValueError('columns must map headings to what they hold, such as {"Run days": "days"}.')
    for heading, name in columns.items():
        if name not in (*allowed, UNDECIDED):
            raise ValueError(f"columns maps {heading!r} to {name!r}. Use one of {', '.join(allowed)}.")


def normalize_mapping(columns: Mapping[str, str]) -> dict[str, str]:
    """Key ``columns=`` by normalized heading, and drop the placeholders that were pasted from an error."""
    return {normalize_heading(heading): name for heading, name in columns.items() if name != UNDECIDED}


def score_header(cells: Sequence[str], columns: Mapping[str, str]) -> tuple[int, int]:
    """Count the required columns that a row names, and all our columns that it names or suggests."""
    mapped = normalize_mapping(columns)
    named = {mapped.get(key, key) for key in map(normalize_heading, cells)}
    suggested = named.union(map(find_named_column, cells)).intersection(COLUMNS)
    return len(named.intersection(REQUIRED)), len(suggested.difference(_COMMON_ELSEWHERE))


def read_headings(
    texts: Sequence[str], filled: Collection[int], columns: Mapping[str, str], has_own_run: bool
) -> list[Heading]:
    """Decide what each column holds. Raise a ValueError that names every invalid heading.

    :param filled: The indexes of the columns that have a filled cell.
    :param has_own_run: The catalog's ``run`` makes the reports, so nothing of ours acts on ``MAIL_FIELDS``.
    """
    keys = [normalize_heading(text) for text in texts]
    mapped = normalize_mapping(columns)
    names = match_columns(keys, mapped)
    _check_duplicates(keys, names)
    for heading in columns:
        key = normalize_heading(heading)
        if mapped.get(key, EXTRA) != EXTRA and key not in keys:
            raise ValueError(f"columns= names the heading {heading!r}, which is not there. Correct either.")

    problems = []
    present = {*names, *(_REPLACES[name] for name in names if name in _REPLACES)}
    if missing := [name for name in REQUIRED if name not in present]:
        problems.append(f"the list has no column {', '.join(map(repr, missing))}.")
    unknown = []
    for index in sorted(filled):
        text, name = texts[index], names[index]
        if keys[index] in mapped:
            continue
        if not text:
            problems.append(f"column {index + 1} has cells and no heading. Give it one, or delete it.")
        elif name == EXTRA and not _is_descriptive(text):
            unknown.append(text)
        elif name == "task_id" and "dag_id" not in names:
            problems.append(
                f"{text!r} needs a column 'dag_id'. If it is not an Airflow task, map it to 'extra'."
            )
        elif name in MAIL_FIELDS and has_own_run:
            problems.append(
                f"{text!r} has no effect with run=. Use operator=mail_query(...), or, if your run "
                f"function acts on report.{name}, map it to {name!r} in columns=."
            )
    if unknown:
        available = {name for name in COLUMNS if name not in names or name in _REPEATABLE}
        available.difference_update(MAIL_FIELDS if has_own_run else ())
        problems += explain_unknown_headings(unknown, columns, available)
    if problems:
        raise ValueError("\n".join(problems))
    return [
        Heading(text, name, _list_extra_keys(text, name, is_mapped=key in mapped))
        for text, key, name in zip(texts, keys, names, strict=True)
    ]


def _is_descriptive(heading: str) -> bool:
    singular = re.sub(r"ies$", "y", " ".join(split_words(heading))).removesuffix("s")
    return singular in DESCRIPTIVE or heading.lower().endswith(("(note)", "(notes)"))


def match_columns(keys: Sequence[str], mapped: Mapping[str, str]) -> list[str]:
    """Name the column for each normalized heading, with ``EXTRA`` for those that are not ours."""
    names = [mapped.get(key, key if key in COLUMNS else EXTRA) for key in keys]
    for index, key in enumerate(keys):
        name = _RUN_TOGETHER.get(re.sub(r"[_()?*:]", "", key))  # "Time zone", "Day(s)", "Active?"
        if name and key not in mapped and name not in names:
            names[index] = name
    # Weekdays count only where three or more stand side by side: a lone "Sat" may mean "Saturday too".
    is_day = [key not in mapped and bool(_DAY_HEADING.fullmatch(key)) for key in keys]
    for are_days, group in groupby(range(len(keys)), is_day.__getitem__):
        if are_days and len(indexes := list(group)) >= 3:
            for index, day in zip(indexes, match_weekdays([keys[index] for index in indexes]), strict=False):
                names[index] = day
    return names


def _check_duplicates(keys: Sequence[str], names: Sequence[str]) -> None:
    single = [name for name in names if name not in (EXTRA, *_REPEATABLE)]
    headings = [key for key, name in zip(keys, names, strict=True) if key and name not in WEEKDAYS]
    for group in (single, headings):
        if twice := [name for name, count in Counter(group).items() if count > 1]:
            raise ValueError(f"two columns are called {twice[0]!r}. Rename one.")


def _list_extra_keys(text: str, name: str, is_mapped: bool) -> tuple[str, ...]:
    is_kept = text and (name == EXTRA or normalize_heading(text) not in _NOT_IN_EXTRA)
    keys = (text,) if is_kept else ()
    # mail_query finds "Query" by itself, but not "SQL file" or "Query:".
    if name in FOR_OPERATORS and (is_mapped or text.casefold() != name):
        return (*keys, name)
    return keys
