"""A report that our own operator mails: the real sender and receipts, on a worker that can be killed.

Each try runs in a greenlet, so the rest of the world goes on while it makes its files or waits for a server.
"""

import json
import logging
from contextlib import contextmanager
from datetime import datetime
from types import SimpleNamespace
from unittest import mock

from airflow.sdk.exceptions import AirflowFailException, AirflowRescheduleException, TaskDeferred
from greenlet import greenlet

from airflow_delayjobs.catalog import task_callbacks
from airflow_delayjobs.common.sdk import context as sdk_context
from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.common.sdk.reissue import NOTE_KEY
from airflow_delayjobs.common.sdk.retries import OwnRetries
from airflow_delayjobs.messaging.attachments.parts import Attachment, Body
from airflow_delayjobs.messaging.notices.records import MailReceipts
from airflow_delayjobs.messaging.transport.addresses import is_mail
from airflow_delayjobs.messaging.transport.send_loop import send_through
from airflow_delayjobs.messaging.transport.smtp import SendError
from airflow_delayjobs.operators import report_sender
from airflow_delayjobs.operators.report_mail import ReportMailOperator
from dev.simulation.admin import NOTE
from dev.simulation.worker import Crash

SECONDS_PER_MAIL = 2
RETRY_SECONDS = 20
"""How long Airflow takes to retry a task whose worker was killed."""


class _Operator(ReportMailOperator):
    """Mails a file that names its try and its burst values, so that no two have the same checksum."""

    log = logging.getLogger(__name__)  # Unlike the usual logger, it obeys ``logging.disable``.

    def __init__(self, *, row, mailer, **arguments):
        addresses = [person.address for person in row.readers if is_mail(person.address)]
        by_value = {value: [one.address for one in people] for value, people in row.readers_by_value.items()}
        super().__init__(
            task_id=row.own_task_id,
            to=by_value if row.burst else addresses,
            subject=row.report.name,
            body=None,
            burst=row.burst or None,
            save_to=None,
            if_empty="skip",
            max_attachment_mb=1,
            smtp_conn_id="smtp",
            from_email=None,
            **arguments,
        )
        self._mailer = mailer

    def render_template(self, content, context):
        return content

    def produce(self, parts, readers, wanted, context):
        self._mailer.make_report()
        for number, values in enumerate(wanted):
            path = parts.folder / f"{number}.json"
            path.write_text(json.dumps({"made": str(self._mailer.sending.began), "values": values}))
            parts.add(values, [Attachment.from_path("report.json", path)], Body(""), is_empty=False)


class Mailer:
    """One try of a report's task, from the guard's permission to the task's next state.

    Before each step, it calls every function in ``world.before_step`` with itself and the step's name:
    "make", "mail", "write" (to the book, the task's store or an XCom) or "end".

    :ivar mails: Those that the server has accepted from this try. One is ``in_flight`` until the next write.
    :ivar steps: How many steps it has taken.
    """

    def __init__(self, world, row, sending, task, worker):
        self._world, self._row, self._task, self.sending = world, row, task, sending
        self._turn, self._greenlet = task.turn, greenlet(self._run)
        self._is_dead = self._is_final = False
        self.mails, self.steps = [], 0
        worker.write = self._write

    def resume(self):
        """Run until the try sleeps or ends."""
        with self._in_place_of_airflow():
            self._greenlet.switch()

    def kill(self, is_final=False):
        """:param is_final: Airflow does not retry the task, as when someone marks it as failed."""
        self._is_dead, self._is_final = True, is_final
        self.sending.was_killed = True
        self._world.note(f"the worker of {self.sending.code} is killed{' for good' if is_final else ''}")
        raise Crash

    def make_report(self):
        self._step("make")
        self._sleep(self._world.report_seconds(self.sending.code))
        if self.sending.code in self._world.broken:
            raise RuntimeError("It broke.")

    def _run(self):
        airflow, task, sending = self._world.airflow, self._task, self.sending
        try:
            state, retry_at = self._execute()
            self._step("end")
        except Crash:
            if task.turn == self._turn:
                task.state = "failed" if self._is_final else "up_for_retry"
                if not self._is_final:
                    airflow.start_again(sending.run, sending.code, RETRY_SECONDS)
            return
        task.state, task.cleared = state, task.cleared and state != "success"
        self._world.note(f"{sending.code} of {sending.run.run.run_id}: {state}")
        if retry_at:
            seconds = (retry_at - self._world.now).total_seconds()
            airflow.start_again(sending.run, sending.code, seconds)

    def _execute(self):
        """Do what ``ReportHooks`` and Airflow's task runner do. Return the state, and when to resume."""
        guard, operator = self.sending.report, _Operator(row=self._row, mailer=self)
        context = self._build_context(operator)
        operator.sent_before, operator.sending = guard.sent_before, guard.start_sending()
        try:
            OwnRetries().begin(context, extra_tries=task_callbacks._MAX_RESUMES)
            operator.execute(context)
        except TaskDeferred as deferred:
            return "deferred", sdk_context.utc(deferred.trigger.moment)
        except AirflowRescheduleException as rescheduled:
            return "up_for_reschedule", sdk_context.utc(rescheduled.reschedule_date)
        except (RuntimeError, AirflowFailException):
            guard.failed()
            return "failed", None
        guard.after()
        return "success", None

    def _build_context(self, operator):
        task, run = self._task, self.sending.run.run
        store = SimpleNamespace(
            get=task.memory.get,
            set=lambda key, value, retention=None: self._write(task.memory.__setitem__, key, value),
        )
        dag_run = SimpleNamespace(
            **vars(run),
            run_after=run.due,
            logical_date=run.due,
            start_date=run.started,
            conf={NOTE_KEY: NOTE},
        )
        return {
            "task": operator,
            "task_state_store": store,
            "ti": SimpleNamespace(try_number=task.tries, max_tries=task.max_tries, map_index=-1),
            "dag": SimpleNamespace(timetable=None, timezone=run.zone),
            "dag_run": dag_run,
        }

    @contextmanager
    def _in_place_of_airflow(self):
        clock = SimpleNamespace(now=lambda zone: self._world.now, fromtimestamp=datetime.fromtimestamp)
        with (
            mock.patch.object(sdk_context, "datetime", clock),
            mock.patch.object(task_sdk, "publish", self._publish),
            mock.patch.multiple(
                report_sender,
                send_messages=self._send_messages,
                time=SimpleNamespace(sleep=self._sleep),
                deployment_id=lambda: "simulation",
            ),
        ):
            yield

    def _sleep(self, seconds):
        self._world.after(seconds, self.resume, is_airflows=True)
        self._greenlet.parent.switch()
        if self._task.turn != self._turn:  # Someone has cleared or marked the task.
            self.kill()

    def _step(self, name):
        if self._is_dead:  # A killed process runs no ``finally``.
            raise Crash
        for hook in list(self._world.before_step):
            hook(self, name)
        self.steps += 1

    def _write(self, write, *arguments):
        self._step("write")
        write(*arguments)
        if self.mails:
            self.mails[-1].in_flight = False

    def _publish(self, run, task_id, key, value, map_index):
        self._write(setattr, self._task, "receipts", MailReceipts.from_stored(value))

    def _send_messages(self, messages, record, *_):
        return send_through(self._mail, None, messages, record)

    def _mail(self, message):
        world, sending = self._world, self.sending
        if self.mails:  # The window for a duplicate ends here, even if the sender has written nothing.
            self.mails[-1].in_flight = False
        self._sleep(SECONDS_PER_MAIL)
        self._step("mail")
        ((name, path),) = message.files
        mail = SimpleNamespace(
            to=message.to.address,
            subject=message.subject,
            text=message.text,
            values=json.loads(path.read_text())["values"],
            sha256=Attachment.from_path(name, path).sha256,
            at=world.now,
            sending=sending,
            in_flight=True,
        )
        try:
            world.check_mail_server(mail.to, is_report=True)
        except SendError as error:
            world.refusals.append(SimpleNamespace(**vars(mail), error=error))
            world.note(f"{sending.key} is refused for {mail.to}: {error}")
            raise
        if not self.mails:
            world.log_sending(sending)
        self.mails.append(mail)
        sending.reached.append(mail.to)
        world.report_mails.append(mail)
        world.note(f"{sending.key} is mailed to {mail.to}: {mail.subject}")
