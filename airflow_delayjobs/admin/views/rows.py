"""The rows of the Reports view, which are also the columns of its download and of the command."""

from __future__ import annotations

from datetime import date, datetime, tzinfo
from typing import Any, NamedTuple

from airflow_delayjobs.desk.model.revisions import Evidence
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState


class DayRow(NamedTuple):
    """One delivery.

    :param due: None for a bad row whose time cannot be read.
    :param on_time: None while that is undecided, and for a delivery that is no longer expected.
    :param late_minutes: From its promise, or else its due time, until it was sent or until now.
    :param revisions: How often it was sent. ``sent`` and the other fields describe the first revision.
    :param correction: None unless it has been recalled or reissued.
    """

    catalog: str
    code: str
    name: str
    run_date: date
    due: datetime | None
    promised: datetime | None
    state: DeliveryState
    sent: datetime | None = None
    on_time: bool | None = None
    late_minutes: int | None = None
    reason: str = ""
    to_blame: str | None = None
    revisions: int = 0
    correction: CorrectionState | None = None


class MonthRow(NamedTuple):
    """One report's month.

    :param owed: Its expected deliveries: the sum of the next four counts.
    :param under_way: Its deliveries that are due, and neither ended nor late yet.
    :param late_minutes: The longest delay of any of its deliveries.
    """

    catalog: str
    code: str
    name: str
    owed: int
    on_time: int
    late: int
    incomplete: int
    not_sent: int
    under_way: int
    on_time_percent: float | None
    late_minutes: int
    to_blame: str | None
    corrected: int


class SentRow(NamedTuple):
    """One file of a report, or one report's part in a notice, for one recipient.

    :param kind: "report", or the kind of notice.
    :param revision: That of the report, or for a notice of a correction the wrong one.
    :param why: Why that revision was sent, with the admin's ``note``.
    :param name: That of the report, or of the source that a notice was about.
    :param reader: The recipient's name.
    :param part: In a burst, the values whose rows they got.
    :param evidence: A value of ``Evidence``. For a refusal, ``reason`` says why.
    """

    at: datetime | None
    to: str
    code: str | None
    kind: str
    revision: int | None
    file: str | None
    sha256: str | None
    why: str | None
    note: str | None
    catalog: str
    run_date: date
    due: datetime | None
    name: str
    reader: str
    part: str | None = None
    evidence: str = str(Evidence.ACCEPTED)
    reason: str | None = None


def row_to_dict(row: NamedTuple, zone: tzinfo) -> dict[str, Any]:
    """Convert a row to JSON values, with its times in the given zone."""

    def to_json(value: Any) -> Any:
        if isinstance(value, datetime):
            return value.astimezone(zone).isoformat(timespec="seconds")
        if isinstance(value, list):
            return list(value)  # YAML would print a shared list as an alias.
        return str(value) if isinstance(value, DeliveryState | CorrectionState | date) else value

    return {name: to_json(value) for name, value in row._asdict().items()}
