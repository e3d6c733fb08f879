"""The parts of a "delayed": the reports that wait for the same thing, and what is known of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from airflow_delayjobs.notices.language import Language
from airflow_delayjobs.notices.reasons import Reason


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
        return language.translate("cause.at_risk_line", label=label) if item.reason == Reason.AT_RISK else label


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
        language.translate("saved_as", report=item.name, place=item.saved_as) for item in items if item.saved_as
    ]
    return ["\n".join(lines)] if lines else []


def bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
