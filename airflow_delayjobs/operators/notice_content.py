"""What the notices of a hand-written DAG are about: its reports and sources, by the names readers know."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.notices.events import PendingNotice, ReportEvent
from airflow_delayjobs.messaging.notices.records import THE_REPORT
from airflow_delayjobs.messaging.notices.text.reader import Cause, NoticeItem, ReaderNotice
from airflow_delayjobs.readiness.wait_state import Wait, common_deadline
from airflow_delayjobs.sensors.base import WaitingSensor

if TYPE_CHECKING:
    from airflow.sdk import DAG

    from airflow_delayjobs.common.run import Run
    from airflow_delayjobs.messaging.notices.i18n import Language


@dataclass(frozen=True)
class NoticeContent:
    """Makes one reader's news of a run into a notice.

    :param report_names: The delay task's ``report=``, if it has one.
    """

    dag: DAG
    run: Run
    report_names: Sequence[str] | None
    language: Language

    def delayed(
        self,
        news: PendingNotice,
        awaited: Mapping[str, set[str]],
        waits: Mapping[str, Wait],
        ending_follows: bool,
    ) -> ReaderNotice:
        """The notice that some reports are late.

        :param awaited: By report, the sensors that hold it.
        :param waits: By sensor, its wait. A sensor that is not ours has none.
        :param ending_follows: Whether a completion task will say how it ended.
        """
        groups = [awaited[report] for report in news.events]
        sensors = set().union(*groups)
        interval = max((getattr(self.dag.get_task(one), "poke_interval", 0) for one in sensors), default=0)
        ends, _ = common_deadline([[waits[one] for one in group if one in waits] for group in groups])
        by_cause: dict[tuple[str, tuple[str, ...]], list[NoticeItem]] = defaultdict(list)
        for report, fact in news.events.items():
            its_sensors = () if fact.reason else tuple(sorted(awaited[report]))
            by_cause[fact.reason, its_sensors] += self._items({report: fact})
        causes = [
            self._cause(items, reason, its_sensors, waits)
            for (reason, its_sensors), items in by_cause.items()
        ]
        return ReaderNotice(
            kind="delayed",
            items=self._items(news.events),
            sources=self._source_names(sensors),
            run_date=self.run.date,
            due=self.run.format_clock(self.run.due),
            now=self.language.format_time(now(), self.run.zone, self.run.date),
            interval=self.language.format_period(interval) if interval else "",
            until=self.language.format_time(ends, self.run.zone, self.run.date),
            causes=causes,
            outcome_follows=ending_follows,
            language=self.language,
        )

    def ending(self, news: PendingNotice, sensors: Mapping[str, Sequence[str]]) -> ReaderNotice:
        """The notice of how some late reports ended.

        :param sensors: By report, the sensors that it waited for.
        """
        return ReaderNotice(
            kind=news.kind,
            items=self._items(news.events),
            sources=self._source_names([sensor for report in news.events for sensor in sensors[report]]),
            run_date=self.run.date,
            due=self.run.format_clock(self.run.due),
            now=self.language.format_time(now(), self.run.zone, self.run.date),
            language=self.language,
        )

    def _cause(
        self, items: list[NoticeItem], reason: str, sensors: Sequence[str], waits: Mapping[str, Wait]
    ) -> Cause:
        known = {sensor: waits[sensor] for sensor in sensors if sensor in waits}
        ends, goes_anyway = common_deadline([list(known.values())])
        return Cause(
            items,
            self._source_names(sensors),
            reason,
            until=self.language.format_time(ends, self.run.zone, self.run.date),
            sends_anyway=goes_anyway and len(known) == len(sensors),
            partly=self._source_names([sensor for sensor, wait in known.items() if wait.short]),
        )

    def _items(self, facts: Mapping[str, ReportEvent]) -> list[NoticeItem]:
        return [
            NoticeItem(name, fact.kind, fact.reason, after_all=fact.after_all)
            for report, fact in facts.items()
            for name in self._names_of(report)
        ]

    def _names_of(self, report: str) -> list[str]:
        if report == THE_REPORT:
            return [one_line(name) for name in self.report_names or [self.dag.dag_display_name]]
        return [one_line(getattr(self.dag.get_task(report), "task_display_name", None) or report)]

    def _source_names(self, sensors: Collection[str]) -> list[str]:
        """The names that these sensors were given. A task id would mean nothing to a reader."""
        tasks = [self.dag.get_task(sensor) for sensor in sensors]
        return sorted(
            {one_line(task.source) for task in tasks if isinstance(task, WaitingSensor) and task.source}
        )
