"""What the Now view shows of one source, in a catalog or not. Readers are counted, never named."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import TYPE_CHECKING, Literal, NamedTuple

from airflow_delayjobs.admin.forecast.arrivals import SourceEta
from airflow_delayjobs.desk.model.run_states import RunId, SensorTask
from airflow_delayjobs.desk.model.states import SourceEffect

if TYPE_CHECKING:
    from airflow_delayjobs.admin.db.runs import Dags

Stage = Literal["late", "landed", "missed", "released", "cancelled"]
"""``landed``: the data arrived after its wait ended, so reports are unsent. ``released``: they are sent
without it. ``cancelled``: an admin has decided not to send them."""


@dataclass
class ReaderCounts:
    """How many readers were notified of the delay (``told``), and how many were not reached (``untold``).

    :param mails: Whether any task or desk notifies them.
    """

    mails: bool
    told: int
    untold: int


class TaskRef(NamedTuple):
    """Identifies a task instance, for a link to its log."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1

    @property
    def run(self) -> RunId:
        return RunId(self.dag_id, self.run_id)


@dataclass
class AffectedReport:
    """One report that a late source affects.

    :param key: Unique among all reports.
    """

    key: str
    name: str
    effect: SourceEffect
    task: TaskRef | None = None


@dataclass
class SensorRow:
    """One sensor that has missed its data.

    :param state: "waiting", or the task's state once it has ended.
    :param reports: The reports that it holds, or that its outcome has decided.
    :param called_off: The reports that will not be sent, because of an admin or another source.
    """

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    dag_name: str
    run_date: date
    state: str
    deadline: datetime | None
    on_timeout: str
    reports: list[str]
    called_off: list[str]
    readers: ReaderCounts


@dataclass
class LoadRow:
    """The DAG that loads a late source, and its run for the day if it has one.

    :param task_id: The task that has failed or is retrying.
    :param at: When that task failed, or else when the run started or ended.
    """

    dag_id: str
    run_id: str | None
    task_id: str | None
    at: datetime | None


@dataclass(kw_only=True)
class LateSource:
    """One source's card.

    :param key: Its key in its ``catalog``, if it is in one.
    :param dag_id: Set for a sensor that names no source.
    :param landed_at: When its data arrived.
    :param outlook: When its data is expected.
    :param owner: "told", "not_yet" or "not_reached"; None if it has none.
    :param acts: The available actions, each with the DAGs that it affects.
    :param is_short: Its load is there, and too small. ``value`` says by how much.
    :param stalled: One of its DAGs fails to import, or was removed from its file.
    :param awaited_dag: The DAG that the source waits for, if its catalog names one.
    :param cause: The ``LoadCause`` of its missing data, if it has a ``loaded_by``.
    :param load: The details of that cause, for a user who may read the load's DAG.
    :param paused: The paused DAGs among those of its reports and the one that it waits for.
    """

    source: str
    state: Stage
    since: datetime
    readers: ReaderCounts
    sensors: list[SensorRow] = field(default_factory=list)
    reports: list[AffectedReport] = field(default_factory=list)
    catalog: str | None = None
    key: str | None = None
    asset_id: int | None = None
    conn_id: str | None = None
    dag_id: str | None = None
    dag_ids: list[str] = field(default_factory=list)
    checked_at: datetime | None = None
    value: object = None
    problem: str | None = None
    deadline: datetime | None = None
    next_due: datetime | None = None
    landed_at: datetime | None = None
    outlook: SourceEta = field(default_factory=SourceEta)
    owner: str | None = None
    acts: dict[str, list[str]] = field(default_factory=dict)
    is_short: bool = False
    stalled: bool = False
    awaited_dag: str = ""
    cause: str | None = None
    load: LoadRow | None = None
    paused: list[str] = field(default_factory=list)

    def names(self, *effects: SourceEffect) -> list[str]:
        return [report.name for report in self.reports if report.effect in effects]

    def add_reports(self, reports: Iterable[AffectedReport]) -> None:
        """Add the reports that are new. Two sensors of one source may be upstream of the same report."""
        keys = {report.key for report in self.reports}
        self.reports += [report for report in reports if report.key not in keys]

    def add_sensor(
        self,
        sensor: SensorTask,
        task: TaskRef,
        day: date,
        reports: Sequence[AffectedReport],
        readers: ReaderCounts,
        dags: Dags,
    ) -> None:
        wait = sensor.wait
        row = SensorRow(
            *task,
            dag_name=dags[task.dag_id].model.dag_display_name,
            run_date=day,
            state="waiting" if sensor.waiting else str(sensor.state),
            deadline=wait.gives_up_at if wait else None,
            on_timeout=wait.outcome if wait else "fail",
            reports=[report.name for report in reports if report.effect is not SourceEffect.CALLED_OFF],
            called_off=[report.name for report in reports if report.effect is SourceEffect.CALLED_OFF],
            readers=readers,
        )
        self.sensors.append(row)
        if wait and sensor.waiting:
            self.is_short |= wait.short is not None
            self.deadline = min(self.deadline or wait.gives_up_at, wait.gives_up_at)
        if wait:
            self.record_check(wait.checked_at, str(wait.short) if wait.short else wait.value, wait.problem)

    def record_check(self, at: datetime | None, value: object, problem: str | None) -> None:
        """Keep a check's result if it is the latest."""
        if at and (not self.checked_at or at > self.checked_at):
            self.checked_at, self.value, self.problem = at, value, problem
