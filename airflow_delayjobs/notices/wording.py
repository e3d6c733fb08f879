"""What the notices say, for a reader who has never heard of Airflow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from airflow_delayjobs.notices.news import ENDINGS

_STATE = {"delayed": "delayed", "ready": "ready", "incomplete": "incomplete", "not_coming": "not coming"}
_REASONS = {
    "arrived": "The data has arrived, and the report is complete.",
    "went_ahead": "The data had not all arrived when we had to stop waiting, so figures may be missing.",
    "by_hand": "It was released before its data was confirmed, so figures may be missing.",
    "no_data": "The data did not arrive in time, and we have stopped waiting.",
    "unconfirmed": "We could not confirm that the data had arrived, so the report was not produced.",
    "not_made": "The data arrived, but the report could not be produced.",
}


@dataclass(frozen=True)
class Item:
    """One report in a notice. ``reason`` is a key of ``_REASONS``; a delayed report has none."""

    name: str
    kind: str
    reason: str = ""


@dataclass(frozen=True)
class Notice:
    """The facts of one notice. Times are already local text."""

    kind: str
    items: Sequence[Item]
    sources: Sequence[str]
    run_date: date
    due: str
    now: str
    interval: str = ""
    until: str = ""
    goes_anyway: bool = False
    ending_follows: bool = True

    @property
    def day(self) -> str:
        return f"{self.run_date.day} {self.run_date:%B %Y}"

    def variables(self) -> dict[str, Any]:
        """What ``subject`` and ``body`` templates can use."""
        return {
            "kind": self.kind,
            "report": self.items[0].name if len(self.items) == 1 else f"{len(self.items)} reports",
            "reports": [item.name for item in self.items],
            "outcomes": [(item.name, _STATE[item.kind]) for item in self.items],
            "source": _listed(self.sources),
            **{name: getattr(self, name) for name in ("run_date", "day", "due", "now", "interval", "until")},
        }

    def subject(self) -> str:
        return f"{self._headline()} ({self.day})"

    def body(self) -> str:
        paragraphs = self._delayed() if self.kind == "delayed" else self._ending()
        return "\n\n".join([f"{self._headline()}.", *paragraphs]) + "\n"

    def _headline(self) -> str:
        state, total = _STATE[self.kind], len(self.items)
        if total == 1:
            return f"{self.items[0].name} is {state}"
        count = Counter(item.kind for item in self.items)[self.kind]
        if count == total:
            return f"{total} reports are {state}"
        return f"{count} of {total} reports {'is' if count == 1 else 'are'} {state}"

    def _delayed(self) -> list[str]:
        one = len(self.items) == 1
        it, was, needs = ("it", "was", "needs") if one else ("they", "were", "need")
        named = f" ({_listed(self.sources)})" if self.sources else ""
        every = f" every {self.interval}" if self.interval else ""
        until = f" until {self.until}" if self.until else ""
        plan = f"We will keep checking{every}{until}, and {it} will go out as soon as the data is there."
        if self.goes_anyway:
            plan += f" If the data is still missing then, {it} will go out with what there is."
        return [
            *([] if one else ["\n".join(f"- {item.name}" for item in self.items)]),
            f"{it.capitalize()} {was} due at {self.due} on {self.run_date:%A} {self.day}. "
            f"At {self.now} the data that {it} {needs}{named} had not arrived.",
            plan,
            *(["We will write again if something goes wrong."] * self.ending_follows),
        ]

    def _ending(self) -> list[str]:
        ordered = sorted(self.items, key=lambda item: ENDINGS.index(item.kind))
        if len(ordered) == 1:
            paragraphs = [_REASONS[ordered[0].reason]]
        else:
            paragraphs = [
                "\n".join(f"- {item.name}: {_STATE[item.kind]}{_short(item.reason)}" for item in ordered)
            ]
        it = "It was" if len(ordered) == 1 else "They were"
        return [
            *paragraphs,
            f"{it} due at {self.due} on {self.run_date:%A} {self.day}. It is now {self.now}.",
        ]


def _short(reason: str) -> str:
    return {
        "arrived": "",
        "went_ahead": " (it went out before all the data had arrived)",
        "by_hand": " (it was released before the data was confirmed)",
        "no_data": " (the data did not arrive in time)",
        "unconfirmed": " (we could not confirm that the data had arrived)",
        "not_made": " (it could not be produced)",
    }[reason]


def reason_for(kind: str, has_data: bool, gave_up: bool) -> str:
    if kind == "ready":
        return "arrived"
    if kind == "incomplete":
        return "went_ahead" if gave_up else "by_hand"
    return "not_made" if has_data else "no_data" if gave_up else "unconfirmed"


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


_HELD = "{% for one in reports %}- {{ one }}\n{% endfor %}"
_COUNT = "{{ reports|length }} report{{ 's' if reports|length > 1 }}"
OWNER_SUBJECTS = {
    "delayed": "{{ source }} is delayed, holding " + _COUNT + " ({{ day }})",
    "ready": "{{ source }} is ready ({{ day }})",
    "incomplete": "{{ source }} is incomplete, and no longer holds its reports ({{ day }})",
    "not_coming": "{{ source }} is not coming in time for its reports ({{ day }})",
}
"""Templates for the owner of a catalog's source, who needs to hear about the source, not about a report."""
OWNER_BODIES = {
    "delayed": "{{ source }} is delayed.\n\nAt {{ now }} its data for {{ day }} had not arrived. "
    "We will keep checking every {{ interval }} until {{ until }}.\n\n"
    "It holds " + _COUNT + " due at {{ due }}:\n\n" + _HELD,
    "ready": "{{ source }} is ready.\n\nIts data for {{ day }} has arrived. "
    "It no longer holds the " + _COUNT + " due at {{ due }}. It is now {{ now }}.",
    "incomplete": "{{ source }} is incomplete.\n\nIts data for {{ day }} was not confirmed, and the wait is "
    "over. Released without it, at {{ now }}:\n\n" + _HELD,
    "not_coming": "{{ source }} is not coming in time.\n\nIts data for {{ day }} was not confirmed, and at "
    "{{ now }} we have stopped waiting. Not sent:\n\n" + _HELD,
}
