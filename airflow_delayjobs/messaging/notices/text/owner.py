"""What a source's owner reads: about the source, and with what they need to mend it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.reader import Eta, NoticeItem, bullets, eta_paragraph
from airflow_delayjobs.readiness.result import Shortfall


@dataclass(frozen=True)
class OwnerNotice:
    """The facts of one notice to an owner. Times are already text, in its language.

    :param reports: Those held, or in an ending those that the wait's end decided.
    :param unsent: Those that its data came too late for.
    :param went_without: Those that had gone without its data by the time that came.
    :param waiting_for_other: Those that were released from it, and that another source still holds.
    :param called_off: Those that were released from it, and are not coming for another cause.
    :param question: What is asked of the source, such as its query.
    """

    kind: str
    source: str
    run_date: date
    data_date: date
    since: str
    now: str
    reports: Sequence[NoticeItem]
    at_risk: Sequence[NoticeItem]
    question: str
    answer: str
    link: str
    until: str = ""
    etas: Sequence[Eta] = ()
    language: Language = field(default_factory=Language)
    unsent: Sequence[NoticeItem] = ()
    sent_without: Sequence[NoticeItem] = ()
    waiting_for_other: Sequence[NoticeItem] = ()
    called_off: Sequence[NoticeItem] = ()
    short: Shortfall | None = None
    is_accepted: bool = False

    @property
    def day(self) -> str:
        return self.language.format_date(self.run_date)

    def variables(self) -> dict[str, Any]:
        return {"kind": self.kind, "source": self.source, "run_date": self.run_date, "day": self.day}

    def subject(self) -> str:
        return self.language.translate("subject", headline=self._headline(), day=self.day)

    def body(self) -> str:
        say = self.language.translate
        answer = self._shortfall(self.short) if self.short else self.answer
        story = [
            say(
                f"owner_story.{self._opening()}",
                day=self.language.format_date(self.data_date),
                since=self.since,
                answer=answer,
            ),
            say("when.now", now=self.now),
        ]
        if self.kind == "delayed" and self.until:
            story.append(say("owner.checking_until", until=self.until))
        elif self.kind in ("incomplete", "not_coming"):
            story.append(say("owner.write_again"))
        paragraphs = [
            f"{self._headline()}.",
            " ".join(story),
            *eta_paragraph(self.etas, self.language),
            *self._section(self.kind, self.reports),
            *self._section("unsent", self.unsent),
            *self._section("incomplete", self.sent_without),
            *self._section("waiting_for_other", self.waiting_for_other),
            *self._section("called_off", self.called_off),
            *self._section("at_risk", self.at_risk),
            f"{say('owner.check')}\n{self.question}",
            say("owner.answer" if answer else "owner.no_answer", answer=answer),
            self.link,
        ]
        return "\n\n".join(paragraphs) + "\n"

    def _opening(self) -> str:
        if self.kind == "delayed" and self.short:
            return "short"
        return "accepted" if self.kind == "ready" and self.is_accepted else self.kind

    def _shortfall(self, short: Shortfall) -> str:
        say, number = self.language.translate, self.language.format_number
        size = say("owner.bytes", size=number(short.size)) if short.in_bytes else number(short.size)
        if short.about_usual is None:
            return say("owner.short_of_least", size=size, least=number(short.least))
        return say("owner.short_of_usual", size=size, usual=number(short.about_usual))

    def _headline(self) -> str:
        say = self.language.translate
        if self.kind == "delayed" and self.reports:
            return say("owner_headline.holding", len(self.reports), source=self.source)
        if self.kind == "delayed" and self.at_risk:
            return say("owner_headline.at_risk", source=self.source, due=self.at_risk[0].due)
        return say(f"owner_headline.{self.kind}", source=self.source)

    def _section(self, heading: str, items: Sequence[NoticeItem]) -> list[str]:
        lines = [item.label(self.language) for item in items]
        return [self.language.translate(f"owner_heading.{heading}"), bullets(lines)] if lines else []
