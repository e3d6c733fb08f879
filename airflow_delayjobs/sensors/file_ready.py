"""Wait until a file has arrived, and is whole."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.common.durations import duration_text, parse_seconds
from airflow_delayjobs.common.run_context import now
from airflow_delayjobs.sensors.waiting import WaitingSensor
from airflow_delayjobs.waiting.file_rules import store_time
from airflow_delayjobs.waiting.file_store import FileLook, FileWatch, Place

if TYPE_CHECKING:
    from airflow.sdk import Context, ObjectStoragePath
    from airflow.triggers.base import BaseTrigger

    from airflow_delayjobs.common.runs import Run
    from airflow_delayjobs.waiting.wait import Answer, Wait


class FileReadySensor(WaitingSensor):
    """Holds what follows it until a file is there, is not empty, and has stopped changing.

    Takes :class:`~airflow_delayjobs.sensors.waiting.WaitingSensor`'s arguments too.

    :param path: A path or a shell pattern, local or in any ``ObjectStoragePath`` store (templated).
    :param conn_id: The store's connection (templated).
    :param stable_for: For how long nothing that the path names may have changed.
    """

    template_fields: Sequence[str] = ("path", "conn_id")
    has_trigger = True

    def __init__(
        self,
        *,
        path: str | os.PathLike[str] | ObjectStoragePath,
        conn_id: str | None = None,
        stable_for: float | timedelta = 60,
        **kwargs: Any,
    ) -> None:
        if isinstance(path, os.PathLike) or hasattr(path, "conn_id"):
            path, conn_id = str(path), conn_id or getattr(path, "conn_id", None)
        elif not (isinstance(path, str) or hasattr(path, "resolve")):  # the latter is another task's result
            raise ValueError(f"path={path!r} must be one path or pattern, such as '/data/in/sales_*.csv'.")
        if isinstance(path, str) and not path.startswith(("{{", "{%")):
            Place.parse(path, conn_id)
        super().__init__(**kwargs)
        self.path = path
        self.conn_id = conn_id
        self.stable_for = parse_seconds(stable_for, "stable_for", zero=True)
        self._folder: str | None = None

    def check(self, context: Context, seconds: float) -> Answer:
        """With no earlier look to go by, files that the store cannot date are watched, if time allows."""
        watch = FileWatch(self._place(), self.stable_for)
        answer = FileLook(watch).answer(seconds)
        undated = watch.files and not store_time(watch.files, now())
        if undated and not answer.ready and self.stable_for <= seconds:
            time.sleep(self.stable_for)
            return FileLook(watch).answer(seconds)
        return answer

    def check_in_wait(self, context: Context, seconds: float, wait: Wait) -> Answer:
        watch = FileWatch(self._place(), self.stable_for, wait.seen)
        answer = FileLook(watch).answer(seconds)
        self._folder = watch.folder
        return answer

    def question(self) -> str:
        place = self._place()
        stable = f", and unchanged for {duration_text(self.stable_for)}" if self.stable_for else ""
        connection = f"\nConnection: {place.conn_id}" if place.conn_id else ""
        return self.masked(f"Is {place} there, not empty{stable}?{connection}")

    def make_trigger(self, context: Context, run: Run, wait: Wait) -> BaseTrigger:
        from airflow_delayjobs.triggers.file_ready import FileReadyTrigger

        place = self._place()
        question = {"path": str(place), "conn_id": place.conn_id, "stable_for": self.stable_for}
        return FileReadyTrigger(self.trigger_spec(context, run, wait, **question, folder=self._folder))

    def _place(self) -> Place:
        return Place.parse(str(self.path), self.conn_id or getattr(self.path, "conn_id", None))
