import random
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pendulum
import pytest

from airflow_delayjobs.readiness.arrival_estimate import ExpectedLanding, expected_landing
from dev.bench.landings import synthetic, walk

BERLIN = ZoneInfo("Europe/Berlin")
TODAY = date(2026, 6, 15)


def at(clock, day=TODAY, fold=0):
    return datetime.combine(day, time.fromisoformat(clock), BERLIN).replace(fold=fold)


def days_before(today, count):
    return [today - timedelta(days=n) for n in range(count, 0, -1)]


def history(usual="07:00", late="09:00", today=TODAY, days=60):
    """Every fifth day is late."""
    return [at(late if n % 5 == 2 else usual, day) for n, day in enumerate(days_before(today, days))]


def exactly(moment):
    return ExpectedLanding(moment, moment)


def test_a_late_day_is_judged_by_the_days_that_were_as_late():
    assert expected_landing(history(), at("06:00")).likely == at("07:00")
    assert expected_landing(history(), at("07:15")) == exactly(at("09:00"))


@pytest.mark.parametrize(
    ("landings", "clock"),
    [
        ([], "06:00"),
        (history(days=6), "06:00"),
        (days_before(TODAY, 30), "06:00"),
        (history(days=10), "07:15"),
        (history(), "09:01"),
    ],
    ids=["none", "six days", "never came", "two late days", "later than ever"],
)
def test_thin_history_gives_no_estimate(landings, clock):
    assert expected_landing(landings, at(clock)) is None


def test_order_zones_repeats_and_days_from_today_on_change_nothing():
    rng = random.Random(1)
    clean = [at("07:00", day) + timedelta(minutes=rng.expovariate(1 / 30)) for day in days_before(TODAY, 80)]
    messy = [landed.astimezone(ZoneInfo(rng.choice(["UTC", "Pacific/Honolulu"]))) for landed in clean]
    messy += [landed + timedelta(hours=2) for landed in clean[::3]]
    messy += [at("07:01"), at("12:00"), TODAY, at("15:00", TODAY + timedelta(days=1))]
    rng.shuffle(messy)
    expected = expected_landing(clean, at("07:30"))
    assert at("07:30") < expected.likely < expected.by
    assert expected_landing(iter(messy), at("07:30")) == expected


def test_days_that_never_landed_push_the_bound_back_and_then_withhold_it():
    days = days_before(TODAY, 60)
    landings = {
        day: at("07:00", day) + timedelta(minutes=0 if n % 3 else 30 + n * 37 % 100)
        for n, day in enumerate(days)
    }

    def ask(never):
        return expected_landing([day if day in never else landings[day] for day in days], at("07:15"))

    assert ask(days[-2:]).by > ask([]).by
    assert ask(days[1::6]) is None


def test_a_day_off_is_not_a_miss():
    weekdays = [landed for landed in history() if landed.weekday() < 5]
    assert expected_landing(weekdays, at("07:15")) == exactly(at("09:00"))


def test_a_landing_outranks_the_same_days_never():
    assert expected_landing(days_before(TODAY, 60) + history(), at("07:15")) == exactly(at("09:00"))


def test_a_pair_that_has_not_landed_by_now_counts_as_never():
    never = days_before(TODAY, 70)[:10]
    for landed in (None, at("20:00")):
        assert expected_landing(history() + [(day, landed) for day in never], at("07:15")) is None


def test_pairs_tie_landings_after_midnight_to_their_day():
    pairs = [(t.date(), t + timedelta(days=t.hour == 3)) for t in history(late="03:00")]
    tomorrow = TODAY + timedelta(days=1)
    assert expected_landing(pairs, at("07:15")) == exactly(at("03:00", tomorrow))
    assert expected_landing(pairs, at("01:00", tomorrow), day=TODAY) == exactly(at("03:00", tomorrow))


def test_an_evening_load_that_slips_past_midnight_is_late_and_not_early():
    landings = [t + timedelta(days=t.hour == 1) for t in history("23:00", "01:00")]
    tomorrow = TODAY + timedelta(days=1)
    for now in (at("23:15"), at("00:30", tomorrow)):
        assert expected_landing(landings, now) == exactly(at("01:00", tomorrow))


def test_a_night_load_that_comes_before_midnight_is_early_and_not_late():
    landings = [t - timedelta(days=t.hour == 23) for t in history("00:10", "23:50")]
    assert expected_landing(landings, at("00:05")) == exactly(at("00:10"))


SPRING, AUTUMN = date(2026, 3, 29), date(2026, 10, 25)


@pytest.mark.parametrize("kind", [lambda now: now, pendulum.instance], ids=["datetime", "pendulum"])
@pytest.mark.parametrize(
    ("late", "now", "expected"),
    [
        ("09:00", at("01:45", SPRING), "09:00:00+02:00"),
        ("09:00", at("01:45", AUTUMN), "09:00:00+01:00"),
        ("09:00", at("01:45", SPRING + timedelta(days=3)), "09:00:00+02:00"),
        ("02:30", at("01:45", SPRING), "03:30:00+02:00"),
        ("02:30", at("02:10", AUTUMN), "02:30:00+02:00"),
        ("02:30", at("02:10", AUTUMN, fold=1), "02:30:00+01:00"),
    ],
)
def test_clock_changes(kind, late, now, expected):
    landings = [kind(landed.astimezone(UTC)) for landed in history("01:30", late, now.date())]
    estimate = expected_landing(landings, kind(now))
    assert estimate.likely.isoformat() == estimate.by.isoformat() == f"{now.date()}T{expected}"


def test_estimates_are_in_order_and_in_the_zone_of_now():
    rng = random.Random(2)
    answered = 0
    for _ in range(300):
        zone = ZoneInfo(rng.choice(["Europe/Berlin", "Australia/Lord_Howe", "America/Santiago"]))
        day = rng.choice([SPRING, AUTUMN, date(2026, 4, 5), date(2026, 9, 6)])
        usual = datetime.combine(day, time(rng.randrange(24)), UTC)
        landings = [usual + timedelta(days=-n, hours=rng.expovariate(1)) for n in range(rng.randrange(40))]
        landings = [landed.date() if rng.random() < 0.03 else landed for landed in landings]
        now = (usual + timedelta(hours=rng.uniform(-2, 2))).astimezone(zone)
        if estimate := expected_landing(landings, now):
            answered += 1
            assert now.timestamp() <= estimate.likely.timestamp() <= estimate.by.timestamp()
            assert estimate.likely.tzinfo is estimate.by.tzinfo is zone
    assert answered > 150


@pytest.mark.parametrize("character", ["drifts later", "drifts earlier", "heavy tail", "spreads out"])
def test_the_bound_holds_on_four_late_days_in_five(character):
    ours, baseline = walk(synthetic(character, seed=0, days=330))
    assert 0.72 <= ours.held <= 0.88
    assert ours.answered >= 0.9
    assert ours.error <= 1.3 * baseline.error


def test_a_new_usual_time_is_learnt_in_eight_days():
    moved = [landed + timedelta(hours=2 * (landed.date() >= date(2026, 6, 7))) for landed in history()]
    assert expected_landing(moved, at("06:00")).likely == at("09:00")


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        ({"now": datetime(2026, 6, 15)}, ValueError, "now needs a time zone"),
        ({"now": TODAY}, TypeError, "now must be an aware datetime"),
        ({"landings": [datetime(2026, 6, 1)]}, ValueError, "landings needs a time zone"),
        ({"landings": ["2026-06-01"]}, TypeError, "landings must hold"),
        ({"landings": [(at("07:00"), at("08:00"))]}, TypeError, "landings must hold"),
        ({"day": at("07:00")}, TypeError, "day must be a date"),
    ],
)
def test_bad_arguments_are_named(arguments, error, words):
    with pytest.raises(error, match=words):
        expected_landing(**{"landings": [], "now": at("07:15"), **arguments})
