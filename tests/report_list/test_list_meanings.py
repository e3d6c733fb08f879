"""What a list says beside our columns is read as meant, or refused with a mend that works."""

import json

import pytest
import xlsxwriter

from airflow_delayjobs.report_list.reader import CatalogFile
from airflow_delayjobs.report_list.validation import check_reports


@pytest.fixture
def load(tmp_path):
    def load(headings, *lines, columns=None, zone="America/Toronto"):
        rows = [f"{code},A,sales,{line}" for code, line in enumerate(lines)]
        (tmp_path / "l.csv").write_text("\n".join([f"code,name,source,{headings}", *rows]), encoding="utf-8")
        return check_reports(
            CatalogFile(tmp_path / "l.csv", "utf-8", columns).rows(), ["sales"], None, timezone=zone
        )

    return load


def mended(load, *lines):
    with pytest.raises(ValueError, match="columns=") as refusal:
        load(*lines)
    rows, bad = load(*lines, columns=json.loads(str(refusal.value).rpartition("columns=")[2]))
    assert bad == []
    return rows


def test_a_merged_cell_counts_in_each_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "l.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:F1", "Our reports")
        sheet.write_row(1, 0, ["code", "name", "source", "at", "days", "recipients"])
        for line in (2, 3, 4):
            sheet.write_row(line, 0, [line, "A", "sales", "07:00"])
        sheet.merge_range("E3:E4", "Mon")
        sheet.merge_range("F4:F9", "ann@example.com")
    rows, bad = check_reports(CatalogFile(tmp_path / "l.xlsx").rows(), ["sales"], None)
    assert [(row.timing.id, len(row.readers)) for row in rows] == [
        ("0700_mon", 0),
        ("0700_mon", 1),
        ("0700_daily", 1),
    ]
    assert bad == []


@pytest.mark.parametrize(
    ("headings", "line", "schedule"),
    [
        ("at,days,Frequency", "9h,Mon,Weekly", "0900_mon"),
        ("at,days,Frequency", "9h,M-F,Daily", "0900_mon-fri"),
        ("at,days,Frequency", "9h,15,Monthly", "0900_day_15"),
        ("at,days,Frequency", "9h,,Every Friday", "0900_fri"),
        ("at,monthdays,Frequency", "9h,15,Monthly", "0900_day_15"),
        ("at,M,T,W,Th,F", "9h,x,,,✓,", "0900_mon_thu"),
        ("at,S,M,T,W,T,F,S", "9h,x,,,,x,,", "0900_thu_sun"),
        ("at,Monday,Tuesday,Wednesday,Frequency", "9h,N,Y,N,Weekly", "0900_tue"),
        ("at", '"9:00, 1:00 PM"', "0900_1300_daily"),
        ("at,days,Frequency", "9h,,Every 1 day(s)", "0900_daily"),
        ("at,Frequency,days", "Monday 9am,Weekly,", "0900_mon"),
        ("at,Mon,Tue,Wed", "9h,1,0,yes", "0900_mon_wed"),
        ("at,days,Mon,Tue,Wed", "9h,Fri,,,", "0900_fri"),
        ("at", '"15:00, 9:00"', "0900_1500_daily"),
        ("at,recipients,Owner", "9h,a@example.com,b@example.com", "0900_daily"),
        ("at,days,notes", '9h,Mon,"Thu"', "0900_mon"),
        *[("at,dag_id,task_id", f"9h,{word},{word}", "0900_daily") for word in ("-", "None", "n/a")],
    ],
)
def test_read_as_meant(load, headings, line, schedule):
    [row], bad = load(headings, line)
    assert (row.timing.id, row.dag_id, bad) == (schedule, "", [])


@pytest.mark.parametrize(
    ("headings", "line", "message"),
    [
        ("at,days,Frequency", "9h,,Weekly", "Write its weekday"),
        ("at,days,frequency", "9h,,Hebdo", "Write its weekday"),
        ("at,days,Frequency", "9h,Mon,Monthly", "1st of month"),
        ("at,days,Frequency", "9h,Mon,Fortnightly", "needs a start"),
        ("at,days,Frequency", "9h,1st,Quarterly", "in which months"),
        ("at,Mon,Tue,Wed", "9h,,,", "no weekday is ticked"),
        ("at,Mon,Tue,Wed", "9h,x,maybe,", "not a tick"),
        ("at,days,Mon,Tue,Wed", "9h,Tue,x,,", "disagree"),
        *[("at", f'"{at}"', "'14:00'") for at in ("2:00 and 4:00 pm", "9:00, 2:00", "1 PM, 2:00")],
        ("at,by", "11:00,1:00", "'13:00' for 1:00 PM"),
        ("at,timezone", "9h,EST", "America/Toronto"),
        *[("at,timezone", f"9h,{zone}", "never changes to summer time") for zone in ("MST", "GMT")],
        ("at,days", "Monday 9am,Tue", "disagree"),
        ("at,Mon,Tue,Wed", "Monday 9am,,x,", "disagree"),
        ("at,days,Frequency", "9h,Mon,Every 2 week(s)", "needs a start"),
        ("at,timezone", "09:00 UTC,Europe/Paris", "given in 'UTC', and the row runs in Europe/Paris"),
        ("at,by", "09:00,15:00 UTC", "given in 'UTC', and the row runs in America/Toronto"),
        ("at,timezone", "09:00 GMT,Europe/London", "given in 'GMT'"),
        *[("at", f"09:00 {zone}", f"given in '{zone}'") for zone in ("PST", "CET", "UTC+2", "MT")],
        ("at,dag_id", "9h,TBD", "stands in for an id"),
        ("at,recipients", "9h,#nosuch Ann <ann@example.com>", "channel '#nosuch'"),
        ("at,days,notes", "9h,Mon, Thu", '"Mon, Thu"'),
        ("at,days,notes", "9h,Mon,Thu", '"Mon, Thu"'),
        ("at,by", "09:00, 15:00", '"09:00, 15:00"'),
        ("at,recipients,Owner", "9h,a@example.com, b@example.com", "Put quotes"),
    ],
)
def test_a_bad_row(load, headings, line, message):
    rows, [bad] = load(headings, line)
    assert (rows, bad.code) == ([], "0")
    assert message in bad.problem


def test_the_mend_keeps_frequency_and_day(load):
    rows = mended(load, "at,Frequency,Day", "9h,Weekly,Mon", "9h,Monthly,15", "9h,Daily,")
    assert [row.timing.id for row in rows] == ["0900_mon", "0900_day_15", "0900_daily"]


@pytest.mark.parametrize("active", ["active", "Size"])
def test_a_mapped_status_leaves_a_retired_report_out(load, active):
    [row], _ = load(f"at,Status,{active}", "9h,Retired,", "9h,Live,", columns={"Status": "active"})
    assert row.report.code == "1"


@pytest.mark.parametrize("heading", ["recipients", "To"])
def test_the_mend_keeps_every_reader(load, heading):
    [row] = mended(load, f"at,{heading},CC", "9h,a@example.com,b@example.com")
    assert [person.address for person in row.readers] == ["a@example.com", "b@example.com"]


def test_a_space_after_every_comma_splits_no_list(tmp_path):
    (tmp_path / "l.csv").write_text(
        'code, name, source, at, by, days\n1, A, sales, 07:00, 08:00,"Mon, Thu"', encoding="utf-8"
    )
    [row], bad = check_reports(CatalogFile(tmp_path / "l.csv").rows(), ["sales"], None)
    assert (row.timing.id, bad) == ("0700_mon_thu", [])


@pytest.mark.parametrize("heading", ["Time (UTC)", "run_time_utc", "StartTimeUTC"])
def test_a_mapped_heading_keeps_its_zone(load, heading):
    [row], _ = load(heading, "14:00", columns={heading: "at"})
    assert row.timing.id == "1400_daily_UTC"


@pytest.mark.parametrize(
    ("heading", "zone"),
    [
        *[
            (heading, "")
            for heading in ("Time (ET)", "Time EST", "Eastern time", "Local time", "Toronto time")
        ],
        ("runtimeutc", "UTC"),
        ("Time (Europe/Paris)", "Europe/Paris"),
        ("London time", "Europe/London"),
        ("time_los_angeles", "America/Los_Angeles"),
    ],
)
def test_a_zone_in_the_heading_of_the_times(load, heading, zone):
    [row], _ = load(f"{heading},by", "9h,10h", columns={heading: "at"})
    assert row.timing.timezone == zone


@pytest.mark.parametrize("heading", ["Time (PT)", "Time (GMT)", "Time (UTC-5)", "UK time"])
def test_a_heading_in_another_zone_that_it_does_not_pin_down(load, heading):
    _, [bad] = load(heading, "9h", columns={heading: "at"})
    assert "the row runs in America/Toronto" in bad.problem


@pytest.mark.parametrize(("heading", "zone"), [("Est. time", "Europe/Paris"), ("Time (UTC)", "Etc/UTC")])
def test_a_heading_that_names_no_other_zone_keeps_the_dag_id(load, heading, zone):
    [row], _ = load(heading, "9h", columns={heading: "at"}, zone=zone)
    assert row.timing.id == "0900_daily"


def test_days_and_time_in_one_column(load):
    rows, _ = load("Schedule", "Monday 9am", "8am daily", columns={"Schedule": "at"})
    assert [row.timing.id for row in rows] == ["0900_mon", "0800_daily"]


def test_a_promise_beside_by_is_refused(load):
    with pytest.raises(ValueError, match="'SLA' is not a known column"):
        load("at,by,SLA", "9h,10h,11:00")


@pytest.mark.parametrize("word", ["no", "FALSE", "off", "0", "Disabled", "Retired", "On hold"])
def test_an_inactive_rows_other_cells_are_not_checked(load, word):
    rows, bad = load("at,days,active", f"1500,someday,{word}", "143000,,Live")
    assert ([row.report.code for row in rows], bad) == (["1"], [])


def test_any_of_several_columns_switches_a_row_off(load):
    columns = {"Enabled": "active", "Paused": "inactive"}
    rows, _ = load(
        "at,active,Enabled,Paused", "9h,n,y,n", "9h,y,n,n", "9h,y,y,y", "9h,y,y,n", columns=columns
    )
    assert [row.report.code for row in rows] == ["3"]


def test_headings_mapped_to_weekdays_are_ticks(load):
    [row], _ = load("at,Lun,Mar,Mer", "9h,x,,x", columns={"Lun": "mon", "Mar": "tue", "Mer": "wed"})
    assert row.timing.id == "0900_mon_wed"


def test_one_of_our_headings_may_be_extra(load):
    [row], _ = load("at,By,Language", "9h,Ann,SQL", columns={"By": "extra", "Language": "extra"})
    assert (row.promised, row.language, row.report.extra) == ((), "", {"By": "Ann", "Language": "SQL"})
