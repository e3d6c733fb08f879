"""The timetable for business schedules."""

from __future__ import annotations

import logging
import math
import time as system_clock
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from airflow.utils.dates import cron_presets

from airflow_delayjobs.common.time.walltime import to_date
from airflow_delayjobs.scheduling.arguments import build_schedule
from airflow_delayjobs.scheduling.cron import check_seconds
from airflow_delayjobs.scheduling.describe import describe
from airflow_delayjobs.scheduling.recurrence import Recurrence
from airflow_delayjobs.scheduling.schedule import Schedule
from airflow_delayjobs.timetables.holidays import Holidays

if TYPE_CHECKING:
    from airflow.models.dag import DagModel

log = logging.getLogger(__name__)


class HolidayTimetable(Timetable):
    """Run at local times on chosen days, observing holidays. A run's logical date is its due time.

    A time that DST skips moves forward by the gap, and a repeated time is its first occurrence. Steps of
    minutes and hours are elapsed time.

    :param cron: A cron expression, as for ``CronTriggerTimetable``. It may use ``L``, ``#``, ``15W``, presets
        such as ``@daily``, and seconds as a sixth field. For ``LW``, use ``business_days``. It replaces
        ``at``, ``once``, ``every``, ``between``, ``weekdays``, ``monthdays`` and ``business_days``.
    :param timezone: An IANA name such as "America/Toronto", or a zone object that has one. Name a city: "EST"
        has no daylight saving time.
    :param at: A time of day, or a list of them.
    :param every: A duration of up to 10 years, such as "45 minutes" or "2 weeks". A timedelta of whole days
        counts as days or weeks. Periods count from ``start``.
    :param weekdays: "mon-fri", "Mon, Thu", "fri-mon", "weekdays", "daily" or a list. Days in addition to such
        a word define it: "Daily Mon-Fri" and "Weekdays (Sun-Thu)" are five days each. "Weekdays, Sat" is six.
    :param monthdays: Days of the month, such as ``[1, 15, "last"]``. -2 is the day before the last. 31 skips
        shorter months, unlike in a report list. With ``weekdays``, a day must match both.
    :param business_days: Positions among the month's business days: ``[1, -1]`` is the first and the last. A
        business day is neither in ``weekend`` nor a holiday.
    :param between: The daily window for steps of minutes or hours, ends included. Steps restart when it
        opens. It may cross midnight, and belongs to the day on which it opens.
    :param once: The local date and time of a single run.
    :param start: The first local date or time, included. The DAG's ``start_date`` applies too.
    :param end: The last local date or time, included. The DAG's ``end_date`` applies too.
    :param holidays: The holidays that ``on_holiday`` and ``business_days`` refer to.
    :param on_holiday: "skip" drops the runs on holidays. "ignore" keeps the regular days, holiday or not.
        "run" runs on the regular days and also on every holiday. "only" runs on holidays alone; with
        ``weekdays`` or ``monthdays``, on the holidays that fall on those days.
        "next" and "previous" move a run from a holiday or ``weekend`` to that business day, and
        merge runs that coincide.
    :param weekend: The weekdays that are not business days.
    :param active: False keeps the schedule visible, with no scheduled runs and no backfills. Manual runs
        still work.
    :param misfire_grace: Without catch-up, a missed run that is older than this is dropped. It is a duration
        of a minute or more.
    """

    def __init__(
        self,
        cron: str | None = None,
        *,
        timezone: str | tzinfo,
        at: str | time | Iterable[str | time] | None = None,
        every: str | timedelta | None = None,
        weekdays: str | Iterable[str] | None = None,
        monthdays: int | str | Iterable[int | str] | None = None,
        business_days: int | str | Iterable[int | str] | None = None,
        between: Sequence[str | time] | None = None,
        once: str | datetime | None = None,
        start: str | date | None = None,
        end: str | date | None = None,
        holidays: Holidays | None = None,
        on_holiday: str | None = None,
        weekend: str | Iterable[str] = ("sat", "sun"),
        active: bool = True,
        misfire_grace: str | float | timedelta | None = None,
    ) -> None:
        if holidays is not None and not isinstance(holidays, Holidays):
            raise ValueError(
                f"holidays= takes a Holidays, not a {type(holidays).__name__}. "
                "Use Holidays.country, Holidays.market, Holidays.dates or Holidays.file."
            )
        arguments = {
            "cron": cron and cron_presets.get(str(cron).strip().lower(), cron),
            "timezone": timezone,
            "at": at,
            "every": every,
            "weekdays": weekdays,
            "monthdays": monthdays,
            "business_days": business_days,
            "between": between,
            "once": once,
            "start": start,
            "end": end,
            "holidays": holidays and holidays.days,
            "on_holiday": on_holiday,
            "weekend": weekend,
            "active": active,
            "misfire_grace": misfire_grace,
        }
        schedule = build_schedule(arguments)
        if schedule.cron:
            check_seconds(schedule.cron)
        self._recurrence = Recurrence(schedule)

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> HolidayTimetable:
        timetable = cls.__new__(cls)
        timetable._recurrence = Recurrence(Schedule.from_json(data))
        return timetable

    def serialize(self) -> dict[str, Any]:
        return self._schedule.to_json()

    @property
    def _schedule(self) -> Schedule:
        return self._recurrence.schedule

    @property
    def timezone(self) -> ZoneInfo:
        return self._recurrence.zone

    @property
    def active(self) -> bool:
        return self._schedule.active

    @property
    def holidays_label(self) -> str | None:
        """Return a short name for the holidays, such as "CA-QC" or a file's name."""
        return self._schedule.holidays.label if self._schedule.holidays else None

    @property
    def holidays_end(self) -> date | None:
        """Return the last day that the holiday lists cover, or None if there is no list."""
        return self._schedule.holidays.coverage_end if self._schedule.holidays else None

    def holidays_between(self, first: date, last: date) -> dict[date, str]:
        """Return the holidays in a date range, in order, with their names.

        :param first: The first day, included.
        :param last: The last day, included.
        """
        holidays = self._schedule.holidays
        return holidays.between(to_date(first), to_date(last)) if holidays else {}

    @property
    def summary(self) -> str:
        return describe(self._schedule)

    @property
    def description(self) -> str:  # type: ignore[override]
        return self.summary

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return DataInterval.exact(run_after)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last, (earliest, latest, catchup) = last_automated_data_interval, restriction
        due = self._recurrence.next_due(
            last=math.floor(last.end.timestamp()) if last else None,
            earliest=math.ceil(earliest.timestamp()) if earliest else None,
            latest=math.floor(latest.timestamp()) if latest else None,
            catchup=catchup,
            now=int(system_clock.time()),
        )
        if due is None:
            return None
        at = datetime.fromtimestamp(due, UTC)
        return DagRunInfo.exact(
            pendulum.DateTime(at.year, at.month, at.day, at.hour, at.minute, at.second, tzinfo=pendulum.UTC)
        )

    def next_run_info_from_dag_model(self, *, dag_model: DagModel) -> DagRunInfo | None:
        """Withhold a stored run whose ``misfire_grace`` expired while Airflow was down.

        The scheduler would create it without consulting the timetable again. ``catchup`` is only known when
        the DAG is parsed, so the run waits for the next parse, which keeps or replaces it.
        """
        info = super().next_run_info_from_dag_model(dag_model=dag_model)
        if info and (grace := self._schedule.misfire_grace) and (parsed := dag_model.last_parsed_time):
            expiry = info.run_after.timestamp() + grace
            if parsed.timestamp() <= expiry < system_clock.time():
                log.warning(
                    "The %s run of %s is past its misfire_grace. The DAG's next parse decides on it.",
                    info.run_after,
                    dag_model.dag_id,
                )
                return None
        return info

    def __eq__(self, other: object) -> bool:
        return isinstance(other, HolidayTimetable) and self.serialize() == other.serialize()

    def __hash__(self) -> int:
        return hash(replace(self._schedule, holidays=None))

    def __repr__(self) -> str:
        return f"<HolidayTimetable: {self.summary}>"
