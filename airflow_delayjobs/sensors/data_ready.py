"""Wait until a SQL query shows that the data is ready."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk.log import redact

from airflow_delayjobs.common.sql.query import Parameters, Query, check_arguments
from airflow_delayjobs.common.time.durations import parse_seconds
from airflow_delayjobs.readiness.shared_poller import check_query
from airflow_delayjobs.readiness.size_check import AtLeast, SizeHistory, SizeRule
from airflow_delayjobs.readiness.sql_check import READY_WHEN
from airflow_delayjobs.sensors.base import WaitingSensor

if TYPE_CHECKING:
    from airflow.sdk import Context
    from airflow.triggers.base import BaseTrigger

    from airflow_delayjobs.common.run import Run
    from airflow_delayjobs.readiness.result import CheckResult
    from airflow_delayjobs.readiness.wait_state import Wait

_DEFAULT_STABLE_SECONDS = 60


class DataReadySensor(WaitingSensor):
    """Waits until a SQL query shows that the data is ready.

    Also takes the arguments of :class:`~airflow_delayjobs.sensors.base.WaitingSensor`, such as ``source``,
    ``poke_interval``, ``until``, ``timeout``, ``max_checks`` and ``on_timeout``.

    :param conn_id: Any common-sql connection.
    :param sql: One query, or a UTF-8 ``.sql`` file beside the DAG file. ``{{ run_date }}`` is the run's local
        date (templated).
    :param parameters: A dict or a list, for placeholders in the database driver's style: ``%(name)s``, or
        ``:name`` for SQLite (templated).
    :param ready_when: "true" or "false" to test the first cell; "rows" or "no_rows" to test for a row.
    :param at_least: The minimum value of the first cell. In a catalog, it may be a share of the usual value,
        such as "50%".
    :param stable_for: How long the first cell must stay the same. With ``at_least``, a minute by default.
    :param size_history: Looks up earlier days' sizes. A catalog sets it.
    """

    template_fields: Sequence[str] = ("conn_id", "sql", "parameters")
    template_ext: Sequence[str] = (".sql",)
    template_fields_renderers = {"sql": "sql", "parameters": "json"}
    has_trigger = True

    def __init__(
        self,
        *,
        conn_id: str,
        sql: str,
        parameters: Parameters = None,
        ready_when: str = "true",
        at_least: float | str | None = None,
        stable_for: str | float | timedelta | None = None,
        size_history: SizeHistory | None = None,
        **kwargs: Any,
    ) -> None:
        check_arguments(conn_id, sql, parameters)
        if ready_when not in READY_WHEN:
            raise ValueError(
                f"ready_when={ready_when!r} must be 'true', 'false', 'rows' or 'no_rows', in quotes."
            )
        if at_least is not None and ready_when != "true":
            raise ValueError(
                f"at_least tests the first cell, and conflicts with ready_when={ready_when!r}. Remove one."
            )
        if stable_for is None:
            stable_for = 0 if at_least is None else _DEFAULT_STABLE_SECONDS
        super().__init__(**kwargs)
        self.at_least = at_least
        self.stable_for = parse_seconds(stable_for, "stable_for", zero=True)
        self._at_least = None if at_least is None else AtLeast.parse(at_least, size_history is not None)
        self._size_history = size_history
        self.conn_id = conn_id
        self.sql = sql
        self.parameters = parameters
        self.ready_when = ready_when

    def prepare_template(self) -> None:
        super().prepare_template()
        if isinstance(self.sql, str) and self.sql.endswith(".sql") and "\n" not in self.sql:
            try:  # Airflow could not read the file, and only logged the reason
                self.get_template_env().get_template(self.sql)
            except UnicodeDecodeError:
                raise ValueError(
                    f"sql={self.sql!r} of task {self.task_id!r} must be saved as UTF-8."
                ) from None
            except LookupError:
                pass
            raise ValueError(
                f"sql={self.sql!r} of task {self.task_id!r} was not found. Put the file beside the DAG file, "
                "or in the DAG's template_searchpath."
            )

    def check(self, context: Context, seconds: float) -> CheckResult:
        query = Query(self.conn_id, self.sql, self.parameters)
        return check_query(query, self.ready_when, seconds)

    def size_rule(self, context: Context) -> SizeRule | None:
        if self._at_least:
            return self._at_least.rule(self.known_sizes(self._size_history, context), self.stable_for)
        return SizeRule(stable_for=self.stable_for) if self.stable_for else None

    def describe_check(self) -> str:
        parameters = f"\nParameters: {redact(self.parameters)}" if self.parameters else ""
        return self.mask_secrets(f"{self.sql.strip()}{parameters}\nConnection: {self.conn_id}")

    def get_openlineage_facets_on_start(self) -> Any:
        from airflow_delayjobs.readiness.lineage import describe_queries

        return describe_queries(self.conn_id, [self.sql])

    def make_trigger(self, context: Context, run: Run, wait: Wait) -> BaseTrigger:
        from airflow_delayjobs.triggers.data_ready import DataReadyTrigger

        arguments = {name: getattr(self, name) for name in ("conn_id", "sql", "parameters", "ready_when")}
        return DataReadyTrigger(self.trigger_spec(context, run, wait, **arguments))
