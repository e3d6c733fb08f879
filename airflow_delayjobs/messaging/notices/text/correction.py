"""The notices that are sent when data turns out to be wrong after its reports were sent."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import Any

from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.reader import (
    NoticeItem,
    bullets,
    dated_subject,
    saved_location_lines,
)


class CorrectionKind(StrEnum):
    """What a notice says about a wrong report, in the order in which the notices can be sent."""

    WITHDRAWN = "withdrawn"
    NOT_REPLACED = "not_replaced"
    CORRECTED = "corrected"


@dataclass(frozen=True)
class CorrectionNotice:
    """A notice to someone who was sent these reports.

    :param notes: The admin's notes.
    :param promises_more: A "withdrawn" says that a new report or another notice will follow.
    """

    kind: str
    items: Sequence[NoticeItem]
    run_date: date
    notes: Sequence[str] = ()
    contact: str = ""
    language: Language = field(default_factory=Language)
    promises_more: bool = True

    def variables(self) -> dict[str, Any]:
        return {"kind": str(self.kind)}

    def subject(self) -> str:
        return dated_subject(self._headline(), self.run_date, self.language)

    def body(self) -> str:
        translate, count = self.language.translate, len(self.items)
        day = self.language.format_date(self.run_date, "date_with_weekday")
        paragraphs = [
            f"{self._headline()}.",
            translate(f"correction.{self.kind}", count, day=day),
            bullets([self._line(item) for item in self.items]),
            *saved_location_lines(self.items, self.language),
            *(translate("correction.note", note=note) for note in self.notes),
        ]
        if self.kind == CorrectionKind.WITHDRAWN and self.promises_more:
            paragraphs.append(translate("correction.what_next", count))
        if self.contact:
            paragraphs.append(translate("contact", contact=self.contact))
        return "\n\n".join(paragraphs) + "\n"

    def _headline(self) -> str:
        return self.language.translate(
            f"correction_headline.{self.kind}", len(self.items), report=self.items[0].name
        )

    def _line(self, item: NoticeItem) -> str:
        label = item.label(self.language)
        return (
            f"{label} ({self.language.translate(f'correction_remark.{item.reason}')})"
            if item.reason
            else label
        )


@dataclass(frozen=True)
class ChangeNotice:
    """A notice to a source's owner and the admins that its check result changed after reports were sent.

    :param key: The source's key, for the suggested commands.
    :param then: The result that the reports were made from.
    :param now: The current result.
    :param check: The source's check, such as its query.
    """

    source: str
    key: str
    run_date: date
    then: str
    now: str
    is_gone: bool
    reports: Sequence[NoticeItem]
    check: str
    link: str
    language: Language = field(default_factory=Language)
    kind: str = "changed"

    def variables(self) -> dict[str, Any]:
        return {"kind": self.kind, "source": self.source, "run_date": self.run_date}

    def subject(self) -> str:
        return dated_subject(self._headline(), self.run_date, self.language)

    def body(self) -> str:
        translate = self.language.translate
        arguments = f'{shlex.quote(self.key)} --date {self.run_date} --note "…"'
        paragraphs = [
            f"{self._headline()}.",
            translate("change.answers", then=self.then, now=self.now),
            translate("change.made_from", len(self.reports)),
            bullets([item.label(self.language) for item in self.reports]),
            f"{translate('change.recall')}\nairflow delayjobs recall {arguments}",
            f"{translate('change.reissue')}\nairflow delayjobs reissue {arguments}",
            f"{translate('owner.check')}\n{self.check}",
            self.link,
        ]
        return "\n\n".join(paragraphs) + "\n"

    def _headline(self) -> str:
        return self.language.translate(
            "change.gone" if self.is_gone else "change.changed", source=self.source
        )
