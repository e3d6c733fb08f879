"""The watchdog's notices to admins: what has stopped their catalogs, and that it is over."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.reader import bullets, dated_subject

Ending = Literal["fixed", "paused", "removed"]
_MAX_REPORTS = 50
_MAX_ERROR_LINES, _MAX_ERROR_LINE_LENGTH = 20, 500


class Outage(StrEnum):
    """A fault that stops a catalog's desk, so that the desk cannot report it."""

    IMPORT = "import"
    SCHEDULER = "scheduler"
    WATCHER = "watcher"


class ReportAtStake(NamedTuple):
    """A report that an outage affects.

    :param due: Its first due time that is not dealt with, in the catalog's time zone.
    """

    code: str
    name: str
    due: datetime | None
    is_overdue: bool


class CatalogOutages(NamedTuple):
    """One catalog's outages. ``error`` is the import error of its DAG file."""

    name: str
    outages: Sequence[Outage]
    reports: Sequence[ReportAtStake]
    file: str
    error: str


@dataclass(frozen=True)
class OutageNotice:
    """The alert to one admin about all their catalogs that have stopped."""

    catalogs: Sequence[CatalogOutages]
    today: date
    link: str
    language: Language
    kind: str = "outage"

    def variables(self) -> dict[str, Any]:
        return {"kind": self.kind}

    def subject(self) -> str:
        return dated_subject(self._headline(), self.today, self.language)

    def body(self) -> str:
        causes = dict.fromkeys(
            self._explain(outage, catalog) for catalog in self.catalogs for outage in catalog.outages
        )
        reports = [paragraph for catalog in self.catalogs for paragraph in self._list_reports(catalog)]
        what_next = self.language.translate("watchdog.what_next")
        return "\n\n".join([f"{self._headline()}.", *causes, *reports, what_next, self.link]) + "\n"

    def _headline(self) -> str:
        translate, join = self.language.translate, self.language.format_list
        present = {outage for catalog in self.catalogs for outage in catalog.outages}
        what = join([translate(f"watchdog_cause.{outage}") for outage in Outage if outage in present])
        names = [catalog.name for catalog in self.catalogs]
        return translate("watchdog.headline", len(names), catalogs=join(names), what=what)

    def _explain(self, outage: Outage, catalog: CatalogOutages) -> str:
        text = self.language.translate(f"watchdog_outage.{outage}", file=catalog.file)
        return f"{text}\n\n{_shorten_traceback(catalog.error)}" if outage is Outage.IMPORT else text

    def _list_reports(self, catalog: CatalogOutages) -> Iterator[str]:
        translate, count = self.language.translate, len(catalog.reports)
        if not count:
            return
        lines = [self._describe_report(report) for report in catalog.reports[:_MAX_REPORTS]]
        if count > _MAX_REPORTS:
            lines.append(translate("more", count - _MAX_REPORTS))
        yield translate("watchdog.at_stake", count, catalog=catalog.name)
        yield bullets(lines)

    def _describe_report(self, report: ReportAtStake) -> str:
        label = report.name if report.name == report.code else f"{report.name} ({report.code})"
        if not (due := report.due):
            return label
        time = self.language.format_time(due, due.tzinfo or UTC, self.today)
        key = "watchdog.overdue" if report.is_overdue else "watchdog.next_due"
        return self.language.translate(key, report=label, time=time)


@dataclass(frozen=True)
class RecoveryNotice:
    """The notice that closes an admin's alerts about these catalogs."""

    catalogs: Sequence[str]
    ending: Ending
    today: date
    link: str
    language: Language
    kind: str = "outage_over"

    def variables(self) -> dict[str, Any]:
        return {"kind": self.kind}

    def subject(self) -> str:
        return dated_subject(self._headline(), self.today, self.language)

    def body(self) -> str:
        consequence = self.language.translate(f"watchdog_after.{self.ending}")
        return f"{self._headline()}.\n\n{consequence}\n\n{self.link}\n"

    def _headline(self) -> str:
        names = self.language.format_list(self.catalogs)
        return self.language.translate(f"watchdog_ending.{self.ending}", len(self.catalogs), catalogs=names)


def _shorten_traceback(error: str) -> str:
    """Keep the end, without the lines of carets, which point at nothing in a proportional font."""
    lines = [line[:_MAX_ERROR_LINE_LENGTH] for line in error.splitlines() if line.strip(" ^~")]
    return "\n".join(lines[-_MAX_ERROR_LINES:])
