"""The notice to a source's owner, with the details that they need to fix it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.reader import Eta, NoticeItem, bullets, eta_paragraph
from airflow_delayjobs.readiness.result import Shortfall


@dataclass(frozen=True)
class LoadDetails:
    """The state of the DAG that loads a late source.

    :param cause: A ``LoadCause`` value, which selects a sentence.
    :param link: The URL of the task's log, or of the run. Empty if there is no run.
    """

    cause: str
    dag_id: str
    task_id: str
    link: str

    def text(self, language: Language) -> str:
        key = "run_failed" if self.cause == "failed" and not self.task_id else self.cause
        sentence = language.translate(f"owner_load.{key}", dag=self.dag_id, task=self.task_id)
        return f"{sentence}\n{self.link}" if self.link else sentence


@dataclass(frozen=True)
class OwnerNotice:
    """One notice to a source's owner. Times are already formatted in its language.

    :param reports: The held reports or, in an outcome notice, those that the end of the wait decided.
    :param unsent: The reports for which the data arrived too late.
    :param sent_without: The reports that had been sent without the data by the time it arrived.
    :param waiting_for_other: The reports that this source no longer holds, but another still does.
    :param called_off: The reports that this source no longer holds, but are not coming for another reason.
    :param check: The source's check, such as its query.
    :param result: The check's latest result.
    :param has_check_failed: The wait ended because the check failed, so the data may be there.
    """

    kind: str
    source: str
    run_date: date
    data_date: date
    since: str
    now: str
    reports: Sequence[NoticeItem]
    at_risk: Sequence[NoticeItem]
    check: str
    result: str
    link: str
    until: str = ""
    etas: Sequence[Eta] = ()
    language: Language = field(default_factory=Language)
    unsent: Sequence[NoticeItem] = ()
    sent_without: Sequence[NoticeItem] = ()
    waiting_for_other: Sequence[NoticeItem] = ()
    called_off: Sequence[NoticeItem] = ()
    shortfall: Shortfall | None = None
    is_accepted: bool = False
    load: LoadDetails | None = None
    has_check_failed: bool = False

    @property
    def day(self) -> str:
        return self.language.format_date(self.run_date)

    def variables(self) -> dict[str, Any]:
        return {"kind": self.kind, "source": self.source, "run_date": self.run_date, "day": self.day}

    def subject(self) -> str:
        key = "subject_load_failed" if self.load and self.load.cause == "failed" else "subject"
        return self.language.translate(key, headline=self._headline(), day=self.day)

    def body(self) -> str:
        translate = self.language.translate
        result = self._format_shortfall(self.shortfall) if self.shortfall else self.result
        sentences = [
            translate(
                f"owner_story.{self._opening_key()}",
                day=self.language.format_date(self.data_date),
                since=self.since,
                answer=result,
            ),
            translate("when.now", now=self.now),
        ]
        if self.kind == "delayed" and self.until:
            sentences.append(translate("owner.checking_until", until=self.until))
        elif self.kind in ("incomplete", "not_coming"):
            sentences.append(translate("owner.write_again"))
        paragraphs = [
            f"{self._headline()}.",
            *([self.load.text(self.language)] if self.load else []),
            " ".join(sentences),
            *eta_paragraph(self.etas, self.language),
            *self._section(self.kind, self.reports),
            *self._section("unsent", self.unsent),
            *self._section("incomplete", self.sent_without),
            *self._section("waiting_for_other", self.waiting_for_other),
            *self._section("called_off", self.called_off),
            *self._section("at_risk", self.at_risk),
            f"{translate('owner.check')}\n{self.check}",
            translate("owner.answer" if result else "owner.no_answer", answer=result),
            self.link,
        ]
        return "\n\n".join(paragraphs) + "\n"

    def _opening_key(self) -> str:
        if self.has_check_failed:
            return "check_failed"
        if self.kind == "delayed" and self.shortfall:
            return "short"
        return "accepted" if self.kind == "ready" and self.is_accepted else self.kind

    def _format_shortfall(self, short: Shortfall) -> str:
        translate, number = self.language.translate, self.language.format_number
        size = translate("owner.bytes", size=number(short.size)) if short.in_bytes else number(short.size)
        if short.rounded_usual is None:
            return translate("owner.short_of_least", size=size, least=number(short.least))
        return translate("owner.short_of_usual", size=size, usual=number(short.rounded_usual))

    def _headline(self) -> str:
        translate = self.language.translate
        if self.has_check_failed:
            return translate("owner_headline.check_failed", source=self.source)
        if self.kind == "delayed" and self.reports:
            return translate("owner_headline.holding", len(self.reports), source=self.source)
        if self.kind == "delayed" and self.at_risk:
            return translate("owner_headline.at_risk", source=self.source, due=self.at_risk[0].due)
        return translate(f"owner_headline.{self.kind}", source=self.source)

    def _section(self, heading: str, items: Sequence[NoticeItem]) -> list[str]:
        lines = [item.label(self.language) for item in items]
        return [self.language.translate(f"owner_heading.{heading}"), bullets(lines)] if lines else []
