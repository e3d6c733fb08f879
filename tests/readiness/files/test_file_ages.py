"""A file that an earlier day left behind."""

import os
from datetime import UTC, datetime

import pytest

from airflow_delayjobs import FileReadySensor, Source
from airflow_delayjobs.readiness.files.completeness import FileInfo, evaluate_files
from airflow_delayjobs.readiness.result import BrokenCheckError

MONDAY = datetime(2026, 3, 2, 14, tzinfo=UTC)
TORONTO = "schedule=HolidayTimetable(at='09:00', timezone='America/Toronto'), params={'inbox': 'in'}"
FRIDAY = "2026-02-27 06:00"


def put(path, written):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("data")
    os.utime(path, (datetime.fromisoformat(f"{written}-05:00").timestamp(),) * 2)


# The path, more arguments, the file's name, when it was written in Toronto, and whether it counts.
CASES = [
    ("rates.csv", "", "rates.csv", FRIDAY, False),
    ("rates.csv", "", "rates.csv", "2026-03-01 23:59", False),
    ("rates.csv", "", "rates.csv", "2026-03-02 00:00", True),
    ("*.csv", "", "rates_0227.csv", FRIDAY, False),
    ("rates.csv", "after=None", "rates.csv", FRIDAY, True),
    ("rates.csv", "after='-1 22:00'", "rates.csv", "2026-03-01 22:30", True),
    ("rates.csv", "after=time(6)", "rates.csv", "2026-03-02 05:00", False),
    ("rates.csv", "loads_on='fri'", "rates.csv", FRIDAY, True),
    ("{{ params.inbox }}/rates.csv", "", "in/rates.csv", FRIDAY, False),
    ("{{ run_date.year }}/{{ run_date.month }}/rates.csv", "", "2026/3/rates.csv", FRIDAY, False),
    ("{{ run_date.strftime('%a') }}.csv", "", "Mon.csv", FRIDAY, False),
    ("{{ {'2026-03-02': 'a'}[ds].upper() }}.csv", "", "A.csv", FRIDAY, False),
    ("{{ run_date }}.csv", "", "2026-03-02.csv", FRIDAY, True),
    ("{{ run_date }}.csv", "after='00:00'", "2026-03-02.csv", FRIDAY, False),
    ("{{ data_date.strftime('%d%b') }}", "data_for='previous business day'", "27Feb", FRIDAY, True),
    ("{{ business_day(-1) }}/*", "", "2026-02-27/a", FRIDAY, True),
    ("{{ macros.delayjobs.business_day(-1) }}", "", "2026-02-27", FRIDAY, True),
    ("{{ macros.ds_add(ds, -3) }}", "", "2026-02-27", FRIDAY, True),
    ("{{ logical_date.format('MMDD') }}", "", "0302", FRIDAY, True),
    ("{{ dag_run.logical_date.strftime('%m%d') }}", "", "0302", FRIDAY, True),
    ("rates_20260302.csv", "", "rates_20260302.csv", FRIDAY, True),
]


def test_only_a_dated_path_takes_an_earlier_days_file(run_dag, tmp_path):
    lines = []
    for number, (path, more, name, written, _) in enumerate(CASES):
        put(tmp_path / f"case_{number}" / name, written)
        whole = f"{tmp_path}/case_{number}/{path}"
        once = "max_checks=1, on_timeout='succeed'"
        lines.append(f"FileReadySensor(task_id='case_{number}', path={whole!r}, {once}, {more})")
    run = run_dag("\n".join(lines), TORONTO, logical_date=MONDAY)
    for number, case in enumerate(CASES):
        result = run.xcom(f"case_{number}")
        assert result["ready"] == case[-1], case
        assert result["ready"] or result["value"] == "a file that is too old", case


@pytest.mark.parametrize("mode", ["deferrable=True", "mode='poke'", "mode='reschedule'"])
def test_an_old_file_is_not_taken_at_a_later_check(run_dag, tmp_path, mode):
    put(tmp_path / "rates.csv", FRIDAY)
    limits = "stable_for=0, poke_interval=0.1, max_checks=3"
    body = f"FileReadySensor(task_id='wait', path='{tmp_path}/rates.csv', {mode}, {limits})"
    run = run_dag(body, TORONTO, logical_date=MONDAY)
    status = run.xcom("wait", "delayjobs_status")
    assert (run.states["wait"], status["checks"], status["value"]) == ("failed", 3, "a file that is too old")


def test_a_mapped_sensor_has_the_same_dates_and_rule(run_dag, tmp_path):
    put(tmp_path / "rates.csv", FRIDAY)
    put(tmp_path / "2026-03-01.csv", FRIDAY)
    body = f"""
        for name, file in [("dated", "{{{{ data_date }}}}.csv"), ("undated", "rates.csv")]:
            FileReadySensor.partial(
                task_id=name, path="{tmp_path}/" + file, data_for="previous day", max_checks=1
            ).expand(stable_for=[0])
    """
    assert run_dag(body, TORONTO, logical_date=MONDAY).states == {"dated": "success", "undated": "failed"}


def test_the_desk_asks_a_source_by_the_same_rule(run_dag, tmp_path):
    put(tmp_path / "rates.csv", FRIDAY)
    run = run_dag(f"""
        from types import SimpleNamespace
        from airflow_delayjobs.catalog.source_checks import build_context, check_source, render_sensor

        calendar = {{"timezone": "America/Toronto", "holidays": None}}
        source = Source.file("{tmp_path}/rates.csv")

        @task
        def desk(**context):
            make = lambda key: source.make_sensor(key, key, calendar)
            catalog = SimpleNamespace(calendar=calendar, dag_args={{}}, make_sensor=make)
            dues = [datetime.fromisoformat(f"2026-{{day}}T14:00Z") for day in ("02-27", "03-02")]
            friday, monday = (build_context(catalog, context, due) for due in dues)
            answers = [check_source(catalog, "rates", day).ready for day in (friday, monday)]
            return [answers, render_sensor(catalog, "rates", monday).describe_check()]

        desk()
    """)
    answers, question = run.xcom("desk")
    assert answers == [True, False]
    assert "written since 2026-03-02 00:00 EST" in question


def test_a_store_with_no_times_cannot_vouch_for_an_undated_file():
    with pytest.raises(BrokenCheckError, match="after=None"):
        evaluate_files([FileInfo("rates.csv", 4, None)], None, 0, MONDAY, since=MONDAY)


def test_a_bad_after_fails_at_once():
    with pytest.raises(ValueError, match="after='early'"):
        FileReadySensor(task_id="wait", path="/in/a.csv", after="early")
    with pytest.raises(ValueError, match="after='early'"):
        Source.file("/in/a.csv", after="early")
