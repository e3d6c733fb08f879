"""Tell the readers of a late report, once, how it ended."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from airflow_delayjobs.common import task_sdk
from airflow_delayjobs.common.run_context import current_run, now
from airflow_delayjobs.notices import wiring
from airflow_delayjobs.notices.lateness import FAILED, Sighting, outcome
from airflow_delayjobs.notices.records import ENDINGS, NOTICES_KEY, Notices, kind_of, news
from airflow_delayjobs.notices.wording import Item, Notice, reason_for
from airflow_delayjobs.operators.delay_email import DelayEmailOperator
from airflow_delayjobs.operators.mail_task import Letter, MailTask, check_template
from airflow_delayjobs.sending.people import Person
from airflow_delayjobs.sending.sent import Ledger

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.common.runs import Run


class CompletionEmailOperator(MailTask):
    """Goes after the report, and mails its ending: "ready", "incomplete" or "not coming".

    It is the delay task's teardown: it runs whatever became of the report, is skipped when the data was on
    time, and never changes the run's state. It fails for mail that could not be delivered. It also fails,
    with no alert, after a report that failed, so that clearing the failed tasks includes it.

    :param delay_email: The delay task. Its recipients, mail server and sender are used.
    :param notify_ready: False for reports that arrive by mail anyway. For a digest it may instead list the
        task ids of the reports that are worth a "ready".
    :param subject: Templates by kind ("ready", "incomplete", "not_coming") that replace the standard ones.
    :param body: The same, for the text.
    """

    about_source = False
    """Set for a source's owner, whose ending is that of the wait and not of the reports."""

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
                isinstance(templates, Mapping) and set(templates) <= set(ENDINGS)
            ):
                raise ValueError(
                    f"{argument}={templates!r} must map 'ready', 'incomplete' or 'not_coming' to a template."
                )
            for kind, template in (templates or {}).items():
                check_template(template, f"{argument}[{kind!r}]")
        super().__init__(**kwargs)
        self.delay_id = delay_email.task_id
        self.notify_ready = notify_ready if isinstance(notify_ready, bool) else frozenset(notify_ready)
        self.subject = dict(subject or {})
        self.body = dict(body or {})
        self.as_teardown(setups=delay_email)
        delay_email.completion_ids.append(self.task_id)

    @property
    def delay(self) -> DelayEmailOperator:
        return cast("DelayEmailOperator", self.dag.get_task(self.delay_id))

    def prepare_template(self) -> None:
        """Airflow calls this once the whole DAG is known."""
        wiring.check_completion(self)
        wiring.follow_reports(self)

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> None:
        self.execute(context)

    def execute(self, context: Context) -> None:
        run, delay, ledger = current_run(context), self.delay, Ledger(context)
        delayed = Notices.from_stored(task_sdk.published(run, delay.task_id, NOTICES_KEY))
        seen = task_sdk.sight(run, delay.watch.ours)
        known = {*delayed.late_reports, *(report for entry in ledger.entries for report in entry["reports"])}
        sensors = {
            report: group
            for report, group in wiring.sensors_by_report(delay).items()
            if report in known or delay.watch.verdict(group, seen, run, now()) != "on_time"
        }
        if not sensors:
            raise AirflowSkipException("The data was there in time: nobody needs to be told.")
        endings, failures = self._endings(run, sensors, seen)

        directory = delay._directory(context)
        readers = delay.readers(list(sensors), directory)
        for key, told in delayed.told.items():  # whoever was told "delayed", whatever the lookup says now
            reports = readers.setdefault(key, (Person(told["address"], told["name"]), []))[1]
            reports += [report for report in told["reports"] if report in sensors and report not in reports]
        letters = self._letters(run, readers, endings, sensors, ledger, delayed)
        smtp_conn_id = directory.render(delay.smtp_conn_id)
        result = self._deliver(context, letters, ledger, directory, smtp_conn_id, delay.from_email)
        told = {entry["to"].lower(): {"reports": entry["reports"]} for entry in ledger.entries}
        notices = Notices(delay.sensor_ids, list(sensors), told, len(result.failed + result.to_retry))
        task_sdk.publish(run, self.task_id, NOTICES_KEY, notices.to_stored())

        if result.to_retry and (retry_at := self._retry_at(context, self._state(context), result)):
            from airflow.providers.standard.triggers.temporal import DateTimeTrigger

            self.defer(trigger=DateTimeTrigger(retry_at), method_name="execute")
        if undelivered := result.failed + result.to_retry:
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

    def _endings(
        self, run: Run, sensors: dict[str, list[str]], seen: dict[str, Sighting]
    ) -> tuple[dict[str, tuple[str, str]], list[str]]:
        """Each report's kind of ending and its reason, and the tasks that failed."""
        deciding = {report: wiring.deciding_tasks(self, report) for report in sensors}
        task_ids = {task_id for sides in deciding.values() for side in sides for task_id in side}
        states = task_sdk.task_states(run, task_ids.union(*sensors.values()))
        endings = {}
        for report, sides in deciding.items():
            missing = [
                seen[sensor]
                for sensor in sensors[report]
                if not self.delay.watch.has_data(sensor, seen[sensor])
            ]
            gave_up = any(one.wait and one.wait.phase == "gave_up" and one.wait.answered for one in missing)
            delivering, others = ([state for task_id in side for state in states[task_id]] for side in sides)
            kind = outcome(delivering, others, has_data=not missing)
            endings[report] = kind, reason_for(kind, not missing, gave_up)
        return endings, sorted(task_id for task_id in states if FAILED.intersection(states[task_id]))

    def _letters(
        self,
        run: Run,
        readers: dict[str, tuple[Person, list[str]]],
        endings: dict[str, tuple[str, str]],
        sensors: dict[str, list[str]],
        ledger: Ledger,
        delayed: Notices,
    ) -> Iterator[Letter]:
        heard: dict[str, dict[str, str]] = {}
        for entry in ledger.entries:
            heard.setdefault(entry["to"].lower(), {}).update(entry["reports"])
        for key, (person, reports) in readers.items():
            outcomes = news({report: endings[report][0] for report in reports}, heard.get(key, {}))
            if not any(kind != "ready" or self._announces(report) for report, kind in outcomes.items()):
                continue
            kind = kind_of(outcomes)
            notice = Notice(
                kind=kind,
                items=[
                    Item(name, *endings[report])
                    for report in outcomes
                    for name in self.delay.names_of(report)
                ],
                sources=self.delay.sources_of(
                    sorted({sensor for report in outcomes for sensor in sensors[report]})
                ),
                run_date=run.date,
                due=run.clock_text(run.due),
                now=run.time_text(now()),
            )
            yield Letter(
                person,
                notice,
                # A digest's later news about other reports is a mail of its own, not a repeat.
                id=self._message_id(run, self.task_id, person, kind, list(outcomes) if key in heard else ()),
                record={"reports": outcomes},
                subject=self.subject.get(kind),
                body=self.body.get(kind),
                reply_to_id=self._message_id(run, self.delay_id, person, "delayed")
                if key in delayed.told
                else None,
            )

    def _announces(self, report: str) -> bool:
        return self.notify_ready if isinstance(self.notify_ready, bool) else report in self.notify_ready
