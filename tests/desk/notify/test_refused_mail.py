"""What an admin learns when an address or the sender is refused: a real desk and a real mail server."""

from datetime import timedelta
from types import SimpleNamespace

import pytest
import time_machine

from airflow_delayjobs.messaging.transport.smtp import SendError
from dev.mailbox import text_of
from tests.catalog.test_recipes import MONDAY, open_book
from tests.desk.test_failures import row, shop
from tests.messaging.transport.test_mail_servers import MAILBOX_FULL

ADMIN, ANN, EVE = "admin@example.com", "ann@example.com", "eve@example.net"
CALL = f"""
report_dags(
    [Report("a", "A", "s", "23:00", days="mon")], sources={{"s": Source("warehouse", "SELECT 1")}},
    run=lambda report, run_date: None, timezone="UTC", admin={ADMIN!r}, summary_at="13:00", %s
)
"""


@pytest.fixture
def clock(metadata_db, sqlite_warehouse):
    with time_machine.travel(MONDAY) as clock:
        yield clock


@pytest.fixture
def start_desk(dag_files, clock):
    """Return a new catalog's desk, at the time of its first summary."""

    def start(name, arguments):
        open_book(desk := dag_files.parse(CALL % f"name={name!r}, {arguments}")[f"{name}_desk"])
        clock.shift(timedelta(minutes=65))
        return desk

    return start


def test_a_refused_address_of_a_notice_alerts_the_admin_once(start_desk, clock, mailbox):
    desk = start_desk("limited", f"summary_to='{EVE}, {ANN}', allowed_domains=['example.com']")
    states = []
    for days in (0, 5, 2):  # The next summary is a week later, when other alerts have expired.
        clock.shift(timedelta(days=days))
        states.append(desk.test().state)
    assert (len(mailbox.to(ANN)), mailbox.to(EVE)) == (2, [])
    [alert] = [mail for mail in mailbox.to(ADMIN) if EVE in text_of(mail)]
    assert "1 address that is not allowed" in alert["Subject"]
    assert f"{EVE}: The address is not in the catalog's allowed_domains." in text_of(alert)
    assert states == ["failed", "success", "success"]


def test_a_refused_reader_of_a_daily_report_alerts_the_admin_once(dag_files, clock, mailbox, monkeypatch):
    # Only a worker's parse adds the failure callback that closes the revision.
    on_a_worker = SimpleNamespace(task_id="pay")
    monkeypatch.setattr("airflow_delayjobs.catalog.task_callbacks.get_parsing_context", lambda: on_a_worker)
    dags = dag_files.parse(f"""
        def make(report, run_date, folder):
            (folder / "pay.txt").write_text("Salaries")
            return folder / "pay.txt"

        report_dags(
            [Report("pay", "Payroll", "s", "13:00", recipients="{EVE}, {ANN}")], name="pay", timezone="UTC",
            sources=dict(s=Source("warehouse", "SELECT 1")), operator=mail_file(make), admin={ADMIN!r},
            allowed_domains=["example.com"],
        )
    """)
    open_book(dags["pay_desk"])
    states = []
    for days in range(2):
        clock.move_to(due := MONDAY + timedelta(days=days, hours=1))
        dags["pay_1300_daily"].test(logical_date=due)
        for _ in range(2):  # Outcomes are batched for half a minute.
            clock.shift(timedelta(minutes=1))
            states.append(dags["pay_desk"].test().state)
    assert mailbox.subjects(ANN) == ["Payroll (2027-03-01)", "Payroll (2027-03-02)"]
    assert (mailbox.to(EVE), states.count("failed")) == ([], 1)
    [alert] = mailbox.to(ADMIN)
    assert f"{EVE}: The address is not in the catalog's allowed_domains." in text_of(alert)


def test_a_full_mailbox_fails_the_desk_once_and_loses_no_mail(start_desk, clock, mailbox):
    readers = [f"r{number}@example.com" for number in range(5)]
    desk = start_desk("full", f"summary_to={readers}")
    mailbox.data_replies = [MAILBOX_FULL] * 4  # Each run tries one notice and one alert.
    states = []
    for _ in range(3):
        assert mailbox.messages == []
        states.append(desk.test().state)
        clock.shift(timedelta(minutes=15))
    assert states == ["failed", "success", "success"]
    assert [mail.recipients[0] for mail in mailbox.messages] == [*readers, ADMIN]
    assert MAILBOX_FULL in text_of(mailbox.messages[-1])


def test_the_admin_is_mailed_from_the_connection_if_the_catalogs_sender_is_denied(start_desk, mailbox):
    desk = start_desk("denied", f"summary_to={ANN!r}, from_email='ceo@example.com'")
    mailbox.data_replies = ["554 5.2.252 SendAsDenied"] * 2
    assert desk.test().state == "failed"
    [alert] = mailbox.messages
    assert (alert["From"], alert.recipients) == ("reports@example.com", [ADMIN])
    assert f"{ANN} did not get" in text_of(alert) and "SendAsDenied" in text_of(alert)


def test_an_alert_outlasts_a_refused_login(start_desk, clock, mailbox):
    desk = start_desk("login", f"summary_to={ANN!r}")
    mailbox.oauth = ("someone", "else")
    assert desk.test().state == "failed"
    mailbox.oauth = None
    clock.shift(timedelta(hours=1))
    assert desk.test().state == "success"
    [alert] = mailbox.to(ADMIN)
    assert "Client not authenticated" in text_of(alert)


def test_the_desk_tries_a_blocked_sender_only_a_few_times_an_hour(monkeypatch):
    world, tries = shop(row("a"), loaded=()), set()

    def refuse(message):
        tries.add(world.now)
        raise SendError(MAILBOX_FULL, temporary=True, sender_fault=True)

    with monkeypatch.context() as patch:
        patch.setattr(world.desk, "_mail", refuse)
        world.until("10:00")
    assert 4 <= len(tries) <= 5
    world.until("10:20")
    assert [len(world.inbox(name)) for name in ("ann", "admin")] == [1, 1]
