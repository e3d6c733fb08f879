"""The trigger behind ``FileReadySensor``."""

from __future__ import annotations

from typing import Any

from airflow_delayjobs.readiness.files.poller import FileCheck
from airflow_delayjobs.triggers.data_ready import DataReadyTrigger


class FileReadyTrigger(DataReadyTrigger):
    check_class = FileCheck

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "airflow_delayjobs.triggers.file_ready.FileReadyTrigger", {"spec": self.spec}
