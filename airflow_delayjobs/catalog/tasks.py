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

    from airflow_delayjobs.report_list.report import Report


class ReportOperator(BaseOperator):
    """Call ``run(report, run_date)``. A row's text is not templated, so it arrives as it was typed."""

    ui_color = "#e3f2e1"

    def __init__(self, *, report: Report, deliver: Callable[[Report, date], Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.report = report
        self.deliver = deliver

    def execute(self, context: Context) -> Any:
        return self.deliver(self.report, run_date(context))


class PlaceholderOperator(BaseOperator):
    """Stand in for a task that is in the DAG processor's version of the list, but not in this worker's.

    It waits until the DAG processor removes the task or the row returns. Without it, Airflow would fail the
    task after three minutes.
    """

    def execute(self, context: Context) -> None:
        self.log.info("The catalog no longer has this task here. Waiting for Airflow to read it too.")
        raise AirflowRescheduleException(now() + GUARD_RETRY_DELAY)

    def resume_execution(self, next_method: str, next_kwargs: Any, context: Context) -> None:
        self.execute(context)


class BadRowsOperator(BaseOperator):
    """Fail with a list of the catalog's bad rows. ``airflow delayjobs check`` reads them from ``doc``."""

    template_fields: Sequence[str] = ("delayjobs_role",)
    delayjobs_role = "bad_rows"

    def __init__(self, *, problems: Sequence[str], **kwargs: Any) -> None:
        super().__init__(doc="\n".join(problems), **kwargs)

    def execute(self, context: Context) -> None:
        raise AirflowFailException(
            f"The catalog's list has errors. A bad row's report does not run.\n{self.doc}"
        )
