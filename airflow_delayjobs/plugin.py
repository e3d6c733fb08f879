"""The Airflow plugin. Every task loads it, so nothing heavy is imported here."""

from __future__ import annotations

from airflow.plugins_manager import AirflowPlugin


class DelayJobsPlugin(AirflowPlugin):
    name = "delayjobs"
