"""The services that a catalog's desk uses, implemented for a real Airflow."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from airflow.sdk.configuration import conf

from airflow_delayjobs.catalog import source_checks
from airflow_delayjobs.catalog.task_callbacks import MAKE_UP_TASKS
from airflow_delayjobs.common.sdk import metrics
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.sdk.reissue import NOTE_KEY
from airflow_delayjobs.common.sdk.task_sdk import Variables, asset_store
from airflow_delayjobs.common.storage.chunked import ChunkedStore
from airflow_delayjobs.desk.book import sdk_backend
from airflow_delayjobs.desk.book.book import book_name, desk_id, saved_list_name
from airflow_delayjobs.desk.model.run_states import STALENESS_PROBE_RUN_ID, RunId
from airflow_delayjobs.messaging.notices.render import Notice, NoticeTemplates
from airflow_delayjobs.messaging.notices.text.admin import AdminNotice
from airflow_delayjobs.messaging.notices.text.reader import ReaderNotice
from airflow_delayjobs.messaging.transport.recipients import RecipientResolver, ToItem
from airflow_delayjobs.messaging.transport.send_loop import SendResult, send_messages
from airflow_delayjobs.messaging.transport.smtp import deployment_id

if TYPE_CHECKING:
    from airflow.sdk import BaseOperator

    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.desk.book.book import Book
    from airflow_delayjobs.desk.book.interfaces import DatedRun, RecipientLookup
    from airflow_delayjobs.desk.model.catalog_spec import DueTimes, ReportSpec
    from airflow_delayjobs.desk.model.day_records import PlannedRun
    from airflow_delayjobs.messaging.transport.addresses import Person
    from airflow_delayjobs.messaging.transport.channels import Channel
    from airflow_delayjobs.messaging.transport.message import Message
    from airflow_delayjobs.readiness.result import CheckResult
    from airflow_delayjobs.report_list.schedule_key import Timing


class SdkServices:
    """Implements the desk's ``Services`` interface through the Task SDK."""

    def __init__(
        self,
        task: BaseOperator,
        catalog: Catalog,
        schedules: Mapping[str, Timing],
        channels: Sequence[Channel],
        context: Any,
    ) -> None:
        self._task = task
        self._catalog = catalog
        self._schedules = schedules
        self._context = context
        self._resolvers: dict[datetime, RecipientResolver] = {}
        self._other_books: Mapping[str, Book] | None = None
        self._is_stale: dict[str, bool] = {}
        self._base_url = (conf.get("api", "base_url", fallback=None) or "http://localhost:8080").rstrip("/")
        self.deployment = deployment_id()
        self.catalog = catalog.name
        self.contact = catalog.contact
        self.language = catalog.language
        self.channels = channels
        self.link = f"{self._base_url}/plugin/delays"

    def now(self) -> datetime:
        return now()

    def due_times(self, first: date, last: date) -> dict[str, DueTimes]:
        return {key: self._catalog.due_times(timing, first, last) for key, timing in self._schedules.items()}

    def other_books(self) -> Mapping[str, Book]:
        if self._other_books is None:
            self._other_books = sdk_backend.other_books(self.catalog)
        return self._other_books

    def is_gone(self, catalog: str) -> bool:
        if catalog not in self._is_stale:
            self._is_stale[catalog] = sdk_backend.is_stale(RunId(desk_id(catalog), STALENESS_PROBE_RUN_ID))
        return self._is_stale[catalog]

    def is_paused(self, catalog: str) -> bool:
        return sdk_backend.SdkRunStates().is_paused(desk_id(catalog))

    def erase_catalog(self, catalog: str) -> None:
        self._task.log.info(
            "Deleting the remaining data of the catalog %s, whose last day has expired.", catalog
        )
        ChunkedStore(Variables()).delete(saved_list_name(catalog))
        asset_store(book_name(catalog)).clear()

    def run_before(self, dag_id: str, before: datetime) -> DatedRun | None:
        return sdk_backend.run_before(dag_id, before)

    def run_ids(self, dag_id: str, task_ids: Collection[str]) -> Collection[str]:
        return sdk_backend.find_run_ids(dag_id, task_ids)

    def run_times(self, run: RunId, task_id: str) -> tuple[datetime, datetime | None] | None:
        return sdk_backend.read_run_times(run, task_id)

    def task_error(self, run: RunId, task_id: str) -> str:
        return sdk_backend.read_task_error(run, task_id) if task_id else ""

    def link_to_log(self, run: RunId, task_id: str) -> str:
        link = f"{self._base_url}/dags/{quote(run.dag_id)}/runs/{quote(run.run_id, safe='')}"
        return f"{link}/tasks/{quote(task_id)}" if task_id else link

    def admins(self) -> RecipientLookup:
        return self._resolve(self._catalog.admin, now())

    def summary_readers(self) -> RecipientLookup:
        return self._resolve(self._catalog.summary_to, now())

    def start_run(self, make_up: PlannedRun, logical_date: datetime, rows: list[ReportSpec]) -> bool:
        sensors = {self._catalog.sensor_id(source) for row in rows for source in row.setup.sources}
        run_conf: dict[str, Any] = {MAKE_UP_TASKS: [*sorted(sensors), *(row.setup.task_id for row in rows)]}
        if make_up.note:
            run_conf[NOTE_KEY] = make_up.note
        problem = sdk_backend.start_run(make_up.run, make_up.due, logical_date, run_conf)
        codes, outcome = ", ".join(row.code for row in rows), problem or "done"
        self._task.log.info("Starting %s of %s for %s: %s", make_up.run_id, make_up.dag_id, codes, outcome)
        return problem is None

    def check_source(self, source: str, due: datetime) -> CheckResult:
        return source_checks.check_source(self._catalog, source, self._build_context(due))

    def describe_check(self, source: str, due: datetime) -> str:
        try:
            return source_checks.render_sensor(
                self._catalog, source, self._build_context(due)
            ).describe_check()
        except Exception as error:  # The owner's notice must still be sent.
            return f"It cannot be shown: {error}"

    def data_date(self, source: str, day: date) -> date:
        definition = self._catalog.sources.get(source)
        return definition.data_date(day, self._catalog.calendar) if definition else day

    def load_day(self, source: str, day: date) -> date:
        return self._catalog.sources[source].load_day(day, self._catalog.calendar)

    def readers(self, row: ReportSpec, due: datetime) -> RecipientLookup:
        return self._resolve([*row.readers, *self._catalog.shared_readers(row.code)], due)

    def owners(self, source: str, due: datetime) -> RecipientLookup:
        definition = self._catalog.sources.get(source)
        return self._resolve(definition.owner if definition else [], due)

    def build_message(self, to: Person, notice: Notice, id: str, thread: str | None) -> Message:
        templates = self._catalog.templates if isinstance(notice, ReaderNotice) else NoticeTemplates({}, {})
        return templates.build_message(self._context, to, notice, id, thread)

    def render_smtp_conn_id(self) -> str:
        return self._task.render_template(self._catalog.smtp_conn_id, self._context)

    def send(self, messages: Iterable[Message], record: Callable[[Message], None]) -> SendResult:
        server = self.render_smtp_conn_id()
        sender, dag_id, messages = self._catalog.from_email, self._task.dag_id, list(messages)
        result = send_messages(messages, record, server, sender, dag_id)
        fault = result.sender_fault
        if sender and fault and not fault.temporary:
            # The server may refuse only the catalog's sender, so alert the admins from the connection's own.
            alerts = [
                message
                for message in messages
                if message.kind == AdminNotice.kind and result.failed.get(message.to.address) is fault
            ]
            fallback = send_messages(alerts, record, server, None, dag_id)
            for address in {message.to.address for message in alerts} - fallback.failed.keys():
                del result.failed[address]
            result.sent += fallback.sent
        metrics.increment("notices_sent", result.sent, catalog=self.catalog)
        return result

    def _build_context(self, due: datetime) -> Any:
        return source_checks.build_context(self._catalog, self._context, due)

    def _resolve(self, entries: Sequence[ToItem], due: datetime) -> RecipientLookup:
        if due not in self._resolvers:
            context, environment = self._build_context(due), self._task.get_template_env()
            self._resolvers[due] = RecipientResolver(
                lambda value: self._task.render_template(value, context, environment)
            )
        resolver = self._resolvers[due]
        resolver.failed = {}
        return resolver.people(entries), resolver.failed
