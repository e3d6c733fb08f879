"""What a catalog's admins read: what is theirs to mend."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from airflow_delayjobs.messaging.notices.i18n import Language

ALERT_KINDS = (
    "list",
    "not_replaced",
    "failed",
    "hangs",
    "missed",
    "bad_row",
    "unread",
    "given_up",
    "record",
    "holidays",
)
"""The kinds of thing to mend, the most urgent first."""
_MOST_OF_A_KIND = 50


@dataclass(frozen=True)
class AdminNotice:
    """The facts of one notice to an admin.

    :param matters: Each one's kind and text. Further lines of a text hold an error or a link.
    """

    catalog: str
    alerts: Sequence[tuple[str, str]]
    today: date
    link: str
    language: Language = field(default_factory=Language)
    kind: str = "to_mend"

    def variables(self) -> dict[str, Any]:
        return {"kind": self.kind}

    def subject(self) -> str:
        return self.language.translate(
            "subject", headline=self._headline(), day=self.language.format_date(self.today)
        )

    def body(self) -> str:
        say = self.language.translate
        paragraphs = [f"{self._headline()}."]
        for kind, texts in self._by_kind().items():
            paragraphs.append(say(f"admin_heading.{kind}", len(texts)))
            shown = texts[:_MOST_OF_A_KIND]
            if any("\n" in text for text in shown):
                paragraphs += shown
            else:
                paragraphs.append("\n".join(f"- {text}" for text in shown))
            if len(texts) > len(shown):
                paragraphs.append(say("more", len(texts) - len(shown)))
        return "\n\n".join([*paragraphs, self.link]) + "\n"

    def _by_kind(self) -> dict[str, list[str]]:
        every = {kind: [text for its_kind, text in self.alerts if its_kind == kind] for kind in ALERT_KINDS}
        return {kind: texts for kind, texts in every.items() if texts}

    def _headline(self) -> str:
        say = self.language.translate
        counts = [say(f"admin_count.{kind}", len(texts)) for kind, texts in self._by_kind().items()]
        return say("admin.headline", catalog=self.catalog, what=self.language.format_list(counts))
