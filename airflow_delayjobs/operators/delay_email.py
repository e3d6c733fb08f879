"""Tell a report's readers, once, that it is late."""

from __future__ import annotations

import json
import time as clock
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import time, timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowRescheduleException, AirflowSkipException

from airflow_delayjobs.common import task_sdk
from airflow_delayjobs.common.durations import duration_text
from airflow_delayjobs.common.run_context import current_run, now
from airflow_delayjobs.common.stored import stamp, unstamp
from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.notices import wiring
from airflow_delayjobs.notices.lateness import Sighting, Watch, parse_after
from airflow_delayjobs.notices.records import NOTICES_KEY, THE_REPORT, Notices
from airflow_delayjobs.notices.wording import Item, Notice
from airflow_delayjobs.operators.mail_task import Letter, MailTask, Round, check_template
from airflow_delayjobs.sending.people import Person, parse_people
from airflow_delayjobs.sending.recipients import Directory, Entry, To, connections_of, parse_to
from airflow_delayjobs.sending.sent import Ledger
from airflow_delayjobs.sensors.waiting import WaitingSensor

if TYPE_CHECKING:
    from airflow.sdk import Context

    from airflow_delayjobs.common.runs import Run

_TRIGGER = "airflow_delayjobs.triggers.delay_watch.DelayWatchTrigger"
_TRIGGER_CRASHES = 3
_LOOK_AGAIN_SECONDS = 10


class DelayEmailOperator(MailTask):
    """Runs beside a sensor, and mails each person once if it is late. Skipped when it is not.

    It succeeds whenever it has seen lateness, even if it could tell nobody, so that the ending still goes.

    :param sensor: The sensor to watch, or a list. Any sensor will do; one that is not ours needs ``after``.
    :param to: Addresses, ``SqlRecipients``, a list of these, or a mapping from a report's task id to these.
    :param after: A grace period, or a time on the run date ("11:00"), before which nobody is told.
    :param report: The report's name, or several. By default the DAG's display name.
    :param subject: A template that replaces the standard subject.
    :param body: A template that replaces the standard text.
    :param smtp_conn_id: The connection to the mail server.
    :param from_email: The sender. By default the connection's.
    """

    template_fields: Sequence[str] = ("smtp_conn_id", "recipient_conn_ids")
    start_from_trigger = True

    def __init__(
        self,
        *,
        sensor: Any,
        to: To | Mapping[str, To],
        after: timedelta | str | time | None = None,
        report: str | Sequence[str] | None = None,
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
        self.audience: dict[str, list[Entry]] = (
            {key: parse_to(people, f"to[{key!r}]") for key, people in to.items()}
            if isinstance(to, Mapping)
            else {THE_REPORT: parse_to(to)}
        )
        self.sensor_ids = list(ours)
        self.completion_ids: list[str] = []
        self.watch = Watch(ours, [sorted(ours)], parse_after(after))
        super().__init__(**kwargs)
        if any(one.get_dag() is not self.get_dag() for one in sensors):
            raise ValueError("sensor belongs to another DAG. Use RunHistorySensor to wait for another DAG.")
        self.report = names
        self.subject = subject
        self.body = body
        self.smtp_conn_id = smtp_conn_id
        self.from_email = from_email
        self.recipient_conn_ids = connections_of([entry for some in self.audience.values() for entry in some])
        self._arm()

    def prepare_template(self) -> None:
        """Airflow calls this once the whole DAG is known."""
        wiring.check_delay(self)
        self.watch = replace(self.watch, groups=_distinct(list(wiring.sensors_by_report(self).values())))
        self._arm()

    def _arm(self) -> None:
        from airflow.triggers.base import StartTriggerArgs

        arguments = {"watch": json.dumps(self.watch.to_stored())}
        self.start_trigger_args = StartTriggerArgs(_TRIGGER, next_method="execute", trigger_kwargs=arguments)

    def execute(self, context: Context) -> None:
        """Only ``dag.test()`` starts here. It runs one task at a time, so make way for the sensor."""
        self._settle(context, [], can_watch=False)

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> None:
        event = (next_kwargs or {}).get("event")
        try:
            if event is None:
                self.log.error("The trigger crashed: %s", next_kwargs)
            self._settle(context, event and unstamp(event, "delay event")["seen_late"], can_watch=True)
        except AirflowSkipException:
            raise
        except Exception:
            if context["ti"].try_number <= context["ti"].max_tries:
                raise
            self.log.exception("Giving up on the notice. Succeeding, so that the ending still goes.")

    def _settle(self, context: Context, seen_late: list[str] | None, can_watch: bool) -> None:
        run, state = current_run(context), self._state(context)
        if not can_watch:  # a test run's start is its logical date, however long ago
            run = replace(run, started=now())
        never_cleared = context["ti"].try_number == 1 or not context["dag_run"].clear_number
        if state.get("past") or run.backfill or (never_cleared and run.starts_in_the_past):
            self._save(context, state, past=True)
            raise AirflowSkipException("A past run sends no mail.")
        sensors = wiring.sensors_by_report(self)
        seen = self._look(run, seen_late or [])
        verdicts = {report: self.watch.verdict(group, seen, run, now()) for report, group in sensors.items()}
        late = {report for report, verdict in verdicts.items() if verdict in ("late", "was_late")}
        if late_reports := sorted(late.union(state.get("late_reports", ()))):
            self._save(context, state, late_reports=late_reports)
        held = {report: sensors[report] for report, verdict in verdicts.items() if verdict == "late"}
        result = self._notify(context, run, held, seen, late_reports) if late_reports else Round()
        retry_at = self._retry_at(context, state, result)
        pending = [sensors[report] for report, verdict in verdicts.items() if verdict == "pending"]
        if not (pending or retry_at):
            if not late_reports:
                raise AirflowSkipException("The data was there in time: nobody needs to be told.")
            return
        if not can_watch:
            raise AirflowRescheduleException(retry_at or now() + timedelta(seconds=1))
        if seen_late is None:
            self._save(context, state, crashes=state.get("crashes", 0) + 1)
            if state["crashes"] > _TRIGGER_CRASHES:
                self.log.error("The trigger keeps crashing. Leaving it to the completion task.")
                return
        from airflow_delayjobs.triggers.delay_watch import DelayWatchTrigger

        again = {
            "run": run.to_stored(),
            "seen_late": [sensor for sensor in seen if self.watch.is_late(sensor, seen[sensor], run, now())],
            "retry_at": retry_at and retry_at.isoformat(),
            "retry_groups": _distinct(list(held.values())) if retry_at else [],
        }
        watch = json.dumps(replace(self.watch, groups=_distinct(pending)).to_stored())
        self.defer(trigger=DelayWatchTrigger(watch, stamp(again)), method_name="execute")

    def _look(self, run: Run, seen_late: Sequence[str]) -> dict[str, Sighting]:
        seen = task_sdk.sight(run, self.watch.ours)
        return {sensor: replace(sighting, seen_late=sensor in seen_late) for sensor, sighting in seen.items()}

    def _notify(
        self,
        context: Context,
        run: Run,
        held: dict[str, list[str]],
        seen: dict[str, Sighting],
        late: list[str],
    ) -> Round:
        ledger, directory = Ledger(context), self._directory(context)
        done_with = {entry["to"].lower() for entry in ledger.entries}
        if held and context["ti"].try_number > 1:
            # An ending is not repeated, so "delayed" after one could stay unanswered.
            for completion in self.completion_ids:
                done_with.update(Notices.from_stored(task_sdk.published(run, completion, NOTICES_KEY)).told)
        readers = [
            reader for key, reader in self.readers(list(held), directory).items() if key not in done_with
        ]
        letters = self._letters(run, readers, held, seen)
        result = self._deliver(context, letters, ledger, directory, self.smtp_conn_id, self.from_email)
        told = {
            entry["to"].lower(): {"address": entry["to"], "name": entry["name"], "reports": entry["reports"]}
            for entry in ledger.entries
        }
        notices = Notices(self.sensor_ids, late, told, len(result.failed + result.to_retry))
        task_sdk.publish(run, self.task_id, NOTICES_KEY, notices.to_stored())
        return result

    def _letters(
        self,
        run: Run,
        readers: list[tuple[Person, list[str]]],
        held: dict[str, list[str]],
        seen: dict[str, Sighting],
    ) -> Iterator[Letter]:
        """One by one, so that a slow mail server does not make the later ones untrue."""
        looked = clock.monotonic()
        for person, reports in readers:
            if clock.monotonic() - looked > _LOOK_AGAIN_SECONDS:
                late = [sensor for sensor in seen if self.watch.is_late(sensor, seen[sensor], run, now())]
                seen, looked = self._look(run, late), clock.monotonic()
            reports = [
                report for report in reports if self.watch.verdict(held[report], seen, run, now()) == "late"
            ]
            awaited = sorted({sensor for report in reports for sensor in held[report]})
            if awaited := [
                sensor for sensor in awaited if self.watch.is_late(sensor, seen[sensor], run, now())
            ]:
                notice = self._notice(run, reports, {sensor: seen[sensor] for sensor in awaited})
                id = self._message_id(run, self.task_id, person, "delayed")
                yield Letter(person, notice, id, {"reports": reports}, self.subject, self.body)

    def _notice(self, run: Run, reports: list[str], awaited: dict[str, Sighting]) -> Notice:
        waits = [sighting.wait for sighting in awaited.values() if sighting.wait]
        intervals = [getattr(self.dag.get_task(sensor), "poke_interval", 0) for sensor in awaited]
        # The first sensor to give up for good ends the wait; otherwise the last to go ahead does.
        strict = [wait.gives_up_at for wait in waits if wait.on_timeout != "succeed"]
        ends = min(strict) if strict else max((wait.gives_up_at for wait in waits), default=None)
        return Notice(
            kind="delayed",
            items=[Item(name, "delayed") for report in reports for name in self.names_of(report)],
            sources=self.sources_of(list(awaited)),
            run_date=run.date,
            due=run.clock_text(run.due),
            now=run.time_text(now()),
            interval=duration_text(max(intervals)).removeprefix("1 ") if max(intervals) else "",
            until=run.time_text(ends) if ends else "",
            goes_anyway=len(waits) == len(awaited) and not strict,
            ending_follows=bool(self.completion_ids),
        )

    def readers(self, reports: Sequence[str], directory: Directory) -> dict[str, tuple[Person, list[str]]]:
        """By address, each reader of these reports, and which of them are theirs."""
        readers: dict[str, tuple[Person, list[str]]] = {}
        for report in reports:
            for person in directory.people(self.audience[report]):
                readers.setdefault(person.key, (person, []))[1].append(report)
        return readers

    def names_of(self, report: str) -> list[str]:
        if report == THE_REPORT:
            return [one_line(name) for name in self.report or [self.dag.dag_display_name]]
        return [one_line(getattr(self.dag.get_task(report), "task_display_name", None) or report)]

    def sources_of(self, sensors: Sequence[str]) -> list[str]:
        """The names that these sensors were given. A task id would mean nothing to a reader."""
        tasks = [self.dag.get_task(sensor) for sensor in sensors]
        return sorted(
            {one_line(task.source) for task in tasks if isinstance(task, WaitingSensor) and task.source}
        )


def _distinct(groups: list[list[str]]) -> list[list[str]]:
    return [list(group) for group in sorted({tuple(group) for group in groups})]
