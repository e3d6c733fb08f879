"""The rows of the Reports view, which are also the columns of its download and of the command."""

from __future__ import annotations

from datetime import date, datetime, tzinfo
from typing import Any, NamedTuple

from airflow_delayjobs.desk.model.revisions import Evidence
from airflow_delayjobs.desk.model.states import CorrectionState, DeliveryState


class DayRow(NamedTuple):
    """One delivery.

    :param catalog: The catalog's name.
    :param code: The report's code.
    :param name: The report's name.
    :param run_date: The run date.
    :param due: When it was due. None for a bad row whose time cannot be read.
    :param promised: The time in its ``by`` column.
    :param state: ``upcoming``, ``starting``, ``held`` or ``released``; then ``ready``, ``incomplete``,
        ``not_coming``, ``empty``, ``withdrawn`` (removed from the list) or ``paused``.
    :param sent: When it was first sent. A rerun changes neither this nor ``state``.
    :param on_time: Whether it was sent complete by its ``by``, or else within 15 minutes of its ``at``. None
        while that is undecided, and for a delivery that is no longer expected.
    :param late_minutes: The delay from its ``by``, or else its ``at``, until it was sent or until now. 0 if
        it was on time, and None if it is not coming.
    :param reason: Why it is late or was not sent.
    :param to_blame: The source that caused this, if any.
    :param revisions: How often it was sent. ``sent`` and the other fields describe the first revision.
    :param correction: ``withdrawn`` (recalled), ``being_corrected``, ``corrected`` or ``not_replaced``. None
        unless it has been recalled or reissued.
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

    :param catalog: The catalog's name.
    :param code: The report's code.
    :param name: The report's name.
    :param owed: Its expected deliveries: the sum of the next four counts. Removed, paused and empty reports
        are not expected.
    :param on_time: Deliveries that were first sent on time.
    :param late: Deliveries that were first sent late.
    :param incomplete: Deliveries that were first sent incomplete.
    :param not_sent: Deliveries that were not sent.
    :param under_way: Its deliveries that are due, and neither ended nor late yet.
    :param on_time_percent: ``on_time`` as a percentage of ``owed``.
    :param late_minutes: The longest delay of any of its deliveries.
    :param to_blame: The source that most often caused a delay.
    :param corrected: Deliveries that were reissued afterwards.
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

    :param at: When the mail server accepted the mail.
    :param to: The recipient's address. For a saved file, ``file:`` and its location.
    :param code: The report's code. None for a notice about a source, or to an admin.
    :param kind: ``report``, or the kind of notice, such as ``delayed``, ``ready``, ``withdrawn`` or
        ``corrected``. ``to_mend`` is an alert to an admin.
    :param revision: The report's revision. For a notice of a correction, the revision that was wrong.
    :param file: The name of a file that this provider attached or saved. Each file has its own row.
    :param sha256: That file's checksum.
    :param why: Why the revision was sent: ``first``, ``cleared``, ``asked`` (a manual run) or ``reissued``.
    :param note: The admin's note for a reissue.
    :param catalog: The catalog's name.
    :param run_date: The run date.
    :param due: When the report was due.
    :param name: The name of the report, or of the source that a notice was about.
    :param reader: The recipient's name.
    :param part: In a burst, the values whose rows they got.
    :param evidence: ``accepted`` or ``refused`` by the mail server, ``saved`` if the report was only saved to
        a folder, or ``assumed`` if your own code sent it. The last two list the row's readers at that time.
    :param reason: Why the mail server refused it.
    :param withdrawn: This revision of the report has been recalled, or replaced by a reissue.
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
    withdrawn: bool = False


def row_to_dict(row: NamedTuple, zone: tzinfo) -> dict[str, Any]:
    """Convert a row to JSON values, with its times in the given zone."""

    def to_json(value: Any) -> Any:
        if isinstance(value, datetime):
            return value.astimezone(zone).isoformat(timespec="seconds")
        if isinstance(value, list):
            return list(value)  # YAML would print a shared list as an alias.
        return str(value) if isinstance(value, DeliveryState | CorrectionState | date) else value

    return {name: to_json(value) for name, value in row._asdict().items()}
