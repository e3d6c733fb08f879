"""The Airflow plugin. Every task loads it, so nothing heavy is imported here."""

from __future__ import annotations

from airflow.plugins_manager import AirflowPlugin

from airflow_delayjobs.timetables.holiday import HolidayTimetable


class DelayJobsPlugin(AirflowPlugin):
    name = "delayjobs"
    timetables = [HolidayTimetable]
