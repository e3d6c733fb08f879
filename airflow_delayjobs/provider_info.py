"""What Airflow's provider manager reads, on every ``airflow`` command: keep it light."""

from __future__ import annotations

from typing import Any


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-delayjobs",
        "name": "Delay jobs",
        "description": "Hold reports until their data is there, and tell their readers.",
    }
