"""Build a reader's notice from reports, sources and waits, for hand-written DAGs and the desk alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, tzinfo

from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.text.reader import Cause, Eta, NoticeItem, ReaderNotice
from airflow_delayjobs.readiness.wait_state import Wait, common_deadline


@dataclass(frozen=True)
class NoticeReport:
    """One report in a notice, and what it waits for.

    :param awaited: The sorted keys of the late sources that hold it or put it at risk.
    :param has_unknown_wait: It also waits for a third-party sensor, which may not release it at the deadline.
    :param is_upcoming: No sensor waits for it yet, so ``source_deadline`` is used in place of its ``waits``.
    """

    item: NoticeItem
    awaited: tuple[str, ...] = ()
    waits: Sequence[Wait] = ()
    has_unknown_wait: bool = False
    is_upcoming: bool = False
    source_deadline: datetime | None = None


@dataclass(frozen=True)
class ReaderNoticeBuilder:
    """Builds notices for one run date, in one language and time zone.

    :param source_names: Maps the keys of sources to the names that readers know.
    :param source_etas: Maps the keys of sources to their ETAs.
    :param short_sources: The keys of the sources whose loads are present but too small.
    """

    run_date: date
    now: datetime
    zone: tzinfo
    language: Language
    source_names: Callable[[Collection[str]], list[str]]
    source_etas: Callable[[Collection[str]], list[Eta]] = lambda _: []
    short_sources: Collection[str] = ()

    def build(
        self,
        kind: str,
        reports: Sequence[NoticeReport],
        sources: Collection[str],
        interval: float | None = None,
    ) -> ReaderNotice:
        """Build one notice.

        :param reports: The reports, earliest first. At least one must be more than just at risk.
        :param sources: The keys of the sources that the notice as a whole names.
        :param interval: The longest poke interval of their sensors, in seconds.
        """
        at_risk = [report for report in reports if report.item.reason == Reason.AT_RISK]
        main = [report for report in reports if report.item.reason != Reason.AT_RISK]
        due = main[0].item.due
        is_due_shared = all(report.item.due == due for report in main)
        if is_due_shared and not at_risk and all(report.item.kind != NoticeKind.ON_COURSE for report in main):
            # The notice states a shared due time once, and not for each report.
            main = [replace(report, item=replace(report.item, due="")) for report in main]
        until, _ = common_deadline([report.waits for report in main])
        is_delayed = kind == NoticeKind.DELAYED
        return ReaderNotice(
            kind=kind,
            items=[report.item for report in main],
            at_risk=[report.item for report in at_risk],
            sources=sorted(self.source_names(sources)),
            run_date=self.run_date,
            due=due,
            now=self._format_time(self.now),
            interval="" if interval is None else self.language.format_period(interval),
            until=self._format_time(until),
            causes=self._group_by_cause([*main, *at_risk]) if is_delayed else [],
            etas=self.source_etas(sources) if is_delayed else [],
            language=self.language,
        )

    def _group_by_cause(self, reports: Sequence[NoticeReport]) -> list[Cause]:
        groups: dict[tuple[str, tuple[str, ...]], list[NoticeReport]] = defaultdict(list)
        for report in reports:
            reason = "" if report.item.reason in (Reason.AT_RISK, Reason.PLANNED) else report.item.reason
            groups[reason, () if reason else report.awaited].append(report)
        return [self._build_cause(reason, sources, group) for (reason, sources), group in groups.items()]

    def _build_cause(self, reason: str, sources: Sequence[str], reports: Sequence[NoticeReport]) -> Cause:
        until, sends_anyway = common_deadline([report.waits for report in reports])
        if all(report.is_upcoming for report in reports):
            until = reports[0].source_deadline if sources else None
        return Cause(
            items=[report.item for report in reports],
            sources=sorted(self.source_names(sources)),
            reason=reason,
            etas=self.source_etas(sources),
            until=self._format_time(until),
            sends_anyway=sends_anyway and not any(report.has_unknown_wait for report in reports),
            partly=self.source_names([source for source in sources if source in self.short_sources]),
        )

    def _format_time(self, time: datetime | None) -> str:
        return self.language.format_time(time, self.zone, self.run_date)
