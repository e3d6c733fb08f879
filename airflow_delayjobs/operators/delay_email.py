"""Notify a report's readers, once, that it is late."""

from __future__ import annotations

import json
import time as clock
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import time, timedelta
from typing import TYPE_CHECKING, Any, NoReturn

from airflow.sdk import BaseOperator
from airflow.sdk.configuration import conf
from airflow.sdk.exceptions import AirflowRescheduleException, AirflowSkipException

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.context import current_run, is_rerun, log_missing_event, now
from airflow_delayjobs.common.sdk.durable_task_store import DurableTaskStore, with_store_inlet
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.notices.dag_wiring import DagWiring
from airflow_delayjobs.messaging.notices.events import NoticeKind, Reason, ReportEvent, pending_notices
from airflow_delayjobs.messaging.notices.i18n import Language, parse_language
from airflow_delayjobs.messaging.notices.lateness import ON_TIME, SensorState, WatchSpec, parse_after
from airflow_delayjobs.messaging.notices.records import THE_REPORT, SeenLate, WatchResume
from airflow_delayjobs.messaging.notices.render import NoticeTemplates, check_template
from airflow_delayjobs.messaging.notices.sensor_poller import poll_sensors_on_worker
from airflow_delayjobs.messaging.transport.addresses import Person, parse_people
from airflow_delayjobs.messaging.transport.channels import channels_by_key
from airflow_delayjobs.messaging.transport.domains import list_refused
from airflow_delayjobs.messaging.transport.message import Message, digest
from airflow_delayjobs.messaging.transport.recipients import (
    RecipientResolver,
    To,
    ToItem,
    connection_ids,
    mail_entries,
    parse_to,
)
from airflow_delayjobs.messaging.transport.send_loop import SendResult
from airflow_delayjobs.messaging.transport.sent_log import SentLog
from airflow_delayjobs.messaging.transport.smtp import deployment_id
from airflow_delayjobs.operators.base import MailTask, mail_state, next_try, notice_id, read_notice_summary
from airflow_delayjobs.operators.notice_content import NoticeContent
from airflow_delayjobs.sensors.base import WaitingSensor

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.common.run import Run

_TRIGGER = "airflow_delayjobs.triggers.delay_watch.DelayWatchTrigger"
_MAX_TRIGGER_CRASHES = 3
_REPOLL_SECONDS = 10


class DelayEmailOperator(task_sdk.SkipsDownstream, MailTask):
    """Watches a sensor, and notifies each recipient once if the data is late. Skipped if it is on time.

    Once it has detected a delay, the task succeeds even if nobody could be notified. With a completion task,
    it stays deferred until the wait is over: if the run is marked as failed, this is the one leaf task that
    keeps the run failed.

    :param sensor: The sensor to watch, or a list of sensors. A sensor from another provider needs ``after``.
    :param to: Addresses, ``SqlRecipients``, ``Chat``, an Airflow notifier, a list of these, or a mapping from
        a report's task id to these. Separate addresses with commas or semicolons. They may have names, as in
        ``Sales <sales@example.com>`` (templated).
    :param after: A grace period ("30 minutes") or a time on the run date ("11:00"). If the data arrives
        earlier, nobody is notified. A grace period counts from the sensor's first check or, for another
        provider's sensor, from the start of the run.
    :param report: The report's name, or a list of names. Defaults to the DAG's display name.
    :param language: The language of the delay and outcome notices: "en", "fr", "de" or "es".
    :param subject: A template that replaces the standard subject.
    :param body: A template that replaces the standard body.
    :param smtp_conn_id: The connection to the mail server.
    :param from_email: The sender. Defaults to the connection's sender.
    """

    template_fields: Sequence[str] = (
        "smtp_conn_id",
        "recipient_conn_ids",
        "refused_addresses",
        "delayjobs_role",
    )
    delayjobs_role = "delay"
    start_from_trigger = True

    def __init__(
        self,
        *,
        sensor: Any,
        to: To | Mapping[str, To],
        after: timedelta | str | time | None = None,
        report: str | Sequence[str] | None = None,
        language: str = "en",
        subject: str | None = None,
        body: str | None = None,
        smtp_conn_id: str = "smtp_default",
        from_email: str | None = None,
        **kwargs: Any,
    ) -> None:
        sensors: list[Any] = [
            getattr(task, "operator", task)
            for task in (sensor if isinstance(sensor, list | tuple) else [sensor])
        ]
        if not sensors or not all(isinstance(task, BaseOperator) for task in sensors):
            raise ValueError(
                f"sensor={sensor!r} must be a sensor task that is not mapped, or a list of them."
            )
        ours = {task.task_id: isinstance(task, WaitingSensor) for task in sensors}
        if after is None and not all(ours.values()):
            raise ValueError(
                "after is required, as only this provider's sensors say when they are late. "
                "Give a grace period, such as after=timedelta(minutes=10), or a time: after='09:30'."
            )
        if isinstance(to, Mapping) and (report is not None or not to or not all(to)):
            raise ValueError(
                "A mapping in to needs task ids as keys, and no report=: it shows their display names."
            )
        if from_email is not None and len(parse_people(from_email, "from_email")) != 1:
            raise ValueError(f"from_email={from_email!r} must be one address.")
        names = [report] if isinstance(report, str) else report
        if names is not None and not (
            isinstance(names, list | tuple) and names and all(map(one_line, names))
        ):
            raise ValueError(f"report={report!r} must be the report's name, or a list of names.")
        for argument, template in (("subject", subject), ("body", body)):
            if template is not None:
                check_template(template, argument)
        self.audience: dict[str, list[ToItem]] = (
            {key: parse_to(people, f"to[{key!r}]") for key, people in to.items()}
            if isinstance(to, Mapping)
            else {THE_REPORT: parse_to(to)}
        )
        self.language = Language(parse_language(language))
        self.sensor_ids = list(ours)
        self.completion_ids: list[str] = []
        self.watch = WatchSpec(ours, [sorted(ours)], parse_after(after))
        super().__init__(**kwargs)
        if any(task.get_dag() is not self.get_dag() for task in sensors):
            raise ValueError("sensor belongs to another DAG. Use RunHistorySensor to wait for another DAG.")
        # The scheduler gives a trigger that it starts no queue, and a triggerer with --queues ignores it.
        self.start_from_trigger = not conf.getboolean("triggerer", "queues_enabled", fallback=False)
        self.inlets = with_store_inlet(self.inlets)
        self.report = names
        self.templates = NoticeTemplates({"delayed": subject}, {"delayed": body})
        # An outcome notice may still be due to an address that has been removed from ``to``.
        self.mail_server = smtp_conn_id
        # Empty without mail recipients, so that the ``check`` command does not require the connection.
        self.smtp_conn_id = smtp_conn_id if mail_entries(self._all_recipients) else ""
        self.from_email = from_email
        self.recipient_conn_ids = connection_ids(self._all_recipients)
        self.refused_addresses = list_refused(self._all_recipients, self.dag_id)
        self._set_trigger_args()

    @property
    def _all_recipients(self) -> list[ToItem]:
        return [entry for entries in self.audience.values() for entry in entries]

    @property
    def wiring(self) -> DagWiring:
        return DagWiring(self.dag, self.sensor_ids, list(self.audience))

    def prepare_template(self) -> None:
        """Check the wiring and complete the watch spec. Airflow calls this once the DAG is complete."""
        self.wiring.check_delay(self)
        self.watch = replace(
            self.watch,
            groups=_unique_groups(list(self.wiring.sensors_by_report().values())),
            upstream={
                sensor: sorted(self.dag.get_task(sensor).upstream_task_ids) for sensor in self.sensor_ids
            },
            completions=list(self.completion_ids),
        )
        self._set_trigger_args()

    def _set_trigger_args(self) -> None:
        from airflow.triggers.base import StartTriggerArgs

        arguments = {"watch": json.dumps(self.watch.to_stored())}
        self.start_trigger_args = StartTriggerArgs(_TRIGGER, next_method="execute", trigger_kwargs=arguments)

    def execute(self, context: Context) -> None:
        if task_sdk.under_dag_test():  # It runs one task at a time, so do not block the sensor.
            self._notify_and_defer(context, SeenLate([]), can_defer=False)
        else:
            self._handle_event(context, SeenLate([]))

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> None:
        event = (next_kwargs or {}).get("event")
        if event is None:
            log_missing_event(self.log, next_kwargs)
        self._handle_event(context, event and SeenLate.from_stored(event))

    def _handle_event(self, context: Context, event: SeenLate | None) -> None:
        """Process a trigger event. On the last try, log an error instead of failing the task."""
        try:
            self._notify_and_defer(context, event, can_defer=True)
        except AirflowSkipException:
            raise
        except Exception:
            if self.own_retries.has_retries_left(context):
                raise
            self.log.exception(
                "Giving up on the notice. Succeeding, so that the run's state is the report's."
            )

    def _notify_and_defer(self, context: Context, event: SeenLate | None, can_defer: bool) -> None:
        """Poll the sensors, send the delay notices that are due, then finish, skip or defer.

        :param event: None if the trigger crashed.
        :param can_defer: False under ``dag.test()``, where the task is rescheduled instead.
        """
        run, store = current_run(context), DurableTaskStore(context)
        state = mail_state(store)
        if not can_defer:  # A test run's start date is its logical date, which may be long ago.
            run = replace(run, started=now())
        never_cleared = context["ti"].try_number == 1 or not context["dag_run"].clear_number
        if state.past or run.is_backfill or (never_cleared and run.starts_in_the_past):
            mail_state(store, past=True)
            self._skip(run, "A past run sends no mail.")
        sensors = self.wiring.sensors_by_report()
        states = self._poll_sensors(run, event or SeenLate([]))
        lateness = {
            report: self.watch.compute_lateness(group, states, run, now())
            for report, group in sensors.items()
        }
        late = {report for report, status in lateness.items() if status in ("late", "was_late")}
        if is_rerun(context):
            task_sdk.skip_downstream(run, self.task_id, [])
        # An outcome notice may have been sent without this task, as when the run was marked as failed.
        completions = [read_notice_summary(context, task_id) for task_id in self.completion_ids]
        late.update(report for summary in completions for report in summary.late_reports)
        if store.may_have_lost_keys and not state.late_reports:
            late.update(sensors)  # An unnecessary outcome notice is better than a missing one.
        if late_reports := sorted(late.union(state.late_reports)):
            mail_state(store, late_reports=late_reports)
        held = {report: sensors[report] for report, status in lateness.items() if status == "late"}
        result = SendResult()
        if late_reports:
            sent_log = SentLog(store)
            # Send one delay notice per recipient and run, and none after their outcome notice.
            # That notice is not repeated, so the delay would never be followed up.
            notified = {entry.key for entry in sent_log.entries}.union(
                *(summary.told for summary in completions)
            )
            result = self._notify(context, run, held, states, sent_log, notified)
            self._publish_summary(run, self.sensor_ids, late_reports, sent_log, result)
        retry_at = next_try(context, store, result)
        pending = [sensors[report] for report, status in lateness.items() if status == "pending"]
        late_groups = (
            _unique_groups(list(held.values())) if retry_at or (can_defer and self.completion_ids) else []
        )
        if not (pending or retry_at or late_groups):
            if not late_reports:
                self._skip(run, ON_TIME)
            store.pin_backup()
            return
        if not can_defer:
            raise AirflowRescheduleException(retry_at or now() + timedelta(seconds=1))
        if event is None and mail_state(store, crashes=state.crashes + 1).crashes > _MAX_TRIGGER_CRASHES:
            self.log.error("The trigger keeps crashing. Leaving it to the completion task.")
            return
        from airflow_delayjobs.triggers.delay_watch import DelayWatchTrigger

        seen_late = self._find_late_sensors(run, states)
        resume = WatchResume(
            run, seen_late.seen_late, retry_at, late_groups, seen_late.not_started, bool(late_reports)
        )
        watch = json.dumps(replace(self.watch, groups=_unique_groups(pending)).to_stored())
        self.defer(trigger=DelayWatchTrigger(watch, resume.to_stored()), method_name="execute")

    def _skip(self, run: Run, reason: str) -> NoReturn:
        task_sdk.skip_downstream(run, self.task_id, self.completion_ids)
        raise AirflowSkipException(reason)

    def _poll_sensors(self, run: Run, earlier: SeenLate) -> dict[str, SensorState]:
        return {
            sensor: replace(
                state, seen_late=sensor in earlier.seen_late, seen_unstarted=sensor in earlier.not_started
            )
            for sensor, state in poll_sensors_on_worker(run, self.watch.ours).items()
        }

    def _find_late_sensors(self, run: Run, states: dict[str, SensorState]) -> SeenLate:
        late = [sensor for sensor in states if self.watch.is_late(sensor, states[sensor], run, now())]
        return SeenLate(late, [sensor for sensor in late if states[sensor].unstarted])

    def _notify(
        self,
        context: Context,
        run: Run,
        held: dict[str, list[str]],
        states: dict[str, SensorState],
        sent_log: SentLog,
        notified: Collection[str],
    ) -> SendResult:
        resolver = self._build_resolver(context)
        people, readers = self.resolve_readers(list(held), resolver, notified)

        def build_messages(states: dict[str, SensorState]) -> Iterator[Message]:
            """Yield messages lazily and poll again, so that a slow mail server does not make them stale."""
            polled_at = clock.monotonic()
            for key in (key for key in readers if key not in notified):
                if clock.monotonic() - polled_at > _REPOLL_SECONDS:
                    states = self._poll_sensors(run, self._find_late_sensors(run, states))
                    polled_at = clock.monotonic()
                causes = {
                    report: self._find_late_sensors(run, {sensor: states[sensor] for sensor in held[report]})
                    for report in readers[key]
                    if self.watch.compute_lateness(held[report], states, run, now()) == "late"
                }
                awaited = {
                    report: {*cause.seen_late} - {*cause.not_started} for report, cause in causes.items()
                }
                events = {
                    report: ReportEvent(NoticeKind.DELAYED, Reason.NONE if sensors else Reason.NOT_STARTED)
                    for report, sensors in awaited.items()
                }
                waits = {sensor: state.wait for sensor, state in states.items() if state.wait}
                for pending in pending_notices(events, {key: readers[key]}, {}):
                    notice = self.content(run).build_delay_notice(
                        pending, awaited, waits, bool(self.completion_ids)
                    )
                    id = notice_id(run, self.task_id, key, "delayed")
                    message = self.templates.build_message(context, people[key], notice, id)
                    yield replace(message, reports=pending.kinds, topic=self.topic(run))

        return self._send(build_messages(states), sent_log, resolver, self.smtp_conn_id, self.from_email)

    def resolve_readers(
        self, reports: Sequence[str], resolver: RecipientResolver, notified: Collection[str]
    ) -> tuple[dict[str, Person], dict[str, list[str]]]:
        """Return the recipients of these reports by key, and each recipient's reports.

        The recipients also include the channels in ``notified``, which may have been removed from ``to``.
        """
        channels = channels_by_key(self._all_recipients, notified)
        people: dict[str, Person] = {**channels}
        readers: dict[str, list[str]] = {}
        for report in reports:
            for resolved in resolver.people(self.audience[report]):
                person = channels.get(resolved.key, resolved)
                people.setdefault(person.key, person)
                readers.setdefault(person.key, []).append(report)
        return people, readers

    def topic(self, run: Run) -> str:
        """Return an id that an escalation's tasks share, and that differs for other waits in the run."""
        return digest(deployment_id(), run.dag_id, run.run_id, sorted(self.sensor_ids))

    def content(self, run: Run) -> NoticeContent:
        return NoticeContent(self.dag, run, self.report, self.language)


def _unique_groups(groups: list[list[str]]) -> list[list[str]]:
    return [list(group) for group in sorted({tuple(group) for group in groups})]
