"""iCalendar files."""

import sys
from datetime import date

import pytest

from airflow_delayjobs import Holidays, HolidayTimetable


def calendar(*events):
    body = "".join(
        f"BEGIN:VEVENT\nUID:{uid}\n{lines.replace(' ', chr(10))}\nEND:VEVENT\n" for uid, lines in events
    )
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{body}END:VCALENDAR\n".replace("\n", "\r\n")


@pytest.mark.parametrize(
    ("lines", "days"),
    [
        ("DTSTART;VALUE=DATE:20271224", "12-24"),
        ("DTSTART;VALUE=DATE:20271224 DTEND;VALUE=DATE:20271224", "12-24"),
        ("DTSTART;VALUE=DATE:20271224 DTEND;VALUE=DATE:20271227", "12-24 12-25 12-26"),
        ("DTSTART;VALUE=DATE:20271224 DURATION:P2D", "12-24 12-25"),
        ("DTSTART;TZID=Asia/Tokyo:20271224T000000 DTEND;TZID=Asia/Tokyo:20271225T000000", "12-24"),
        ("DTSTART;TZID=America/Vancouver:20271224T220000 DTEND:20271225T070000Z", "12-24"),
        ("DTSTART:20271224T220000 DTEND:20271225T020000", "12-24 12-25"),
    ],
)
def test_the_days_of_an_event(read, lines, days):
    assert [f"{day:%m-%d}" for day in read(calendar((1, lines)))] == days.split()


def test_yearly_events_with_moved_and_cancelled_occurrences(read):
    found = read(
        calendar(
            (1, "DTSTART;VALUE=DATE:20270701 RRULE:FREQ=YEARLY EXDATE;VALUE=DATE:20280701 SUMMARY:Pic \tnic"),
            (1, "RECURRENCE-ID;VALUE=DATE:20290701 DTSTART;VALUE=DATE:20290702 SUMMARY:Moved"),
            (1, "RECURRENCE-ID;VALUE=DATE:20300701 DTSTART;VALUE=DATE:20300701 STATUS:CANCELLED"),
            (2, "DTSTART;VALUE=DATE:20270801 STATUS:CANCELLED"),
        )
    )
    assert list(found.items())[:3] == [
        (date(2027, 7, 1), "Picnic"),
        (date(2029, 7, 2), "Moved"),
        (date(2031, 7, 1), "Picnic"),
    ]
    assert max(found) == date(2100, 7, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (calendar(), "has no dates"),
        (calendar((1, "DTSTART;VALUE=DATE:20271301")), "line 5.*is not a date"),
        (calendar((1, "DTSTART;VALUE=DATE:202712")), "line 5.*is not a date"),
        (calendar((1, "DTSTART:20270101 EXDATE:20270230")), "line 6.*is not a date"),
        (calendar((1, "SUMMARY:Undated")), "line 3.*no DTSTART"),
        (calendar((1, "DTSTART:20270102 DTEND:20270101")), "line 6.*ends before"),
        (calendar((1, "DTSTART:20270101 RRULE:FREQ=OFTEN")), "line 6.*not a valid rule"),
        (calendar((1, "DTSTART:20270101T090000 RRULE:FREQ=SECONDLY")), "line 6.*within a day"),
        (calendar((1, "DTSTART:20270101 RRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=30")), "line 6.*never comes"),
        (calendar((1, "DTSTART:20270101 DTEND:29270101")), "50,000 days"),
        (calendar((1, "DTSTART:20270101"))[:-20], "cut short"),
    ],
)
def test_calendar_faults(read, content, message):
    with pytest.raises(ValueError, match=rf"feed\.ics.*{message}"):
        read(content, "feed.ics")


def test_a_calendar_without_the_extra_says_what_to_install(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "recurring_ical_events", None)
    with pytest.raises(ValueError, match=r"airflow-provider-delayjobs\[ics\]"):
        read(calendar((1, "DTSTART:20270101")))


@pytest.mark.parametrize("empty", ["RRULE:", "EXDATE:", "RDATE;VALUE=DATE:", "DTEND:", "RECURRENCE-ID:"])
def test_an_empty_property_is_no_property(read, empty):
    assert read(calendar((1, f"DTSTART;VALUE=DATE:20271224 {empty} SUMMARY:Eve"))) == {
        date(2027, 12, 24): "Eve"
    }


@pytest.mark.parametrize(
    "rule",
    [
        "FREQ=DAILY;BYMONTH=2;BYYEARDAY=300",
        "FREQ=DAILY;INTERVAL=7;BYDAY=MO",
        "FREQ=WEEKLY;BYDAY=MO;BYSETPOS=2;COUNT=3",
        "FREQ=YEARLY;BYMONTH=2;BYDAY=6MO;UNTIL=20300101",
    ],
)
def test_a_rule_that_finds_no_day_is_refused(read, rule):
    with pytest.raises(ValueError, match=r"line 6.*never comes"):
        read(calendar(*((uid, f"DTSTART;VALUE=DATE:20270101 RRULE:{rule}") for uid in range(10))))


def test_a_rare_day_is_found_but_not_for_any_number_of_rules(read):
    leap_monday = "DTSTART;VALUE=DATE:20160229 RRULE:FREQ=DAILY;BYMONTH=2;BYMONTHDAY=29;BYDAY=MO"
    assert [day.year for day in read(calendar((1, leap_monday)))] == [2016, 2044, 2072]
    for event in (leap_monday, f"{leap_monday};COUNT=1"):
        with pytest.raises(ValueError, match="500,000 steps"):
            read(calendar(*((uid, event) for uid in range(50))))


def test_an_exclusion_rule_is_not_passed_over(read):
    with pytest.raises(ValueError, match=r"line 7.*EXDATE"):
        read(calendar((1, "DTSTART:20270101 RRULE:FREQ=YEARLY EXRULE:FREQ=YEARLY;INTERVAL=2")))


FEED = calendar(
    (1, "DTSTART;VALUE=DATE:20271225 RRULE:FREQ=YEARLY SUMMARY:Christmas"),
    (2, "DTSTART;VALUE=DATE:20270328 SUMMARY:Easter"),
    (3, "DTSTART;VALUE=DATE:20280416 SUMMARY:Easter"),
    (4, "DTSTART;VALUE=DATE:20300601 SUMMARY:Jubilee"),
)


def test_keep_chooses_events_by_name(read):
    assert list(read(FEED, keep=lambda event: event == {"name": "Jubilee"})) == [date(2030, 6, 1)]
    with pytest.raises(ValueError, match="Leave date_column= out"):
        read(FEED, date_column=1)


def test_a_feed_runs_out_with_the_events_that_it_lists_year_by_year(load):
    def end(holidays):
        table = HolidayTimetable(at="09:00", timezone="UTC", holidays=holidays, on_holiday="skip")
        return HolidayTimetable.deserialize(table.serialize()).holidays_end

    assert end(load(FEED)) == end(load(FEED) | Holidays.country("CA")) == date(2028, 12, 31)
    assert end(load(FEED, keep=lambda event: event["name"] != "Easter")) == date(2100, 12, 31)
