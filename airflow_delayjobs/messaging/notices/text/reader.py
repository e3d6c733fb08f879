"""The delay and outcome notices for readers, who need not know Airflow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from airflow_delayjobs.messaging.notices.events import KINDS, Reason
from airflow_delayjobs.messaging.notices.i18n import Language


@dataclass(frozen=True)
class NoticeItem:
    """One report in a notice.

    :param reason: A :class:`Reason` value, which selects a sentence. Empty while the report waits for data.
    :param due: The report's due time, if it differs from the notice's.
    :param after_all: Whether the report was sent after its reader was notified that it is not coming.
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
    """When a late source is expected: an admin's ``eta`` and ``note``, or the time it ``usually`` arrives by.

    :param missed: The time that an admin announced, if it has passed.
    :param load: Selects a sentence about the state of the source's load.
    """

    source: str
    eta: str = ""
    usually: str = ""
    note: str = ""
    missed: str = ""
    load: str = ""


@dataclass(frozen=True)
class Cause:
    """A group of reports that wait for the same ``sources``, or are late for the same other ``reason``.

    :param until: When the wait ends. With ``sends_anyway``, the reports are then sent with incomplete data.
    :param partly: The sources whose data has arrived but is too small.
    """

    items: Sequence[NoticeItem]
    sources: Sequence[str] = ()
    reason: str = ""
    etas: Sequence[Eta] = ()
    until: str = ""
    sends_anyway: bool = False
    partly: Sequence[str] = ()

    def text(self, language: Language, with_list: bool = True) -> str:
        heading, expectations = self._heading(language), " ".join(self._expectations(language))
        if not with_list and not expectations:  # A heading needs something to follow it.
            return heading.rstrip(": \u00a0") + "."
        opening = f"{heading}\n{expectations}" if expectations else heading
        lines = [self._line(item, language) for item in self.items]
        return f"{opening}\n\n{bullets(lines)}" if with_list else opening

    def _heading(self, language: Language) -> str:
        key = self.reason or ("data" if self.sources else "unnamed_data")
        return language.translate(f"cause.{key}", len(self.items), sources=language.format_list(self.sources))

    def _expectations(self, language: Language) -> list[str]:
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


def _with_full_stop(note: str) -> str:
    """End a note as a sentence. After a link, a space keeps the full stop out of it."""
    if not note or note.rstrip("\"')»” ").endswith((".", "!", "?", "…", "。")):
        return note
    return f"{note} ." if "://" in note.split()[-1] else f"{note}."


def eta_paragraph(etas: Sequence[Eta], language: Language) -> list[str]:
    sentences = []
    for eta in etas:
        note = _with_full_stop(eta.note)
        if eta.load:
            sentences.append(language.translate(f"load.{eta.load}", len(etas), source=eta.source))
        sentences += [
            language.translate(f"outlook.{key}", len(etas), source=eta.source, time=value, note=note)
            for key in ("eta", "missed", "usually", "note")
            if (value := getattr(eta, key))
        ]
    return [" ".join(sentences)] if sentences else []


def saved_location_lines(items: Sequence[NoticeItem], language: Language) -> list[str]:
    lines = [
        language.translate("saved_as", report=item.name, place=item.saved_as)
        for item in items
        if item.saved_as
    ]
    return ["\n".join(lines)] if lines else []


def dated_subject(headline: str, day: date, language: Language) -> str:
    return language.translate("subject", headline=headline, day=language.format_date(day))


def bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


@dataclass(frozen=True)
class ReaderNotice:
    """One notice to a reader. Times are already formatted in its language.

    :param due: The earliest due time among the reports.
    :param causes: In a delay notice, ``items`` and ``at_risk`` grouped by what they wait for.
    :param interval: For templates. Like ``until`` and ``etas``, it applies to all the reports.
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
    """The last run date, if the notice covers several."""

    @property
    def day(self) -> str:
        return self._format_days("date")

    def _format_days(self, pattern: str) -> str:
        first = self.language.format_date(self.run_date, pattern)
        if not self.last_date:
            return first
        return self.language.translate(
            "days", first=first, last=self.language.format_date(self.last_date, pattern)
        )

    def variables(self) -> dict[str, Any]:
        """Return the variables that ``subject`` and ``body`` templates can use."""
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
        # With several late sources, one source's ETA does not say when the reports can be sent.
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
        paragraphs = (
            self._delay_paragraphs() if self.kind in ("delayed", "update") else self._outcome_paragraphs()
        )
        paragraphs += [self.language.translate("contact", contact=self.contact)] if self.contact else []
        return "\n\n".join([f"{self._headline()}.", *paragraphs]) + "\n"

    def _headline(self) -> str:
        """Build the headline. Reports that are not due yet are not counted with the finished ones."""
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

    def _delay_paragraphs(self) -> list[str]:
        translate, count = self.language.translate, len(self.items) + len(self.at_risk)
        waits_for_data = not any(cause.reason for cause in self.causes)
        what_next = translate("next.data" if waits_for_data else "next.other", count)
        return [
            self._time_paragraph(),
            *(cause.text(self.language, with_list=count > 1) for cause in self.causes),
            f"{what_next} {translate('next.ending', count)}" if self.outcome_follows else what_next,
        ]

    def _time_paragraph(self) -> str:
        key = "when.day" if any(item.due for item in self.items) else "when.due"
        day = self._format_days("date_with_weekday")
        due = self.language.translate(key, len(self.items), due=self.due, day=day)
        return f"{due} {self.language.translate('when.now', now=self.now)}"

    def _outcome_paragraphs(self) -> list[str]:
        ordered = sorted(self.items, key=lambda item: (item.kind == "on_course", KINDS.index(item.kind)))
        details = (
            self._explain_outcome(ordered[0]) if len(ordered) == 1 else bullets([*map(self._line, ordered)])
        )
        return [details, *saved_location_lines(ordered, self.language), self._time_paragraph()]

    def _explain_outcome(self, item: NoticeItem) -> str:
        reason = self.language.translate(f"reason.{item.reason}")
        return f"{self.language.translate('ending.after_all')} {reason}" if item.after_all else reason

    def _line(self, item: NoticeItem) -> str:
        language = self.language
        line = language.translate(
            "ending.line", label=item.label(language), state=language.translate(f"state.{item.kind}")
        )
        keys = ["remark.after_all"] if item.after_all else []
        remarks = [language.translate(key) for key in [*keys, f"remark.{item.reason}"] if language.has(key)]
        return f"{line} ({'; '.join(remarks)})" if remarks else line
