"""Query results and logs by mail, on a real scheduler."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from dev.mailbox import text_of
from dev.support import wait_for

DAG_FILES = ["query_mails.py", Path(__file__).parents[2] / "example_dags" / "failed_transactions.py"]
SECRET = "correct-horse-battery"
AIRFLOW_ENV = {"AIRFLOW_CONN_LOG_MAIL_SECRET": json.dumps({"conn_type": "generic", "password": SECRET})}
ANN, BOB = "query-ann@example.com", "query-bob@example.com"
REFUNDS = "query-refunds@example.com"


@pytest.fixture(scope="module")
def runs(airflow, warehouse, inbox):
    warehouse.execute(
        "CREATE TABLE IF NOT EXISTS transactions (id INT, day TEXT, customer TEXT, amount REAL, status TEXT)"
    )
    for row in [
        (1, "2025-03-03", "Café Noir", -12.5, "failed"),
        (2, "2025-03-03", "Acme", 80, "paid"),
        (3, "2025-03-04", "Acme", 7, "failed"),
        (4, "2025-03-04", "Acme", 8, "pending"),
        (5, "2025-03-04", "Acme", 9, "pending"),
        (6, "waits", "Acme", 9, "pending"),
    ]:
        warehouse.execute("INSERT INTO transactions VALUES (?, ?, ?, ?, ?)", row)
    warehouse.execute("CREATE TABLE refunds AS SELECT 10 AS amount UNION SELECT 20")
    inbox.refused[BOB] = inbox.refused[REFUNDS] = "450 Mailbox busy"
    names = ("query_mail_retry", "log_mail", "log_mail_green", "query_mail_waits", "query_mail_mapped")
    started = {name: airflow.trigger(name) for name in (*names, "query_mail_rolled_back")}
    for day in (3, 4):
        due = datetime(2025, 3, day, 12, tzinfo=UTC)
        started[day] = airflow.trigger("failed_transactions", logical_date=due)
    return started


def only_mail(inbox, address):
    (mail,) = wait_for(lambda: inbox.to(address), f"a mail to {address}")
    return mail


def files(mail):
    return {part.get_filename(): part.get_content() for part in mail.iter_attachments()}


def test_a_busy_mailbox_is_waited_for_and_a_clear_mails_all(runs, inbox):
    run = runs["query_mail_retry"]
    wait_for(lambda: "Leaving the worker" in run.log("mail"), "the task to defer")
    del inbox.refused[BOB]
    assert run.wait() == "success"
    assert run.tasks()["mail"]["try_number"] == 1
    assert (len(inbox.to(ANN)), len(inbox.to(BOB))) == (1, 1)
    assert list(files(inbox.to(BOB)[0])) == ["Перечень.xlsx"]
    run.clear("mail")
    assert run.wait() == "success"
    assert len({mail["Message-ID"] for mail in inbox.to(ANN) + inbox.to(BOB)}) == 4
    assert inbox.subjects(ANN) == inbox.subjects(BOB) == ["Sheets", "Sent again: Sheets"]


def test_a_deferred_mail_waits_for_a_load_that_was_rolled_back(runs, inbox, warehouse):
    run = runs["query_mail_rolled_back"]
    wait_for(lambda: "Leaving the worker" in run.log("mail"), "the task to defer")
    warehouse.execute("DELETE FROM refunds WHERE amount = 20")
    wait_for(lambda: "is not ready" in run.log("mail"), "the new check")
    del inbox.refused[REFUNDS]
    wait_for(lambda: run.log("mail").count("is not ready") > 1 or inbox.to(REFUNDS), "another check")
    warehouse.execute("INSERT INTO refunds VALUES (30)")
    assert run.wait() == "success"
    assert files(only_mail(inbox, REFUNDS))["refunds.csv"].splitlines()[1:] == ["10", "30"]
    warehouse.execute("DELETE FROM refunds")
    misses = run.log("mail").count("is not ready")
    run.clear("mail")
    wait_for(lambda: run.log("mail").count("is not ready") > misses or inbox.to(REFUNDS)[1:], "a check")
    warehouse.execute("INSERT INTO refunds VALUES (40), (50)")
    assert run.wait() == "success"
    assert [files(mail)["refunds.csv"].splitlines()[1:] for mail in inbox.to(REFUNDS)[1:]] == [["40", "50"]]


@pytest.mark.parametrize(
    ("day", "pending", "row"),
    [(3, 0, "1,2025-03-03,Café Noir,-12.5,failed"), (4, 2, "3,2025-03-04,Acme,7.0,failed")],
)
def test_the_example_says_how_many_were_pending(runs, inbox, day, pending, row):
    assert runs[day].wait() == "success"
    subject = f"{'Incomplete: ' if pending else ''}Failed transactions of 2025-03-0{day}"
    (mail,) = [mail for mail in inbox.to("payments@example.com") if mail["Subject"] == subject]
    opening, found, _ = text_of(mail).partition(f"Still pending: {pending}\n")
    assert found and (opening.startswith("This report was sent before") if pending else not opening)
    assert files(mail)["results.csv"].splitlines()[1:] == [row]


def test_the_mail_goes_after_the_last_check(runs, inbox):
    assert only_mail(inbox, "query-waits@example.com")["Subject"] == "Incomplete: 1 left after 3 checks"


def test_a_mapped_task_mails_once_for_each_copy(runs, inbox):
    assert runs["query_mail_mapped"].wait() == "success"
    assert [len(inbox.to(f"query-{side}@example.com")) for side in ("east", "west")] == [1, 1]


def test_a_failure_mails_its_traceback_without_the_secret(runs, inbox, airflow):
    mail = only_mail(inbox, "log-failure@example.com")
    log = files(mail)["leaky.try-1.log"]
    assert mail["Subject"] == "log_mail: leaky failed"
    assert "Logging in with ***" in log
    assert "in leaky\nValueError: *** was refused" in log
    assert "Error: ValueError: *** was refused" in text_of(mail)
    assert f"{airflow.url}/{runs['log_mail'].path.replace('dagRuns', 'runs')}/tasks/leaky?" in text_of(mail)
    assert not any(SECRET in part.get_content() for part in mail.walk() if not part.is_multipart())


def test_a_success_mails_the_very_end_of_a_huge_log(runs, inbox):
    mail = only_mail(inbox, "log-success@example.com")
    log = files(mail)["chatty.try-1.log"]
    assert mail["Subject"] == "log_mail: chatty succeeded"
    assert log.startswith("[The first ")
    assert "line 14999\n" in log
    assert "line 0\n" not in log


def test_a_failed_run_mails_the_log_of_each_failed_task(runs, inbox):
    mail = only_mail(inbox, "log-run@example.com")
    assert mail["Subject"] == "log_mail: the run failed"
    assert sorted(files(mail)) == ["killed.try-1.log", "leaky.try-1.log"]
    assert "ValueError: *** was refused" in files(mail)["leaky.try-1.log"]
    assert "Last words" in files(mail)["killed.try-1.log"]


def test_a_green_run_mails_the_log_of_its_last_task(runs, inbox):
    mail = only_mail(inbox, "log-green@example.com")
    assert mail["Subject"] == "log_mail_green: the run succeeded"
    assert "All is well" in files(mail)["fine.try-1.log"]
