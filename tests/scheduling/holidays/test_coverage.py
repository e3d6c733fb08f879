"""The day on which a schedule's holidays run out, which the 60-day warning goes by."""

from datetime import date

import pytest

from airflow_delayjobs import Holidays, HolidayTimetable


def years(*numbers):
    return [
        f"{year}-{day}" for year in numbers for day in ("01-01", "04-02", "05-24", "07-01", "09-06", "12-25")
    ]


def stored(holidays):
    table = HolidayTimetable(at="09:00", timezone="UTC", holidays=holidays, on_holiday="skip")
    return HolidayTimetable.deserialize(table.serialize())


@pytest.mark.parametrize(
    ("days", "end"),
    [
        (years(2027, 2028), "2028-12-31"),
        (["2027-06-25"], "2027-12-31"),
        ([*years(2027), "2028-01-01"], "2028-01-01"),
        ([*years(2027), "2028-01-01", "2028-12-25", "2029-01-01"], "2028-01-01"),
        ([*years(2027), "2030-06-01"], "2027-12-31"),
        (years(2027, 2028)[3:-3], "2028-05-24"),
        (["2027-12-24", "2028-01-01"], "2028-01-01"),
        (["2027-04-02", "2028-03-26"], "2028-12-31"),
    ],
)
def test_a_list_ends_with_its_last_full_year_or_where_the_next_one_stops(load, days, end):
    file = load("\n".join(days))
    assert stored(file).holidays_end == date.fromisoformat(end)
    assert stored(file | Holidays.country("CA")).holidays_end == date.fromisoformat(end)
    assert stored(file).description.endswith(f"(through {end.removesuffix('-12-31')})")


def test_a_file_runs_out_unless_another_list_takes_over(load):
    def file(*numbers):
        return load("\n".join(years(*numbers)))

    assert stored(file(2028) | file(2027)).holidays_end.year == 2028
    assert stored(file(2027) | Holidays.dates(years(2028))).holidays_end.year == 2028
    assert stored(file(2027) | file(2027, 2028, 2029)).holidays_end.year == 2027
    assert stored(file(2027) | Holidays.dates(["2030-06-01"])).holidays_end.year == 2027
    assert stored(file(2027, 2028) | Holidays.dates(["2027-06-01"])).holidays_end.year == 2028
    assert stored(file(2027, 2028) - file(2027)).holidays_end.year == 2028
