"""The sources that a catalog's reports wait for."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from datetime import date, time, timedelta
from os import PathLike
from typing import TYPE_CHECKING, Any

from airflow.sdk import DAG

from airflow_delayjobs.common.time.business_days import BusinessDays
from airflow_delayjobs.common.time.durations import parse_seconds
from airflow_delayjobs.messaging.notices.lateness import parse_after
from airflow_delayjobs.messaging.transport.recipients import To, parse_to
from airflow_delayjobs.readiness.history.api import check_ids
from airflow_delayjobs.readiness.size_check import AtLeast, KnownSizes, SizeHistory
from airflow_delayjobs.scheduling.load_days import LoadTime

if TYPE_CHECKING:
    from airflow.sdk import Asset, ObjectStoragePath

    from airflow_delayjobs.sensors.base import WaitingSensor

DEFAULT_RECHECK = timedelta(hours=2)
"""The default ``recheck`` of a source with ``at_least``. A stalled load usually resumes within this time."""
MAX_RECHECK_WINDOW = timedelta(days=7)
"""The largest ``recheck``. It keeps the run date open, and each open day slows the watcher."""
_MIDNIGHT, _NOON = LoadTime(0, time.min), time(12)


def _no_history(run_date: date, data_date: date) -> KnownSizes:
    return KnownSizes()


class Source:
    """Something that reports wait for: a query, or the result of ``file``, ``dag``, ``asset`` or ``sensor``.

    Every kind takes its sensor's arguments, such as ``until``, ``loads_on`` and ``data_for``, and the ones
    below from ``name`` on.

    :param conn_id: The database connection, as for ``DataReadySensor``.
    :param sql: The query that checks whether the data is there, as for ``DataReadySensor``.
    :param name: The name that readers see, in place of the source's key.
    :param owner: Who is notified that the source is holding reports, and of the outcome.
    :param escalate_at: When to notify the owner: a time on the run date, or a duration from the first failed
        check. At once by default. It does not delay the notice of a failed load.
    :param expected_by: When the load should be complete: "05:30", or "-1 22:00" for the previous evening. It
        cannot be later than ``until``.
    :param recheck: How long the desk keeps checking after the reports are sent, such as "6 hours". With
        ``at_least`` the default is two hours, and False turns that off.
    :param loaded_by: The id of the DAG in this Airflow that loads the data. Notices then say why it is late,
        and the owner is notified as soon as the load fails.
    :param load_starts: The time from which that DAG's runs count for a load day, such as "-1 22:00" for a
        load that starts the evening before. By default midnight.
    """

    def __init__(self, conn_id: str, sql: str, **arguments: Any) -> None:
        from airflow_delayjobs.sensors.data_ready import DataReadySensor

        self._configure(DataReadySensor, conn_id=conn_id, sql=sql, **arguments)

    @classmethod
    def file(
        cls,
        path: str | PathLike[str] | ObjectStoragePath,
        conn_id: str | None = None,
        stable_for: str | float | timedelta = 60,
        **arguments: Any,
    ) -> Source:
        """Wait for the day's file to arrive and stop changing, as ``FileReadySensor`` does.

        :param path: The file's path.
        :param conn_id: The connection to its store, if it needs one.
        :param stable_for: How long the file must stay unchanged.
        :param arguments: The sensor's other arguments, such as ``after``, and those of ``Source``.
        """
        from airflow_delayjobs.sensors.file_ready import FileReadySensor

        return cls._from_sensor(
            FileReadySensor, path=path, conn_id=conn_id, stable_for=stable_for, **arguments
        )

    @classmethod
    def dag(cls, dag_id: str, task_id: str | None = None, **arguments: Any) -> Source:
        """Wait for the load day's run of a DAG, as ``RunHistorySensor`` does.

        :param dag_id: The DAG to wait for.
        :param task_id: One of its tasks, to wait for in place of the whole run.
        :param arguments: The sensor's other arguments, and those of ``Source``. ``loaded_by`` defaults to
            ``dag_id``.
        """
        from airflow_delayjobs.sensors.run_history import RunHistorySensor

        # The DAG's latest run says nothing if the sensor reads another Airflow, or only some of the runs.
        is_indirect = any(map(arguments.get, ("api_conn_id", "external_run_id", "negate")))
        if not is_indirect and all(map(_is_literal, (dag_id, task_id or ""))):
            arguments.setdefault("loaded_by", dag_id)
        return cls._from_sensor(
            RunHistorySensor, external_dag_id=dag_id, external_task_id=task_id, **arguments
        )

    @classmethod
    def asset(cls, asset: Asset | str, after: str | time = "00:00", **arguments: Any) -> Source:
        """Wait for an event of an asset, as ``AssetReadySensor`` does.

        :param asset: An ``Asset``, or its name or URI.
        :param after: The time on the load day from which events count.
        :param arguments: The sensor's other arguments, and those of ``Source``.
        """
        from airflow_delayjobs.sensors.asset_ready import AssetReadySensor

        return cls._from_sensor(AssetReadySensor, asset=asset, after=after, **arguments)

    @classmethod
    def sensor(cls, make: Callable[..., Any], **arguments: Any) -> Source:
        """Wait with any Airflow sensor.

        :param make: Called as ``make(**task)``, and returns the sensor.
        :param arguments: Those of ``Source``, such as ``until`` and ``owner``.
        """
        from airflow_delayjobs.sensors.wrapped import WrappedSensor

        return cls._from_sensor(WrappedSensor, make=make, **arguments)

    def make_sensor(
        self, key: str, task_id: str, calendar: dict[str, Any], history: SizeHistory = _no_history
    ) -> WaitingSensor:
        """Build the source's sensor, in the current DAG if there is one."""
        arguments = {"source": self.name or key, **self._arguments_with(history)}
        return self._sensor_class(task_id=task_id, holidays=calendar["holidays"], **arguments)

    def _arguments_with(self, history: SizeHistory) -> dict[str, Any]:
        return self._arguments | ({"size_history": history} if "at_least" in self._arguments else {})

    @property
    def check(self) -> list[str]:
        """Return the strings that identify the check, so that the desk recognises it under another key.

        Their digest is stored, and includes the name of the sensor's class.
        """
        texts = (f"{name}={value}" for name, value in self._arguments.items() if isinstance(value, str))
        return [self._sensor_class.__name__, *sorted(texts)]

    def data_date(self, run_date: date, calendar: dict[str, Any]) -> date:
        return self._load_days.data_date(run_date, _build_business_days(calendar))

    def load_day(self, run_date: date, calendar: dict[str, Any]) -> date:
        return self._load_days.load_day(run_date, _build_business_days(calendar))

    def loads_on_day(self, run_date: date, calendar: dict[str, Any]) -> bool:
        return self._load_days.loads_on(run_date, _build_business_days(calendar))

    @classmethod
    def _from_sensor(cls, sensor_class: type[WaitingSensor], /, **arguments: Any) -> Source:
        source = cls.__new__(cls)
        source._configure(sensor_class, **arguments)
        return source

    def _configure(
        self,
        sensor_class: type[WaitingSensor],
        /,
        *,
        name: str | None = None,
        owner: To | None = None,
        escalate_at: str | time | timedelta | None = None,
        expected_by: str | time | None = None,
        recheck: str | float | timedelta | None = None,
        loaded_by: str | None = None,
        load_starts: str | time | None = None,
        **arguments: Any,
    ) -> None:
        if "at_least" in arguments and "at_least" not in inspect.signature(sensor_class).parameters:
            raise ValueError("at_least= is for a query or a file, as no other source has a size. Remove it.")
        if escalate_at is not None and owner is None:
            raise ValueError("escalate_at needs an owner to notify. Add owner='etl@example.com'.")
        if name is not None and not (isinstance(name, str) and name.strip()):
            raise ValueError(f"name={name!r} must be a text that is not empty, or be left out.")
        if reserved := sorted({"task_id", "dag", "holidays"}.intersection(arguments)):
            raise ValueError(f"A source cannot take {reserved[0]}=, which comes from its catalog. Remove it.")
        check_ids(loaded_by=loaded_by)
        if load_starts is not None and loaded_by is None:
            raise ValueError("load_starts needs the DAG that it is about. Add loaded_by='its_dag_id'.")
        self.name = name
        self.owner = [] if owner is None else parse_to(owner, "owner")
        self.escalate_at = parse_after(escalate_at, "escalate_at")
        self.expected_by = None if expected_by is None else LoadTime.parse(expected_by, "expected_by")
        at_least = arguments.get("at_least")
        self.recheck = _parse_recheck(recheck, has_minimum=at_least is not None)
        self.needs_size_history = at_least is not None and AtLeast.parse(at_least, in_catalog=True).share > 0
        self._sensor_class, self._arguments = sensor_class, arguments
        with DAG("source", auto_register=False):  # The sensor validates its own arguments.
            sensor = sensor_class(task_id="source", **self._arguments_with(_no_history))
        self.until = until = sensor.limits.until
        if until and (due := self.expected_by) and (due.days, due.clock) > (until.days, until.clock):
            raise ValueError(
                f"expected_by='{due}' is later than until='{until}', so the wait would end before the load "
                "is due. Make until later ('+1 02:00' is the day after), or expected_by earlier "
                "('-1 22:00' is the evening before)."
            )
        self._load_days = sensor.load_days
        self.loaded_by = loaded_by or ""
        is_awaited = loaded_by is not None and loaded_by == arguments.get("external_dag_id")
        self.load_task = (arguments.get("external_task_id") or "") if is_awaited else ""
        self.load_starts = _MIDNIGHT
        if load_starts is not None:
            self.load_starts = _parse_load_starts(load_starts)
        elif loaded_by and not is_awaited:
            self.load_starts = _derive_load_starts(self.expected_by, arguments.get("after"))


def _is_literal(value: object) -> bool:
    return isinstance(value, str) and "{" not in value


def _parse_load_starts(value: str | time) -> LoadTime:
    starts = LoadTime.parse(value, "load_starts")
    if starts.days not in (-1, 0):
        raise ValueError(f"load_starts={value!r} must be on the load day, or the day before: '-1 22:00'.")
    return starts


def _derive_load_starts(expected_by: LoadTime | None, after: str | time | None) -> LoadTime:
    """Start the load day at noon on the day before, if the source says that its data arrives then."""
    times = [expected_by, None if after in (None, "auto") else LoadTime.parse(after or "", "after")]
    clocks = [load_time.clock for load_time in times if load_time and load_time.days < 0]
    if not clocks:
        return _MIDNIGHT
    return LoadTime(-1, _NOON if min(clocks) > _NOON else time.min)


def _parse_recheck(value: str | float | timedelta | None, has_minimum: bool) -> float:
    if value is None:  # A load that pauses above its minimum looks complete, but may still grow.
        return DEFAULT_RECHECK.total_seconds() if has_minimum else 0
    seconds = 0 if value is False else parse_seconds(value, "recheck", zero=True)
    if seconds > MAX_RECHECK_WINDOW.total_seconds():
        raise ValueError(f"recheck={value!r} may be at most {MAX_RECHECK_WINDOW.days} days.")
    return seconds


def _build_business_days(calendar: dict[str, Any]) -> BusinessDays:
    return BusinessDays(calendar["holidays"] and calendar["holidays"].days.between)
