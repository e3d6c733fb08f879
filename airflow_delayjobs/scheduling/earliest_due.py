"""Questions about an authored DAG's schedule that only the scheduler's form of it can answer."""

from __future__ import annotations

from datetime import time
from typing import Any

from airflow_delayjobs.common.sdk.context import dag_zone

_SAMPLE = 100


def earliest_due(dag: Any) -> time:
    """The earliest local time of day among the coming runs; midnight where no clock drives the DAG."""
    import pendulum
    from airflow.serialization.encoders import coerce_to_core_timetable
    from airflow.timetables.base import TimeRestriction

    timetable, zone = coerce_to_core_timetable(dag.timetable), dag_zone(dag)
    restriction = TimeRestriction(earliest=pendulum.now("UTC"), latest=None, catchup=True)
    clocks, last = [], None
    for _ in range(_SAMPLE):
        info = timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
        if info is None:
            break
        clocks.append(info.run_after.astimezone(zone).time())
        last = info.data_interval
    return min(clocks, default=time.min)
