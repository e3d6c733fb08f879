"""The parts of a "delayed": the reports that wait for the same thing, and what is known of it.

What the notices say, for a reader who has never heard of Airflow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from airflow_delayjobs.messaging.notices.events import KINDS, Reason
from airflow_delayjobs.messaging.notices.i18n import Language


@dataclass(frozen=True)
class NoticeItem:
    """One report in a notice. It has a ``due`` where that is not the notice's.

    :param reason: For an ending, a key of the sentences' reasons. One that waits for data has none.
    :param after_all: Its reader has heard that it is not coming, and it has gone.
    """

    name: str
    kind: str
    reason: str = ""
    due: str = ""
    saved_as: str = ""
    after_all: bool = False

    def label(self, language: Language) -> str:
        return language.translate("label", report=self.name, due=self.due) if self.due else self.name


@dataclass(frozen=True)
class Eta:
    """When a late source may come: an admin's ``eta`` and ``note``, or when it is ``usually`` in by.

    :param missed: The time that an admin announced, if it has passed.
    """

    source: str
    eta: str = ""
    usually: str = ""
    note: str = ""
    missed: str = ""


@dataclass(frozen=True)
class Cause:
    """Reports that wait for the same ``sources``, or are late for the same other ``reason``.

    :param until: When the wait ends. With ``sends_anyway``, they then go with what there is.
    :param partly: Those of the sources whose loads are there, and too small.
    """

    items: Sequence[NoticeItem]
    sources: Sequence[str] = ()
    reason: str = ""
    etas: Sequence[Eta] = ()
    until: str = ""
    sends_anyway: bool = False
    partly: Sequence[str] = ()

    def text(self, language: Language, with_list: bool = True) -> str:
        heading, prospects = self._heading(language), " ".join(self._prospects(language))
        if not with_list and not prospects:  # A heading needs something to follow it.
            return heading.rstrip(": \u00a0") + "."
        opening = f"{heading}\n{prospects}" if prospects else heading
        lines = [self._line(item, language) for item in self.items]
        return f"{opening}\n\n{bullets(lines)}" if with_list else opening

    def _heading(self, language: Language) -> str:
        key = self.reason or ("data" if self.sources else "unnamed_data")
        return language.translate(f"cause.{key}", len(self.items), sources=language.format_list(self.sources))

    def _prospects(self, language: Language) -> list[str]:
        count = max(len(self.sources), 1)
        sentences = [language.translate("cause.partly", count, source=source) for source in self.partly]
        sentences += eta_paragraph(self.etas, language)
        if self.until:
            key = "cause.goes_anyway" if self.sends_anyway else "cause.until"
            sentences.append(language.translate(key, len(self.items), until=self.until))
        return sentences

    def _line(self, item: NoticeItem, language: Language) -> str:
        label = item.label(language)
        return (
            language.translate("cause.at_risk_line", label=label) if item.reason == Reason.AT_RISK else label
        )


def eta_paragraph(outlooks: Sequence[Eta], language: Language) -> list[str]:
    sentences = [
        language.translate(f"outlook.{key}", len(outlooks), source=one.source, time=value, note=value)
        for one in outlooks
        for key, value in (
            ("eta", one.eta),
            ("missed", one.missed),
            ("usually", one.usually),
            ("note", one.note),
        )
        if value
    ]
    return [" ".join(sentences)] if sentences else []


def saved_location_lines(items: Sequence[NoticeItem], language: Language) -> list[str]:
    lines = [
        language.translate("saved_as", report=item.name, place=item.saved_as)
        for item in items
        if item.saved_as
    ]
    return ["\n".join(lines)] if lines else []


def bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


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
        return self.language.translate(
            "days", first=first, last=self.language.format_date(self.last_date, pattern)
        )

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
            return self.language.translate(
                "subject_with_time", headline=self._headline(), time=time, day=self.day
            )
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
            return self.language.translate(
                "headline.and_on_course", len(self.items) - total, headline=headline
            )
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
        return self.language.translate(
            key, len(self.items), due=self.due, day=self._days("date_with_weekday")
        )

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
