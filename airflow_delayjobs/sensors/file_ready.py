"""Wait until a file has arrived, and is whole.

Whether a path names a day, so that an earlier day's file cannot be mistaken for this one's.
"""

from __future__ import annotations

import logging
import os
import time as clock
from collections.abc import Sequence
from datetime import datetime, time, timedelta
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.sdk.context import current_run, now
from airflow_delayjobs.common.sdk.task_sdk import as_current
from airflow_delayjobs.common.time.durations import format_duration, parse_seconds
from airflow_delayjobs.readiness.files.completeness import contains_date, last_modified
from airflow_delayjobs.readiness.files.glob import expand_braces
from airflow_delayjobs.readiness.files.location import FileLocation
from airflow_delayjobs.readiness.files.poller import FilePoller, FileProbe
from airflow_delayjobs.readiness.size_check import AtLeast, SizeHistory, SizeRule
from airflow_delayjobs.scheduling.load_days import LoadTime
from airflow_delayjobs.sensors.base import WaitingSensor

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath
    from airflow.triggers.base import BaseTrigger

    from airflow_delayjobs.common.run import Run
    from airflow_delayjobs.readiness.result import CheckResult
    from airflow_delayjobs.readiness.wait_state import Wait
if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.sensors.base import WaitingSensor


class FileReadySensor(WaitingSensor):
    """Holds what follows it until the day's file is there, is not empty, and has stopped changing.

    Takes :class:`~airflow_delayjobs.sensors.base.WaitingSensor`'s arguments too.

    :param path: A path or a shell pattern, local or in any ``ObjectStoragePath`` store (templated).
    :param conn_id: The store's connection (templated).
    :param stable_for: For how long nothing that the path names may have changed.
    :param after: From when a file counts: a time on the load day, "-1 22:00" for the evening before, or None
        for any age. "auto" is None for a path with a date in it, and "00:00" for any other.
    :param at_least: The fewest bytes that the files may have together, or in a catalog a share of the usual.
    :param size_history: Given by a catalog.
    """

    template_fields: Sequence[str] = ("path", "conn_id")
    has_trigger = True

    def __init__(
        self,
        *,
        path: str | os.PathLike[str] | ObjectStoragePath,
        conn_id: str | None = None,
        stable_for: str | float | timedelta = 60,
        after: str | time | None = "auto",
        at_least: float | str | None = None,
        size_history: SizeHistory | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(path, os.PathLike) or hasattr(path, "conn_id"):
            path, conn_id = str(path), conn_id or getattr(path, "conn_id", None)
        elif not (isinstance(path, str) or hasattr(path, "resolve")):  # the latter is another task's result
            raise ValueError(f"path={path!r} must be one path or pattern, such as '/data/in/sales_*.csv'.")
        if isinstance(path, str) and not path.startswith(("{{", "{%")):
            place = FileLocation.parse(path, conn_id)
            if "{{" not in path:
                expand_braces(place.path)
        super().__init__(**kwargs)
        self.path = path
        self.conn_id = conn_id
        self.stable_for = parse_seconds(stable_for, "stable_for", zero=True)
        self.after = after
        self._after = (
            None if after is None else LoadTime.parse("00:00" if after == "auto" else after, "after")
        )
        self.at_least = at_least
        self._at_least = None if at_least is None else AtLeast.parse(at_least, size_history is not None)
        self._size_history = size_history
        self._template = path
        self._folder: str | None = None
        self._written = ""

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)
        if since := self._since(context):
            self._written = f", written since {since.astimezone(current_run(context).zone):%Y-%m-%d %H:%M %Z}"

    def check(self, context: Context, seconds: float) -> CheckResult:
        """With no earlier look to go by, files that the store cannot date are watched, if time allows."""
        watch = FilePoller(self._place(), self.stable_for, self._since(context))
        answer = FileProbe(watch).run(seconds)
        undated = watch.files and not last_modified(watch.files, now())
        if undated and not answer.ready and self.stable_for <= seconds:
            clock.sleep(self.stable_for)
            return FileProbe(watch).run(seconds)
        return answer

    def check_in_wait(self, context: Context, seconds: float, wait: Wait) -> CheckResult:
        watch = FilePoller(self._place(), self.stable_for, self._since(context), wait.seen)
        answer = FileProbe(watch).run(seconds)
        self._folder = watch.folder
        if watch.since and watch.files and not answer.ready:
            self.log.info("Only files written since %s count. after= moves that moment.", watch.since)
        return answer

    def size_rule(self, context: Context) -> SizeRule | None:
        if not self._at_least:
            return None
        return self._at_least.rule(self.known_sizes(self._size_history, context), in_bytes=True)

    def describe_check(self) -> str:
        place = self._place()
        stable = f", and unchanged for {format_duration(self.stable_for)}" if self.stable_for else ""
        connection = f"\nConnection: {place.conn_id}" if place.conn_id else ""
        return self.masked(f"Is {place} there{self._written}, not empty{stable}?{connection}")

    def make_trigger(self, context: Context, run: Run, wait: Wait) -> BaseTrigger:
        from airflow_delayjobs.triggers.file_ready import FileReadyTrigger

        place, since = self._place(), self._since(context)
        question = {
            "path": str(place),
            "conn_id": place.conn_id,
            "stable_for": self.stable_for,
            "folder": self._folder,
            "since": since.isoformat() if since else None,
        }
        return FileReadyTrigger(self.trigger_spec(context, run, wait, **question))

    def _since(self, context: Context) -> datetime | None:
        """From when a file counts, or None for any age. Outside a run there is no load day to go by."""
        if self._after is None or not context.get("dag_run"):
            return None
        if self.after == "auto" and is_dated(self, self._template, str(self.path), context):
            return None
        return self._after.on(self.load_day(context), current_run(context).zone)

    def _place(self) -> FileLocation:
        return FileLocation.parse(str(self.path), self.conn_id or getattr(self.path, "conn_id", None))


log = logging.getLogger("airflow.task")

_MOMENTS = ("run_after", "logical_date", "data_interval_start", "data_interval_end")
_TEXTS = {
    "ds": "%Y-%m-%d",
    "ds_nodash": "%Y%m%d",
    "ts": "%Y-%m-%dT%H:%M:%S%z",
    "ts_nodash": "%Y%m%dT%H%M%S",
    "ts_nodash_with_tz": "%Y%m%dT%H%M%S%z",
}


def is_dated(sensor: WaitingSensor, template: Any, path: str, context: Context) -> bool:
    """Whether ``path`` spells out the run's day, or its ``template`` would give another on another day.

    The days that are tried lie a week apart in one month, so a year, a month or a weekday is no date.
    """
    dates = sensor.dates(context)
    if any(contains_date(path, day) for day in (dates["run_date"], dates["data_date"])):
        return True
    try:
        return _path_on(14, sensor, template, context) != _path_on(21, sensor, template, context)
    except Exception as error:  # a template may look its day up in a table that has no others
        log.warning("Taking %s for a path with no date, since other days give %r.", path, error)
        return False


def _path_on(day_of_month: int, sensor: WaitingSensor, template: Any, context: Context) -> str:
    other = _moved(context, timedelta(days=day_of_month - current_run(context).date.day))
    other |= sensor.dates(other)
    with as_current(other):
        return str(sensor.render_template(template, other, context["dag"].get_template_env()))


def _moved(context: Any, by: timedelta) -> Any:
    """The context of a run that is due that much later."""
    run = context["dag_run"]
    names = {name: getattr(run, name) + by for name in _MOMENTS if getattr(run, name)}
    names["run_id"] = f"{run.run_id}{by.days:+}"
    moved = {**context, **names, "dag_run": run.model_copy(update=names)}
    for name in _MOMENTS:
        if context.get(name):  # the context has them as pendulum's, whose methods a template may call
            moved[name] = context[name] + by
    if logical_date := moved.get("logical_date"):
        moved |= {name: logical_date.strftime(form) for name, form in _TEXTS.items()}
    return moved
