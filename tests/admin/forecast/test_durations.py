"""Expected ends, and the files that hold them."""

import contextlib
import csv
import sqlite3
from datetime import UTC, datetime, timedelta

import icalendar
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs import Holidays, Source, report_dags
from airflow_delayjobs.admin.db.durations import merge_spans
from airflow_delayjobs.admin.forecast import exports
from airflow_delayjobs.admin.forecast.jobs import Job
from airflow_delayjobs.admin.forecast.service import build_forecast
from airflow_delayjobs.messaging.notices.records import NOTICES_KEY, NoticeSummary
from airflow_delayjobs.web import page
from dev.seed_history import store_dags

MINUTE = timedelta(minutes=1)


def took(shop, dag_id, *minutes, first_day=1, **run):
    for days_ago, length in enumerate(minutes, first_day):
        shop.run(dag_id, shop.due(days_ago), shop.due(days_ago) + length * MINUTE, **run)
    shop.save()


def test_the_end_is_the_median_of_recent_successes(shop, cli):
    shop.job("load")
    took(shop, "load", *[10] * 16, *[20] * 11, 50, 60, 600)
    took(shop, "load", *[900] * 40, first_day=31)
    took(shop, "load", 1, first_day=0, state="failed")
    row = cli("forecast").rows[0]
    assert row["start"] == "2027-03-11T09:00:00+00:00"
    assert (row["expected_end"], row["p90_end"]) == ("2027-03-11T09:10:00+00:00", "2027-03-11T09:20:00+00:00")
    assert row["samples"] == 30


def test_no_history_is_unknown_and_not_zero(shop, cli):
    shop.job("new")
    row = cli("forecast").rows[0]
    assert (row["expected_end"], row["work_seconds"], row["samples"]) == (None, None, 0)


def test_by_param_keeps_full_and_incremental_runs_apart(shop, cli):
    shop.job("load", params={"mode": "incremental"})
    took(shop, "load", *[120] * 35, run_type="manual", conf={"mode": "full"})
    took(shop, "load", 4, 6, first_day=40)
    took(shop, "load", 5, first_day=50, run_type="manual", conf={"mode": "incremental"})
    assert cli("forecast").rows[0]["work_seconds"] == 7200
    result = cli("forecast", "--by-param", "mode")
    assert [result.rows[0][name] for name in ("work_seconds", "samples", "param")] == [300, 3, "incremental"]
    assert "load with mode=full: median 2 hours" in result.err


def test_waiting_and_mailing_are_not_work(shop, cli):
    shop.report("sales")
    run = shop.landed("sales", 1, 50)
    worked, due = run["end_date"], shop.due(1)
    run["end_date"] += 30 * MINUTE
    shop.task(run, "beside", "success", due, due, xcoms=shop.status("Stock", due, due + 20 * MINUTE, True))
    shop.task(
        run, "renamed", "success", due, worked + 9 * MINUTE, xcoms={NOTICES_KEY: NoticeSummary().to_stored()}
    )
    shop.task(run, "done", "success", worked, run["end_date"])
    shop.save()
    row = cli("forecast").rows[0]
    assert (row["wait_seconds"], row["work_seconds"]) == (3000, 600)
    assert row["expected_end"] == "2027-03-11T15:00:00+00:00"


@pytest.mark.parametrize(
    ("history", "end"), [([0, 0, 0, 0, 40, 50, 60], "2027-03-10T15:00:00+00:00"), ([0, 0, 60], None)]
)
def test_a_waiting_run_ends_after_the_usual_landing(shop, cli, history, end):
    shop.report("sales")
    for days_ago, minutes in enumerate(history, 1):
        shop.landed("sales", days_ago, minutes)
    shop.waiting("sales")
    shop.save()
    [row] = cli("forecast", "--start", "2027-03-10", "--days", 1).rows
    assert (row["state"], row["wait_seconds"], row["expected_end"]) == ("running", 1800, end)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40))))
def test_merged_waits_cover_each_moment_once(spans):
    covered = [moment for start, end in merge_spans(spans, 5, 30) for moment in range(start, end)]
    assert covered == sorted({m for start, end in spans for m in range(start, end) if 5 <= m < 30})


def test_output_formats_hold_the_same_runs(shop, cli):
    shop.job("load")
    took(shop, "load", 10)
    assert yaml.safe_load(cli("forecast", output="yaml").out) == cli("forecast").rows
    head, rule, *lines = cli("forecast", output="table").out.splitlines()
    assert (head.split()[:3], set(rule), len(lines)) == (["dag_id", "|", "start"], set("=+"), 7)
    first = cli("forecast", output="plain").out.splitlines()[1].split()
    assert first[:3] == ["load", "2027-03-11T09:00:00+00:00", "2027-03-11T09:10:00+00:00"]


def exported(path):
    if path.suffix == ".csv":
        return [
            (row["start"], row["state"]) for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())
        ]
    if path.suffix == ".sqlite":
        with contextlib.closing(sqlite3.connect(path)) as database:
            assert database.execute("PRAGMA user_version").fetchone() == (1,)
            return database.execute("SELECT start, state FROM runs JOIN dags USING (dag_id)").fetchall()
    events = icalendar.Calendar.from_ical(path.read_bytes()).events
    assert {event.end - event.start for event in events} == {10 * MINUTE}
    assert len({event.uid for event in events}) == len(events)
    return [(e.start.isoformat(), "success" if "success" in e.description else "forecast") for e in events]


@pytest.mark.parametrize("name", ["runs.csv", "runs.sqlite", "runs.ics"])
def test_exports_hold_past_and_future(shop, cli, tmp_path, name):
    shop.job("load")
    took(shop, "load", 10)
    path = tmp_path / name
    path.write_text("yesterday's export")
    path.chmod(0o640)
    assert cli("forecast", "--days", 1, "--export", path).exit is None
    assert exported(path) == [
        ("2027-03-09T14:00:00+00:00", "success"),
        ("2027-03-11T09:00:00+00:00", "forecast"),
    ]
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_failed_export_leaves_the_old_file(tmp_path):
    path = tmp_path / "runs.csv"
    path.write_text("yesterday's export")
    with pytest.raises(OverflowError):
        page.export(path, [Job("load", "load", "", starts=[0, 1e30])], (0, 1), UTC, datetime.now(UTC), {})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["yesterday's export"]


def test_names_stay_text_in_files(tmp_path):
    name = "bods:" + "é; a,b\\ " * 20 + "\r\nEND:VEVENT"
    rows = list(exports.iter_rows([Job(name, name, "", starts=[60], variant="=1+1")], UTC))
    exports.write_csv(tmp_path / "runs.csv", rows, {})
    assert ",'=1+1," in (tmp_path / "runs.csv").read_text()
    exports.write_ics(tmp_path / "runs.ics", rows, datetime.now(UTC), {})
    content = (tmp_path / "runs.ics").read_bytes()
    assert all(len(line) <= 75 and line.decode() for line in content.splitlines())
    assert [event.summary for event in icalendar.Calendar.from_ical(content).events] == [
        name.replace("\r\n", " ")
    ]


def test_a_csv_export_has_the_byte_order_mark_that_excel_needs(tmp_path):
    page.export(tmp_path / "runs.csv", [Job("été", "été", "", starts=[60])], (0, 1), UTC, datetime.now(UTC))
    assert (tmp_path / "runs.csv").read_bytes().startswith(b"\xef\xbb\xbfdag_id,")


def test_the_dates_of_a_calendar_are_not_drawn_as_holidays(shop, tmp_path):
    (tmp_path / "list.csv").write_text(
        "code,name,at,days,source\npay,Pay,09:00,Payday,HR\nall,All,10:00,Weekdays,HR"
    )
    dags = report_dags(
        tmp_path / "list.csv",
        name="pay",
        timezone="UTC",
        sources={"HR": Source("warehouse", "SELECT 1")},
        run=print,
        holidays=Holidays.dates({"2027-03-11": "Founders' Day"}),
        on_holiday="skip",
        calendars={"Payday": Holidays.dates(["2027-03-12"])},
    )
    store_dags(dags)
    jobs = build_forecast(shop.now.timestamp(), shop.now.timestamp() + 3 * 86_400, shop.now)
    holidays = {job.dag_id[:8]: [name for _, _, name in job.holidays] for job in jobs if job.starts}
    assert holidays == {"pay_0900": [], "pay_1000": ["Founders' Day"]}
