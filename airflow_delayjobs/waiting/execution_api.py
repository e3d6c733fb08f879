"""Whether workers could reach the API server now. A task that starts while they cannot fails."""

from __future__ import annotations


def is_up() -> bool:
    import httpx
    from airflow.executors.base_executor import get_execution_api_server_url

    try:
        return httpx.get(f"{get_execution_api_server_url().rstrip('/')}/health", timeout=5).is_success
    except (httpx.HTTPError, httpx.InvalidURL):
        return False
