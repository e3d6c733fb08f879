"""What the notices say, for a reader who has never heard of Airflow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from airflow_delayjobs.notices.causes import Cause, NoticeItem, Eta, bullets, eta_paragraph, saved_location_lines
from airflow_delayjobs.notices.language import Language
from airflow_delayjobs.notices.news import KINDS


@dataclass(frozen=True)
class ReaderNotice:
    """The facts of one notice. Times are already text, in its language; ``due`` is the earliest report's.

    :param causes: A "delayed" has its ``items`` and those ``at_risk`` in these too, by what they wait for.
    :param interval: Like ``until`` and ``outlooks``, it is true of all of them, and is there for templates.
    """

    kind: str
    items: Sequence[NoticeItem]
    sources: Sequence[str]
    run_date: date
    due: str
    now: str
    interval: str = ""
    until: str = ""
    causes: Sequence[Cause] = ()
    outcome_follows: bool = True
    at_risk: Sequence[NoticeItem] = ()
    etas: Sequence[Eta] = ()
    contact: str = ""
    language: Language = field(default_factory=Language)
    last_date: date | None = None
    """Where it covers several run dates."""

    @property
    def day(self) -> str:
        return self._days("date")

    def _days(self, pattern: str) -> str:
        first = self.language.format_date(self.run_date, pattern)
        if not self.last_date:
            return first
        return self.language.translate("days", first=first, last=self.language.format_date(self.last_date, pattern))

    def variables(self) -> dict[str, Any]:
        """What ``subject`` and ``body`` templates can use."""
        language = self.language
        names = [item.name for item in self.items if self.kind in (item.kind, "update")]
        return {
            "kind": self.kind,
            "reason": next((str(item.reason) for item in self.items if item.kind == self.kind), ""),
            "report": names[0] if len(names) == 1 else language.translate("reports", len(names)),
            "reports": names,
            "outcomes": [(item.name, language.translate(f"state.{item.kind}")) for item in self.items],
            "at_risk": [item.label(language) for item in self.at_risk],
            "outlook": "".join(eta_paragraph(self.etas, language)),
            "contact": self.contact,
            "source": language.format_list(self.sources),
            "language": language.code,
            **{name: getattr(self, name) for name in ("run_date", "day", "due", "now", "interval", "until")},
        }

    def subject(self) -> str:
        # With several late sources, one's time says nothing of when the reports can go.
        is_of_one_source = self.kind == "update" and len(self.sources) == len(self.etas) == 1
        if is_of_one_source and (time := self.etas[0].eta):
            return self.language.translate("subject_with_time", headline=self._headline(), time=time, day=self.day)
        empty = {item.reason for item in self.items if item.kind == self.kind} == {"empty"}
        return self.language.translate(
            "subject_empty" if empty else "subject", headline=self._headline(), day=self.day
        )

    def body(self) -> str:
        paragraphs = self._delayed() if self.kind in ("delayed", "update") else self._ending()
        paragraphs += [self.language.translate("contact", contact=self.contact)] if self.contact else []
        return "\n\n".join([f"{self._headline()}.", *paragraphs]) + "\n"

    def _headline(self) -> str:
        """A report that is not due yet is not counted beside those that have ended."""
        items = [item for item in self.items if item.kind != "on_course" or self.kind == "on_course"]
        total, count = len(items), sum(item.kind == self.kind for item in items)
        if self.kind == "update" or total in (1, count):
            headline = self.language.translate(f"headline.{self.kind}", total, report=items[0].name)
        else:
            headline = self.language.translate(f"headline_of_some.{self.kind}", count, total=total)
        if self.kind == "ready" and len(items) < len(self.items):
            return self.language.translate("headline.and_on_course", len(self.items) - total, headline=headline)
        return headline

    def _delayed(self) -> list[str]:
        say, count = self.language.translate, len(self.items) + len(self.at_risk)
        waits_for_data = not any(cause.reason for cause in self.causes)
        what_next = say("next.data" if waits_for_data else "next.other", count)
        return [
            f"{self._when()} {say('when.now', now=self.now)}",
            *(cause.text(self.language, with_list=count > 1) for cause in self.causes),
            f"{what_next} {say('next.ending', count)}" if self.outcome_follows else what_next,
        ]

    def _when(self) -> str:
        key = "when.day" if any(item.due for item in self.items) else "when.due"
        return self.language.translate(key, len(self.items), due=self.due, day=self._days("date_with_weekday"))

    def _ending(self) -> list[str]:
        say = self.language.translate
        ordered = sorted(self.items, key=lambda item: (item.kind == "on_course", KINDS.index(item.kind)))
        story = self._story(ordered[0]) if len(ordered) == 1 else bullets([*map(self._line, ordered)])
        return [
            story,
            *saved_location_lines(ordered, self.language),
            f"{self._when()} {say('when.now', now=self.now)}",
        ]

    def _story(self, item: NoticeItem) -> str:
        why = self.language.translate(f"reason.{item.reason}")
        return f"{self.language.translate('ending.after_all')} {why}" if item.after_all else why

    def _line(self, item: NoticeItem) -> str:
        language = self.language
        line = language.translate(
            "ending.line", label=item.label(language), state=language.translate(f"state.{item.kind}")
        )
        keys = ["remark.after_all"] if item.after_all else []
        remarks = [language.translate(key) for key in [*keys, f"remark.{item.reason}"] if language.has(key)]
        return f"{line} ({'; '.join(remarks)})" if remarks else line
