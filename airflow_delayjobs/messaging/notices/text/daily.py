"""The notices about a whole day: a planned outage, and the daily summary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Literal

from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.reader import Eta, NoticeItem, bullets, dated_subject

SECTIONS = ("not_sent", "held", "incomplete", "late", "withdrawn", "not_replaced", "corrected")
"""The sections of a summary, most urgent first."""
_MAX_SECTION_LINES = 100
OutageEvent = Literal["planned", "on_time", "update"]


@dataclass(frozen=True)
class OutageNotice:
    """A notice to the readers of reports whose source an admin expects to be late.

    :param event: "planned" if the reports will be late, "on_time" if they are expected on time after all, or
        "update" if there is only a note.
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
        return dated_subject(self._headline(), self.run_date, self.language)

    def body(self) -> str:
        language, translate, count = self.language, self.language.translate, len(self.items)
        day = language.format_date(self.run_date, "date_with_weekday")
        paragraphs = [
            f"{self._headline()}.",
            translate("planned.needs", count, source=self.eta.source, day=day),
            bullets([item.label(language) for item in self.items]),
            *self._expectations(),
        ]
        if self.contact:
            paragraphs.append(translate("contact", contact=self.contact))
        return "\n\n".join(paragraphs) + "\n"

    def _expectations(self) -> list[str]:
        translate, eta = self.language.translate, self.eta
        note = [eta.note] if eta.note else []
        if self.event == "update":
            return [*note, translate("planned.may_be_late", len(self.items))]
        if self.event == "on_time":
            return [translate("planned.called_off"), *note]
        # A count of 2 selects the form that names the source.
        expected = translate("outlook.eta", 2, source=eta.source, time=eta.eta)
        return [*note, f"{expected} {translate('planned.next')}", translate("next.data", len(self.items))]

    def _headline(self) -> str:
        return self.language.translate(f"headline.{self.event}", len(self.items), report=self.items[0].name)


@dataclass(frozen=True)
class SummaryNotice:
    """A summary of a catalog's day so far.

    :param due: The number of reports that have come due, including those ``under_way`` and not late yet.
    :param later: The number of reports that are not due yet.
    :param grace_minutes: How long after its due time a report with no promised time still counts as on time.
    :param sections: For each of ``SECTIONS``, one line per report, with its cause.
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
        return dated_subject(self._headline(), self.run_date, self.language)

    def body(self) -> str:
        translate = self.language.translate
        counts = {"under_way": self.under_way, "later": self.later}
        rest = [translate(f"summary.{name}", count) for name, count in counts.items() if count]
        paragraphs = [f"{self._headline()}.", " ".join([translate("when.now", now=self.now), *rest])]
        for name in SECTIONS:
            lines = list(self.sections.get(name, ()))
            if len(lines) > _MAX_SECTION_LINES:
                lines[_MAX_SECTION_LINES:] = [translate("more", len(lines) - _MAX_SECTION_LINES)]
            if lines:
                paragraphs += [translate(f"summary_heading.{name}"), bullets(lines)]
        paragraphs += [translate("summary.on_time_means", minutes=self.grace_minutes), self.link]
        return "\n\n".join(paragraphs) + "\n"

    def _headline(self) -> str:
        key = "nothing_yet" if not self.due else "all" if self.on_time == self.due else "some"
        return self.language.translate(f"summary.{key}", self.due, catalog=self.catalog, on_time=self.on_time)
