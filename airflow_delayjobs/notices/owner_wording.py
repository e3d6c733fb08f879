"""What a source's owner reads: about the source, and with what they need to mend it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from airflow_delayjobs.notices.wording import Item, Outlook, outlook_paragraph


@dataclass(frozen=True)
class OwnerNotice:
    """Times are already local text.

    :param reports: Those held, or in an ending those that the wait's end decided.
    :param question: What is asked of the source, such as its query.
    """

    kind: str
    source: str
    run_date: date
    data_date: date
    since: str
    now: str
    reports: Sequence[Item]
    at_risk: Sequence[Item]
    question: str
    answer: str
    link: str
    until: str = ""
    outlooks: Sequence[Outlook] = ()

    @property
    def day(self) -> str:
        return f"{self.run_date.day} {self.run_date:%B %Y}"

    def variables(self) -> dict[str, Any]:
        return {"kind": self.kind, "source": self.source, "run_date": self.run_date, "day": self.day}

    def subject(self) -> str:
        return f"{self._headline()} ({self.day})"

    def body(self) -> str:
        story, heading = {
            "delayed": (f"has been missing since {self.since}", "Held"),
            "ready": (f"has arrived. It had been missing since {self.since}", "No longer held by it"),
            "incomplete": ("was not confirmed, and the wait is over", "Released without it"),
            "not_coming": ("was not confirmed, and we have stopped waiting", "Not sent"),
        }[self.kind]
        plan = {
            "delayed": self.until and f" We will keep checking until {self.until}.",
            "ready": "",
        }.get(self.kind, " We will write again if it comes after all.")
        paragraphs = [
            f"{self._headline()}.",
            f"Its data for {self.data_date.day} {self.data_date:%B %Y} {story}. It is now {self.now}.{plan}",
            *outlook_paragraph(self.outlooks),
            *_section(heading, self.reports),
            *_section("At risk", self.at_risk),
            f"The check:\n{self.question}",
            f"Its last answer: {self.answer or 'none'}",
            self.link,
        ]
        return "\n\n".join(paragraphs) + "\n"

    def _headline(self) -> str:
        held = f", holding {len(self.reports)} report{'s' * (len(self.reports) != 1)}" * bool(self.reports)
        if self.at_risk and not held:
            held = f", putting reports at risk from {self.at_risk[0].due}"
        state = {
            "delayed": f"delayed{held}",
            "ready": "ready",
            "incomplete": "incomplete, and no longer holds its reports",
            "not_coming": "not coming in time for its reports",
        }[self.kind]
        return f"{self.source} is {state}"


def _section(heading: str, items: Sequence[Item]) -> list[str]:
    return [f"{heading}:", "\n".join(f"- {item.label}" for item in items)] if items else []
