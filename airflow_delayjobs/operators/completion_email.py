"""Tell the readers of a late report, once, how it ended."""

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
    """Goes after the report, and mails its ending: "ready", "incomplete" or "not coming".

    It is the delay task's teardown: it runs whatever became of the report, is skipped when the data was on
    time, and never changes the run's state. It fails for mail that could not be delivered. It also fails,
    with no alert, after a report that failed, so that clearing the failed tasks includes it.

    :param delay_email: The delay task. Its recipients, language, mail server and sender are used.
    :param notify_ready: False for reports that arrive by mail anyway. For a digest it may instead list the
        task ids of the reports that are worth a "ready".
    :param subject: Templates by kind ("ready", "incomplete", "not_coming") that replace the standard ones.
    :param body: The same, for the text.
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
                "repeat its endings. Wire all the reports into one."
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
        # A teardown's own rule would not run it after a delay task that was marked as failed with its run.
        self.trigger_rule = TriggerRule.ALL_DONE
        delay_email.completion_ids.append(self.task_id)

    @property
    def delay(self) -> DelayEmailOperator:
        return cast("DelayEmailOperator", self.dag.get_task(self.delay_id))

    def prepare_template(self) -> None:
        """Airflow calls this once the whole DAG is known."""
        self.delay.wiring.check_completion(self)
        self.delay.wiring.follow_reports(self)

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> None:
        self.execute(context)

    def execute(self, context: Context) -> None:
        run, delay, store = current_run(context), self.delay, DurableTaskStore(context)
        sent, delayed = SentLog(store), read_notice_summary(context, delay.task_id)
        known = {*delayed.late_reports, *(report for one in sent.entries for report in one.reports)}
        never_cleared = not context["dag_run"].clear_number
        if not known and (run.is_backfill or (never_cleared and run.starts_in_the_past)):
            raise AirflowSkipException("A past run sends no mail.")
        seen = poll_sensors_on_worker(run, delay.watch.ours)
        called_off = "failed" in task_sdk.task_states(run, [delay.task_id])[delay.task_id]
        sensors = {
            report: group
            for report, group in delay.wiring.sensors_by_report().items()
            if report in known
            or (store.may_have_lost_keys and not known)
            or delay.watch.verdict(group, seen, run, now()) != "on_time"
            or (called_off and any(seen[sensor].state == "skipped" for sensor in group))
        }
        if not sensors:
            raise AirflowSkipException(ON_TIME)
        endings, receipts, failures = self._endings(run, sensors, seen)
        had_it = _had_it_before_a_clear(store, receipts)
        mail_state(store, late_reports=sorted(known.union(sensors)))

        directory = delay._directory(context)
        ended, told = last_notices(sent.entries), last_notices([*delayed.told.values(), *sent.entries])
        people, readers = delay.readers(list(sensors), directory, told)

        def letter(news: PendingNotice) -> Message:
            key = news.recipient
            # A digest's later news about other reports is a mail of its own, not a repeat.
            id = notice_id(run, self.task_id, key, news.kind, news.events if key in ended else ())
            thread = notice_id(run, self.delay_id, key, "delayed") if key in delayed.told else None
            to = people.get(key) or Person(told[key].to, told[key].name)
            notice = delay.content(run).ending(news, sensors)
            written = self.templates.build_message(context, to, notice, id, thread)
            return replace(written, reports=news.kinds, topic=delay.topic(run), resolved=True)

        heard = {key: told[key].reports for key in told}
        for report, had in had_it.items():  # they have it, so "not coming" is no news to them
            for key in had.intersection(key for key in readers if report in readers[key]):
                if heard.get(key, {}).get(report, "delayed") == "delayed":
                    heard[key] = heard.get(key, {}) | {report: "not_coming"}
        letters = map(letter, pending_notices(endings, readers, heard))
        result = self._send(letters, sent, directory, directory.render(delay.mail_server), delay.from_email)
        self._publish(run, delay.sensor_ids, list(sensors), sent, result)

        if retry_at := next_try(context, store, result, send_loop.OUTCOME_RETRY_WINDOW):
            from airflow.providers.standard.triggers.temporal import DateTimeTrigger

            self.defer(trigger=DateTimeTrigger(retry_at), method_name="execute")
        if undelivered := result.problems():
            raise AirflowFailException(
                "Some readers did not get the ending. Mend the cause, then clear this task to write to them "
                "alone.\n" + "\n".join(undelivered[:50])
            )
        if failures:
            self.on_failure_callback, self.email_on_failure = [], False  # the task that failed has alerted
            raise AirflowFailException(
                f"The readers have been told. This task fails only because {', '.join(failures[:10])} did: "
                "clearing the failed tasks then includes it, and the readers hear when the report is ready."
            )
        store.pin_backup()

    def _endings(
        self, run: Run, sensors: dict[str, list[str]], seen: dict[str, SensorState]
    ) -> tuple[dict[str, ReportEvent], dict[str, list[MailReceipts]], list[str]]:
        """Each report's ending, the receipts of its query mails, and the tasks that failed."""
        steps = {report: self.delay.wiring.outcome_tasks(self, report) for report in sensors}
        task_ids = {task_id for one in steps.values() for task_id in (*one.parts, *one.later, *one.mails)}
        states = task_sdk.states_by_map_index(run, task_ids.union(*sensors.values()))
        endings, receipts = {}, {}
        for report, one in steps.items():
            parts, mails = (
                [self._part(run, task_id, *copy) for task_id in side for copy in states[task_id].items()]
                for side in (one.parts, one.mails)
            )
            later = [state for task_id in one.later for state in states[task_id].values()]
            data = self._data({sensor: seen[sensor] for sensor in sensors[report]})
            fact = compute_outcome(parts, data, later, mails)
            endings[report] = fact if self._announces(report) else _unannounced(fact)
            receipts[report] = [part.receipts for part in (*parts, *mails) if part.receipts]
        failures = sorted(
            task_id for task_id in states if FAILED_STATES.intersection(states[task_id].values())
        )
        return endings, receipts, failures

    def _part(self, run: Run, task_id: str, map_index: int, state: str | None) -> SendingTask:
        receipts = (
            read_receipts(run, task_id, map_index) if is_query_mail(self.dag.get_task(task_id)) else None
        )
        if receipts and state not in ("success", "failed") and not receipts.empty:
            receipts = MailReceipts(had=[*receipts.had, *receipts.got])  # it has not run since it was cleared
        return SendingTask(state, receipts)

    def _data(self, seen: dict[str, SensorState]) -> DataReadiness:
        watch = self.delay.watch
        awaited = {sensor: status for sensor, status in seen.items() if not watch.left_out(sensor, status)}
        missing = [status for sensor, status in awaited.items() if not watch.has_data(sensor, status)]
        if not awaited:  # All its sensors were skipped.
            return DataReadiness.BY_HAND
        at_once = all(status.wait and not status.wait.late_since for status in awaited.values())
        return DataReadiness.STARTED_LATE if at_once and not missing else readiness_from_sensors(missing)

    def _announces(self, report: str) -> bool:
        return self.notify_ready if isinstance(self.notify_ready, bool) else report in self.notify_ready


def _had_it_before_a_clear(
    store: DurableTaskStore, receipts: dict[str, list[MailReceipts]]
) -> dict[str, set[str]]:
    """By report. A clear may take a query mail's own record, so who has the file is noted here too."""
    have_file, had_it = dict(mail_state(store).have_file), {}
    for report, mails in receipts.items():
        got = {key for mail in mails for key in mail.got}
        had_it[report] = (set(have_file.get(report, ())) - got).union(*(mail.had for mail in mails))
        if everyone := got | had_it[report]:
            have_file[report] = sorted(everyone)
    mail_state(store, have_file=have_file)
    return had_it


def _unannounced(fact: ReportEvent) -> ReportEvent:
    """For a report that arrives by mail anyway, so that a plain "ready" tells its readers nothing."""
    worth_it = fact.kind != "ready" or fact.reason == "not_to_all"
    instead = {reader: _unannounced(theirs) for reader, theirs in fact.instead.items()}
    return replace(fact, notifies_all=worth_it, instead=instead)
