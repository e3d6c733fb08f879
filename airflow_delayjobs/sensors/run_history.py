"""Wait for a condition on a DAG's past runs, or use it as a gate."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from airflow_delayjobs.readiness.history.api import check_ids, check_texts, run_history
from airflow_delayjobs.readiness.history.model import HistoryTarget, HistoryUnavailableError
from airflow_delayjobs.readiness.history.queries import Query
from airflow_delayjobs.readiness.history.time_windows import Window
from airflow_delayjobs.readiness.result import BrokenCheckError, CheckResult
from airflow_delayjobs.sensors.base import WaitingSensor

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.readiness.history.queries import RunHistory


class RunHistorySensor(WaitingSensor):
    """Waits until a query on a DAG's run history is true, without holding a worker between checks.

    The deadline arguments, outcomes and return value are those of :class:`WaitingSensor`. The ``value`` is
    the query's result before ``negate``, or a text that lists what a successful run left undone.
    ``max_checks=1, on_timeout="skip"`` makes it a gate.

    :param external_dag_id: The DAG to query. If it is this DAG, the calling run does not count.
    :param external_task_id: Query this task instead of the whole run.
    :param query: One of JobScheduler's query names, or a function that takes the :class:`RunHistory`.
    :param negate: Wait until the query is false.
    :param api_conn_id: An HTTP connection to the REST API of this Airflow or another.
    :param external_run_id: Count only the runs whose ids match this shell pattern.
    :param window: Count only the runs that ended in this "from..to" range.
    :param limit: The maximum number of runs that a function gets in ``entries``.
    :param source: The name that notices and pages show. Defaults to "dag_id" or "dag_id.task_id".
    """

    template_fields: Sequence[str] = (
        "external_dag_id",
        "external_task_id",
        "external_run_id",
        "api_conn_id",
        "source",
    )

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        query: str | Callable[[RunHistory], Any] = "isDueTodaySuccessful",
        negate: bool = False,
        api_conn_id: str | None = None,
        external_run_id: str | None = None,
        window: str | None = None,
        limit: int = 100,
        source: str | None = None,
        **kwargs: Any,
    ) -> None:
        check_ids(
            **_literal_arguments(external_dag_id=external_dag_id or "", external_task_id=external_task_id)
        )
        check_texts(**_literal_arguments(external_run_id=external_run_id, api_conn_id=api_conn_id))
        if not callable(query):
            Query.parse(query)
        elif not inspect.signature(query).parameters:
            raise ValueError("query must take the history as its argument: lambda history: ...")
        if window is not None:
            Window.parse(window)
        if not isinstance(negate, bool):
            raise ValueError(f"negate={negate!r} must be True or False.")
        target = HistoryTarget(external_dag_id, external_task_id, limit=limit)
        super().__init__(source=source or str(target), **kwargs)
        self.external_dag_id = external_dag_id
        self.external_task_id = external_task_id
        self.query = query
        self.negate = negate
        self.api_conn_id = api_conn_id
        self.external_run_id = external_run_id
        self.window = window
        self.limit = limit
        self._day: date | None = None

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)
        self._day = self.load_day(context) if context.get("dag_run") else None

    def describe_check(self) -> str:
        query = getattr(self.query, "__name__", self.query)
        target = HistoryTarget(self.external_dag_id, self.external_task_id)
        day = f" on {self._day}" if self._day else ""
        if query == "isDueTodaySuccessful" and not self.negate:
            return f"Has {target} succeeded in a run that was due{day or ' that day'}?"
        return f"Is {query} {'false' if self.negate else 'true'} for {target}{day}?"

    def check(self, context: Context, seconds: float) -> CheckResult:
        try:
            history = run_history(
                self.external_dag_id or "",  # a template that gave None must not mean this DAG
                task_id=self.external_task_id,
                run_id=self.external_run_id,
                limit=self.limit,
                window=self.window,
                api_conn_id=self.api_conn_id,
                context=context,
                timeout=seconds,
                today=self.load_day(context),
            )
            result = self.query(history) if callable(self.query) else history.query(self.query)
            if callable(result) or inspect.isawaitable(result) or inspect.isgenerator(result):
                raise BrokenCheckError(
                    f"query returned {result!r}, which is always true. Return True or False."
                )
            is_true = bool(result)
        except HistoryUnavailableError as error:
            return CheckResult(problem=str(error))
        self.log.info(
            "%s is %s for %s on %s; waiting for %s.",
            getattr(self.query, "__name__", self.query),
            is_true,
            HistoryTarget(self.external_dag_id, self.external_task_id),
            history.today,
            not self.negate,
        )
        if history.left_undone and not is_true and not self.negate:
            return CheckResult(value=f"no: its run is green, but {history.left_undone}")
        return CheckResult(ready=is_true != self.negate, value=is_true)


def _literal_arguments(**arguments: Any) -> dict[str, Any]:
    """Leave out what is only known at run time: a template, or another task's result."""
    return {
        name: value
        for name, value in arguments.items()
        if not (hasattr(value, "resolve") or (isinstance(value, str) and ("{{" in value or "{%" in value)))
    }
