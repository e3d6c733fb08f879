"""What people read when data has turned out to be wrong after its reports have gone."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from typing import Any

from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.reader import NoticeItem, bullets, saved_location_lines


class CorrectionKind(StrEnum):
    """What a notice says of a wrong report, in the order in which one can follow another."""

    WITHDRAWN = "withdrawn"
    NOT_REPLACED = "not_replaced"
    CORRECTED = "corrected"


@dataclass(frozen=True)
class CorrectionNotice:
    """To someone who was sent these reports.

    :param notes: The admin's own words.
    """

    kind: str
    items: Sequence[NoticeItem]
    run_date: date
    notes: Sequence[str] = ()
    contact: str = ""
    language: Language = field(default_factory=Language)

    def variables(self) -> dict[str, Any]:
        return {"kind": str(self.kind)}

    def subject(self) -> str:
        return self.language.translate(
            "subject", headline=self._headline(), day=self.language.format_date(self.run_date)
        )

    def body(self) -> str:
        say, count = self.language.translate, len(self.items)
        day = self.language.format_date(self.run_date, "date_with_weekday")
        paragraphs = [
            f"{self._headline()}.",
            say(f"correction.{self.kind}", count, day=day),
            bullets([self._line(item) for item in self.items]),
            *saved_location_lines(self.items, self.language),
            *(say("correction.note", note=note) for note in self.notes),
        ]
        if self.kind == CorrectionKind.WITHDRAWN:
            paragraphs.append(say("correction.what_next", count))
        if self.contact:
            paragraphs.append(say("contact", contact=self.contact))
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
    """To a source's owner and the admins: its answer is no longer the one that its reports were made from.

    :param key: The source's, for the commands.
    """

    source: str
    key: str
    run_date: date
    then: str
    now: str
    is_gone: bool
    reports: Sequence[NoticeItem]
    question: str
    link: str
    language: Language = field(default_factory=Language)
    kind: str = "changed"

    def variables(self) -> dict[str, Any]:
        return {"kind": self.kind, "source": self.source, "run_date": self.run_date}

    def subject(self) -> str:
        return self.language.translate(
            "subject", headline=self._headline(), day=self.language.format_date(self.run_date)
        )

    def body(self) -> str:
        say = self.language.translate
        arguments = f'{shlex.quote(self.key)} --date {self.run_date} --note "…"'
        paragraphs = [
            f"{self._headline()}.",
            say("change.answers", then=self.then, now=self.now),
            say("change.made_from", len(self.reports)),
            bullets([item.label(self.language) for item in self.reports]),
            f"{say('change.recall')}\nairflow delayjobs recall {arguments}",
            f"{say('change.reissue')}\nairflow delayjobs reissue {arguments}",
            f"{say('owner.check')}\n{self.question}",
            self.link,
        ]
        return "\n\n".join(paragraphs) + "\n"

    def _headline(self) -> str:
        return self.language.translate(
            "change.gone" if self.is_gone else "change.changed", source=self.source
        )
