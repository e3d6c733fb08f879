"""What a catalog's reports wait for."""

from __future__ import annotations

from datetime import time, timedelta
from typing import Any

from airflow_delayjobs.notices.lateness import parse_after
from airflow_delayjobs.sending.recipients import To, parse_to


class Source:
    """Something that reports wait for.

    :param conn_id: As for ``DataReadySensor``, like ``sql`` and all other keyword arguments.
    :param owner: Who is told that it holds reports, and how that ended.
    :param escalate_at: When the owner is told: a time on the run date, or a timedelta. At once by default.
    """

    def __init__(
        self,
        conn_id: str,
        sql: str,
        *,
        owner: To | None = None,
        escalate_at: str | time | timedelta | None = None,
        **sensor_arguments: Any,
    ) -> None:
        if escalate_at is not None and owner is None:
            raise ValueError("escalate_at needs an owner to tell. Add owner='etl@example.com'.")
        parse_after(escalate_at, "escalate_at")
        self.owner = None if owner is None else parse_to(owner, "owner")
        self.escalate_at = escalate_at
        self.sensor_arguments = {"conn_id": conn_id, "sql": sql, **sensor_arguments}
