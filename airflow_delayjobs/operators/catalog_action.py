"""An operator that runs an admin action through the REST API."""

from __future__ import annotations

import datetime as dt
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from airflow.sdk import BaseOperator, XComArg
from airflow.sdk.exceptions import AirflowException

from airflow_delayjobs.admin.actions.registry import API_ACTIONS, MAX_NOTE_LENGTH, Action
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.common.time.dates import parse_date
from airflow_delayjobs.common.time.walltime import DayClock, parse_timestamp

if TYPE_CHECKING:
    from airflow.sdk import Context

_ARGUMENTS = ("source", "report", "catalog", "date", "eta", "note")


class CatalogActionOperator(BaseOperator):
    """Run an admin action, such as ``announce`` or ``recall``, with the arguments of its command.

    A retry never repeats the action. A new run, or a clear, acts again. The task returns the API's answer.

    ``source``, ``report``, ``catalog``, ``date``, ``eta`` and ``note`` are templated.

    :param action: The action's name.
    :param conn_id: An HTTP connection to the Airflow that has the catalog.
    :param source: The source's key in the catalog, or its name.
    :param report: A report's code, in place of a source.
    :param catalog: The catalog, if several have such a source or report.
    :param date: The run date.
    :param eta: When the data is expected, in the catalog's time zone or as an ISO timestamp.
    :param note: What the readers should know.
    :param dry_run: Log the preview, and change nothing.
    """

    template_fields = (*_ARGUMENTS, "conn_id")
    ui_color = "#fdf0d5"

    def __init__(
        self,
        *,
        action: str,
        conn_id: str,
        source: str | None = None,
        report: str | None = None,
        catalog: str | None = None,
        date: str | dt.date | None = None,
        eta: str | None = None,
        note: str | None = None,
        dry_run: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.action, self.conn_id = action, conn_id
        self.source, self.report, self.catalog = source, report, catalog
        self.date, self.eta, self.note = date, eta, note
        self.is_dry_run = dry_run  # BaseOperator has a method named dry_run.
        if action not in API_ACTIONS:
            raise ValueError(f"action={action!r} is not an action. Use one of: {', '.join(API_ACTIONS)}.")
        if not conn_id:
            raise ValueError("conn_id must name an HTTP connection to the Airflow that has the catalog.")
        if not isinstance(dry_run, bool):
            raise TypeError(f"dry_run={dry_run!r} must be True or False.")
        arguments = self._get_arguments()
        _check_names(API_ACTIONS[action], set(arguments))
        for name, value in arguments.items():
            _check_value(name, value)

    def _get_arguments(self) -> dict[str, Any]:
        return {name: value for name in _ARGUMENTS if (value := getattr(self, name)) not in (None, "")}

    def execute(self, context: Context) -> dict[str, Any]:
        from airflow_delayjobs.readiness.history.rest_backend import RestApi

        # A template may have been rendered as a number or a date.
        body = {name: str(value) for name, value in self._get_arguments().items()}
        api = RestApi(self.conn_id)
        response = api.request(
            "POST",
            f"delayjobs/api/v1/actions/{self.action}",
            json=body | {"dry_run": self.is_dry_run},
            headers={"Idempotency-Key": _get_idempotency_key(context)},
        )
        result: dict[str, Any]
        if response.status_code == 409:  # A template gave the try that acted another value.
            summary = "An earlier try has already applied the action, with other arguments."
            result = {"summary": summary, "reports": [], "remarks": [], "runs": [], "digest": None}
            result |= {"applied": True, "replayed": True}
        elif response.status_code in (400, 403, 422) and "json" in response.headers.get("content-type", ""):
            raise AirflowException(f"Airflow rejected {self.action}: {response.json().get('detail')}")
        else:
            result = api.parse_json(response)
        for line in (result["summary"], *result["reports"], *result["remarks"]):
            self.log.info("%s", line)
        if self.is_dry_run:
            self.log.info("Nothing was done, because dry_run is set.")
        return result


def _get_idempotency_key(context: Context) -> str:
    """Return the key that this task's retries share. It is stored before the request is sent.

    A clear raises ``max_tries`` and a retry does not, so a clear gets a new key.
    """
    store, name = context["task_state_store"], f"delayjobs_request_{context['ti'].max_tries}"
    if not (key := store.get(name)):
        store.set(name, key := str(uuid4()))
    return str(key)


def _check_names(action: Action, given: set[str]) -> None:
    accepted = [argument.public_name for argument in action.arguments]
    if unknown := given.difference(accepted):
        raise ValueError(f"{action.name} takes no {min(unknown)}=. It takes: {', '.join(accepted)}.")
    for names in action.needs_one_of:
        if given.isdisjoint(names):
            raise ValueError(f"{action.name} needs {' or '.join(f'{name}=' for name in names)}.")
    if {"source", "report"} <= given:
        raise ValueError("Give source= or report=, not both.")


def _check_value(name: str, value: Any) -> None:
    """Check an argument, unless it is known only once the task runs."""
    if isinstance(value, XComArg) or (isinstance(value, str) and ("{{" in value or "{%" in value)):
        return
    if name == "date":
        parse_date(value, name)
    elif not isinstance(value, str):
        raise TypeError(f"{name}={value!r} must be text. Put it in quotes.")
    elif name == "eta" and value.strip().casefold() != "none" and not parse_timestamp(value, dt.UTC):
        DayClock.parse(value, name)
    elif name == "note" and len(one_line(value)) > MAX_NOTE_LENGTH:
        raise ValueError(f"note= may have at most {MAX_NOTE_LENGTH:,} characters.")
