"""Random days."""

import random
from dataclasses import replace
from datetime import date, timedelta
from functools import partial

from airflow_delayjobs import Report
from dev.simulation.mail_faults import add_mail_faults, with_mail_readers
from dev.simulation.status_cache import cache_day_statuses
from dev.simulation.world import World

FULL = 1000
"""The size of a whole load."""
SOURCES = ("orders", "ledger", "stock")
READERS = ("ann@example.com", "bob@example.com", "cy@example.com", "#team")
TIMES = (
    "02:30",
    "07:00",
    "07:00",
    "08:00",
    "09:00",
    "07:00; 09:00",
    "08:00; 09:00",
    "02:30; 09:00; 23:50",
    "23:50",
)
DAYS = [
    (date(2027, 3, 2), "UTC"),
    (date(2027, 3, 14), "America/Toronto"),  # 02:30 is skipped
    (date(2027, 10, 31), "Europe/Berlin"),  # 02:30 comes twice
    (date(2027, 12, 31), "Asia/Kolkata"),
]


@cache_day_statuses()
def random_day(seed, plain=False):
    """Simulate a day. Unless ``plain``, it may have wrong data, packs, a failed load or our mail operator.

    Those are drawn apart, so that the rest of a seed's day stays the same.
    """
    chance, wrong = random.Random(seed), random.Random(f"wrong data {seed}")
    mail = random.Random(f"mail {seed}")
    uses_mailer = not plain and mail.random() < 1 / 2
    is_wrong = not plain and wrong.random() < (1 / 2 if uses_mailer else 1 / 3)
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
    if is_wrong:
        sources["ledger"] |= {"at_least": FULL // 2, "recheck": wrong.choice([False, None])}
    loads = random.Random(f"loads {seed}")
    if not plain and loads.random() < 1 / 5:
        sources["stock"]["loaded_by"] = "etl_stock"
    after = chance.choice([None, None, timedelta(minutes=20)])
    reports = [_report(chance, f"r{number}") for number in range(4)]
    reports += [] if plain else _packs(random.Random(f"packs {seed}"), reports)
    reports = [with_mail_readers(mail, report) for report in reports] if uses_mailer else reports
    versioned = chance.random() < 0.4
    days = chance.choice([1, 1, 1, 1, 2, 4])
    options = {"day": day, "days": days, "zone": zone, "versioned": versioned, "after": after, "seed": seed}
    world = World(reports, sources, begins="00:30", uses_mailer=uses_mailer, **options)
    world.last_moved = world.now
    world.admin.ignores_rejections = True
    world.longest_queue = chance.choice([3, 3, 60])

    for number, run_date in enumerate(world.days):
        for source in SOURCES:
            if (roll := chance.random()) < 0.9:
                lands = world.time(f"+{number} 01:00") if roll < 0.35 else _moment(chance, world, number)
                world.at(lands, partial(world.load, source, day=run_date, size=FULL))
    for _ in range(chance.randrange(7)):
        world.at(
            _moment(chance, world, chance.randrange(days)), partial(chance.choice(MISHAPS), world, chance)
        )
    for _ in range(loads.randint(1, 2) if "loaded_by" in sources["stock"] else 0):
        moment = _moment(loads, world, loads.randrange(days)) - timedelta(hours=loads.choice([0, 4]))
        world.at(moment, partial(world.airflow.fail_load, "stock"))
    if uses_mailer:
        add_mail_faults(world, mail)
    if days > 2:
        world.at(_moment(chance, world, 0), partial(long_outage, world, chance))
    if not is_wrong:
        return _with_slow_reports_ended(world.until(f"+{days + 1} 03:00"))
    for _ in range(wrong.randint(1, 3)):
        moment = _moment(wrong, world, wrong.randrange(days)) + timedelta(hours=wrong.choice([0, 0, 2]))
        world.at(moment, partial(wrong.choice(WRONG_DATA), world, wrong))
    world.until(f"+{days + 1} 03:00").admin.end_recalls()
    return world.until(f"+{days + 2} 06:00")


def _with_slow_reports_ended(world):
    """One that always takes over a day is not late yet when the others have ended."""
    is_slow = any(seconds > 86_400 for seconds in world.slow.values())
    return world.until(f"+{len(world.days) + 2} 06:00") if is_slow else world


def _report(chance, code):
    return Report(
        code,
        code.upper(),
        chance.sample(SOURCES, chance.choice([1, 1, 2])),
        chance.choice(TIMES),
        delivery=chance.choice(["email", "portal", "portal"]),
        recipients=chance.sample(READERS, chance.choice([1, 2])),
    )


def _packs(chance, reports):
    """The second may need the first."""
    packs = []
    for number in range(chance.choice([0, 0, 0, 0, 1, 2])):
        needs = [one.code for one in chance.sample([*reports, *packs], chance.choice([1, 2]))]
        pack = replace(_report(chance, f"p{number}"), needs=needs)
        packs.append(pack if chance.random() < 0.3 else replace(pack, source=""))
    return packs


def _moment(chance, world, day):
    """Half of them are within minutes of a due time, where things meet."""
    if chance.random() < 0.5:
        due = world.time(f"+{day} {chance.choice(['07:00', '08:00', '09:00', '23:50'])}")
        return due + timedelta(seconds=chance.uniform(-200, 400))
    return world.time(f"+{day} 06:00") + timedelta(hours=chance.uniform(0, 5))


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
        row = _report(chance, f"n{len(world.readings)}")
        row = with_mail_readers(chance, row) if world.uses_mailer else row
        world.write([*world.file.reports, row], chance.uniform(1, 90))


def cut_short(world, chance):
    if (whole := world.file).lasting:
        *rows, last = whole.reports[: chance.randint(1, len(whole.reports))]
        cuts = [{}, {"source": last.source[:1]}, {"at": ""}, {"at": "7:00"}, {"recipients": "bob@example.co"}]
        cut = chance.choice(cuts)
        world.write([*rows, replace(last, **cut)], chance.uniform(1, 50), lasting=False)
        world.after(60, lambda: world.write(whole.reports, chance.uniform(1, 50)))


def _may_move(world):
    """People let one reshuffle settle before the next."""
    return world.file.lasting and world.now > world.last_moved + timedelta(minutes=20)


def rename_catalog(world, chance):
    if _may_move(world):
        old, new = world.name, chance.choice(["shop", f"named{len(world.readings)}"])
        world.last_moved = world.now
        world.rename(new, {old: chance.uniform(1, 150), new: chance.uniform(1, 60)})


def split_list(world, chance):
    if _may_move(world):
        codes = [report.code for report in world.file.reports if chance.random() < 0.5]
        new = chance.choice(["other", "other", "third"])
        lags = {name: chance.uniform(1, 90) for name in (*world.file.catalogs, new)}
        world.last_moved = world.now
        world.move(codes, new, lags)


def rename_source(world, chance):
    if _may_move(world):
        world.last_moved = world.now
        world.rename_source(chance.choice(SOURCES), chance.uniform(1, 90))


def withdraw(world, chance):
    source = chance.choice(SOURCES)
    world.load(source, there=False)
    if chance.random() < 0.7:
        world.after(chance.uniform(600, 7200), lambda: world.load(source, size=FULL))


def break_report(world, chance):
    world.broken.add(code := chance.choice(world.file.reports).code)
    world.note(f"{code} is broken")
    if chance.random() < 0.5:
        world.after(3600, lambda: (world.broken.discard(code), clear_failed(world, chance)))


def slow_report(world, chance):
    world.slow[chance.choice(world.file.reports).code] = chance.choice([100, 900, 5000, 100_000])


def clear_failed(world, chance):
    world.note("failed tasks are cleared")
    world.airflow.clear(lambda name, state: state in ("failed", "upstream_failed"))


def mark_sensor(world, chance):
    source, state = chance.choice(SOURCES), chance.choice(["success", "failed"])
    world.note(f"the waits for {source} are marked {state}")
    world.airflow.mark(source, state)


def manual_run(world, chance):
    if world.airflow.dags and world.now < world.last_due:
        dag_id = chance.choice(sorted(world.airflow.dags))
        world.airflow.start_run(dag_id, f"manual__{world.now.isoformat()}", "manual", world.now)


def _for_a_while(world, what, seconds, switch):
    world.note(f"{what} for {seconds:.0f} s")
    switch(True)
    world.after(seconds, lambda: switch(False))


def mail_outage(world, chance):
    _for_a_while(
        world, "mail is down", chance.choice([60, 900, 20_000]), lambda on: setattr(world, "mail_is_down", on)
    )


def chat_outage(world, chance):
    _for_a_while(
        world, "the chat is down", chance.uniform(60, 900), lambda on: setattr(world, "chat_is_down", on)
    )


def source_outage(world, chance):
    source = chance.choice(SOURCES)
    switch = lambda on: world.silent.add(source) if on else world.silent.discard(source)  # noqa: E731
    _for_a_while(world, f"{source} gives no answer", chance.choice([300, 3600, 20_000]), switch)


def store_hiccup(world, chance):
    world.store_failures = chance.randint(1, 4)


def long_outage(world, chance):
    world.shut_down(world.now + timedelta(hours=chance.uniform(20, 70)))


def scheduler_outage(world, chance):
    switch = lambda down: setattr(world.airflow, "scheduler_is_up", not down)  # noqa: E731
    _for_a_while(world, "the scheduler is down", chance.uniform(60, 7200), switch)
    world.desk_was_away = True


def pause_desk(world, chance):
    _for_a_while(world, "the desk is paused", chance.uniform(60, 7200), world.desk.pause)
    world.desk_was_away = True


def restart_triggerer(world, chance):
    world.restart_triggerer()


def lose_wake_ups(world, chance):
    world.desk.lost_wake_ups += 1
    world.desk_was_away = True


def repeat_wake_up(world, chance):
    world.desk.wake()


def crash_desk(world, chance):
    world.writes_until_crash = chance.randrange(12)


def short_load(world, chance):
    day = world.today
    world.load("ledger", size=FULL // 10)
    then = chance.choice([partial(world.load, size=FULL), world.admin.accept, None])
    if then:
        world.after(chance.uniform(100, 7200), lambda: then("ledger", day=day))


def _something_to_correct(world, chance):
    day = chance.choice([day for day in world.days if day <= world.today])
    if chance.random() < 0.25:
        return {"report": chance.choice(world.file.reports).code, "day": day}
    return {"source": chance.choice(SOURCES), "day": day}


def recall(world, chance):
    target = _something_to_correct(world, chance)
    world.admin.recall(**target)
    then = chance.choice([world.admin.reissue, world.admin.reissue, world.admin.cancel])
    world.after(chance.choice([5, 100, 1800, 30_000]), lambda: then(**target))
    if chance.random() < 0.3:
        world.writes_until_crash = chance.randrange(20)


def reissue(world, chance):
    world.admin.reissue(**_something_to_correct(world, chance))
    if chance.random() < 0.5:  # Something else goes wrong in the middle of it.
        world.after(chance.uniform(0, 60), partial(chance.choice(MISHAPS), world, chance))


WRONG_DATA = [short_load, recall, recall, reissue]
MISHAPS = [
    *(change_time, change_time, change_days, change_sources, take_out, spoil, add_row, cut_short, cut_short),
    *(withdraw, break_report, slow_report, clear_failed, mark_sensor, manual_run),
    *(mail_outage, chat_outage, scheduler_outage, pause_desk, restart_triggerer),
    *(lose_wake_ups, repeat_wake_up, crash_desk, crash_desk),
    *(rename_catalog, rename_catalog, split_list, split_list, rename_source, source_outage, store_hiccup),
]
