"""Find the earliest time of day at which a DAG is due, using the scheduler's form of its timetable."""

from __future__ import annotations

from datetime import time
from typing import Any

from airflow_delayjobs.common.sdk.context import dag_zone

_SAMPLED_RUNS = 100


def find_earliest_due_time(dag: Any) -> time:
    """Return the earliest local time of day of the next runs, or midnight if there are none."""
    import pendulum
    from airflow.serialization.encoders import coerce_to_core_timetable
    from airflow.timetables.base import TimeRestriction

    timetable, zone = coerce_to_core_timetable(dag.timetable), dag_zone(dag)
    restriction = TimeRestriction(earliest=pendulum.now("UTC"), latest=None, catchup=True)
    clocks, last = [], None
    for _ in range(_SAMPLED_RUNS):
        info = timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
        if info is None:
            break
        clocks.append(info.run_after.astimezone(zone).time())
        last = info.data_interval
    return min(clocks, default=time.min)
