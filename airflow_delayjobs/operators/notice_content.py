"""The content of a hand-written DAG's notices: its reports and sources, by the names that readers know."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.notices.events import PendingNotice, ReportEvent
from airflow_delayjobs.messaging.notices.reader_builder import NoticeReport, ReaderNoticeBuilder
from airflow_delayjobs.messaging.notices.records import THE_REPORT
from airflow_delayjobs.messaging.notices.text.reader import NoticeItem, ReaderNotice
from airflow_delayjobs.readiness.wait_state import Wait
from airflow_delayjobs.sensors.base import WaitingSensor

if TYPE_CHECKING:
    from airflow.sdk import DAG

    from airflow_delayjobs.common.run import Run
    from airflow_delayjobs.messaging.notices.i18n import Language


@dataclass(frozen=True)
class NoticeContent:
    """Builds the notices of one DAG run.

    :param report_names: The delay task's ``report=``, if it has one.
    """

    dag: DAG
    run: Run
    report_names: Sequence[str] | None
    language: Language

    def build_delay_notice(
        self,
        notice: PendingNotice,
        awaited: Mapping[str, set[str]],
        waits: Mapping[str, Wait],
        outcome_follows: bool,
    ) -> ReaderNotice:
        """Build the notice that some reports are late.

        :param awaited: By report, the sensors that hold it.
        :param waits: By sensor, its wait. A third-party sensor has none.
        :param outcome_follows: Whether a completion task will send the outcome.
        """
        reports = []
        for report, event in notice.events.items():
            its_sensors = tuple(sorted(awaited[report]))
            its_waits = [waits[sensor] for sensor in its_sensors if sensor in waits]
            reports += [
                NoticeReport(item, its_sensors, its_waits, has_unknown_wait=len(its_waits) < len(its_sensors))
                for item in self._build_items(report, event)
            ]
        sensors = {sensor for report in notice.events for sensor in awaited[report]}
        intervals = [getattr(self.dag.get_task(sensor), "poke_interval", 0) for sensor in sensors]
        builder = self._builder(short_sources=[sensor for sensor, wait in waits.items() if wait.short])
        delayed = builder.build(notice.kind, reports, sensors, max(filter(None, intervals), default=None))
        return replace(delayed, outcome_follows=outcome_follows)

    def build_outcome_notice(
        self, notice: PendingNotice, sensors: Mapping[str, Sequence[str]]
    ) -> ReaderNotice:
        """Build the notice of the outcomes of some late reports.

        :param sensors: By report, the sensors that it waited for.
        """
        reports = [
            NoticeReport(item)
            for report, event in notice.events.items()
            for item in self._build_items(report, event)
        ]
        all_sensors = {sensor for report in notice.events for sensor in sensors[report]}
        return self._builder().build(notice.kind, reports, all_sensors)

    def _builder(self, short_sources: Collection[str] = ()) -> ReaderNoticeBuilder:
        return ReaderNoticeBuilder(
            self.run.date,
            now(),
            self.run.zone,
            self.language,
            self._source_names,
            short_sources=short_sources,
        )

    def _build_items(self, report: str, event: ReportEvent) -> list[NoticeItem]:
        due = self.run.format_clock(self.run.due)
        return [
            NoticeItem(name, event.kind, event.reason, due, after_all=event.after_all)
            for name in self._display_names(report)
        ]

    def _display_names(self, report: str) -> list[str]:
        if report == THE_REPORT:
            return [one_line(name) for name in self.report_names or [self.dag.dag_display_name]]
        return [one_line(getattr(self.dag.get_task(report), "task_display_name", None) or report)]

    def _source_names(self, sensors: Collection[str]) -> list[str]:
        """Return the sensors' ``source=`` names. A task id would mean nothing to a reader."""
        tasks = [self.dag.get_task(sensor) for sensor in sensors]
        return sorted(
            {one_line(task.source) for task in tasks if isinstance(task, WaitingSensor) and task.source}
        )
