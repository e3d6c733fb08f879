"""Parse JobScheduler's query names."""

from __future__ import annotations

import re
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from airflow_delayjobs.history.entries import COMPLETED, FAILED, IN_PROGRESS, SUCCEEDED
from airflow_delayjobs.history.times import TimeSpec, require_time_of_day

Kind = Literal[
    "started", "started_after", "ended", "ended_after", "ended_before", "last", "last_today", "due"
]

_CALL = re.compile(r"([^()]*)(?:\(([^()]*)\))?")


def _build_query_table() -> dict[str, tuple[Kind, frozenset[str]]]:
    names: dict[str, tuple[Kind, frozenset[str]]] = {
        "isStartedToday": ("started", COMPLETED | IN_PROGRESS),
        "isDueTodaySuccessful": ("due", SUCCEEDED),
    }
    for outcome, states in (("", COMPLETED), ("Successful", SUCCEEDED), ("WithError", FAILED)):
        names[f"isStartedTodayCompleted{outcome}"] = ("started", states)
        names[f"isCompletedToday{outcome}"] = ("ended", states)
        names[f"isCompleted{outcome}Before"] = ("ended_before", states)
        for verb in ("isStarted", "started"):
            names[f"{verb}{outcome}After"] = (
                "started_after",
                states if states is FAILED else states | IN_PROGRESS,
            )
        for verb in ("isCompleted", "ended", "isEnded"):
            names[f"{verb}{outcome}After"] = ("ended_after", states)
        if outcome:
            names[f"lastCompletedRunEnded{outcome}"] = ("last", states)
            names[f"lastCompletedRunEndedToday{outcome}"] = ("last_today", states)
    return names


def _normalize_name(name: str) -> str:
    return re.sub("(?:with)?successful(?:ly)?", "successful", name.strip().lower())


QUERIES = _build_query_table()
_CANONICAL_NAMES = {_normalize_name(name): name for name in QUERIES}


@dataclass(frozen=True)
class Query:
    """A parsed query: what it compares, which states count, and its time argument."""

    kind: Kind
    states: frozenset[str]
    time: TimeSpec | None

    @classmethod
    def parse(cls, text: str) -> Query:
        call = _CALL.fullmatch(text.strip()) if isinstance(text, str) else None
        if not call:
            raise ValueError(f"query={text!r} must be a name like 'isCompletedSuccessfulAfter(03:00)'.")
        name = _CANONICAL_NAMES.get(_normalize_name(call[1]))
        if name is None:
            nearest = get_close_matches(_normalize_name(call[1])[:100], _CANONICAL_NAMES, n=1, cutoff=0)[0]
            raise ValueError(
                f"query={text!r} is not a known query. Did you mean {_CANONICAL_NAMES[nearest]!r}?"
            )
        kind, states = QUERIES[name]
        argument = (call[2] or "").strip().strip("'\"")
        if argument and not name.endswith(("After", "Before")):
            raise ValueError(
                f"query={text!r}: {name} takes no time. Use a name that ends in After or Before."
            )
        time = TimeSpec.parse(argument, f"query={text!r}") if argument else None
        if time and kind == "ended_before":
            require_time_of_day(time)
        return cls(kind, states, time)
