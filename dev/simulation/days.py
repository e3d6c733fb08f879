"""Random days, and what must be true after each."""

import random
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import date, timedelta

from airflow_delayjobs import Report
from airflow_delayjobs.desk.gate import FRESH
from airflow_delayjobs.sending.people import is_mail
from dev.simulation.world import World

SOURCES = ("orders", "ledger", "stock")
READERS = ("ann@example.com", "bob@example.com", "cy@example.com", "#team")
TIMES = ("02:30", "07:00", "07:00", "08:00", "09:00", "07:00; 09:00", "23:50")
DAYS = [
    (date(2027, 3, 2), "UTC"),
    (date(2027, 3, 14), "America/Toronto"),  # 02:30 is skipped
    (date(2027, 10, 31), "Europe/Berlin"),  # 02:30 comes twice
    (date(2027, 12, 31), "Asia/Kolkata"),
]
EDIT_REACHES_A_RUN = timedelta(minutes=4)


def random_day(seed):
    chance = random.Random(seed)
    day, zone = chance.choice(DAYS)
    sources = {
        name: {
            "poke_interval": chance.choice([600, 1500]),
            "on_timeout": chance.choice(["fail", "fail", "skip", "succeed"]),
            **chance.choice([{"until": "+1 01:00"}, {"until": None, "timeout": 7200}]),
            "escalate_at": chance.choice([None, "08:30"]),
        }
        for name in SOURCES
    }
    after = chance.choice([None, None, timedelta(minutes=20)])
    reports = [_report(chance, f"r{number}") for number in range(4)]
    versioned = chance.random() < 0.4
    world = World(
        reports, sources, day=day, zone=zone, versioned=versioned, after=after, seed=seed, begins="00:30"
    )
    world.longest_queue = chance.choice([3, 3, 60])

    for source in SOURCES:
        if (roll := chance.random()) < 0.9:
            lands = world.time("01:00") if roll < 0.35 else _moment(chance, world)
            world.at(lands, lambda source=source: world.load(source))
    for _ in range(chance.randrange(7)):
        mishap = chance.choice(MISHAPS)
        world.at(_moment(chance, world), lambda mishap=mishap: mishap(world, chance))
    return world.until("+1 09:00")


def _report(chance, code):
    return Report(
        code,
        code.upper(),
        chance.sample(SOURCES, chance.choice([1, 1, 2])),
        chance.choice(TIMES),
        delivery=chance.choice(["email", "portal", "portal"]),
        recipients=chance.sample(READERS, chance.choice([1, 2])),
    )


def _moment(chance, world):
    """Half of them are within minutes of a due time, where things meet."""
    if chance.random() < 0.5:
        return world.time(chance.choice(["07:00", "08:00", "09:00", "23:50"])) + timedelta(
            seconds=chance.uniform(-200, 400)
        )
    return world.time("06:00") + timedelta(hours=chance.uniform(0, 5))


def _edit(world, chance, **changes):
    if world.file.lasting and len(world.file.reports) > 1:
        code, before = chance.choice(world.file.reports).code, world.file.reports
        world.edit(code, chance.uniform(1, 90), **changes)
        if chance.random() < 0.4:
            world.after(chance.choice([200, 600, 3600]), lambda: world.file.lasting and world.write(before))


def change_time(world, chance):
    _edit(world, chance, at=chance.choice(TIMES))


def change_days(world, chance):
    today, other = (f"{world.day + timedelta(days=count):%a}" for count in (0, 2))
    _edit(world, chance, days=chance.choice([today, other]))


def change_sources(world, chance):
    _edit(world, chance, source=chance.sample(SOURCES, chance.choice([1, 2])))


def take_out(world, chance):
    _edit(world, chance, **chance.choice([{}, {"active": False}]))


def spoil(world, chance):
    _edit(world, chance, source="typo")


def add_row(world, chance):
    if world.file.lasting:
        world.write([*world.file.reports, _report(chance, f"n{len(world.readings)}")], chance.uniform(1, 90))


def cut_short(world, chance):
    if (whole := world.file).lasting:
        *rows, last = whole.reports[: chance.randint(1, len(whole.reports))]
        cut = chance.choice([{}, {"source": last.source[:1]}, {"at": ""}, {"at": "7:00"}, {"active": True}])
        world.write([*rows, replace(last, **cut)], chance.uniform(1, 50), lasting=False)
        world.after(60, lambda: world.write(whole.reports, chance.uniform(1, 50)))


def withdraw(world, chance):
    source = chance.choice(SOURCES)
    world.load(source, there=False)
    if chance.random() < 0.7:
        world.after(chance.uniform(600, 7200), lambda: world.load(source))


def break_report(world, chance):
    world.broken.add(code := chance.choice(world.file.reports).code)
    world.note(f"{code} is broken")
    if chance.random() < 0.5:
        world.after(3600, lambda: (world.broken.discard(code), clear_failed(world, chance)))


def slow_report(world, chance):
    world.slow[chance.choice(world.file.reports).code] = chance.choice([100, 900])


def clear_failed(world, chance):
    world.note("failed tasks are cleared")
    world.airflow.clear(lambda name, state: state in ("failed", "upstream_failed"))


def mark_sensor(world, chance):
    source, state = chance.choice(SOURCES), chance.choice(["success", "failed"])
    world.note(f"the waits for {source} are marked {state}")
    world.airflow.mark(source, state)


def manual_run(world, chance):
    if world.airflow.parsed.dags and world.now < world.last_due:
        dag_id = chance.choice(sorted(world.airflow.parsed.dags))
        world.airflow.start_run(dag_id, f"manual__{world.now.isoformat()}", "manual", world.now)


def _for_a_while(world, what, seconds, switch):
    world.note(f"{what} for {seconds:.0f} s")
    switch(True)
    world.after(seconds, lambda: switch(False))


def mail_outage(world, chance):
    _for_a_while(
        world, "mail is down", chance.uniform(60, 900), lambda on: setattr(world.desk, "mail_is_down", on)
    )


def chat_outage(world, chance):
    _for_a_while(
        world, "the chat is down", chance.uniform(60, 900), lambda on: setattr(world.desk, "chat_is_down", on)
    )


def scheduler_outage(world, chance):
    switch = lambda down: setattr(world.airflow, "scheduler_is_up", not down)  # noqa: E731
    _for_a_while(world, "the scheduler is down", chance.uniform(60, 7200), switch)
    world.desk_was_away = True


def pause_desk(world, chance):
    _for_a_while(world, "the desk is paused", chance.uniform(60, 7200), world.desk.pause)
    world.desk_was_away = True


def restart_triggerer(world, chance):
    world.desk.replace_watcher(restart=True)


def lose_wake_ups(world, chance):
    world.desk.lost_wake_ups += 1
    world.desk_was_away = True


def repeat_wake_up(world, chance):
    world.desk.wake()


def crash_desk(world, chance):
    world.writes_until_crash = chance.randrange(12)


MISHAPS = [
    *(change_time, change_time, change_days, change_sources, take_out, spoil, add_row, cut_short, cut_short),
    *(withdraw, break_report, slow_report, clear_failed, mark_sensor, manual_run),
    *(mail_outage, chat_outage, scheduler_outage, pause_desk, restart_triggerer),
    *(lose_wake_ups, repeat_wake_up, crash_desk, crash_desk),
]


def faults(world):
    """What went wrong on a day, by the worst faults first."""
    return [*_sent_without_data(world), *_lost_or_doubled(world), *_false_endings(world), *_repeats(world)]


def _sent_without_data(world):
    for one in world.sendings:
        if one.request.cleared:
            continue
        # A run on a versioned bundle learns of an edit only through the desk.
        unaware = world.airflow.versioned and (world.desk_was_away or one.asked)
        since = min(one.run.reading.since, one.began) if unaware else one.began - EDIT_REACHES_A_RUN
        rows = [reading.plan.rows.get(one.request.code) for reading in _in_force(world, since, one.began)]
        if one.asked:  # a person chose the run, and with it the list as it stood
            rows.append(one.run.reading.plan.rows.get(one.request.code))
        if not any(row and _had_data(world, row.terms.sources, one) for row in rows):
            yield f"{one.request.key} went without its data"


def _in_force(world, first, last):
    lasting = [reading for reading in world.readings if reading.lasting and reading.since <= last]
    return [reading for reading in lasting if reading.since <= first][-1:] + [
        one for one in lasting if one.since > first
    ]


def _had_data(world, sources, sending):
    day = sending.request.run.date
    first = sending.began - FRESH if len(sources) > 1 else world.readings[0].since
    for source in sources:
        moments = [first, *(at for at, _ in world.loads[source] if first <= at <= sending.began)]
        wait = sending.waits.get(f"wait__{source}")
        gave_up = world.limits[source].on_timeout == "succeed" and wait and wait.phase == "gave_up"
        if not (
            gave_up or (source, day) in world.waived or any(world.has_data(source, day, at) for at in moments)
        ):
            return False
    return True


def _todays(world):
    return [one for one in world.sendings if one.request.run.date == world.day]


def _words(world):
    """By reader and delivery, what they were told, in order."""
    words = defaultdict(list)
    for mail in world.mails:
        for key, kind in mail.reports.items():
            words[mail.to.address, key].append((kind, mail))
    return words


def _lost_or_doubled(world):
    for key, count in Counter(one.request.key for one in _todays(world) if not one.asked).items():
        if count > 1:
            yield f"{key} went {count} times"
    for one in world.sendings:
        if one.request.run.date != world.day:
            yield f"{one.request.key} went for {one.request.run.date}, before the catalog began"
    went, words = {one.request.key for one in _todays(world)}, _words(world)
    readings = [reading for reading in world.readings if reading.lasting]
    evening = [reading for reading in readings if reading.since > world.last_due - timedelta(minutes=5)]
    for code, row in readings[-1].plan.rows.items() if not evening else ():
        for number, due in enumerate(readings[-1].plan.dues[row.terms.schedule][str(world.day)], 1):
            key, since = f"{code}/{number}", _in_force(world, due, world.now)
            if key in went or not all(code in one.plan.rows or code in one.plan.bad for one in since):
                continue
            if not any(code in one.plan.rows for one in readings if one.since < due - timedelta(minutes=5)):
                continue
            if (world.desk_was_away and code not in readings[0].plan.rows) or _came_back(readings, code):
                continue  # the desk counts from when it first sees a row
            for reader in row.readers:
                if [kind for kind, _ in words[reader.address, key]][-1:] != ["not_coming"]:
                    yield f"{key} did not go, and {reader.address} was not told so"


def _came_back(readings, code):
    return (
        any(code not in one.plan.rows and code not in one.plan.bad for one in readings)
        and code in readings[0].plan.rows
    )


def _false_endings(world):
    went = defaultdict(list)
    for one in _todays(world):
        went[one.request.key].append(one)
    by_mail = {code for reading in world.readings for code, row in reading.plan.rows.items() if row.by_mail}
    for (reader, key), words in _words(world).items():
        if not words:
            continue
        last = words[-1][0]
        if key.endswith("/incident"):
            source = key.split("/")[0]
            if last == "delayed" or (last == "ready" and not any(there for _, there in world.loads[source])):
                yield f"the owner's last word on {source} was {last}"
            continue
        came_by_mail = is_mail(reader) and key.split("/")[0] in by_mail and any(o.had_data for o in went[key])
        if last in ("delayed", "not_coming") and went[key] and not came_by_mail:
            yield f"{key} went, and {reader}'s last word was {last}"
        if last == "delayed" and not went[key]:
            yield f"{reader} had no ending for {key}"
        for kind, mail in words:
            earlier = [one for one in went[key] if one.at <= mail.at]
            if kind == "ready" and not any(one.had_data for one in earlier):
                yield f"{reader} heard that {key} was ready before it was"
            if kind == "incomplete" and all(one.had_data for one in earlier):
                yield f"{reader} heard that {key} was incomplete, which it was not"
            if kind == "not_coming" and earlier:
                yield f"{reader} heard that {key} was not coming after it had gone"


def _repeats(world):
    for (reader, key), words in _words(world).items():
        said = set()
        for kind, mail in words:
            if kind in said:
                yield f"{reader} heard {kind} twice of {key}"
            if mail.recorded:  # or else it was in flight at a crash
                said = {kind} if kind == "on_course" else said - {"on_course"} | {kind}
