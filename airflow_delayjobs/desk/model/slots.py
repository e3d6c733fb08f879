"""A row's times on one day, and what becomes of them when the row is edited."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from airflow_delayjobs.common.storage.record import IsoDatetime
from airflow_delayjobs.desk.model.limits import LATE_ADDITION_GRACE


@dataclass(frozen=True)
class Slot:
    """One of a row's times on a day. It keeps its number whatever is edited.

    :param owed: False for a time that came into the list too long after it had passed.
    :param listed: False for a time that has been taken off the day.
    :param first_due: When it came due, if it was moved after that.
    """

    number: int
    due: IsoDatetime
    owed: bool = True
    listed: bool = True
    first_due: IsoDatetime | None = None


def initial_slots(dues: Sequence[datetime], listed_since: datetime) -> list[Slot]:
    """The slots of a day that no edit has touched."""
    return [
        Slot(number, due, owed=listed_since <= due + LATE_ADDITION_GRACE)
        for number, due in enumerate(dues, 1)
    ]


def slots_after_edit(
    slots: Sequence[Slot], dues: Sequence[datetime], at: datetime, owed_since: datetime | None
) -> list[Slot]:
    """The slots once the day's times have become ``dues``, by an edit that was made ``at`` some time.

    :param owed_since: Since when the row has been listed, if the edit was made on this very day. Only such an
        edit can put a row on the day after its time has passed.
    """
    matched = match_slots(slots, dues)
    highest = max((slot.number for slot in slots), default=0)
    found = []
    for due in dues:
        in_time = at <= due + LATE_ADDITION_GRACE
        if slot := matched.get(due):
            still_owed = slot.owed and (slot.listed or owed_since is not None)
            moved_late = slot.due != due and slot.due <= at
            first_due = slot.first_due or (slot.due if moved_late else None)
            found.append(Slot(slot.number, due, still_owed or in_time, True, first_due))
        else:
            highest += 1
            is_moved_to_today = (
                not slots and owed_since is not None and owed_since <= due + LATE_ADDITION_GRACE
            )
            found.append(Slot(highest, due, in_time or is_moved_to_today))
    kept = {slot.number for slot in found}
    return found + [replace(slot, listed=False) for slot in slots if slot.number not in kept]


def match_slots(slots: Sequence[Slot], dues: Sequence[datetime]) -> dict[datetime, Slot]:
    """Each time's slot. A time that stayed or came back keeps its own, and an added time has none."""
    matched: dict[datetime, Slot] = {}
    for slot in sorted(slots, key=lambda slot: not slot.listed):
        if slot.first_due and slot.first_due in dues:
            matched.setdefault(slot.first_due, slot)
    for slot in sorted(slots, key=lambda slot: not slot.listed):
        if slot.due in dues and slot not in matched.values():
            matched.setdefault(slot.due, slot)

    # A row that was off the day has only unlisted slots, and comes back to those.
    candidates = [slot for slot in slots if slot.listed] or slots
    left = {slot.due: slot for slot in candidates if slot not in matched.values()}
    arrived = [due for due in dues if due not in matched]
    olds, news = _nearest(sorted(left), arrived), _nearest(arrived, sorted(left))
    return matched | {new: left[old] for old, new in zip(olds, news, strict=True)}


def _nearest(times: Sequence[datetime], others: Sequence[datetime]) -> list[datetime]:
    """No more of ``times`` than there are ``others``, in order. The rest were added or dropped, not moved."""
    if not others:
        return []
    by_distance = sorted(times, key=lambda time: min(abs(time - other) for other in others))
    return sorted(by_distance[: len(others)])
