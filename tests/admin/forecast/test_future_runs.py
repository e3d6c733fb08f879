"""The forecast agrees with the scheduler, whoever wrote the timetable."""

import multiprocessing
import re
import time
from datetime import datetime, timedelta

import pendulum
import pytest
import time_machine
from airflow import plugins_manager, sdk, settings
from airflow.models.serialized_dag import SerializedDagModel
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.serialization.serialized_objects import DagSerialization
from airflow.timetables.base import DagRunInfo, Timetable
from airflow.timetables.events import EventsTimetable
from sqlalchemy import event

from airflow_delayjobs import Holidays, HolidayTimetable, on_server_start
from airflow_delayjobs.admin.db.dags import summarize_dag
from airflow_delayjobs.admin.forecast import future_runs

NY = "America/New_York"
OLD = pendulum.datetime(2027, 3, 1, 0, 7, tz=NY)
WORKDAYS = HolidayTimetable(
    at="09:00", weekdays="mon-fri", timezone=NY, holidays=Holidays.dates(["2027-03-12"]), on_holiday="skip"
)


class ThirdParty(Timetable):
    """Noon every day, whatever the DAG's end date, with a fault from 12 March on."""

    def __init__(self, fault=""):
        self.fault = fault

    def serialize(self):
        return {"fault": self.fault}

    @classmethod
    def deserialize(cls, data):
        return cls(**data)

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        if not (last := last_automated_data_interval):
            return DagRunInfo.exact(pendulum.datetime(2027, 3, 11, 12))
        if self.fault == "raises":
            raise KeyError("calendar")
        while self.fault == "hangs":
            pass
        if self.fault == "blocks":
            time.sleep(3600)
        if self.fault == "holds the interpreter":
            re.match("(a*)*b", "a" * 99)
        step = {"": timedelta(days=1), "stuck": timedelta(0), "endless": timedelta(microseconds=1)}
        return DagRunInfo.exact(last.end + step[self.fault])


@pytest.fixture
def third_party(monkeypatch):
    known = plugins_manager.get_timetables_plugins() | {f"{__name__}.ThirdParty": ThirdParty}
    monkeypatch.setattr(plugins_manager, "get_timetables_plugins", lambda: known)


def starts(result, dag_id=None):
    assert result.exit is None
    return [row["start"] for row in result.rows if dag_id in (None, row["dag_id"])]


def scheduled(dag_id, now, until):
    """What the scheduler does: ask for the next run at the moment when it creates one."""
    dag, info, found = SerializedDagModel.get_dag(dag_id), None, []
    with time_machine.travel(now, tick=False) as clock:
        while (info := dag.next_dagrun_info(last_automated_run_info=info)) and info.run_after < until:
            if info.run_after >= now:
                found.append(info.run_after.timestamp())
                clock.move_to(found[-1])
    return found


SCHEDULES = {
    "ours": WORKDAYS,
    "cron": "30 2 * * *",
    "hourly": "15 * * * *",
    "delta": timedelta(hours=7),
    "interval": sdk.CronDataIntervalTimetable("0 9 * * 1-5", NY),
    "delta_interval": sdk.DeltaDataIntervalTimetable(timedelta(hours=5)),
    "several": sdk.MultipleCronTriggerTimetable("0 9 * * *", "30 17 * * 1", timezone=NY),
    "partitions": sdk.CronPartitionTimetable("0 9 * * *", timezone=NY),
    "events": EventsTimetable([OLD, OLD.add(days=11), OLD.add(days=12)]),
    "asset_or_time": sdk.AssetOrTimeSchedule(timetable=WORKDAYS, assets=[sdk.Asset("load")]),
    "third_party": ThirdParty(),
}


@pytest.mark.parametrize("catchup", [False, True])
def test_runs_are_the_schedulers(shop, cli, third_party, catchup):
    for dag_id, schedule in SCHEDULES.items():
        shop.job(dag_id, schedule, start_date=OLD, catchup=catchup)
    result = cli("forecast")
    for dag_id in SCHEDULES:
        found = [datetime.fromisoformat(start).timestamp() for start in starts(result, dag_id)]
        assert found, dag_id
        assert found == scheduled(dag_id, shop.now, shop.now + timedelta(days=7)), dag_id
    assert result.err == ""


@pytest.mark.parametrize("zone", [NY, "America/Nuuk", "Australia/Lord_Howe", "America/Havana"])
def test_days_of_frequent_cron_runs_are_the_schedulers_across_clock_changes(shop, cli, zone):
    crons = {"steps": "*/50 * * * *", "night": "0,30 0-3,23 * * *", "weekend": "30 2,23 * * 0,6"}
    crons |= {"daily": "30 2 * * *", "midnight": "@daily", "late": "30 23 * * *"}
    crons |= {"seconds": "0 9 * * * 10,40", "wrapped": "50-10/5 22-4/3 * * *", "monthly": "0 6,7 1,15 * *"}
    for dag_id, cron in crons.items():
        shop.job(dag_id, sdk.CronTriggerTimetable(cron, timezone=zone), end_date=OLD.add(days=37))
    result = cli("forecast", "--days", 30)
    for dag_id in crons:
        found = [datetime.fromisoformat(start).timestamp() for start in starts(result, dag_id)]
        assert found == scheduled(dag_id, shop.now, shop.now + timedelta(days=30)), dag_id


def test_local_time_holds_across_dst_and_holidays(shop, cli):
    shop.job("report", WORKDAYS)
    assert starts(cli("forecast", "--days", 5)) == ["2027-03-11T14:00:00+00:00", "2027-03-15T13:00:00+00:00"]
    later = cli("forecast", "--start", "2027-03-15", "--days", 1, "--timezone", NY)
    assert starts(later) == ["2027-03-15T09:00:00-04:00"]


def test_start_and_end_dates_bind(shop, cli, third_party):
    dates = {"start_date": datetime(2027, 3, 11, 10), "end_date": datetime(2027, 3, 13, 10)}
    shop.job("cron", **dates)
    shop.job("careless", ThirdParty(), **dates)
    shop.job("once", "@once", **dates)
    result = cli("forecast")
    assert [start[8:13] for start in starts(result, "cron")] == ["12T09", "13T09"]
    assert [start[8:13] for start in starts(result, "careless")] == ["11T12", "12T12"]
    assert [start[8:13] for start in starts(result, "once")] == ["11T10"]


@pytest.mark.parametrize("schedule", ["*/7 9-16 * * 1-5", timedelta(minutes=7)])
def test_years_of_backlog_are_crossed_in_step(shop, cli, schedule):
    began = pendulum.datetime(2020, 1, 1)
    shop.job("backlog", schedule, start_date=began, catchup=True)
    found = [
        datetime.fromisoformat(start)
        for start in starts(cli("forecast", "--start", "2029-01-01", "--days", 1))
    ]
    if isinstance(schedule, str):
        assert [(start.hour, start.minute) for start in found] == [
            (h, m) for h in range(9, 17) for m in range(0, 60, 7)
        ]
    else:
        assert len(found) in (205, 206)
        assert {(start.timestamp() - began.timestamp()) % 420 for start in found} == {0}


def test_paused_dags_are_left_out_unless_asked_for(shop, cli):
    shop.job("resting", paused=True)
    assert cli("forecast").rows == []
    assert len(cli("forecast", "--include-paused").rows) == 7
    named = cli("forecast", "--dag-id", "resting")
    assert len(named.rows) == 7
    assert "Paused" in named.err


def test_the_newest_version_is_used(shop, cli):
    for hour in (9, 11):
        shop.job("edited", f"0 {hour} * * *")
        assert starts(cli("forecast", "--days", 1)) == [f"2027-03-11T{hour:02}:00:00+00:00"]


def test_dags_without_a_clock_are_named(shop, cli):
    shop.job("by_hand", None)
    shop.job("at_start", on_server_start())
    shop.job("always", "@continuous", max_active_runs=1)
    shop.job("off", HolidayTimetable(at="09:00", timezone=NY, active=False))
    result = cli("forecast")
    assert result.rows == []
    assert result.err.splitlines() == [
        "Its schedule is switched off: off",
        "No clock: runs continuously: always",
        "No clock: runs only when triggered: by_hand",
        "No clock: runs when its assets are updated: at_start",
    ]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("raises", "KeyError"),
        ("stuck", "does not get past"),
        ("endless", "over 200"),
        *((fault, "too long") for fault in ("hangs", "blocks", "holds the interpreter")),
    ],
)
def test_a_bad_timetable_spoils_nothing_else(shop, cli, third_party, monkeypatch, fault, words):
    monkeypatch.setattr(future_runs, "MAX_RUNS_PER_DAG", 200)
    monkeypatch.setattr(future_runs, "TIMETABLE_TIMEOUT_SECONDS", 2)
    shop.job("bad", ThirdParty(fault))
    shop.job("good")
    shop.job("other", ThirdParty())
    result = cli("forecast")
    assert len(starts(result, "good")) == 7
    assert result.err.startswith("bad: ")
    assert words in result.err
    assert len(starts(result, "other")) == 7
    assert multiprocessing.active_children() == []
    assert cli("forecast").err == result.err


def test_a_timetable_whose_plugin_is_gone_is_reported(shop, cli, third_party, monkeypatch):
    shop.job("orphan", ThirdParty("never loaded"))
    shop.job("good")
    monkeypatch.undo()
    result = cli("forecast")
    assert len(starts(result, "good")) == 7
    assert "orphan: Its timetable cannot be loaded" in result.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--days", 367], "1 to 366"),
        (["--days", 0], "1 to 366"),
        (["--start", "tomorrow"], "Write it like"),
        (["--start", "9999-12-30"], "Write it like"),
        (["--start", "3027-01-01"], "between 1970 and 2099"),
        (["--timezone", "Toronto"], "not a time zone"),
        (["--dag-id", "typo"], "no active DAG 'typo'"),
        (["--export", "runs.xls"], "must end in"),
        (["--export", "missing/folder/runs.csv"], "Cannot write"),
        (["--bods-conn-id", "bods"], "--bods-timezone"),
    ],
)
def test_bad_arguments_are_refused(shop, cli, arguments, words):
    assert words in cli("forecast", *arguments).exit


def test_too_many_runs_of_a_third_party_are_refused(shop, cli, third_party, monkeypatch):
    monkeypatch.setattr(future_runs, "MAX_RUNS", 6)
    shop.job("daily", ThirdParty())
    assert "fewer days" in cli("forecast").exit
    assert multiprocessing.active_children() == []


FREQUENT = {
    "ours": HolidayTimetable(every="20 minutes", timezone=NY),
    "ours_bounded": HolidayTimetable("*/20 * * * *", timezone=NY, start="2027-03-12 22:00", end="2027-03-30"),
    "ours_moved": HolidayTimetable(
        every="20 minutes",
        between=("22:00", "06:00"),
        timezone=NY,
        holidays=Holidays.dates(["2027-03-12"]),
        on_holiday="next",
    ),
    "cron": "*/20 9-16 * * 1-5",
    "delta": timedelta(minutes=21),
    "interval": sdk.CronDataIntervalTimetable("*/20 * * * *", NY),
    "delta_interval": sdk.DeltaDataIntervalTimetable(timedelta(minutes=21)),
    "several": sdk.MultipleCronTriggerTimetable("*/20 * * * *", "0 9 * * *", timezone=NY),
    "partitions": sdk.CronPartitionTimetable("*/20 * * * *", timezone=NY),
    "asset_or_time": sdk.AssetOrTimeSchedule(
        timetable=sdk.CronTriggerTimetable("@hourly", timezone=NY), assets=[sdk.Asset("load")]
    ),
}


@pytest.mark.parametrize("kind", FREQUENT)
def test_too_many_runs_are_refused_by_counting_and_the_limit_itself_is_not(shop, cli, monkeypatch, kind):
    shop.job("frequent", FREQUENT[kind], start_date=OLD.add(days=10), end_date=OLD.add(days=35))
    runs = len(cli("forecast", "--days", 30).rows)
    monkeypatch.setattr(future_runs, "MAX_RUNS", runs)
    assert cli("forecast", "--days", 30).exit is None

    walked = []
    monkeypatch.setattr(future_runs._TimetableWalker, "_collect_runs", lambda *_: walked.append(1))
    monkeypatch.setattr(future_runs, "MAX_RUNS", int(runs * 0.9))
    assert "fewer days" in cli("forecast", "--days", 30).exit
    assert not walked


def test_queries_do_not_grow_with_the_dags(shop, cli):
    def queries(numbers):
        for number in numbers:
            shop.report(f"counted_{number}")
            shop.landed(f"counted_{number}", 1, 20)
            shop.waiting(f"counted_{number}")
        shop.save()
        sent = []

        def note(*_):
            sent.append(1)

        event.listen(settings.engine, "before_cursor_execute", note)
        assert len(cli("forecast").rows) == 7 * numbers.stop
        event.remove(settings.engine, "before_cursor_execute", note)
        return len(sent)

    assert queries(range(1)) == queries(range(1, 8))


@pytest.mark.parametrize("dag_dates", [{}, {"start_date": OLD, "end_date": OLD.add(days=9), "catchup": True}])
@pytest.mark.parametrize("other_dates", [{}, {"end_date": OLD.add(days=4)}])
def test_the_serialized_form_is_read_as_airflow_reads_it(dag_dates, other_dates):
    with sdk.DAG("read", schedule=WORKDAYS, params={"mode": "full"}, tags={"b", "a"}, **dag_dates) as dag:
        first = EmptyOperator(
            task_id="one", task_display_name="One", start_date=OLD, end_date=OLD.add(days=3)
        )
        mapped = sdk.task(task_id="many", task_display_name="Many", **other_dates)(lambda item: item)
        first >> mapped.expand(item=[1, 2]) >> sdk.BaseSensorOperator(task_id="last", **other_dates)
    data = DagSerialization.to_dict(dag)
    ours, airflows = summarize_dag(data), DagSerialization.from_dict(DagSerialization.to_dict(dag))
    assert ours.restriction == airflows._time_restriction
    assert (ours.params, ours.tags, str(ours.zone)) == ({"mode": "full"}, ["a", "b"], NY)
    assert [(task.name, task.is_sensor) for task in ours.iter_downstream("one")] == [
        ("Many", False),
        ("last", True),
    ]
