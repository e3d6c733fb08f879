"""HolidayTimetable beside Airflow's cron, on "weekdays 09:00 New York, skip US holidays"."""

import statistics
import subprocess
import sys
import time

import pendulum
from airflow.timetables.base import DataInterval, TimeRestriction
from airflow.timetables.trigger import CronTriggerTimetable

from airflow_delayjobs import Holidays, HolidayTimetable

RUNS = 2000
ROUNDS = 7
ZONE = "America/New_York"
IMPORT = """
import time
from airflow.sdk import DAG, BaseOperator  # as any DAG file does
from airflow.timetables.trigger import CronTriggerTimetable
began = time.process_time()
{}
print(time.process_time() - began)
"""
SCHEDULE_NAMES = "from airflow_delayjobs import Holidays, HolidayTimetable, on_server_start"


def ask(timetable, last, catchup):
    restriction = TimeRestriction(None, None, catchup)
    return timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)


def chain(timetable, catchup):
    """Each run from the one before. Without catch-up they lie ahead, so that none is passed over."""

    def work():
        last = DataInterval.exact(pendulum.now("UTC").subtract(years=10 if catchup else 0))
        for _ in range(RUNS):
            last = ask(timetable, last, catchup).data_interval

    return work


def load_and_ask(timetable):
    data, last = timetable.serialize(), DataInterval.exact(pendulum.now("UTC").subtract(days=1))

    def work():
        for _ in range(RUNS):
            ask(type(timetable).deserialize(data), last, False)

    return work


def side_by_side(*works):
    """The median CPU microseconds for one run, with the rounds taken in turn."""
    rounds = [[cpu_seconds(work) for work in works] for _ in range(ROUNDS)]
    return [statistics.median(column) / RUNS * 1e6 for column in zip(*rounds, strict=True)]


def cpu_seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def import_milliseconds(statement):
    command = [sys.executable, "-c", IMPORT.format(statement)]
    return min(float(subprocess.check_output(command).split()[-1]) for _ in range(5)) * 1000


def compare(what, ours, other, most):
    ours, other = side_by_side(ours, other)
    verdict = "met" if ours <= most * other else "MISSED"
    print(f"{what:<52}{ours:7.1f} µs {other:7.1f} µs  {ours / other:.2f}, target {most:.2f}: {verdict}")


def main():
    stock = CronTriggerTimetable("0 9 * * 1-5", timezone=ZONE)
    skip = {"timezone": ZONE, "holidays": Holidays.country("US"), "on_holiday": "skip"}
    listed = Holidays.dates(skip["holidays"].between("2000-01-01", "2100-12-31"))
    print(f"{'':<52}{'ours':>10} {'cron':>10}  ratio")
    for name, ours in {
        "at=": HolidayTimetable(at="09:00", weekdays="mon-fri", **skip),
        "cron=": HolidayTimetable("0 9 * * 1-5", **skip),
        "a 101-year list": HolidayTimetable(at="09:00", weekdays="mon-fri", **skip | {"holidays": listed}),
    }.items():
        compare(f"{name}: next run, with catch-up", chain(ours, True), chain(stock, True), 1 / 3)
        compare(f"{name}: next run, without", chain(ours, False), chain(stock, False), 1 / 3)
        compare(f"{name}: load and ask once", load_and_ask(ours), load_and_ask(stock), 1)
    for every in ("45 minutes", "2 weeks"):
        old, new = (HolidayTimetable(every=every, start=f"{year}-01-05", **skip) for year in (1970, 2026))
        compare(f"every {every}: start in 1970 beside 2026", load_and_ask(old), load_and_ask(new), 1.2)
    for what, statement in {
        "import the schedule's names": SCHEDULE_NAMES,
        "import every public name": "from airflow_delayjobs import *",
    }.items():
        taken = import_milliseconds(statement)
        print(f"{what:<52}{taken:7.1f} ms  target under 50: {'met' if taken < 50 else 'MISSED'}")


if __name__ == "__main__":
    main()
