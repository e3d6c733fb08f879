"""Slots: a report's due times on one day, and how they keep their identity when its row is edited."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from airflow_delayjobs.common.storage.record import IsoDatetime
from airflow_delayjobs.desk.model.limits import LATE_ADDITION_GRACE


@dataclass(frozen=True)
class Slot:
    """One of a report's due times on a day. Its number survives every edit.

    :param owed: A delivery is expected. False for a time that was added to the list too long after it had
        passed.
    :param listed: False for a time that has been removed from the day.
    :param first_due: Its original due time, if it was moved after that time had passed.
    """

    number: int
    due: IsoDatetime
    owed: bool = True
    listed: bool = True
    first_due: IsoDatetime | None = None


def initial_slots(due_times: Sequence[datetime], listed_since: datetime) -> list[Slot]:
    """Return the slots of a day that no edit has affected."""
    return [
        Slot(number, due, owed=listed_since <= due + LATE_ADDITION_GRACE)
        for number, due in enumerate(due_times, 1)
    ]


def slots_after_edit(
    slots: Sequence[Slot], due_times: Sequence[datetime], at: datetime, owed_since: datetime | None
) -> list[Slot]:
    """Return the slots after an edit, made at the time ``at``, has changed the day's due times.

    :param owed_since: Since when the row has been listed, if the edit was made on this same day. Only such an
        edit can move a row onto the day after its time has passed.
    """
    matched = match_slots(slots, due_times)
    highest = max((slot.number for slot in slots), default=0)
    updated = []
    for due in due_times:
        in_time = at <= due + LATE_ADDITION_GRACE
        if slot := matched.get(due):
            still_expected = slot.owed and (slot.listed or owed_since is not None)
            moved_late = slot.due != due and slot.due <= at
            first_due = slot.first_due or (slot.due if moved_late else None)
            updated.append(Slot(slot.number, due, still_expected or in_time, True, first_due))
        else:
            highest += 1
            is_moved_to_today = (
                not slots and owed_since is not None and owed_since <= due + LATE_ADDITION_GRACE
            )
            updated.append(Slot(highest, due, in_time or is_moved_to_today))
    kept = {slot.number for slot in updated}
    return updated + [replace(slot, listed=False) for slot in slots if slot.number not in kept]


def match_slots(slots: Sequence[Slot], due_times: Sequence[datetime]) -> dict[datetime, Slot]:
    """Map due times to existing slots. A kept or restored time keeps its slot, and an added time has none."""
    matched: dict[datetime, Slot] = {}
    for slot in sorted(slots, key=lambda slot: not slot.listed):
        if slot.first_due and slot.first_due in due_times:
            matched.setdefault(slot.first_due, slot)
    for slot in sorted(slots, key=lambda slot: not slot.listed):
        if slot.due in due_times and slot not in matched.values():
            matched.setdefault(slot.due, slot)

    # A row that was removed from the day has only unlisted slots, and gets those back.
    candidates = [slot for slot in slots if slot.listed] or slots
    unmatched = {slot.due: slot for slot in candidates if slot not in matched.values()}
    added = [due for due in due_times if due not in matched]
    old_times, new_times = _nearest(sorted(unmatched), added), _nearest(added, sorted(unmatched))
    return matched | {new: unmatched[old] for old, new in zip(old_times, new_times, strict=True)}


def _nearest(times: Sequence[datetime], others: Sequence[datetime]) -> list[datetime]:
    """Return the ``times`` closest to ``others``, sorted, and at most as many as there are ``others``.

    These count as moved, and the rest as added or dropped.
    """
    if not others:
        return []
    by_distance = sorted(times, key=lambda time: min(abs(time - other) for other in others))
    return sorted(by_distance[: len(others)])
