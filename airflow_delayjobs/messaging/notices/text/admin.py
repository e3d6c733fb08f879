"""The notice to a catalog's admins, which lists the problems that they need to fix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.reader import bullets, dated_subject

ALERT_KINDS = (
    "actions",
    "sender",
    "list",
    "archive",
    "not_replaced",
    "failed",
    "unreached",
    "hangs",
    "missed",
    "bad_row",
    "load",
    "refused",
    "unread",
    "given_up",
    "record",
    "holidays",
)
"""The kinds of admin alert, most urgent first."""
_MAX_ALERTS_PER_KIND = 50


@dataclass(frozen=True)
class AdminNotice:
    """One notice to an admin.

    :param alerts: Each alert's kind and text. Any further lines of a text hold an error or a link.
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
        return dated_subject(self._headline(), self.today, self.language)

    def body(self) -> str:
        translate = self.language.translate
        paragraphs = [f"{self._headline()}."]
        for kind, texts in self._by_kind().items():
            paragraphs.append(translate(f"admin_heading.{kind}", len(texts)))
            shown = texts[:_MAX_ALERTS_PER_KIND]
            if any("\n" in text for text in shown):
                paragraphs += shown
            else:
                paragraphs.append(bullets(shown))
            if len(texts) > len(shown):
                paragraphs.append(translate("more", len(texts) - len(shown)))
        return "\n\n".join([*paragraphs, self.link]) + "\n"

    def _by_kind(self) -> dict[str, list[str]]:
        grouped = {
            kind: [text for alert_kind, text in self.alerts if alert_kind == kind] for kind in ALERT_KINDS
        }
        return {kind: texts for kind, texts in grouped.items() if texts}

    def _headline(self) -> str:
        translate = self.language.translate
        counts = [translate(f"admin_count.{kind}", len(texts)) for kind, texts in self._by_kind().items()]
        return translate("admin.headline", catalog=self.catalog, what=self.language.format_list(counts))
