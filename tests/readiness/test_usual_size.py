"""The size to expect of a day's load."""

import random
from datetime import date, timedelta
from decimal import Decimal

import pytest

from airflow_delayjobs import usual_size

MONDAY = date(2027, 3, 1)
WEEK = [MONDAY + timedelta(days=ahead) for ahead in range(7)]


def office(day):
    return 50_000 if day.weekday() < 5 else 5_000


def history(size=office, days=70, before=MONDAY):
    return {(day := before - timedelta(days=back)): size(day) for back in range(1, days + 1)}


def test_it_takes_three_earlier_loads():
    assert usual_size(history(days=2) | {MONDAY: 1, WEEK[1]: 1}, MONDAY) is None
    assert usual_size(history(days=3, before=WEEK[3]), WEEK[3]) == 50_000
    assert usual_size(history(lambda day: 0), MONDAY) is None


@pytest.mark.parametrize("months", [1, 3, 12])
@pytest.mark.parametrize("loads", [3, 4, 20])
def test_monthly_quarterly_and_yearly_loads(months, loads):
    *earlier, day = (date(2000 + n // 12, n % 12 + 1, 2) for n in range(0, (loads + 1) * months, months))
    assert usual_size(dict.fromkeys(earlier, 700), day) == 700
    assert usual_size(dict.fromkeys(earlier, 700), day, holidays=earlier) == 700


@pytest.mark.parametrize("days", range(3, 15))
def test_one_large_load_in_a_short_history_holds_nothing(days):
    for large in history(days=days):
        assert usual_size(history(lambda day: 900, days=days) | {large: 9000}, MONDAY) == 900


def test_one_tiny_load_among_the_first_three_does_not_set_the_usual_size():
    assert usual_size({WEEK[0]: 900, WEEK[1]: 1, WEEK[2]: 900}, WEEK[3]) == 900


@pytest.mark.parametrize("day", WEEK)
@pytest.mark.parametrize("factor", [1, 0, 0.1, 0.4, 3])
@pytest.mark.parametrize("ended", [0, 3, 10])
def test_each_weekday_has_its_size_whatever_one_week_did(day, factor, ended):
    bad = history(lambda one: office(one) * factor, days=7, before=day - timedelta(days=ended))
    assert usual_size(history(before=day) | bad, day) == pytest.approx(office(day), rel=0.05)


@pytest.mark.parametrize("growth", [0.98, 0.995, 1.01])
def test_it_follows_a_drifting_level(growth):
    sizes = history(lambda day: office(day) * growth ** (day - MONDAY).days)
    assert usual_size(sizes, MONDAY) == pytest.approx(50_000, rel=0.15)


def test_a_lasting_fall_becomes_usual():
    sizes = history() | history(lambda day: office(day) / 5, days=9)
    assert usual_size(sizes, MONDAY) == pytest.approx(10_000)


def test_a_holiday_is_quiet_and_does_not_lower_other_days():
    assert usual_size(history(), MONDAY, {MONDAY}) <= 5_000
    mondays = [MONDAY - timedelta(weeks=back) for back in range(1, 6)]
    sizes = history() | dict.fromkeys(mondays, 800)
    assert usual_size(sizes, MONDAY, [*mondays, MONDAY]) == 800
    assert usual_size(sizes, MONDAY, mondays) == 50_000


def test_sources_that_do_not_load_every_day():
    assert usual_size(history(lambda day: 900 * (day.weekday() < 5)), WEEK[6]) == 0
    weekly = {MONDAY - timedelta(weeks=back): Decimal(700) for back in range(1, 15)}
    assert usual_size(weekly, MONDAY) == usual_size(weekly, WEEK[1]) == 700


@pytest.mark.parametrize("seed", range(20))
def test_noise_holds_no_good_day_and_is_not_taken_for_a_monthly_pattern(seed):
    rng = random.Random(seed)
    day = rng.choice(WEEK)
    sizes = history(lambda one: office(one) * rng.uniform(0.8, 1.2), days=200, before=day)
    usual = usual_size(sizes, day)
    assert usual == pytest.approx(office(day), rel=0.3)
    assert usual == usual_size({one: size for one, size in sizes.items() if (day - one).days <= 56}, day)


HOLIDAYS = {date(2027, 1, 1), date(2027, 5, 31), date(2027, 9, 6), date(2027, 12, 31)}


def month_of(day):
    days = (day.replace(day=1) + timedelta(days=ahead) for ahead in range(31))
    return [one for one in days if one.month == day.month]


def business_days_of(day):
    return [one for one in month_of(day) if one.weekday() < 5 and one not in HOLIDAYS]


EDGES = {
    "first day": lambda day: month_of(day)[:1],
    "last day": lambda day: month_of(day)[-1:],
    "last three days": lambda day: month_of(day)[-3:],
    "first two business days": lambda day: business_days_of(day)[:2],
    "last business day": lambda day: business_days_of(day)[-1:],
    "last five business days": lambda day: business_days_of(day)[-5:],
}


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("factor", [0.1, 4])
@pytest.mark.parametrize("week", [office, lambda day: 50_000], ids=["office", "flat"])
def test_a_regular_peak_or_dip_at_a_months_start_or_end(edge, factor, week):
    rng = random.Random(edge)

    def size(day):
        return week(day) * (factor if day in EDGES[edge](day) else 1)

    sizes = history(lambda day: size(day) * rng.uniform(0.95, 1.05), days=330, before=date(2027, 9, 10))
    for day in (one for one in sizes if one >= date(2027, 6, 20) and one not in HOLIDAYS):
        if not 8 < day.day < 23:
            assert usual_size(sizes, day, HOLIDAYS) == pytest.approx(size(day), rel=0.12), day


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("extra", [lambda size: size * 3, lambda size: 200_000], ids=["scaled", "added"])
def test_no_good_load_is_held_while_a_peak_is_being_learned(edge, extra):
    def size(day):
        return office(day) + (extra(office(day)) if day in EDGES[edge](day) else 0)

    sizes = history(size, days=150, before=date(2027, 6, 10))
    for day in (one for one in sorted(sizes)[14:] if one not in HOLIDAYS):
        assert size(day) >= usual_size(sizes, day, HOLIDAYS) / 2, day


def test_a_month_end_peak_counts_from_its_second_time_and_until_it_has_stopped():
    flat = history(lambda day: 900, days=400, before=date(2028, 1, 1))
    sizes = {day: size for day, size in flat.items() if day >= date(2027, 3, 10)}
    sizes |= dict.fromkeys([date(2027, 3, 31), date(2027, 4, 30), date(2027, 5, 31)], 4500)
    assert usual_size(sizes, date(2027, 4, 30)) == 900
    assert usual_size(sizes, date(2027, 5, 31)) == 4500
    assert usual_size(sizes, date(2027, 6, 1)) == 900
    assert usual_size(sizes, date(2027, 8, 31)) == 900
