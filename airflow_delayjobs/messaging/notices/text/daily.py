"""The notices about a day as a whole: an outage that is planned for it, and its morning's summary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.reader import Eta, NoticeItem, bullets

SECTIONS = ("not_sent", "held", "incomplete", "late", "withdrawn", "not_replaced", "corrected")
"""Those of a summary, the most urgent first."""
_MOST_IN_A_SECTION = 100
OutageEvent = Literal["planned", "on_time", "update"]


@dataclass(frozen=True)
class OutageNotice:
    """To the readers of reports whose source an admin expects to be late.

    :param news: They will be late, they are expected on time after all, or there is only a note.
    """

    items: Sequence[NoticeItem]
    eta: Eta
    run_date: date
    event: OutageEvent = "planned"
    contact: str = ""
    language: Language = field(default_factory=Language)

    @property
    def kind(self) -> str:
        return "on_time" if self.event == "on_time" else "planned"

    def variables(self) -> dict[str, Any]:
        return {"kind": self.kind}

    def subject(self) -> str:
        return self.language.translate(
            "subject", headline=self._headline(), day=self.language.format_date(self.run_date)
        )

    def body(self) -> str:
        language, say, count = self.language, self.language.translate, len(self.items)
        day = language.format_date(self.run_date, "date_with_weekday")
        paragraphs = [
            f"{self._headline()}.",
            say("planned.needs", count, source=self.eta.source, day=day),
            bullets([item.label(language) for item in self.items]),
            *self._prospects(),
        ]
        if self.contact:
            paragraphs.append(say("contact", contact=self.contact))
        return "\n\n".join(paragraphs) + "\n"

    def _prospects(self) -> list[str]:
        say, outlook = self.language.translate, self.eta
        note = [outlook.note] if outlook.note else []
        if self.event == "update":
            return note
        if self.event == "on_time":
            return [say("planned.called_off"), *note]
        # Of the two forms, that for one among several sources names it.
        expected = say("outlook.eta", 2, source=outlook.source, time=outlook.eta)
        return [*note, f"{expected} {say('planned.next')}", say("next.data", len(self.items))]

    def _headline(self) -> str:
        return self.language.translate(f"headline.{self.event}", len(self.items), report=self.items[0].name)


@dataclass(frozen=True)
class SummaryNotice:
    """How a catalog's day has gone so far.

    :param due: How many reports have come due, of which some are ``under_way`` and not late yet.
    :param later: How many are not due yet.
    :param grace_minutes: For how long after its due time a report with no promised time is on time.
    :param sections: For each of ``SECTIONS``, its reports, each with its cause.
    """

    catalog: str
    run_date: date
    now: str
    due: int
    on_time: int
    under_way: int
    later: int
    sections: Mapping[str, Sequence[str]]
    link: str
    grace_minutes: int
    language: Language = field(default_factory=Language)
    kind: str = "summary"

    def variables(self) -> dict[str, Any]:
        return {"kind": self.kind}

    def subject(self) -> str:
        return self.language.translate(
            "subject", headline=self._headline(), day=self.language.format_date(self.run_date)
        )

    def body(self) -> str:
        say = self.language.translate
        counts = {"under_way": self.under_way, "later": self.later}
        rest = [say(f"summary.{name}", count) for name, count in counts.items() if count]
        paragraphs = [f"{self._headline()}.", " ".join([say("when.now", now=self.now), *rest])]
        for name in SECTIONS:
            lines = list(self.sections.get(name, ()))
            if len(lines) > _MOST_IN_A_SECTION:
                lines[_MOST_IN_A_SECTION:] = [say("more", len(lines) - _MOST_IN_A_SECTION)]
            if lines:
                paragraphs += [say(f"summary_heading.{name}"), bullets(lines)]
        paragraphs += [say("summary.on_time_means", minutes=self.grace_minutes), self.link]
        return "\n\n".join(paragraphs) + "\n"

    def _headline(self) -> str:
        key = "nothing_yet" if not self.due else "all" if self.on_time == self.due else "some"
        return self.language.translate(f"summary.{key}", self.due, catalog=self.catalog, on_time=self.on_time)
