"""Tell a report's readers, once, that it is late."""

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
from airflow_delayjobs.common.sdk.context import current_run, is_rerun, now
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
_TRIGGER_CRASHES = 3
_LOOK_AGAIN_SECONDS = 10


class DelayEmailOperator(task_sdk.SkipsDownstream, MailTask):
    """Runs beside a sensor, and mails each person once if it is late. Skipped when it is not.

    It succeeds whenever it has seen lateness, even if it could tell nobody. With a completion task it stays
    deferred until the wait is over: if the run is marked as failed, it is the one leaf that keeps it so.

    :param sensor: The sensor to watch, or a list. Any sensor will do; one that is not ours needs ``after``.
    :param to: Addresses, ``SqlRecipients``, ``Chat``, an Airflow notifier, a list of these, or a mapping from
        a report's task id to these.
    :param after: A grace period ("30 minutes") or a time on the run date ("11:00"). No notice is sooner.
    :param report: The report's name, or several. By default the DAG's display name.
    :param language: Of its notices and its completion task's: "en", "fr", "de" or "es".
    :param subject: A template that replaces the standard subject.
    :param body: A template that replaces the standard text.
    :param smtp_conn_id: The connection to the mail server.
    :param from_email: The sender. By default the connection's.
    """

    template_fields: Sequence[str] = ("smtp_conn_id", "recipient_conn_ids", "delayjobs_role")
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
            getattr(one, "operator", one)
            for one in (sensor if isinstance(sensor, list | tuple) else [sensor])
        ]
        if not sensors or not all(isinstance(one, BaseOperator) for one in sensors):
            raise ValueError(
                f"sensor={sensor!r} must be a sensor task that is not mapped, or a list of them."
            )
        ours = {one.task_id: isinstance(one, WaitingSensor) for one in sensors}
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
        if any(one.get_dag() is not self.get_dag() for one in sensors):
            raise ValueError("sensor belongs to another DAG. Use RunHistorySensor to wait for another DAG.")
        # The scheduler gives a trigger that it starts no queue, and a triggerer with --queues ignores it.
        self.start_from_trigger = not conf.getboolean("triggerer", "queues_enabled", fallback=False)
        self.inlets = with_store_inlet(self.inlets)
        self.report = names
        self.templates = NoticeTemplates({"delayed": subject}, {"delayed": body})
        self.mail_server = smtp_conn_id  # an ending may be owed to an address that has since left ``to``
        self.smtp_conn_id = (
            smtp_conn_id if mail_entries(self._everyone) else ""
        )  # ``check`` looks for this one
        self.from_email = from_email
        self.recipient_conn_ids = connection_ids(self._everyone)
        self._arm()

    @property
    def _everyone(self) -> list[ToItem]:
        return [entry for some in self.audience.values() for entry in some]

    @property
    def wiring(self) -> DagWiring:
        return DagWiring(self.dag, self.sensor_ids, list(self.audience))

    def prepare_template(self) -> None:
        """Airflow calls this once the whole DAG is known."""
        self.wiring.check_delay(self)
        self.watch = replace(
            self.watch,
            groups=_distinct(list(self.wiring.sensors_by_report().values())),
            upstream={one: sorted(self.dag.get_task(one).upstream_task_ids) for one in self.sensor_ids},
            completions=list(self.completion_ids),
        )
        self._arm()

    def _arm(self) -> None:
        from airflow.triggers.base import StartTriggerArgs

        arguments = {"watch": json.dumps(self.watch.to_stored())}
        self.start_trigger_args = StartTriggerArgs(_TRIGGER, next_method="execute", trigger_kwargs=arguments)

    def execute(self, context: Context) -> None:
        if task_sdk.under_dag_test():  # it runs one task at a time, so make way for the sensor
            self._settle(context, SeenLate([]), can_watch=False)
        else:
            self._work(context, SeenLate([]))

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> None:
        event = (next_kwargs or {}).get("event")
        if event is None:
            self.log.error("The trigger crashed: %s", next_kwargs)
        self._work(context, event and SeenLate.from_stored(event))

    def _work(self, context: Context, event: SeenLate | None) -> None:
        try:
            self._settle(context, event, can_watch=True)
        except AirflowSkipException:
            raise
        except Exception:
            if self.own_retries.has_retries_left(context):
                raise
            self.log.exception(
                "Giving up on the notice. Succeeding, so that the run's state is the report's."
            )

    def _settle(self, context: Context, event: SeenLate | None, can_watch: bool) -> None:
        run, store = current_run(context), DurableTaskStore(context)
        state = mail_state(store)
        if not can_watch:  # a test run's start is its logical date, however long ago
            run = replace(run, started=now())
        never_cleared = context["ti"].try_number == 1 or not context["dag_run"].clear_number
        if state.past or run.is_backfill or (never_cleared and run.starts_in_the_past):
            mail_state(store, past=True)
            self._skip(run, "A past run sends no mail.")
        sensors = self.wiring.sensors_by_report()
        seen = self._look(run, event or SeenLate([]))
        verdicts = {report: self.watch.verdict(group, seen, run, now()) for report, group in sensors.items()}
        late = {report for report, verdict in verdicts.items() if verdict in ("late", "was_late")}
        if is_rerun(context):
            task_sdk.skip_downstream(run, self.task_id, [])
        # An ending may have gone without this task, as when the run was marked as failed.
        ended = [read_notice_summary(context, done) for done in self.completion_ids]
        late.update(report for notices in ended for report in notices.late_reports)
        if store.may_have_lost_keys and not state.late_reports:
            late.update(sensors)  # a needless ending is better than none
        if late_reports := sorted(late.union(state.late_reports)):
            mail_state(store, late_reports=late_reports)
        held = {report: sensors[report] for report, verdict in verdicts.items() if verdict == "late"}
        result = SendResult()
        if late_reports:
            sent = SentLog(store)
            # One "delayed" a person and run. An ending is not repeated, so one after it might get none.
            done_with = {one.key for one in sent.entries}.union(*(notices.told for notices in ended))
            result = self._notify(context, run, held, seen, sent, done_with)
            self._publish(run, self.sensor_ids, late_reports, sent, result)
        retry_at = next_try(context, store, result)
        pending = [sensors[report] for report, verdict in verdicts.items() if verdict == "pending"]
        followed = _distinct(list(held.values())) if retry_at or (can_watch and self.completion_ids) else []
        if not (pending or retry_at or followed):
            if not late_reports:
                self._skip(run, ON_TIME)
            store.pin_backup()
            return
        if not can_watch:
            raise AirflowRescheduleException(retry_at or now() + timedelta(seconds=1))
        if event is None and mail_state(store, crashes=state.crashes + 1).crashes > _TRIGGER_CRASHES:
            self.log.error("The trigger keeps crashing. Leaving it to the completion task.")
            return
        from airflow_delayjobs.triggers.delay_watch import DelayWatchTrigger

        noted = self._late(run, seen)
        again = WatchResume(run, noted.seen_late, retry_at, followed, noted.not_started, bool(late_reports))
        watch = json.dumps(replace(self.watch, groups=_distinct(pending)).to_stored())
        self.defer(trigger=DelayWatchTrigger(watch, again.to_stored()), method_name="execute")

    def _skip(self, run: Run, why: str) -> NoReturn:
        task_sdk.skip_downstream(run, self.task_id, self.completion_ids)
        raise AirflowSkipException(why)

    def _look(self, run: Run, earlier: SeenLate) -> dict[str, SensorState]:
        return {
            sensor: replace(
                status, seen_late=sensor in earlier.seen_late, seen_unstarted=sensor in earlier.not_started
            )
            for sensor, status in poll_sensors_on_worker(run, self.watch.ours).items()
        }

    def _late(self, run: Run, seen: dict[str, SensorState]) -> SeenLate:
        late = [sensor for sensor in seen if self.watch.is_late(sensor, seen[sensor], run, now())]
        return SeenLate(late, [sensor for sensor in late if seen[sensor].unstarted])

    def _notify(
        self,
        context: Context,
        run: Run,
        held: dict[str, list[str]],
        seen: dict[str, SensorState],
        sent: SentLog,
        done_with: Collection[str],
    ) -> SendResult:
        directory = self._directory(context)
        people, readers = self.readers(list(held), directory, done_with)

        def letters(seen: dict[str, SensorState]) -> Iterator[Message]:
            """Decided one by one, so that a slow mail server does not make the later ones untrue."""
            looked = clock.monotonic()
            for key in (key for key in readers if key not in done_with):
                if clock.monotonic() - looked > _LOOK_AGAIN_SECONDS:
                    seen, looked = self._look(run, self._late(run, seen)), clock.monotonic()
                causes = {
                    report: self._late(run, {sensor: seen[sensor] for sensor in held[report]})
                    for report in readers[key]
                    if self.watch.verdict(held[report], seen, run, now()) == "late"
                }
                awaited = {report: {*one.seen_late} - {*one.not_started} for report, one in causes.items()}
                reasons = {
                    report: Reason.NONE if awaited[report] else Reason.NOT_STARTED for report in causes
                }
                facts = {
                    report: ReportEvent(NoticeKind.DELAYED, reason) for report, reason in reasons.items()
                }
                waits = {sensor: status.wait for sensor, status in seen.items() if status.wait}
                for news in pending_notices(facts, {key: readers[key]}, {}):
                    notice = self.content(run).delayed(news, awaited, waits, bool(self.completion_ids))
                    id = notice_id(run, self.task_id, key, "delayed")
                    letter = self.templates.build_message(context, people[key], notice, id)
                    yield replace(letter, reports=news.kinds, topic=self.topic(run))

        return self._send(letters(seen), sent, directory, self.smtp_conn_id, self.from_email)

    def readers(
        self, reports: Sequence[str], directory: RecipientResolver, told: Collection[str]
    ) -> tuple[dict[str, Person], dict[str, list[str]]]:
        """The readers of these reports, and which are theirs. With them, the channels that were ``told``."""
        channels = channels_by_key(self._everyone, told)
        people: dict[str, Person] = {**channels}
        readers: dict[str, list[str]] = {}
        for report in reports:
            for found in directory.people(self.audience[report]):
                person = channels.get(found.key, found)
                people.setdefault(person.key, person)
                readers.setdefault(person.key, []).append(report)
        return people, readers

    def topic(self, run: Run) -> str:
        """The same for an escalation's pair of tasks, and different for another wait in the same run."""
        return digest(deployment_id(), run.dag_id, run.run_id, sorted(self.sensor_ids))

    def content(self, run: Run) -> NoticeContent:
        return NoticeContent(self.dag, run, self.report, self.language)


def _distinct(groups: list[list[str]]) -> list[list[str]]:
    return [list(group) for group in sorted({tuple(group) for group in groups})]
