"""What a catalog's reports wait for."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from datetime import date, time, timedelta
from os import PathLike
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG

from airflow_delayjobs.common.time.business_days import BusinessDays
from airflow_delayjobs.common.time.durations import parse_seconds
from airflow_delayjobs.desk.model.limits import DEFAULT_RECHECK, MAX_RECHECK_WINDOW
from airflow_delayjobs.messaging.notices.lateness import parse_after
from airflow_delayjobs.messaging.transport.recipients import To, parse_to
from airflow_delayjobs.readiness.size_check import AtLeast, KnownSizes, SizeHistory
from airflow_delayjobs.scheduling.load_days import LoadTime

if TYPE_CHECKING:
    from airflow.sdk import Asset, ObjectStoragePath

    from airflow_delayjobs.sensors.base import WaitingSensor


def _no_history(run_date: date, data_date: date) -> KnownSizes:
    return KnownSizes()


class Source:
    """Something that reports wait for: a query, or what ``file``, ``dag``, ``asset`` or ``sensor`` gives.

    Every kind takes its sensor's arguments, such as ``until``, ``loads_on`` and ``data_for``, and those
    from ``name`` on.

    :param conn_id: As for ``DataReadySensor``, like ``sql``.
    :param name: What readers see, in place of its key.
    :param owner: Who is told that it holds reports, and how that ended.
    :param escalate_at: When the owner is told: a time on the run date, or a timedelta. At once by default.
    :param expected_by: When the load should be in: "05:30", or "-1 22:00" for the evening before.
    :param recheck: For how long the desk goes on asking after its reports have gone, such as "6 hours".
        With ``at_least`` the default is two hours, and False turns that off.
    """

    def __init__(self, conn_id: str, sql: str, **arguments: Any) -> None:
        from airflow_delayjobs.sensors.data_ready import DataReadySensor

        self._set_up(DataReadySensor, conn_id=conn_id, sql=sql, **arguments)

    @classmethod
    def file(
        cls,
        path: str | PathLike[str] | ObjectStoragePath,
        conn_id: str | None = None,
        stable_for: str | float | timedelta = 60,
        **arguments: Any,
    ) -> Source:
        """The day's file, once it has stopped changing, as for ``FileReadySensor``. It takes ``after``."""
        from airflow_delayjobs.sensors.file_ready import FileReadySensor

        return cls._of(FileReadySensor, path=path, conn_id=conn_id, stable_for=stable_for, **arguments)

    @classmethod
    def dag(cls, dag_id: str, task_id: str | None = None, **arguments: Any) -> Source:
        """The load day's run of a DAG, or of one of its tasks, as for ``RunHistorySensor``."""
        from airflow_delayjobs.sensors.run_history import RunHistorySensor

        return cls._of(RunHistorySensor, external_dag_id=dag_id, external_task_id=task_id, **arguments)

    @classmethod
    def asset(cls, asset: Asset | str, after: str | time = "00:00", **arguments: Any) -> Source:
        """An event of an asset since that time of the load day, as for ``AssetReadySensor``."""
        from airflow_delayjobs.sensors.asset_ready import AssetReadySensor

        return cls._of(AssetReadySensor, asset=asset, after=after, **arguments)

    @classmethod
    def sensor(cls, make: Callable[..., Any], **arguments: Any) -> Source:
        """Whatever the sensor waits for that ``make(**task)`` gives."""
        from airflow_delayjobs.sensors.wrapped import WrappedSensor

        return cls._of(WrappedSensor, make=make, **arguments)

    def make_sensor(
        self, key: str, task_id: str, calendar: dict[str, Any], history: SizeHistory = _no_history
    ) -> WaitingSensor:
        """In the DAG that is being built, if there is one."""
        arguments = {"source": self.name or key, **self._arguments_with(history)}
        return self._kind(task_id=task_id, holidays=calendar["holidays"], **arguments)

    def _arguments_with(self, history: SizeHistory) -> dict[str, Any]:
        return self._arguments | ({"size_history": history} if "at_least" in self._arguments else {})

    @property
    def check(self) -> list[str]:
        """The texts that say what it asks, by which the desk knows it again under another key."""
        texts = (f"{name}={value}" for name, value in self._arguments.items() if isinstance(value, str))
        return [self._kind.__name__, *sorted(texts)]

    def data_date(self, run_date: date, calendar: dict[str, Any]) -> date:
        return self._load_days.data_date(run_date, _business_days(calendar))

    def loads_on_day(self, run_date: date, calendar: dict[str, Any]) -> bool:
        return self._load_days.loads_on(run_date, _business_days(calendar))

    @classmethod
    def _of(cls, kind: type[WaitingSensor], /, **arguments: Any) -> Source:
        source = cls.__new__(cls)
        source._set_up(kind, **arguments)
        return source

    def _set_up(
        self,
        kind: type[WaitingSensor],
        /,
        *,
        name: str | None = None,
        owner: To | None = None,
        escalate_at: str | time | timedelta | None = None,
        expected_by: str | time | None = None,
        recheck: str | float | timedelta | None = None,
        **arguments: Any,
    ) -> None:
        if "at_least" in arguments and "at_least" not in inspect.signature(kind).parameters:
            raise ValueError("at_least= is for a query or a file, as no other source has a size. Remove it.")
        if escalate_at is not None and owner is None:
            raise ValueError("escalate_at needs an owner to tell. Add owner='etl@example.com'.")
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise ValueError(f"name={name!r} must be a text that is not empty, or be left out.")
        if taken := sorted({"task_id", "dag", "holidays"}.intersection(arguments)):
            raise ValueError(f"A source cannot take {taken[0]}=, which comes from its catalog. Remove it.")
        self.name = name
        self.owner = [] if owner is None else parse_to(owner, "owner")
        self.escalate_at = parse_after(escalate_at, "escalate_at")
        self.expected_by = None if expected_by is None else LoadTime.parse(expected_by, "expected_by")
        at_least = arguments.get("at_least")
        self.recheck = _parse_recheck(recheck, has_minimum=at_least is not None)
        self.needs_size_history = at_least is not None and AtLeast.parse(at_least, in_catalog=True).share > 0
        self._kind, self._arguments = kind, arguments
        with DAG("source", auto_register=False):  # the sensor checks its own arguments
            trial = kind(task_id="source", **self._arguments_with(_no_history))
        self.until = trial.limits.until
        self._load_days = trial.load_days


def _parse_recheck(value: str | float | timedelta | None, has_minimum: bool) -> float:
    if value is None:  # A load that pauses above its minimum passes for complete, and may then grow.
        return DEFAULT_RECHECK.total_seconds() if has_minimum else 0
    seconds = 0 if value is False else parse_seconds(value, "recheck", zero=True)
    if seconds > MAX_RECHECK_WINDOW.total_seconds():
        raise ValueError(f"recheck={value!r} may be at most {MAX_RECHECK_WINDOW.days} days.")
    return seconds


def _business_days(calendar: dict[str, Any]) -> BusinessDays:
    return BusinessDays(calendar["holidays"] and calendar["holidays"].days.between)
