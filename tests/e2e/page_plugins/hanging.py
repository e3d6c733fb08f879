"""A third party's timetable, for the Delays page."""

import pendulum
from airflow.plugins_manager import AirflowPlugin
from airflow.timetables.base import DagRunInfo, Timetable


class Hanging(Timetable):
    """Daily, until it is asked about a day that is two months off."""

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval.end if last_automated_data_interval else pendulum.today("UTC")
        while last > pendulum.now().add(months=2):
            pass
        return DagRunInfo.exact(last.add(days=1))


class HangingPlugin(AirflowPlugin):
    name = "hanging"
    timetables = [Hanging]
