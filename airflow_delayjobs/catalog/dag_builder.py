"""Build the DAGs and tasks for a catalog's rows."""

from __future__ import annotations

import re
from collections import UserList, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, cast

from airflow.sdk import DAG, AssetAlias, AssetWatcher, BaseOperator, get_parsing_context

from airflow_delayjobs.catalog.catalog import Catalog
from airflow_delayjobs.catalog.mail_operators import current_row
from airflow_delayjobs.catalog.task_callbacks import ReportHooks, SensorHook, add_hooks, publish_error
from airflow_delayjobs.catalog.tasks import BadRowsOperator, PlaceholderOperator, ReportOperator
from airflow_delayjobs.common.sdk import mysql_limits, task_sdk
from airflow_delayjobs.common.sdk.asset_pinning import BOOKS_ALIAS
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.common.sdk.durable_task_store import without_store_inlet
from airflow_delayjobs.common.sdk.retries import retry_infrastructure_errors
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.desk.book.book import book_name, desk_id
from airflow_delayjobs.messaging.transport import domains, redirect
from airflow_delayjobs.report_list.columns.codes import RESERVED_PREFIXES, code_key
from airflow_delayjobs.report_list.report import Report
from airflow_delayjobs.report_list.schedule_key import Timing
from airflow_delayjobs.report_list.sharding import assign_shard_from_dag_id
from airflow_delayjobs.report_list.validation import BadRow, GoodRow

_DESK_DAG_ARGS = (
    "tags",
    "access_control",
    "owner_links",
    "params",
    "template_searchpath",
    "template_undefined",
    "user_defined_macros",
    "user_defined_filters",
    "jinja_environment_kwargs",
    "render_template_as_native_obj",
    "on_failure_callback",
)
_DESK_DEFAULT_ARGS = (
    "owner",
    "email",
    "email_on_failure",
    "on_failure_callback",
    "queue",
    "executor",
    "executor_config",
    "run_as_user",
)
"""The ``default_args`` that apply to the desk. The rest, such as a pool, are meant for the reports."""


class CatalogRows(NamedTuple):
    """A catalog's good and bad rows, after their tasks have been built.

    :param addresses: Each literal mail address, with the rows and arguments that name it.
    """

    catalog: Catalog
    good: list[GoodRow]
    bad: list[BadRow]
    addresses: dict[str, list[str]]


previewed_catalogs: ContextVar[list[CatalogRows] | None] = ContextVar("previewed", default=None)
"""During a preview, each catalog of the DAG file adds itself to this list."""


class _CallError(ValueError):
    """An error in the call of ``report_dags``, as opposed to one in a row."""


class _LazyDagList(UserList[DAG]):
    """A list of DAGs that is only built if the DAG file accesses it."""

    def __init__(self, dags: Iterable[DAG] = (), build: Callable[[], list[DAG]] | None = None) -> None:
        given = list(dags)  # UserList passes these when it makes a slice or a sum.
        self._build = build or (lambda: given)

    @cached_property
    def data(self) -> list[DAG]:  # type: ignore[override]
        return self._build()


@dataclass
class CatalogDags:
    """Builds a catalog's DAGs."""

    catalog: Catalog
    allowed_domains: domains.AllowedDomains | None = None
    _dags: dict[Timing, DAG] = field(default_factory=dict)
    _tasks: dict[str, BaseOperator] = field(default_factory=dict)

    def build(self) -> list[DAG]:
        """Build the DAGs. A worker parses the file again for each report, so there the rest is lazy."""
        target = get_parsing_context()
        if not target.dag_id or not target.task_id:
            dags = self._build_all()
            # Not a bad row: the desk must read the list as the parser does, and may not know the database.
            mysql_limits.check_ids(name for dag in dags for name in (dag.dag_id, *dag.task_ids))
            return dags
        if self._build_one_report(target.dag_id, target.task_id):
            return cast("list[DAG]", _LazyDagList(build=self._build_all))
        dags = self._build_all()
        if self._may_be_own_task(target.dag_id, target.task_id):
            dag = next((dag for dag in dags if dag.dag_id == target.dag_id), None) or DAG(target.dag_id)
            with dag:
                if not dag.has_task(target.task_id):
                    PlaceholderOperator(task_id=target.task_id)
        return dags

    def _build_one_report(self, dag_id: str, task_id: str) -> bool:
        """Build only this task, and return whether the list has a report for it."""
        catalog = self.catalog
        rows = [
            (place, row)
            for place, row in catalog.listing.read(task_id)
            if isinstance(row, Report) and code_key(row.code) == task_id.casefold()
        ]
        good, _ = catalog.validate_rows(rows, is_whole_list=False)
        for row in (assign_shard_from_dag_id(row, dag_id) for row in good):
            if not row.dag_id and (catalog.dag_id(row.timing), row.own_task_id) == (dag_id, task_id):
                added, _ = self._add_reports([row])
                return bool(added)
        return False

    def _may_be_own_task(self, dag_id: str, task_id: str) -> bool:
        """Check whether another version of the list could have produced this task."""
        match = re.match(rf"{re.escape(self.catalog.name)}_((?:\d{{4}}(?:\d\d)?_)+)", dag_id)
        times = match[1].split("_")[:-1] if match else []
        is_task = task_id.startswith("wait__") or not task_id.startswith(RESERVED_PREFIXES)
        return bool(times) and times == sorted(times) and is_task

    def _build_all(self) -> list[DAG]:
        rows, bad = self.catalog.validate_rows(self.catalog.listing.read(""))
        by_timing: dict[Timing, list[GoodRow]] = defaultdict(list)
        for row in sorted(rows, key=lambda row: row.report.code):
            by_timing[row.timing].append(row)
        dags: list[DAG] = []
        good: list[GoodRow] = []
        sensors: dict[str, Any] = {}
        for timing, members in sorted(by_timing.items()):
            try:
                self.catalog.timetable(timing)
            except ValueError as error:
                bad += [BadRow.from_error(row.place, row.report, error) for row in members]
                continue
            own = [row for row in members if not row.dag_id]
            added, failed = self._add_reports(own) if own else ([], [])
            good += [*added, *(row for row in members if row.dag_id)]
            bad += failed
            if added:
                with self._dags[timing] as dag:
                    sensors |= self._add_sensors(added)
                dags.append(dag)
        for source in sorted({source for row in good for source in row.sources} - sensors.keys()):
            sensors[source] = self.catalog.make_sensor(source)  # Not in any DAG: only the desk checks it.
        bad = [row for row in bad if not self.catalog.has_ended(row, now())]
        addresses = self._find_addresses([*good, *self.catalog.salvage_rows(bad)])
        if (previews := previewed_catalogs.get()) is not None:
            previews.append(CatalogRows(self.catalog, good, bad, addresses))
        dags.append(self._build_desk_dag(good, bad, sensors, addresses))
        problems = [row.problem for row in bad]
        if error_text := self.catalog.listing.unreadable:
            problems.insert(0, f"The list cannot be read, so the last good one stays in force. {error_text}")
        return [*dags, self._build_bad_rows_dag(problems)] if problems else dags

    def _find_addresses(self, rows: Sequence[GoodRow]) -> dict[str, list[str]]:
        """Return each literal mail address of the catalog, with the rows and arguments that name it."""
        catalog = self.catalog
        named: list[tuple[str, Iterable[object]]] = [
            ("recipients", catalog.recipients),
            ("admin", catalog.admin),
            ("summary_to", catalog.summary_to),
            *((f"the owner of {key}", source.owner) for key, source in catalog.sources.items()),
        ]
        for row in rows:
            # The user's operator function may give our operator other recipients than the row's.
            task: Any = self._tasks.get(row.own_task_id)
            own = task.to if getattr(task, "publishes_receipts", False) else ()
            named.append((f"report {row.report.code}", [*row.readers, *own]))
        places = defaultdict(list)
        for place, recipients in named:
            for address in domains.list_addresses(recipients):
                places[address].append(place)
        return dict(sorted(places.items()))

    def _new_dag(self, dag_id: str, **arguments: Any) -> DAG:
        """Create a DAG in which every task and callback follows the catalog's allowed domains."""
        domains.set_for_dag(dag_id, self.allowed_domains)
        return DAG(dag_id, **arguments)

    def _add_reports(self, rows: Sequence[GoodRow]) -> tuple[list[GoodRow], list[BadRow]]:
        """Build the tasks for the rows of one schedule. The DAG is registered only if it gets a task."""
        catalog, timing = self.catalog, rows[0].timing
        if timing not in self._dags:
            self._dags[timing] = self._new_dag(
                catalog.dag_id(timing), schedule=catalog.timetable(timing), **catalog.dag_args
            )
            # Otherwise Airflow would look for its templates beside this module.
            self._dags[timing].fileloc = str(catalog.file)
        good, bad = [], []
        with self._dags[timing] as dag:
            for row in rows:
                try:
                    if row.own_task_id not in self._tasks:
                        self._tasks[row.own_task_id] = self._build_report_task(row)
                    good.append(self._with_default_delivery(row))
                except _CallError:
                    raise
                except Exception as error:
                    if dag.has_task(row.own_task_id):
                        task_sdk.remove_task(dag, row.own_task_id)
                    error_text = f"its task could not be made: {type(error).__name__}: {error}"
                    bad.append(BadRow.from_error(row.place, row.report, error_text, readable=row))
            dag.auto_register = bool(good) and catalog.dag_args.get("auto_register", True)
        return good, bad

    def _with_default_delivery(self, row: GoodRow) -> GoodRow:
        """Default ``delivery`` to "email" if the row's task mails the readers itself."""
        if row.report.delivery or not getattr(self._tasks[row.own_task_id], "mails_readers", False):
            return row
        return replace(row, report=replace(row.report, delivery="email"))

    def _build_report_task(self, row: GoodRow) -> BaseOperator:
        catalog, report = self.catalog, row.report
        extra_args = catalog.task_args(report) if callable(catalog.task_args) else catalog.task_args
        arguments = {
            "task_id": row.own_task_id,
            "task_display_name": one_line(report.name)[:250],
            **extra_args,
        }
        if catalog.run:
            task = ReportOperator(report=report, deliver=catalog.run, **arguments)
        else:
            current_row.set((catalog, row, self._dags[row.timing]))
            task = catalog.operator(report, **arguments)
            task = getattr(task, "operator", task)  # Calling a @task function gives its output.
        if getattr(task, "task_id", None) != row.own_task_id:
            raise _CallError(
                "operator must pass its keyword arguments on: lambda report, **task: Op(..., **task)."
            )
        if row.burst and not getattr(task, "burst", None):
            raise ValueError(
                "it has a burst, and its task would send everyone all rows. Use mail_query or mail_file."
            )
        if getattr(task, "publishes_receipts", False):
            task.inlets = without_store_inlet(task.inlets)  # Its receipts are in the book.
        hooks = ReportHooks(catalog, row, retry_infrastructure_errors(task))
        add_hooks(task, before=hooks.before, after=hooks.after, skipped=hooks.skipped, failed=hooks.failed)
        return task

    def _add_sensors(self, rows: Sequence[GoodRow]) -> dict[str, Any]:
        waiting = defaultdict(list)
        for row in rows:
            for source in row.sources:
                waiting[source].append(self._tasks[row.own_task_id])
        sensors = {source: self.catalog.make_sensor(source) for source in sorted(waiting)}
        for source, sensor in sensors.items():
            # set_downstream hashes the whole DAG once for each task, which takes seconds for thousands.
            for task in waiting[source]:
                sensor.downstream_task_ids.add(task.task_id)
                task.upstream_task_ids.add(sensor.task_id)
            add_hooks(sensor, before=SensorHook(self.catalog.name), failed=publish_error)
        return sensors

    def _build_desk_dag(
        self, good: list[GoodRow], bad: list[BadRow], sensors: dict[str, Any], addresses: Iterable[str]
    ) -> DAG:
        from airflow_delayjobs.catalog.desk_task import DeskOperator
        from airflow_delayjobs.common.sdk.watched_asset import BatchedAsset
        from airflow_delayjobs.triggers.desk import DeskTrigger, ReadingTrigger

        catalog = self.catalog
        spec = catalog.build_spec(good, bad, sensors)
        watchers = [
            AssetWatcher(f"{catalog.name}_watcher", DeskTrigger(catalog.name)),
            AssetWatcher(f"{catalog.name}_list", ReadingTrigger(catalog.name, spec.digest)),
        ]
        # The inlet must be this same object: given a second, plain Asset, Airflow would drop the watchers.
        book = BatchedAsset(book_name(catalog.name), watchers=watchers)
        defaults = catalog.dag_args.get("default_args") or {}
        with self._new_dag(
            desk_id(catalog.name),
            description="Tracks each report of the catalog, and notifies its readers. Leave it unpaused.",
            schedule=book,
            is_paused_upon_creation=redirect.paused_upon_creation(),
            catchup=False,
            max_active_runs=1,
            max_consecutive_failed_dag_runs=0,
            default_args={name: defaults[name] for name in _DESK_DEFAULT_ARGS if name in defaults},
            **{name: catalog.dag_args[name] for name in _DESK_DAG_ARGS if name in catalog.dag_args},
        ) as dag:
            schedules = {
                catalog.build_setup(row).schedule: row.timing for row in [*good, *catalog.salvage_rows(bad)]
            }
            inlets = [book, AssetAlias(BOOKS_ALIAS)]
            DeskOperator(
                task_id="desk",
                catalog=catalog,
                spec=spec,
                schedules=schedules,
                addresses=addresses,
                inlets=inlets,
            )
        return dag

    def _build_bad_rows_dag(self, problems: list[str]) -> DAG:
        from airflow.sdk import CronTriggerTimetable

        catalog = self.catalog
        hourly = CronTriggerTimetable(
            "0 * * * *", timezone=catalog.calendar["timezone"], run_immediately=True
        )
        with self._new_dag(
            f"{catalog.name}_bad_rows", schedule=hourly, **{**catalog.dag_args, "catchup": False}
        ) as dag:
            BadRowsOperator(task_id="bad_rows", problems=problems)
        return dag
