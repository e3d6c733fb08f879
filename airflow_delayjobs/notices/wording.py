"""What the notices say, for a reader who has never heard of Airflow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from airflow_delayjobs.notices.news import KINDS

_STATE = {
    "delayed": "delayed",
    "ready": "ready",
    "incomplete": "incomplete",
    "not_coming": "not coming",
    "on_course": "no longer at risk",
}
AT_RISK = "at_risk"
"""The reason of a report that is not held yet, but needs a source that is late."""
NOT_STARTED, OVERDUE = "not_started", "overdue"
"""The reasons of a delay that is not known to be the data's fault."""
_REASONS = {
    "arrived": ("The data has arrived, and the report is complete.", ""),
    "started_late": ("It started late, and is now complete.", ""),
    "not_to_all": (
        "The report is complete and has gone out, but it could not be delivered to all of its readers.",
        "it could not be delivered to all of its readers",
    ),
    "went_ahead": (
        "The data had not all arrived when we had to stop waiting, so figures may be missing.",
        "it went out before all the data had arrived",
    ),
    "by_hand": (
        "It was released before its data was confirmed, so figures may be missing.",
        "it was released before the data was confirmed",
    ),
    "in_part": ("Part of it went out. The rest could not be produced.", "only part of it went out"),
    "in_part_without_data": (
        "Only part of it went out, and before its data was confirmed, so figures may be missing there too.",
        "only part of it went out, before the data was confirmed",
    ),
    "no_data": (
        "The data did not arrive in time, and we have stopped waiting.",
        "the data did not arrive in time",
    ),
    "unconfirmed": (
        "We could not confirm that the data had arrived, so the report was not produced.",
        "we could not confirm that the data had arrived",
    ),
    "not_made": ("The data arrived, but the report could not be produced.", "it could not be produced"),
    "undelivered": (
        "The report was produced, but it could not be delivered to your address.",
        "it could not be delivered to your address",
    ),
    "empty": ("The data has arrived, and there was nothing to report.", "there was nothing to report"),
    "empty_without_data": (
        "There was nothing to report, but the data had not been confirmed, so something may be missing.",
        "there was nothing to report, but the data had not been confirmed",
    ),
    "called_off": ("It was called off before it could go out.", "it was called off"),
    "gone_out": ("It is now complete.", ""),
    "failed": ("It could not be produced.", "it could not be produced"),
    "withdrawn": ("It has been taken off the day's list of reports.", "it was taken off the day's list"),
    "paused": ("Its schedule has been paused.", "its schedule has been paused"),
    "never_started": ("It could not be started.", "it could not be started"),
    "bad_row": (
        "Its entry in the list of reports has a mistake. If that is mended today, it will still go out.",
        "its entry in the list of reports has a mistake",
    ),
    "on_course": ("The data that it needs is no longer late.", ""),
}
"""Why a report ended as it did: as a paragraph, and as a remark in a list."""


@dataclass(frozen=True)
class Item:
    """One report in a notice. ``reason`` is a key of ``_REASONS``; for a delay, none, NOT_STARTED,
    OVERDUE    or AT_RISK. It has a ``due`` where that is not the notice's.
    """

    name: str
    kind: str
    reason: str = ""
    due: str = ""

    @property
    def label(self) -> str:
        return f"{self.name}, due at {self.due}" if self.due else self.name


@dataclass(frozen=True)
class Outlook:
    """When a late source may come: an admin's ``eta`` and ``note``, or when it is ``usually`` in by."""

    source: str
    eta: str = ""
    usually: str = ""
    note: str = ""

    def sentences(self, alone: bool) -> list[str]:
        it = "it" if alone else self.source
        return [
            *([f"We expect {it} at about {self.eta}."] if self.eta else []),
            *([f"On days like this {it} is usually in by {self.usually}."] if self.usually else []),
            *([self.note if alone else f"{self.source}: {self.note}"] if self.note else []),
        ]


def outlook_paragraph(outlooks: Sequence[Outlook]) -> list[str]:
    sentences = [sentence for one in outlooks for sentence in one.sentences(len(outlooks) == 1)]
    return [" ".join(sentences)] if sentences else []


@dataclass(frozen=True)
class Notice:
    """The facts of one notice. Times are already local text; ``due`` is the earliest report's."""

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
    at_risk: Sequence[Item] = ()
    outlooks: Sequence[Outlook] = ()
    contact: str = ""

    @property
    def day(self) -> str:
        return f"{self.run_date.day} {self.run_date:%B %Y}"

    def variables(self) -> dict[str, Any]:
        """What ``subject`` and ``body`` templates can use."""
        return {
            "kind": self.kind,
            "reason": next((item.reason for item in self.items if item.kind == self.kind), ""),
            "report": self.items[0].name if len(self.items) == 1 else f"{len(self.items)} reports",
            "reports": [item.name for item in self.items],
            "outcomes": [(item.name, _STATE[item.kind]) for item in self.items],
            "at_risk": [item.label for item in self.at_risk],
            "outlook": "".join(outlook_paragraph(self.outlooks)),
            "contact": self.contact,
            "source": listed(self.sources),
            **{name: getattr(self, name) for name in ("run_date", "day", "due", "now", "interval", "until")},
        }

    def subject(self) -> str:
        empty = {item.reason for item in self.items if item.kind == self.kind} == {"empty"}
        return f"{self._headline()}{': nothing to report' * empty} ({self.day})"

    def body(self) -> str:
        paragraphs = self._delayed() if self.kind in ("delayed", "update") else self._ending()
        paragraphs += [f"Questions? Ask {self.contact}."] if self.contact else []
        return "\n\n".join([f"{self._headline()}.", *paragraphs]) + "\n"

    def _headline(self) -> str:
        if self.kind == "update":
            return f"An update on {self.variables()['report']}"
        state, total = _STATE[self.kind], len(self.items)
        if total == 1:
            return f"{self.items[0].name} is {state}"
        count = Counter(item.kind for item in self.items)[self.kind]
        if count == total:
            return f"{total} reports are {state}"
        return f"{count} of {total} reports {'is' if count == 1 else 'are'} {state}"

    def _delayed(self) -> list[str]:
        one = len(self.items) == 1
        stuck = [item for item in self.items if item.reason]
        held = [item for item in self.items if not item.reason]
        it = "it" if one else "they"
        due = self._when()
        lines = [f"- {item.label}" for item in held]
        lines += [f"- {item.label}{f' (it has not {_not_yet([item])})' * bool(held)}" for item in stuck]
        if not held:
            why = [
                f"{due} At {self.now} {it} had not {_not_yet(stuck)}.",
                f"{it.capitalize()} may still go out.",
            ]
        else:
            who = it if not stuck else "the other" if len(held) == 1 else "the others"
            why = [f"{due} {self._missing(who, len(held))}", *outlook_paragraph(self.outlooks)]
            why.append(self._plan("it" if len(held) == 1 else "they"))
        return [
            *([] if one else ["\n".join(lines)]),
            *why,
            *self._later(),
            *(["We will write again if something goes wrong."] * self.ending_follows),
        ]

    def _when(self) -> str:
        day = f"{self.run_date:%A} {self.day}"
        if any(item.due for item in self.items):
            return f"These are your reports for {day}."
        return f"{'It was' if len(self.items) == 1 else 'They were'} due at {self.due} on {day}."

    def _later(self) -> list[str]:
        if not self.at_risk:
            return []
        these = "This later report needs" if len(self.at_risk) == 1 else "These later reports need"
        lines = "\n".join(f"- {item.label}" for item in self.at_risk)
        return [f"{these} data that is late too, and will be held if it has not arrived by then:", lines]

    def _missing(self, who: str, count: int) -> str:
        named = f" ({listed(self.sources)})" if self.sources else ""
        return f"At {self.now} the data that {who} need{'s' * (count == 1)}{named} had not arrived."

    def _plan(self, it: str) -> str:
        every = f" every {self.interval}" if self.interval else ""
        until = f" until {self.until}" if self.until else ""
        plan = f"We will keep checking{every}{until}, and {it} will go out as soon as the data is there."
        if self.goes_anyway:
            plan += f" If the data is still missing then, {it} will go out with what there is."
        return plan

    def _ending(self) -> list[str]:
        ordered = sorted(self.items, key=lambda item: (item.kind == "on_course", KINDS.index(item.kind)))
        if len(ordered) == 1:
            paragraphs = [_REASONS[ordered[0].reason][0]]
        else:
            paragraphs = [
                "\n".join(f"- {item.label}: {_STATE[item.kind]}{_short(item.reason)}" for item in ordered)
            ]
        return [*paragraphs, f"{self._when()} It is now {self.now}."]


def _not_yet(items: Sequence[Item]) -> str:
    return "started" if all(item.reason == NOT_STARTED for item in items) else "gone out"


def _short(reason: str) -> str:
    remark = _REASONS[reason][1]
    return remark and f" ({remark})"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
