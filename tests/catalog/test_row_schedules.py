"""Any schedule in a row, and what a catalog does with the columns of packs and mails."""

import base64
import json
import zlib
from dataclasses import replace
from datetime import date, timedelta

import pytest
import xlsxwriter
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk.definitions.context import _AIRFLOW_PARSING_CONTEXT_DAG_ID as PARSED_DAG
from airflow.sdk.definitions.context import _AIRFLOW_PARSING_CONTEXT_TASK_ID as PARSED_TASK

from airflow_delayjobs import Holidays, QueryEmailOperator, Report, Source, report_dags
from airflow_delayjobs.catalog.dag_builder import previewed_catalogs
from airflow_delayjobs.catalog.list_loader import SavedList
from dev.simulation.world import World

ARGUMENTS = {
    "sources": {"sales": Source("warehouse", "SELECT 1")},
    "timezone": "America/Toronto",
    "run": print,
    "name": "shop",
    "holidays": Holidays.dates(["2027-01-01", "2027-07-01"]),
    "on_holiday": "next",
    "calendars": {"Period end": Holidays.dates(["2027-01-30", "2027-02-27", "2027-07-01"])},
}


def read(reports, **arguments):
    token = previewed_catalogs.set([])
    try:
        report_dags(reports, **ARGUMENTS | arguments)
        return previewed_catalogs.get()[0]
    finally:
        previewed_catalogs.reset(token)


@pytest.fixture
def file(tmp_path):
    def file(headings, line):
        (tmp_path / "l.csv").write_text(f"code,name,source,{headings}\na,A,sales,{line}", encoding="utf-8")
        return tmp_path / "l.csv"

    return file


def days_in_2027(reading):
    catalog, [row], bad, _ = reading
    assert bad == []
    dues = catalog.due_times(row.timing, date(2027, 1, 1), date(2027, 12, 31))
    return " ".join(day[5:] for day, times in dues.items() for _ in times)


@pytest.mark.parametrize(
    ("headings", "line", "days"),
    [
        ("at,start,end", "9h,29-Mar-27,31-Mar-27", "03-29 03-30 03-31"),
        ("at,start,end", "9h,29 Mar 2027,31/03/2027", "03-29 03-30 03-31"),
        ("at,start,end", "9h,2027-12-30 00:00:00,9999-12-31", "12-30 12-31"),
        ("at,days,months", '9h,1st of month,"Jan, Apr, Jul, Oct"', "01-04 04-01 07-02 10-01"),
        ("at,days,months", "9h,Last business day,Nov-Jan", "01-29 11-30 12-31"),
        ("at,days,months", "9h,Mon,February", "02-01 02-08 02-15 02-22"),
        ("at,days,start", "9h,Fortnightly,2027-11-23", "11-23 12-07 12-21"),
        ("at,days,start", "9h,Every other Friday,2027-11-23", "11-26 12-10 12-24"),
        ("at,days,Frequency,start", "9h,Fri,Every 2 weeks,2027-11-23", "11-26 12-10 12-24"),
        ("at,days,Mon,Tue,Wed,start", "9h,Fortnightly,,,x,2027-12-06", "12-08 12-22"),
        ("at,days,start", "9h,Quarterly,2026-11-15", "02-15 05-17 08-16 11-15"),
        ("at,days,Frequency,start", "9h,2,Quarterly,2027-03-01", "03-02 06-02 09-02 12-02"),
        ("at,days,Frequency,months", "9h,Last Friday,Yearly,Mar", "03-26"),
        ("at,days,start,months", "9h,Yearly,2026-01-10,Mar", "03-10"),
        ("at,days,start", "9h,Annually,2020-06-08", "06-08"),
        ("cron", '"0 9,15 15 3,9 *"', "03-15 03-15 09-15 09-15"),
        ("cron,start", "0 9 * * mon,2027-12-15", "12-20 12-27"),
        ("at,days,Frequency", "9h,period END,Monthly", "01-30 02-27 07-01"),
        ("at,days,on_holiday", "9h,Period end,skip", "01-30 02-27"),
        ("at,days,months", "9h,Period end,Feb", "02-27"),
        ("at,days,start,dag_id", "9h,Fortnightly,2027-12-07,theirs", "12-07 12-21"),
    ],
)
def test_the_days_of_a_row(file, headings, line, days):
    assert days_in_2027(read(file(headings, line))) == days


def test_dates_from_python_and_from_excel(tmp_path):
    first, last = date(2027, 3, 1), date(2027, 4, 1)
    report = Report("a", "A", "sales", "09:00", "Fortnightly", start=first, end=last, months=[3])
    with xlsxwriter.Workbook(tmp_path / "l.xlsx", {"default_date_format": "d/m/yy"}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["code", "name", "source", "at", "days", "Start", "End"])
        sheet.write_row(1, 0, ["a", "A", "sales", "09:00", "Fortnightly", first, last])
    assert days_in_2027(read([report])) == days_in_2027(read(tmp_path / "l.xlsx")) == "03-01 03-15 03-29"


@pytest.mark.parametrize(
    ("headings", "line", "why"),
    [
        ("at,days,months", "9h,Fortnightly,Jan", "needs a start"),
        ("at,days", "9h,Yearly", "in which months"),
        ("at,days,months", "9h,Yearly,Jan", "on which day"),
        ("at,days,Frequency,start", "9h,Mon,Quarterly,2027-01-04", "on which day"),
        ("at,days,start", '9h,"Quarterly, last business day",2027-01-01', "Mar, Jun, Sep, Dec"),
        ("at,end", "9h,31-Dec-99", "is not a date"),
        ("at,days,months", '9h,Quarterly on the 1st,"Jan, Feb"', "not 3 months apart"),
        ("at,days,Frequency,start", "9h,Fortnightly,Quarterly,2027-01-04", "how often in one"),
        ("at,days,Frequency,start", "9h,Mon,Biweekly,2027-01-04", "'Every 2 weeks'"),
        ("at,start", "9h,01/02/2027", "may be 2027-01-02 or 2027-02-01"),
        ("at,start,end", "9h,2927-02-01,2927-01-01", "before start"),
        ("at,months", "9h,12", '{"months": "extra"}'),
        ("at,cron", "9h,0 9 * * *", "in place of at"),
        ("cron", "0 0 9 * * ?", "more than five fields"),
        ("cron", "* * * * *", "the limit is 288"),
        ("cron,Frequency", "0 9 * * 1,Fortnightly", "not how often cron"),
        ("at,days,on_holiday", "9h,Period end,next", "cannot move"),
        ("at,needs", "9h,a VPN", '{"needs": "extra"}'),
    ],
)
def test_a_bad_row_says_why(file, headings, line, why):
    _, good, [bad], _ = read(file(headings, line))
    assert good == [] and why in bad.problem


def test_each_schedule_has_a_dag_of_its_own():
    plain = Report("a", "A", "sales", "09:00")
    others = [
        *[{"start": "2027-01-04"}, {"end": "2927-01-04"}, {"months": "Jan"}, {"days": "Period end"}],
        *[{"start": "2027-01-04", "days": days} for days in ("Fortnightly", "Quarterly", "Yearly")],
        *[{"at": "", "cron": cron} for cron in ("0 9 * * 1", "0 9 * * 2")],
    ]
    reports = [plain, *(replace(plain, code=str(number), **cells) for number, cells in enumerate(others))]
    ids = {dag.dag_id for dag in report_dags(reports, **ARGUMENTS)}
    assert len(ids - {"shop_desk", "shop_bad_rows"}) == len(reports) and "shop_0900_daily" in ids


def test_an_expired_row_keeps_its_dag_and_its_mistakes_no_longer_count():
    past, future = (date.today() + timedelta(days=days) for days in (-40, 40))
    rows = [
        Report("a", "A", "sales", "09:00", end=past),
        Report("b", "B", "gone", "09:00", end=past),
        Report("c", "C", "sales", "never", end=past),
        Report("d", "D", "gone", "09:00", end=future),
    ]
    _, good, bad, _ = read(rows)
    assert ([row.report.code for row in good], [row.code for row in bad]) == (["a"], ["d"])


def test_the_last_days_run_may_wait_past_the_end():
    row = Report("a", "A", "orders", "09:00", end="2027-03-02", recipients="ann@example.com")
    world = World([row], {"orders": {"until": "+1 12:00"}}, days=3)
    world.until("+1 10:00").load("orders", day=date(2027, 3, 2)).until("+2 23:00")
    assert len(world.sent("a")) == 1
    assert (world.heard("ann"), world.heard("admin")) == ([{"a": "delayed"}, {"a": "ready"}], [])


@pytest.mark.parametrize(("start", "first_news"), [("2027-02-23", []), ("2027-02-16", [{"w": "delayed"}])])
def test_a_fortnightly_watched_row_is_silent_in_its_off_week(start, first_news):
    row = Report("w", "W", "", "09:00", "Fortnightly", recipients="ann@example.com", dag_id="theirs")
    world = World([replace(row, start=start)], {}, day=date(2027, 3, 2)).until("+1 06:00")
    assert world.heard("ann")[:1] == first_news


def test_a_calendar_that_runs_out_is_named_to_the_admin(tmp_path):
    (tmp_path / "pay.csv").write_text("\n".join(f"2027-{month:02}-15" for month in range(1, 13)))
    calendars = {"Payday": Holidays.file(tmp_path / "pay.csv")}
    report = Report("a", "A", "sales", "09:00", "Payday")
    catalog, good, bad, _ = read([report], calendars=calendars, holidays=None, on_holiday=None)
    assert catalog.build_spec(good, bad, {}).holidays_end == ("Payday", date(2027, 12, 31))


def test_a_worker_builds_a_pack_from_its_row_alone(tmp_path, monkeypatch):
    (tmp_path / "l.csv").write_text("code,name,source,at,needs\na,A,sales,9h,\np,Pack,,10h,a")
    monkeypatch.setenv(PARSED_DAG, "shop_1000_daily")
    monkeypatch.setenv(PARSED_TASK, "p")
    built = []
    report_dags(tmp_path / "l.csv", **ARGUMENTS, task_args=lambda report: built.append(report.code) or {})
    assert built == ["p"]


def bursting(report, **task):
    return QueryEmailOperator(
        conn_id="dw", sql="S", subject="-", burst="region", to={"*": "a@example.com"}, **task
    )


def test_a_burst_that_its_task_would_not_split_is_a_bad_row():
    row = Report("a", "A", "sales", "09:00", burst="region", recipients={"East": "ann@example.com"})
    _, good, [bad], _ = read([row])
    assert good == [] and "would send everyone all rows" in bad.problem


def test_what_decides_a_mail_is_in_the_rows_digest():
    plain = Report("a", "A", "sales", "09:00", recipients="ann@example.com, bob@example.com")
    edits = [
        {},
        {"burst": "region", "recipients": {"East": "ann@example.com", "West": "bob@example.com"}},
        {"burst": "region", "recipients": {"West": "ann@example.com", "East": "bob@example.com"}},
        {"burst": "area", "recipients": {"West": "ann@example.com", "East": "bob@example.com"}},
        *[{column: "a=1"} for column in ("save_to", "parameters", "mail_subject", "mail_text")],
    ]
    rows = [replace(plain, code=str(number), **cells) for number, cells in enumerate(edits)]
    catalog, good, _, _ = read(rows, run=None, operator=bursting)
    digests = [catalog.build_report_spec(row).cells for row in good]
    assert (digests[0], len(set(digests))) == ("", len(edits))


@pytest.mark.parametrize("heading", ["Burst", "Save to", "parameters", "mail_subject", "MailText"])
def test_a_mail_column_beside_an_own_run_is_refused_until_it_is_mapped(file, heading):
    with pytest.raises(ValueError, match=f"'{heading}' has no effect with run="):
        read(file(f"at,{heading}", "9h,x"))
    [row] = read(file(f"at,{heading}", "9h,x"), columns={heading: "extra"}).good
    assert row.report == Report("a", "A", "sales", "9h", extra={heading: "x"})
    assert read(file(f"at,{heading}", "9h,")).good


def test_a_mail_column_stays_in_extra(file):
    [row] = read(
        file("at,Params,Subject", "9h,top=1,Mine"), columns={"Params": "parameters", "Subject": "extra"}
    ).good
    assert (row.parameters, row.report.mail_subject) == ({"top": 1}, None)
    assert row.report.extra == {"Params": "top=1", "Subject": "Mine"}


def save(monkeypatch, stored):
    monkeypatch.setenv("AIRFLOW_VAR_DELAYJOBS_LIST_SHOP", json.dumps(stored))


@pytest.mark.parametrize(("heading", "cell"), [("Save to", "/archive"), ("Months", "12"), ("Needs", "a VPN")])
def test_a_column_that_was_the_shops_own_keeps_its_meaning_until_it_is_mapped(
    file, monkeypatch, heading, cell
):
    row = {"code": "a", "name": "A", "source": "sales", "at": "9h", "extra": {heading: cell}}
    packed = zlib.compress(json.dumps([{"place": "line 2", "report": row}]).encode())
    save(monkeypatch, {"version": 1, "packed": base64.b64encode(packed).decode()})
    path, built = file(f"at,{heading}", f"9h,{cell}"), []

    def operator(report, **task):
        built.append(report)
        return EmptyOperator(**task)

    arguments = ARGUMENTS | {"run": None, "operator": operator}
    *_, bad_rows = report_dags(path, **arguments)
    assert f"Release 0.2.0 ignored '{heading}'" in bad_rows.tasks[0].doc
    *_, last = report_dags(path, **arguments, columns={heading: "extra"})
    assert (last.dag_id, built) == ("shop_desk", [Report(**row)] * 2)


def test_each_heading_keeps_its_line_under_the_last_good_list(file, monkeypatch):
    save(monkeypatch, SavedList.from_rows([("line 2", Report("a", "A", "sales", "9h"))]).to_stored())
    *_, desk, bad_rows = report_dags(file("at,Enabled,Run days", "9h,Y,Mon"), **ARGUMENTS)
    for text in (bad_rows.tasks[0].doc, desk.tasks[0]._spec.unreadable):
        first, second, *_, last = text.splitlines()
        assert "'Enabled'" in first and second.startswith("'Run days'") and last.startswith("columns=")
