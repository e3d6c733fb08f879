"""What must be true after any days.

What was owed is worked out here from the lists as they were written, and what happened from the model's own
log. The label that a notice gives a report serves only to tell one story from another.
"""

from collections import Counter, defaultdict
from datetime import time, timedelta

from airflow_delayjobs.common.time.walltime import to_instant
from airflow_delayjobs.messaging.transport.addresses import is_mail
from dev.simulation import receipts, wrong_data
from dev.simulation.lists import RENAMED, list_readers, sources_of, steady_inputs

EDIT_REACHES_A_RUN = timedelta(minutes=4)
ANSWER_IS_FRESH = timedelta(minutes=15)
LARGEST_VALUE = 65_535


def faults(world):
    """What went wrong, the worst first."""
    stories = _stories(world)
    return [
        *_sent_to_others(world),
        *_sent_without_data(world),
        *_sent_before_its_inputs(world),
        *_lost_or_doubled(world, stories),
        *_false_endings(world, stories),
        *wrong_data.faults(world),
        *receipts.faults(world),
        *_false_load_failures(world),
        *_repeats(stories),
        *_oversized(world),
    ]


def _oversized(world):
    for name, store in world.stores.items():
        if store.largest > LARGEST_VALUE:
            yield f"the book of {name} had a value of {store.largest} bytes"


def _row(reading, code):
    """None for a row that is not there, or is switched off."""
    return next((row for row in reading.reports if row.code == code and row.active in (True, "yes")), None)


def _times(world, row, day):
    """When a row is due on a run date."""
    if row.days not in (None, "daily", "mon-fri") and row.days.lower() != f"{day:%a}".lower():
        return []
    return sorted({to_instant(day, time.fromisoformat(at), world.zone) for at in row.at.split("; ")})


def _in_force(world, first, last):
    """The lasting lists between two moments."""
    lasting = [reading for reading in world.readings if reading.lasting and reading.since <= last]
    earlier = [reading for reading in lasting if reading.since <= first]
    return earlier[-1:] + lasting[len(earlier) :]


def _rows_it_may_go_by(world, sending):
    # A run on a versioned bundle learns of an edit only through the desk.
    is_unaware = world.airflow.versioned and (world.desk_was_away or sending.asked)
    its_own = sending.run.reading.whole
    since = min(its_own.since, sending.began) if is_unaware else sending.began - EDIT_REACHES_A_RUN
    readings = _in_force(world, since, sending.began)
    if sending.asked or is_unaware:  # A person chose the run, and with it the list as it stood.
        readings.append(its_own)
    return list(filter(None, (_row(reading, sending.code) for reading in readings)))


def _sent_to_others(world):
    for one in [*world.sendings, *world.corrections]:
        rows = [
            _row(reading, one.code) for reading in _in_force(world, one.run.reading.whole.since, one.began)
        ]
        if one.readers not in [list_readers(row) for row in [*rows, *_rows_it_may_go_by(world, one)] if row]:
            yield f"{one.code} went to {one.readers}, who were not its readers"


def _sent_without_data(world):
    for one in (one for one in [*world.sendings, *world.corrections] if not one.cleared):
        if not any(_might_go(world, sources_of(row), one) for row in _rows_it_may_go_by(world, one)):
            yield f"{one.code} went without its data"


def _sent_before_its_inputs(world):
    for one in world.sendings:
        for code in steady_inputs(world, one.code):
            if not any(earlier.at <= one.began for earlier in _sendings(world, code, one.day)):
                yield f"{one.code} went before {code}, which it needs"


def _might_go(world, sources, sending):
    first = sending.began - ANSWER_IS_FRESH
    for source in sources:
        loads = world.loads[source, sending.day]
        moments = [first, *(at for at, _ in loads if first <= at <= sending.began)]
        waits = [sending.waits.get(f"wait__{source}{end}") for end in ("", RENAMED)]
        gave_up = any(wait and wait.phase == "gave_up" and wait.on_timeout == "succeed" for wait in waits)
        was_there = any(world.has_data(source, sending.day, at) for at in moments)
        if not (was_there or gave_up or (source, sending.day) in world.waived):
            return False
    return True


def _confirmations(world, sending):
    """Whether its sensors had seen all its data: one answer for each form of its row that it may go by."""
    ready = {
        name.removesuffix(RENAMED) for name, wait in sending.waits.items() if wait and wait.phase == "ready"
    }
    forms = [sending.sources, *map(sources_of, _rows_it_may_go_by(world, sending))]
    own = {all(f"wait__{source.removesuffix(RENAMED)}" in ready for source in sources) for sources in forms}
    inputs = [
        one
        for code in sending.needs
        for one in _sendings(world, code, sending.day)
        if one.at <= sending.began
    ]
    if any(False in _confirmations(world, one) for one in inputs):
        own.add(False)
    return own


def _may_be_whole(world, sending):
    """A report that was released from one of several sources may find by asking that all have landed."""
    loads = [world.loads[source.removesuffix(RENAMED), sending.day] for source in sending.sources]
    have_landed = all(any(there and at <= sending.at for at, there in load) for load in loads)
    return _inputs_may_be_whole(world, sending) and (
        True in _confirmations(world, sending) or (len(loads) > 1 and have_landed)
    )


def _inputs_may_be_whole(world, pack):
    every = [
        one for one in [*world.sendings, *world.corrections] if one.day == pack.day and one.at <= pack.began
    ]
    return all(
        any(_may_be_whole(world, one) for one in every if one.code == code)
        for code in steady_inputs(world, pack.code)
    )


def _stories(world):
    """By reader, run date and code or source, and then by label: what they were told, in order."""
    stories = defaultdict(lambda: defaultdict(list))
    for mail in receipts.list_notices(world):
        for day, label, kind in mail.says:
            is_of_wrong_data = label.endswith(("/correction", "/change"))
            name = label if is_of_wrong_data else label.split("/")[0]
            stories[mail.to.address, day, name][label].append((kind, mail))
    return stories


def _sendings(world, code, day):
    return [one for one in world.sendings if (one.code, one.day) == (code, day)]


def _first_tries(world, code, day):
    """Leave out the later tries of our operator. ``receipts`` checks that they mail nobody twice."""
    first_tries = []
    for one in _sendings(world, code, day):
        if one.asked or not one.is_ours or all(earlier.key != one.key for earlier in first_tries):
            first_tries.append(one)
    return first_tries


def _lost_or_doubled(world, stories):
    for one in world.sendings:
        if one.day not in world.days:
            yield f"{one.code} went for {one.day}, when the catalog had not begun"
    codes = sorted({row.code for reading in world.readings for row in reading.reports if not row.dag_id})
    for day in world.days:
        readings = _in_force(world, to_instant(day, time.min, world.zone) - EDIT_REACHES_A_RUN, world.now)
        for code in codes:
            lists = [(one.since, (row := _row(one, code)) and _times(world, row, day)) for one in readings]
            yield from _doubled(world, code, day, lists)
            # The times that are added to a bad row count only once it has been fixed.
            edits = zip(readings[1:], lists[1:], strict=True)
            counted = lists[:1] + [times for one, times in edits if not _stays_bad(world, one, code)]
            yield from _lost(world, code, day, counted, _row(readings[-1], code), stories)


def _stays_bad(world, reading, code):
    """Whether a pack needs a report of another catalog, in this list and in the one before."""
    pair = _in_force(world, reading.since - timedelta(microseconds=1), reading.since)
    return len(pair) > 1 and all(_needs_another_catalog(one, code) for one in pair)


def _needs_another_catalog(reading, code):
    row = _row(reading, code)
    return row is not None and any(reading.homes.get(one) != reading.homes[code] for one in row.needs or ())


def _doubled(world, code, day, lists):
    """A report goes once for each of its times. Only an edit that adds a time can add a sending."""
    most = count = 0
    for times in (times for _, times in lists if times):
        most, count = most + max(len(times) - count, 0), len(times)
    # The retry of a manual run from before the day's first time is part of that extra sending.
    extra = {one.key for one in world.tries if one.asked and (one.day, one.key) == (day, f"{code}/0")}
    unasked = (one for one in _first_tries(world, code, day) if not one.asked)
    dues = Counter(one.due for one in unasked if not (one.is_ours and one.key in extra))
    if dues.total() > most or max(dues.values(), default=0) > 1:
        yield f"{code} went {dues.total()} times for {day}, which is too often"


def _lost(world, code, day, lists, row, stories):
    went = _first_tries(world, code, day)
    asked = sum(one.asked for one in went)
    always = set.intersection(*(set(times or ()) for _, times in lists))
    unsent = {due for due in always if due > lists[0][0]} - {one.due for one in went}
    owed = max(len(_surely_owed(world, lists)) - len(went), len(unsent) - asked)
    for reader in list_readers(row) if row and owed > 0 else ():
        told = sum(words[-1][0] == "not_coming" for words in stories[reader, day, code].values())
        if told < owed:
            yield f"{code} did not go for {day}, and {reader} was not told so"


def _surely_owed(world, lists):
    """Those of the last list's times that were listed before they came, or took the place of such."""
    (since, before), *edits = lists
    owed = {due for due in before or () if due > since}
    for since, times in edits:
        dropped, added = set(before or ()) - set(times or ()), set(times or ()) - set(before or ())
        are_moved = len(dropped) == len(added) and dropped <= owed
        # A desk that is away counts a time from when it first sees it.
        in_time = set() if world.desk_was_away else {due for due in added if due > since}
        owed = (owed - dropped) | (added if are_moved else in_time)
        before = times
    return owed


def _false_endings(world, stories):
    by_mail = {row.code for reading in world.readings for row in reading.reports if row.delivery == "email"}
    for (reader, day, name), by_label in list(stories.items()):
        if "/" in name:  # ``wrong_data`` judges these.
            continue
        if name.removesuffix(RENAMED) in world.sources:
            yield from _false_to_owner(world, day, name, by_label)
            continue
        went = [one for one in _sendings(world, name, day) if reader in one.reached or not one.is_ours]
        went = went if is_mail(reader) else _sendings(world, name, day)
        lasts = Counter(words[-1][0] for words in by_label.values())
        complete = sum(_may_be_whole(world, one) for one in went)
        came_by_mail = complete if is_mail(reader) and name in by_mail else 0
        delayed = [label for label, words in by_label.items() if words[-1][0] == "delayed"]
        not_replaced = sum(receipts.ends_as_not_replaced(world, reader, day, label) for label in delayed)
        came_as_correction = len(_first_reached_by_correction(world, reader, day, name, went))
        if len(delayed) > max(came_by_mail + came_as_correction, not_replaced):
            yield f"{reader} had no ending for {name} of {day}"
        yield from _false_words(world, reader, day, name, by_label)
        times = {
            due
            for one in world.readings
            if one.lasting and (row := _row(one, name))
            for due in _times(world, row, day)
        }
        scheduled = len({one.due for one in went if not one.asked and not one.is_ours})
        manual = len({run.due for run in _manual_runs(world, day)})
        if lasts["not_coming"] + scheduled - came_by_mail > len(times) + manual:
            yield f"{name} went for {day}, and {reader}'s last word was that it was not coming"


def _first_reached_by_correction(world, reader, day, code, went):
    """Return the deliveries whose complete correction was the first that our operator mailed to a reader."""
    corrections = (one for one in world.corrections if (one.code, one.day) == (code, day) and one.is_ours)
    keys = {one.key for one in corrections if reader in one.reached and _may_be_whole(world, one)}
    return keys - {one.key for one in went if one.is_ours}


def _manual_runs(world, day):
    return [
        one.run for one in world.airflow.runs.values() if one.run.run_type == "manual" and one.run.date == day
    ]


def _false_words(world, reader, day, code, by_label):
    """No more of a report's times can be ready, or incomplete, than have gone so."""
    said = sorted((mail.at, label, kind) for label, words in by_label.items() for kind, mail in words)
    labels = defaultdict(set)
    for at, label, kind in said:
        labels[kind].add(label)
        sendings = [one for one in _sendings(world, code, day) if one.at <= at]
        confirmed = [_confirmations(world, one) for one in sendings]
        if kind == "ready" and len(labels[kind]) > sum(_may_be_whole(world, one) for one in sendings):
            yield f"{reader} heard that {code} was ready before it was"
        if kind == "incomplete" and len(labels[kind]) > sum(False in one for one in confirmed):
            yield f"{reader} heard that {code} was incomplete, which it was not"


def _false_to_owner(world, day, source, by_label):
    has_landed = any(there for _, there in world.loads[source.removesuffix(RENAMED), day]) or day < world.day
    incidents = [words for label, words in by_label.items() if label.endswith("/incident")]
    for words in by_label.values():
        last, mail = words[-1]
        # If the source is late again before its "ready" can be sent, the new incident's outcome ends both.
        is_continued = any(other[0][1].at > mail.at for other in incidents)
        if (last == "delayed" and not is_continued) or (last == "ready" and not has_landed):
            yield f"the owner's last word on {source} for {day} was {last}"


def _false_load_failures(world):
    for mail in world.mails:
        for label in (label for label in mail.reports if label.endswith("/failure")):
            source = label.split("/")[0].removesuffix(RENAMED)
            if not any(failed == source and at <= mail.at for failed, at in world.failed_loads):
                yield f"the owner heard that the load of {source} had failed, which it had not"


def _repeats(stories):
    """An owner hears from each catalog that needs the source."""
    for (reader, day, _), by_label in stories.items():
        for label, words in by_label.items():
            said = defaultdict(set)
            for kind, mail in words:
                sender = mail.catalog if label.endswith(("/incident", "/change")) else ""
                if kind in said[sender]:
                    yield f"{reader} heard {kind} twice of {label} for {day}"
                if mail.recorded:  # Otherwise it was in flight at a crash.
                    said[sender] = {kind} if kind == "on_course" else said[sender] - {"on_course"} | {kind}
