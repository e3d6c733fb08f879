"""Wait until a file has arrived and is complete."""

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

log = logging.getLogger("airflow.task")

_TIME_FIELDS = ("run_after", "logical_date", "data_interval_start", "data_interval_end")
_TIME_FORMATS = {
    "ds": "%Y-%m-%d",
    "ds_nodash": "%Y%m%d",
    "ts": "%Y-%m-%dT%H:%M:%S%z",
    "ts_nodash": "%Y%m%dT%H%M%S",
    "ts_nodash_with_tz": "%Y%m%dT%H%M%S%z",
}


class FileReadySensor(WaitingSensor):
    """Waits until the day's file exists, is not empty, and has stopped changing.

    Also takes the arguments of :class:`~airflow_delayjobs.sensors.base.WaitingSensor`.

    :param path: An absolute local path, or a URL in any ``ObjectStoragePath`` store (templated). ``*``,
        ``?``, ``[0-9]``, ``{csv,txt}`` and ``**`` match as in a shell, and ignore names that start with a
        dot.
    :param conn_id: The store's connection (templated).
    :param stable_for: How long all matching files must stay unchanged.
    :param after: The earliest modification time that counts: a time on the load day, "-1 22:00" for the
        evening before, or None for any age. "auto" means None for a path that changes with the day or
        contains the date year first, and otherwise "00:00". So pass None for a monthly file.
    :param at_least: The files' minimum total size in bytes, or in a catalog a share of the usual size.
    :param size_history: Looks up earlier days' sizes. A catalog sets it.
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
            location = FileLocation.parse(path, conn_id)
            if "{{" not in path:
                expand_braces(location.path)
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
        self._since_text = ""

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)
        if since := self._since(context):
            self._since_text = (
                f", written since {since.astimezone(current_run(context).zone):%Y-%m-%d %H:%M %Z}"
            )

    def check(self, context: Context, seconds: float) -> CheckResult:
        """Check once. If the files have no usable times, poll again after ``stable_for`` if time allows."""
        poller = FilePoller(self._location(), self.stable_for, self._since(context))
        result = FileProbe(poller).run(seconds)
        undated = poller.files and not last_modified(poller.files, now())
        if undated and not result.ready and self.stable_for <= seconds:
            clock.sleep(self.stable_for)
            return FileProbe(poller).run(seconds)
        return result

    def check_in_wait(self, context: Context, seconds: float, wait: Wait) -> CheckResult:
        poller = FilePoller(self._location(), self.stable_for, self._since(context), wait.seen)
        result = FileProbe(poller).run(seconds)
        self._folder = poller.folder
        if poller.since and poller.files and not result.ready:
            self.log.info("Only files written since %s count. Set after= to change that time.", poller.since)
        return result

    def size_rule(self, context: Context) -> SizeRule | None:
        if not self._at_least:
            return None
        return self._at_least.rule(self.known_sizes(self._size_history, context), in_bytes=True)

    def describe_check(self) -> str:
        location = self._location()
        stable = f", and unchanged for {format_duration(self.stable_for)}" if self.stable_for else ""
        connection = f"\nConnection: {location.conn_id}" if location.conn_id else ""
        return self.mask_secrets(f"Is {location} there{self._since_text}, not empty{stable}?{connection}")

    def get_openlineage_facets_on_start(self) -> Any:
        from airflow_delayjobs.readiness.lineage import describe_files

        return describe_files([self._location()])

    def make_trigger(self, context: Context, run: Run, wait: Wait) -> BaseTrigger:
        from airflow_delayjobs.triggers.file_ready import FileReadyTrigger

        location, since = self._location(), self._since(context)
        arguments = {
            "path": str(location),
            "conn_id": location.conn_id,
            "stable_for": self.stable_for,
            "folder": self._folder,
            "since": since.isoformat() if since else None,
        }
        return FileReadyTrigger(self.trigger_spec(context, run, wait, **arguments))

    def _since(self, context: Context) -> datetime | None:
        """Return the time from which a file counts, or None for any age. Outside a run, it is None."""
        if self._after is None or not context.get("dag_run"):
            return None
        if self.after == "auto" and _is_dated(self, self._template, str(self.path), context):
            return None
        return self._after.on(self.load_day(context), current_run(context).zone)

    def _location(self) -> FileLocation:
        return FileLocation.parse(str(self.path), self.conn_id or getattr(self.path, "conn_id", None))


def _is_dated(sensor: WaitingSensor, template: Any, path: str, context: Context) -> bool:
    """Check whether ``path`` contains the run's date, or its ``template`` changes from day to day.

    An earlier day's file cannot match such a path. The two test days are a week apart in the same month, so a
    year, a month or a weekday alone does not count as a date.
    """
    dates = sensor.dates(context)
    if any(contains_date(path, day) for day in (dates["run_date"], dates["data_date"])):
        return True
    try:
        return _render_path_on(14, sensor, template, context) != _render_path_on(
            21, sensor, template, context
        )
    except Exception as error:  # a template may look up its date in a table that has no other dates
        log.warning(
            "Treating %s as a path with no date, because rendering other days raised %r.", path, error
        )
        return False


def _render_path_on(day_of_month: int, sensor: WaitingSensor, template: Any, context: Context) -> str:
    other = _shift_context(context, timedelta(days=day_of_month - current_run(context).date.day))
    other |= sensor.dates(other)
    with as_current(other):
        return str(sensor.render_template(template, other, context["dag"].get_template_env()))


def _shift_context(context: Any, by: timedelta) -> Any:
    """Return the context of a run that is due ``by`` later."""
    run = context["dag_run"]
    names = {name: getattr(run, name) + by for name in _TIME_FIELDS if getattr(run, name)}
    names["run_id"] = f"{run.run_id}{by.days:+}"
    shifted = {**context, **names, "dag_run": run.model_copy(update=names)}
    for name in _TIME_FIELDS:
        if context.get(name):  # the context's values are pendulum objects, whose methods a template may call
            shifted[name] = context[name] + by
    if logical_date := shifted.get("logical_date"):
        shifted |= {name: logical_date.strftime(form) for name, form in _TIME_FORMATS.items()}
    return shifted
