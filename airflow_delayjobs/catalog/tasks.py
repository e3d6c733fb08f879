"""Tasks that only a catalog has."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException, AirflowRescheduleException

from airflow_delayjobs.common.sdk.context import now, run_date
from airflow_delayjobs.desk.model.limits import GUARD_RETRY_DELAY

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.report_list.validation import Report


class ReportOperator(BaseOperator):
    """Calls ``run(report, run_date)``. A row's text is no template, so it arrives as it was typed."""

    ui_color = "#e3f2e1"

    def __init__(self, *, report: Report, deliver: Callable[[Report, date], Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.report = report
        self.deliver = deliver

    def execute(self, context: Context) -> Any:
        return self.deliver(self.report, run_date(context))


class PlaceholderOperator(BaseOperator):
    """For a task that the parser's reading of the list has, and this worker's lacks.

    It waits until the parser removes the task or the row is back. Airflow would fail it after three minutes.
    """

    def execute(self, context: Context) -> None:
        self.log.info("The catalog no longer has this task here. Waiting for Airflow to read it too.")
        raise AirflowRescheduleException(now() + GUARD_RETRY_DELAY)

    def resume_execution(self, next_method: str, next_kwargs: Any, context: Context) -> None:
        self.execute(context)


class BadRowsOperator(BaseOperator):
    """Fails, listing a catalog's bad rows. ``airflow delayjobs check`` reads them from its ``doc``."""

    template_fields: Sequence[str] = ("delayjobs_role",)
    delayjobs_role = "bad_rows"

    def __init__(self, *, problems: Sequence[str], **kwargs: Any) -> None:
        super().__init__(doc="\n".join(problems), **kwargs)

    def execute(self, context: Context) -> None:
        raise AirflowFailException(
            f"The catalog's list needs mending. A bad row's report does not run.\n{self.doc}"
        )
