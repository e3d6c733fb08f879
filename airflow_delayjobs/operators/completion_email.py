"""Notify the readers of a late report, once, of its outcome."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from airflow.sdk import TriggerRule
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.context import current_run, now
from airflow_delayjobs.common.sdk.durable_task_store import DurableTaskStore
from airflow_delayjobs.messaging.notices.dag_wiring import is_query_mail
from airflow_delayjobs.messaging.notices.events import OUTCOMES, PendingNotice, ReportEvent, pending_notices
from airflow_delayjobs.messaging.notices.lateness import FAILED_STATES, ON_TIME, SensorState
from airflow_delayjobs.messaging.notices.outcomes import (
    DataReadiness,
    SendingTask,
    compute_outcome,
    readiness_from_sensors,
)
from airflow_delayjobs.messaging.notices.records import MailReceipts
from airflow_delayjobs.messaging.notices.render import NoticeTemplates, check_template
from airflow_delayjobs.messaging.notices.sensor_poller import poll_sensors_on_worker, read_receipts
from airflow_delayjobs.messaging.transport import send_loop
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.sent_log import SentLog
from airflow_delayjobs.operators.base import (
    MailTask,
    last_notices,
    mail_state,
    next_try,
    notice_id,
    read_notice_summary,
)
from airflow_delayjobs.operators.delay_email import DelayEmailOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.common.run import Run


class CompletionEmailOperator(MailTask):
    """Runs after a late report, and sends its outcome: "ready", "incomplete" or "not coming".

    This is the delay task's teardown: it runs whatever the report's state, is skipped when the data was on
    time, and never changes the run's state. It fails if a notice could not be delivered. It also fails,
    without an alert, after a failed report, so that clearing the failed tasks includes it.

    :param delay_email: The delay task. Its recipients, language, mail server and sender are used.
    :param notify_ready: Whether to send "ready" notices. Use False for reports that arrive by mail anyway.
        For a digest, this may instead list the task ids of the reports that need a "ready" notice.
    :param subject: Templates that replace the standard subjects, by outcome ("ready", "incomplete",
        "not_coming").
    :param body: Templates that replace the standard bodies, by outcome.
    """

    delayjobs_role = "completion"

    def __init__(
        self,
        *,
        delay_email: DelayEmailOperator,
        notify_ready: bool | Collection[str] = True,
        subject: Mapping[str, str] | None = None,
        body: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(delay_email, DelayEmailOperator):
            raise ValueError(f"delay_email={delay_email!r} must be the DelayEmailOperator task itself.")
        if delay_email.completion_ids:
            raise ValueError(
                f"delay_email={delay_email.task_id!r} already has a completion task, and a second would "
                "repeat its notices. Wire all the reports into one."
            )
        if not isinstance(notify_ready, bool | list | tuple | set | frozenset):
            raise ValueError(f"notify_ready={notify_ready!r} must be True, False or a list of task ids.")
        for argument, templates in (("subject", subject), ("body", body)):
            if templates is not None and not (
                isinstance(templates, Mapping) and set(templates) <= set(OUTCOMES)
            ):
                raise ValueError(
                    f"{argument}={templates!r} must map 'ready', 'incomplete' or 'not_coming' to a template."
                )
            for kind, template in (templates or {}).items():
                check_template(template, f"{argument}[{kind!r}]")
        super().__init__(**kwargs)
        self.delay_id = delay_email.task_id
        self.notify_ready = notify_ready if isinstance(notify_ready, bool) else frozenset(notify_ready)
        self.templates = NoticeTemplates(dict(subject or {}), dict(body or {}))
        self.as_teardown(setups=delay_email)
        # The default teardown rule would not run this task if the delay task was marked as failed.
        self.trigger_rule = TriggerRule.ALL_DONE
        delay_email.completion_ids.append(self.task_id)

    @property
    def delay(self) -> DelayEmailOperator:
        return cast("DelayEmailOperator", self.dag.get_task(self.delay_id))

    def prepare_template(self) -> None:
        """Check and complete the wiring. Airflow calls this once the DAG is complete."""
        self.delay.wiring.check_completion(self)
        self.delay.wiring.follow_reports(self)

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> None:
        self.execute(context)

    def execute(self, context: Context) -> None:
        run, delay, store = current_run(context), self.delay, DurableTaskStore(context)
        sent_log, delay_summary = SentLog(store), read_notice_summary(context, delay.task_id)
        known_late = set(delay_summary.late_reports).union(*(entry.reports for entry in sent_log.entries))
        never_cleared = not context["dag_run"].clear_number
        if not known_late and (run.is_backfill or (never_cleared and run.starts_in_the_past)):
            raise AirflowSkipException("A past run sends no mail.")
        polled = poll_sensors_on_worker(run, delay.watch.ours)
        delay_failed = "failed" in task_sdk.task_states(run, [delay.task_id])[delay.task_id]
        sensors = {
            report: group
            for report, group in delay.wiring.sensors_by_report().items()
            if report in known_late
            or (store.may_have_lost_keys and not known_late)
            or delay.watch.compute_lateness(group, polled, run, now()) != "on_time"
            or (delay_failed and any(polled[sensor].state == "skipped" for sensor in group))
        }
        if not sensors:
            raise AirflowSkipException(ON_TIME)
        outcomes, receipts, failures = self._compute_outcomes(run, sensors, polled)
        earlier_recipients = _update_earlier_recipients(store, receipts)
        mail_state(store, late_reports=sorted(known_late.union(sensors)))

        resolver = delay._build_resolver(context)
        outcomes_sent = last_notices(sent_log.entries)
        notified = last_notices([*delay_summary.told.values(), *sent_log.entries])
        people, readers = delay.resolve_readers(list(sensors), resolver, notified)

        def build_message(pending: PendingNotice) -> Message:
            key = pending.recipient
            # In a digest, a later notice about other reports needs its own id, or it looks like a duplicate.
            reports = pending.events if key in outcomes_sent else ()
            id = notice_id(run, self.task_id, key, pending.kind, reports)
            reply_to_id = notice_id(run, self.delay_id, key, "delayed") if key in delay_summary.told else None
            to = people.get(key) or Person(notified[key].to, notified[key].name)
            notice = delay.content(run).build_outcome_notice(pending, sensors)
            message = self.templates.build_message(context, to, notice, id, reply_to_id)
            return replace(message, reports=pending.kinds, topic=delay.topic(run), resolved=True)

        last_kinds = {key: notified[key].reports for key in notified}
        # Readers who already have the report must not be notified that it is not coming.
        for report, keys in earlier_recipients.items():
            for key in keys.intersection(key for key in readers if report in readers[key]):
                if last_kinds.get(key, {}).get(report, "delayed") == "delayed":
                    last_kinds[key] = last_kinds.get(key, {}) | {report: "not_coming"}
        messages = map(build_message, pending_notices(outcomes, readers, last_kinds))
        result = self._send(
            messages, sent_log, resolver, resolver.render(delay.mail_server), delay.from_email
        )
        self._publish_summary(run, delay.sensor_ids, list(sensors), sent_log, result)

        if retry_at := next_try(context, store, result, send_loop.OUTCOME_RETRY_WINDOW):
            from airflow.providers.standard.triggers.temporal import DateTimeTrigger

            self.defer(trigger=DateTimeTrigger(retry_at), method_name="execute")
        if undelivered := result.problems():
            raise AirflowFailException(
                "Some readers did not get the outcome notice. Fix the cause, then clear this task to notify "
                "only them.\n" + "\n".join(undelivered[:50])
            )
        if failures:
            self.on_failure_callback, self.email_on_failure = [], False  # The failed task has alerted.
            raise AirflowFailException(
                f"The readers have been notified. This task fails only because {', '.join(failures[:10])} "
                "did: clearing the failed tasks then includes it, so they are notified when the report is "
                "ready."
            )
        store.pin_backup()

    def _compute_outcomes(
        self, run: Run, sensors: dict[str, list[str]], polled: dict[str, SensorState]
    ) -> tuple[dict[str, ReportEvent], dict[str, list[MailReceipts]], list[str]]:
        """Return each report's outcome, each report's query mail receipts, and the failed task ids."""
        tasks_by_report = {report: self.delay.wiring.outcome_tasks(self, report) for report in sensors}
        task_ids = {
            task_id
            for tasks in tasks_by_report.values()
            for task_id in (*tasks.parts, *tasks.later, *tasks.mails)
        }
        states = task_sdk.states_by_map_index(run, task_ids.union(*sensors.values()))
        outcomes, receipts = {}, {}
        for report, tasks in tasks_by_report.items():
            parts, mails = (
                [
                    self._read_sending_task(run, task_id, *instance)
                    for task_id in ids
                    for instance in states[task_id].items()
                ]
                for ids in (tasks.parts, tasks.mails)
            )
            later = [state for task_id in tasks.later for state in states[task_id].values()]
            receipts[report] = [part.receipts for part in (*parts, *mails) if part.receipts]
            data = self._compute_readiness({sensor: polled[sensor] for sensor in sensors[report]})
            was_let_through = all(polled[sensor].state == "success" for sensor in sensors[report])
            if any(mail.timed_out for mail in receipts[report]):
                data, was_let_through = DataReadiness.TIMED_OUT, False
            event = compute_outcome(parts, data, later, mails, was_let_through)
            notify = self.notify_ready if isinstance(self.notify_ready, bool) else report in self.notify_ready
            outcomes[report] = event if notify else _suppress_ready(event)
        failures = sorted(
            task_id for task_id in states if FAILED_STATES.intersection(states[task_id].values())
        )
        return outcomes, receipts, failures

    def _read_sending_task(self, run: Run, task_id: str, map_index: int, state: str | None) -> SendingTask:
        receipts = (
            read_receipts(run, task_id, map_index) if is_query_mail(self.dag.get_task(task_id)) else None
        )
        if receipts and state not in ("success", "failed") and not receipts.empty:
            # The task has not run since it was cleared.
            receipts = MailReceipts(had=[*receipts.had, *receipts.got])
        return SendingTask(state, receipts)

    def _compute_readiness(self, polled: dict[str, SensorState]) -> DataReadiness:
        watch = self.delay.watch
        awaited = {
            sensor: state
            for sensor, state in polled.items()
            if not watch.was_skipped_unchecked(sensor, state)
        }
        missing = [state for sensor, state in awaited.items() if not watch.has_data(sensor, state)]
        if not awaited:  # All its sensors were skipped.
            return DataReadiness.BY_HAND
        never_waited = all(state.wait and not state.wait.late_since for state in awaited.values())
        return DataReadiness.STARTED_LATE if never_waited and not missing else readiness_from_sensors(missing)


def _update_earlier_recipients(
    store: DurableTaskStore, receipts: dict[str, list[MailReceipts]]
) -> dict[str, set[str]]:
    """Return, by report, who received it before its query mails were last cleared.

    Clearing a query mail may delete its receipts, so the recipients are also saved in this task's store.
    """
    have_file, earlier = dict(mail_state(store).have_file), {}
    for report, mails in receipts.items():
        current = {key for mail in mails for key in mail.got}
        earlier[report] = (set(have_file.get(report, ())) - current).union(*(mail.had for mail in mails))
        if everyone := current | earlier[report]:
            have_file[report] = sorted(everyone)
    mail_state(store, have_file=have_file)
    return earlier


def _suppress_ready(event: ReportEvent) -> ReportEvent:
    """Suppress the plain "ready" notice, for a report that arrives by mail anyway."""
    notifies_all = event.kind != "ready" or event.reason == "not_to_all"
    instead = {reader: _suppress_ready(override) for reader, override in event.overrides.items()}
    return replace(event, notifies_all=notifies_all, overrides=instead)
