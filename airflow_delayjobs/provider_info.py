"""Metadata for Airflow's provider manager. Every ``airflow`` command imports this, so keep it light."""

from __future__ import annotations

import os
import sys
from typing import Any

_NAME = "Delay jobs"
_OPTIONS = {
    "redirect_to": (
        "For a staging copy: the one mail address that gets every mail, chat, page and saved file instead.",
        "staging@example.com",
    ),
    "allowed_domains": (
        "The only domains, *.subdomains and addresses that are mailed. Unset allows all, and empty none.",
        "example.com, *.example.com, auditor@example.org",
    ),
    "watcher_queue": (
        "The triggerer queue of the catalogs' watchers and on_server_start. Needs Airflow 3.4 or later.",
        "default",
    ),
    "by_param": ("A DAG parameter whose values keep the durations of a job's runs apart.", "mode"),
    "bods_conn_id": ("The connection of a SAP Data Services repository whose jobs to forecast.", "bods"),
    "bods_timezone": ("The time zone of the Data Services job server.", "America/Toronto"),
    "bods_schema": ("The schema of the repository's tables, if the connection needs one.", "dbo"),
}
_ADDED_IN = {"redirect_to": "0.3.0", "allowed_domains": "0.4.0", "watcher_queue": "0.4.0"}


def _exit_if_command_runs_in_a_task() -> None:
    """Explain why our commands fail inside a task, where Airflow replaces the database's URL.

    ``import airflow`` crashes on that URL. This module is the only code of ours that it runs before then.
    """
    is_in_task = os.environ.get("AIRFLOW__DATABASE__SQL_ALCHEMY_CONN", "").startswith(
        "airflow-db-not-allowed"
    )
    if is_in_task and sys.argv[1:2] == ["delayjobs"]:
        raise SystemExit(
            "The delayjobs commands cannot run inside a task, which has no access to Airflow's database. "
            "Use CatalogActionOperator for an action, or the REST API under /delayjobs/api/v1/."
        )


def get_provider_info() -> dict[str, Any]:
    _exit_if_command_runs_in_a_task()
    options = {
        name: {
            "description": text,
            "version_added": _ADDED_IN.get(name, "0.1.0"),
            "type": "string",
            "example": example,
            "default": None if name == "allowed_domains" else "",  # Empty must differ from unset.
        }
        for name, (text, example) in _OPTIONS.items()
    }
    options["watchdog"] = {
        "description": "Alert admins from the API server when a catalog's file, watcher or scheduler fails.",
        "version_added": "0.4.0",
        "type": "boolean",
        "example": None,
        "default": "True",
    }
    return {
        "package-name": "airflow-provider-delayjobs",
        "name": _NAME,
        "description": "Hold reports until their data is there, and notify their readers.",
        "operators": _modules(
            "operators", "catalog_action", "completion_email", "delay_email", "file_email", "query_email"
        ),
        "sensors": _modules("sensors", "asset_ready", "data_ready", "file_ready", "run_history", "wrapped"),
        "triggers": _modules("triggers", "data_ready", "delay_watch", "desk", "file_ready", "server_start"),
        "notifications": ["airflow_delayjobs.notifications.log_email.LogEmailNotifier"],
        "cli": ["airflow_delayjobs.cli.definition.get_cli_commands"],
        "config": {
            "delayjobs": {"description": "The Delays page, its commands and its mail.", "options": options}
        },
    }


def _modules(folder: str, *names: str) -> list[dict[str, Any]]:
    return [
        {
            "integration-name": _NAME,
            "python-modules": [f"airflow_delayjobs.{folder}.{name}" for name in names],
        }
    ]
