"""LogEmailNotifier on log files as Airflow writes them. Its scheduler is in tests/e2e."""

import json
import uuid
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG, BaseOperator
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
from airflow.sdk.log import mask_secret

from airflow_delayjobs import LogEmailNotifier
from dev.mailbox import html_of, text_of

OPS = "ops@example.com"
DUE = datetime(2027, 3, 1, 9, tzinfo=UTC)


@pytest.fixture
def log(tmp_path, monkeypatch):
    """Add a record to the task's log."""
    monkeypatch.setenv("AIRFLOW__LOGGING__BASE_LOG_FOLDER", str(tmp_path))
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", "https://example.com/airflow/")
    folder = tmp_path / "dag_id=sales" / "run_id=run+1" / "task_id=load"
    folder.mkdir(parents=True)

    def log(event, file="attempt=2.log", timestamp="2027-03-01T09:00:00Z", **fields):
        with (folder / file).open("a") as out:
            print(json.dumps({"timestamp": timestamp, "level": "info", "event": event, **fields}), file=out)

    return log


def context(run_id="run+1"):
    dag_run = SimpleNamespace(
        dag_id="sales", run_id=run_id, run_type="scheduled", run_after=DUE, logical_date=DUE, start_date=DUE
    )
    ti = SimpleNamespace(
        dag_id="sales", run_id=run_id, task_id="load", map_index=-1, try_number=2, state=None
    )
    return {"dag": DAG("sales"), "dag_run": dag_run, "run_id": run_id, "ti": ti}


def mailed_log(mailbox, **arguments):
    LogEmailNotifier(to=OPS, **arguments)(context())
    (part,) = mailbox.messages[-1].iter_attachments()
    return part.get_content()


def test_the_log_reads_as_text_with_a_link(log, mailbox):
    frames = [{"filename": "load.py", "lineno": 7, "name": "load"}]
    log("::group::Pre Execute")
    log("Chargé \x1b[31m12\x1b[0m", logger="task", rows=12, dag_id="sales")
    log("Checked", file="attempt=2.log.trigger.5.log", timestamp="2027-03-01T09:01:00Z")
    log(
        "Task failed",
        timestamp="2027-03-01T09:02:00Z",
        error_detail=[{"exc_type": "KeyError", "exc_value": "'x'", "frames": frames}],
    )
    log("another try's", file="attempt=1.log")
    assert mailed_log(mailbox).splitlines() == [
        "[2027-03-01T09:00:00Z] INFO - Chargé 12 rows=12",
        "[2027-03-01T09:01:00Z] INFO - Checked",
        "[2027-03-01T09:02:00Z] INFO - Task failed",
        "Traceback (most recent call last):",
        '  File "load.py", line 7, in load',
        "KeyError: 'x'",
    ]
    (mail,) = mailbox.messages
    link = "https://example.com/airflow/dags/sales/runs/run%2B1/tasks/load?try_number=2"
    assert mail["Subject"] == "sales: load failed"
    assert link in text_of(mail)
    assert f'href="{link}"' in html_of(mail)


def test_secrets_that_the_file_still_holds_are_masked(log, mailbox):
    log('known only later: quo"ted-sécret')
    log("-----KEY-first-half", logger="task.stdout")
    log("second-half-----", logger="task.stdout")
    log("to mysql://etl:in@url@db/x with UID=etl;PWD=in-odbc;Port=1 {'password': 'in a dict'}")
    mask_secret('quo"ted-sécret')
    mask_secret("-----KEY-first-half\nsecond-half-----\n")
    first, *key, last = [line.partition(" - ")[2] for line in mailed_log(mailbox).splitlines()]
    assert first == "known only later: ***"
    assert key in (["***"], ["***", "***"])  # Airflow 3.4.1 masks each line by itself
    assert last == "to mysql://etl:***@db/x with UID=etl;PWD=***;Port=1 {'password': ***}"


def test_a_huge_log_gives_its_last_whole_lines(log, mailbox):
    for number in range(1000):
        log(f"line {number}")
    note, *lines = mailed_log(mailbox, max_log_mb=0.001).splitlines()
    assert lines == [f"[2027-03-01T09:00:00Z] INFO - line {number}" for number in range(987, 1000)]
    assert note == "[The first 74,902 bytes are left out; the whole log is in Airflow.]"
    assert note[1:-1] in text_of(mailbox.messages[0])


def test_without_the_file_the_alert_still_goes(log, mailbox):
    LogEmailNotifier(to=OPS)(context())
    (mail,) = mailbox.messages
    assert list(mail.iter_attachments()) == []
    assert "The log of load is not attached: it is not on the machine" in text_of(mail)


def test_the_context_that_the_dag_processor_makes_for_a_lost_task(log, mailbox):
    log("Last words")
    task = BaseOperator(task_id="load", dag=DAG("sales"))
    ids = {"dag_id": "sales", "run_id": "run+1", "task_id": "load", "map_index": -1, "try_number": 2}
    ti = RuntimeTaskInstance.model_construct(id=uuid.uuid4(), **ids, task=task)
    LogEmailNotifier(to=OPS)(ti.get_template_context())
    assert mailbox.subjects(OPS) == ["sales: load failed"]
    assert "Last words" in next(mailbox.messages[0].iter_attachments()).get_content()


def test_a_run_with_no_task_to_blame(log, mailbox):
    LogEmailNotifier(to=OPS)({"dag": DAG("sales"), "run_id": "r", "reason": "timed_out"})
    assert mailbox.subjects(OPS) == ["sales: the run failed"]
    assert "Reason: timed out" in text_of(mailbox.messages[0])


def test_one_notifier_serves_many_runs(log, mailbox):
    notifier = LogEmailNotifier(to="{{ run_id }}@example.com", subject="{{ run_id }} on {{ run_date }}")
    notifier(context("a"))
    notifier(context("b"))
    assert [(mail["To"], mail["Subject"]) for mail in mailbox.messages] == [
        ("a@example.com", "a on 2027-03-01"),
        ("b@example.com", "b on 2027-03-01"),
    ]


def test_a_bad_subject_or_address_stops_no_alert(log, mailbox):
    mailbox.refused["gone@example.com"] = "550 No such user"
    mailbox.data_replies = ["451 Try again"]
    with pytest.raises(RuntimeError, match=r"(?s)Could not render subject.*Not sent to gone@example\.com"):
        LogEmailNotifier(to=["gone@example.com", OPS, "dba@example.com"], subject="{{ nope }}")(context())
    assert mailbox.subjects(OPS) == mailbox.subjects("dba@example.com") == ["sales: load failed"]


@pytest.mark.parametrize("arguments", [{"to": "ops"}, {"max_log_mb": 11}, {"from_email": "desk"}])
def test_bad_arguments_fail_when_the_dag_is_parsed(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        LogEmailNotifier(**{"to": OPS, **arguments})


def test_a_subject_is_never_a_file(mailbox, log):
    log("Loaded")
    LogEmailNotifier(to="{{ 'ops' }}@example.sql", subject="Failed: sales.sql")(context())
    assert mailbox.subjects("ops@example.sql") == ["Failed: sales.sql"]
