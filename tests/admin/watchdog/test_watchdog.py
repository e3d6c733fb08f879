"""The watchdog against a real metadata database and mail server, in simulated time."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import time_machine
from airflow.jobs.job import Job
from airflow.models import DagModel, DagRun, Variable
from airflow.models.asset import AssetWatcherModel
from airflow.models.errors import ParseImportError
from airflow.utils.session import create_session
from sqlalchemy import delete, select, update

from airflow_delayjobs import Chat, Source, report_dags
from airflow_delayjobs.admin.watchdog.runner import Watchdog
from airflow_delayjobs.admin.watchdog.state import VARIABLE
from dev.chat_server import ChatServer
from dev.mailbox import html_of, text_of
from dev.seed_history import store_dags
from dev.support import wait_for
from tests.catalog.test_recipes import open_book
from tests.metadata_fixtures import REPORTS

ADMIN = "bi@example.com"
ERROR = """Traceback (most recent call last):
  File "/dags/shop.py", line 7, in <module>
    sorces
    ^^^^^^
NameError: name 'sorces' is not defined"""


def execute(*statements):
    with create_session() as session:
        for statement in statements:
            session.execute(statement)


def set_dags(prefix, **values):
    execute(update(DagModel).where(DagModel.dag_id.startswith(prefix)).values(**values))


def delete_catalogs():
    """Start clean: the database is shared, and has the stale catalogs of other tests."""
    is_catalog = DagModel.dag_id.startswith("shop") | DagModel.dag_id.endswith("_desk")
    execute(delete(DagRun), delete(DagModel).where(is_catalog), delete(Variable).filter_by(key=VARIABLE))


class Site:
    """An Airflow whose services have heartbeats unless they are in ``down``, with two API workers."""

    def __init__(self, clock, mailbox, path):
        self.clock, self.mailbox, self.path, self.down = clock, mailbox, path, set()
        self.restart()

    def restart(self):
        self.workers = [Watchdog(), Watchdog()]

    def wait(self, minutes):
        """Let time pass, with a poll of each worker every 30 seconds. Return the new mails' headlines."""
        before = len(self.mailbox.messages)
        for _ in range(int(minutes * 2)):
            self.clock.shift(timedelta(seconds=30))
            execute(
                update(Job).where(Job.job_type.not_in(self.down)).values(latest_heartbeat=datetime.now(UTC))
            )
            for worker in self.workers:
                worker.poll()
        return [mail["Subject"].rpartition(" (")[0].strip() for mail in self.mailbox.messages[before:]]

    def deploy(self, **arguments):
        """Parse the catalog again, with these arguments."""
        sources = {key: Source("warehouse", "SELECT 1") for key in ("Orders", "Ledger")}
        arguments = {"name": "shop", "timezone": "UTC", "admin": ADMIN, **arguments}
        store_dags(report_dags(self.path, sources=sources, run=print, **arguments))

    def break_file(self):
        """Do as the DAG processor does: it marks every DAG that was ever in the file."""
        with create_session() as session:
            session.add(ParseImportError(filename="shop.py", bundle_name="seeded", stacktrace=ERROR))
        set_dags("shop", relative_fileloc="shop.py", is_stale=True)

    def fix_file(self):
        execute(delete(ParseImportError))
        set_dags("shop", is_stale=False)


@pytest.fixture
def site(shop, mailbox, tmp_path, open_catalog):
    delete_catalogs()
    catalog = open_catalog(REPORTS)
    with create_session() as session:
        session.add(Job(job_type="SchedulerJob", state="running"))
    with time_machine.travel(shop.now, tick=False) as clock:
        site = Site(clock, mailbox, tmp_path / "shop.csv")
        site.catalog = catalog
        yield site
    delete_catalogs()


BROKEN, FIXED = "shop has stopped: a DAG file does not import", "shop is running again"


def test_a_broken_file_gives_one_mail_and_its_fix_another(site):
    site.catalog.went("r1", 13, site.catalog.shop.now.date())
    site.catalog.run(14, Orders="waiting", Ledger="waiting")
    assert site.wait(4) == []
    site.break_file()
    assert site.wait(2) == [BROKEN]
    site.restart()
    assert site.wait(5) == []
    site.fix_file()
    assert site.wait(3) == [FIXED]
    alert, closing = site.mailbox.to(ADMIN)
    assert closing["In-Reply-To"] == alert["Message-ID"]
    text = text_of(alert)
    assert "shop.py" in text and "line 7" in text and "NameError: name 'sorces' is not defined" in text
    assert "4 reports of shop are at stake:" in text
    assert [line for line in text.splitlines() if line.startswith("- ")] == [
        "- Margins (r2), due at 14:00 UTC and not sent yet",
        "- Both (r3), due at 14:00 UTC and not sent yet",
        "- Evening (r4), next due at 20:00 UTC",
        "- Early (r1), next due at 13:00 UTC on 11 March",
    ]
    assert "&lt;module&gt;" in html_of(alert)

    site.break_file()
    assert site.wait(2) == [BROKEN]
    assert len({mail["Message-ID"] for mail in site.mailbox.messages}) == 3


@pytest.mark.parametrize(("job", "cause"), [("SchedulerJob", "scheduler"), ("TriggererJob", "watcher")])
def test_a_service_may_restart_but_not_stay_down(site, job, cause):
    site.down = {job}
    assert site.wait(3) == []
    site.down = set()
    assert site.wait(2) == []
    site.down = {job}
    assert site.wait(4.5) == [f"shop has stopped: no {cause} is running"]
    site.down = set()
    assert site.wait(2) == [FIXED]


def test_services_get_their_full_grace_after_the_whole_of_airflow_was_down(site):
    site.down = {"SchedulerJob", "TriggererJob"}
    assert site.wait(2.5) == []
    site.clock.shift(timedelta(hours=3))
    site.restart()
    assert site.wait(2.5) == []
    assert site.wait(2) == ["shop has stopped: no scheduler is running and no watcher is running"]


def test_a_fix_is_not_announced_while_the_catalog_is_still_stopped(site):
    site.break_file()
    assert site.wait(2) == [BROKEN]
    site.fix_file()
    site.down = {"TriggererJob"}
    execute(delete(AssetWatcherModel))
    assert site.wait(4) == ["shop has stopped: no watcher is running"]


def test_a_missing_watcher_is_awaited_until_the_next_parses(site, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL", "150")
    execute(delete(AssetWatcherModel))
    assert site.wait(5.5) == []
    assert site.wait(1.5) == ["shop has stopped: no watcher is running"]


def test_a_paused_desk_is_no_outage_but_its_reports_are_still_guarded(site):
    set_dags("shop_desk", is_paused=True)
    set_dags("shop_1400", is_paused=True)
    execute(delete(AssetWatcherModel))
    assert site.wait(5) == []
    site.break_file()
    assert site.wait(2) == [BROKEN]
    text = text_of(site.mailbox.messages[0])
    assert "2 reports of shop" in text and "Margins" not in text
    site.fix_file()
    assert site.wait(2) == [FIXED]


def test_a_catalog_that_is_paused_as_a_whole_raises_no_alarm(site):
    set_dags("shop", is_paused=True)
    site.break_file()
    site.down = {"SchedulerJob", "TriggererJob"}
    assert site.wait(5) == []


def test_a_removed_catalog_raises_no_alarm_even_if_its_old_file_breaks(site):
    set_dags("shop", is_stale=True)
    site.wait(0.5)
    site.restart()
    site.break_file()
    site.down = {"SchedulerJob", "TriggererJob"}
    assert site.wait(5) == []
    site.down = set()
    site.fix_file()
    site.wait(0.5)
    site.break_file()
    assert site.wait(2) == [BROKEN]


@pytest.mark.parametrize(("change", "ending"), [("is_stale", "removed"), ("is_paused", "paused")])
def test_an_outage_that_ends_without_a_fix_is_not_called_fixed(site, change, ending):
    site.down = {"TriggererJob"}
    assert len(site.wait(4.5)) == 1
    set_dags("shop_desk", **{change: True})
    assert site.wait(2) == [f"shop has been {ending}"]


def test_an_admin_of_several_catalogs_gets_one_mail(site):
    site.deploy(name="shop2", admin=[ADMIN, "ops@example.com"])
    site.break_file()
    site.wait(2)
    [both], [own] = site.mailbox.to(ADMIN), site.mailbox.to("ops@example.com")
    assert "shop and shop2 have stopped" in both["Subject"]
    assert text_of(both).count("NameError") == 1
    assert own["Subject"].startswith("shop2 has stopped") and "Evening" not in text_of(own)


def test_nothing_is_written_without_a_catalog(site):
    delete_catalogs()
    site.catalog.shop.job("help_desk")
    site.down = {"SchedulerJob"}
    assert site.wait(5) == []
    with create_session() as session:
        assert session.scalar(select(Variable).filter_by(key=VARIABLE)) is None


def test_workers_that_poll_at_the_same_instant_send_one_mail(site):
    site.workers = [Watchdog() for _ in range(4)]
    barrier = threading.Barrier(len(site.workers))

    def poll(worker):
        barrier.wait()
        worker.poll()

    for change in [site.break_file, site.fix_file] * 2:  # The first creates the Variable.
        change()
        site.wait(0.5)
        site.clock.shift(timedelta(minutes=1))
        execute(update(Job).values(latest_heartbeat=datetime.now(UTC)))
        with ThreadPoolExecutor(len(site.workers)) as pool:
            list(pool.map(poll, site.workers))
    assert [subject.rpartition(" (")[0] for subject in site.mailbox.subjects(ADMIN)] == [BROKEN, FIXED] * 2


def test_another_worker_takes_over_from_one_that_hangs_while_sending(site):
    site.break_file()
    site.wait(1)
    site.clock.shift(timedelta(seconds=30))
    site.mailbox.delay = 3
    with ThreadPoolExecutor(1) as pool:
        hanging = pool.submit(site.workers.pop().poll)
        wait_for(lambda: site.mailbox.messages, "the first mail")
        site.mailbox.delay = 0
        assert site.wait(2) == []
        assert site.wait(2) == [BROKEN]
        hanging.result()
    assert site.wait(2) == []
    assert len({mail["Message-ID"] for mail in site.mailbox.messages}) == 1


def test_a_failed_mail_is_retried_for_that_admin_alone(site):
    site.deploy(admin=[ADMIN, "ops@example.com"])
    site.mailbox.refused[ADMIN] = "451 Try later"
    site.break_file()
    assert site.wait(3) == [BROKEN] and site.mailbox.to(ADMIN) == []
    site.mailbox.refused.clear()
    assert site.wait(3) == [BROKEN] and len(site.mailbox.to(ADMIN)) == 1


def test_a_refused_sender_is_not_tried_every_minute(site):
    site.mailbox.data_replies = ["554 5.2.2 mailbox full; STOREDRV.Submission.Exception"]
    site.break_file()
    assert site.wait(10) == []
    assert site.wait(8) == [BROKEN]


def test_the_catalogs_own_mail_settings_are_used(site, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_OWN", site.mailbox.connection())
    monkeypatch.delenv("AIRFLOW_CONN_SMTP_DEFAULT")
    site.deploy(smtp_conn_id="own", from_email="shop@example.com", language="de", timezone="Pacific/Auckland")
    site.break_file()
    site.wait(2)
    [mail] = site.mailbox.messages
    assert mail["From"] == "shop@example.com"
    assert mail["Subject"] == "shop steht still: eine DAG-Datei lässt sich nicht importieren (11. März 2027)"


def test_a_chat_is_alerted(site, monkeypatch):
    with ChatServer() as chats:
        monkeypatch.setenv("AIRFLOW_CONN_MATTERMOST", chats.connections()["AIRFLOW_CONN_MATTERMOST"])
        site.deploy(admin=Chat("mattermost"))
        site.break_file()
        site.wait(2)
        site.fix_file()
        site.wait(2)
    alert, closing = map(json.dumps, chats.mattermost)
    assert "NameError" in alert and FIXED in closing


def test_the_staging_redirect_applies(site, monkeypatch):
    monkeypatch.setenv("AIRFLOW__DELAYJOBS__REDIRECT_TO", "staging@example.com")
    site.break_file()
    assert site.wait(3) == [f"[For {ADMIN}] {BROKEN}"]
    assert site.mailbox.messages[0].recipients == ["staging@example.com"]


@pytest.mark.parametrize(("own", "allowed"), [(None, ADMIN), ("example.org", "ops@example.org")])
def test_allowed_domains_apply(site, monkeypatch, own, allowed):
    monkeypatch.setenv("AIRFLOW__DELAYJOBS__ALLOWED_DOMAINS", "example.com")
    site.deploy(admin=[ADMIN, "ops@example.org"], allowed_domains=own)
    monkeypatch.setattr("airflow_delayjobs.messaging.transport.domains._catalog_lists", {})  # A new process.
    site.break_file()
    site.wait(3)
    assert [mail.recipients for mail in site.mailbox.messages] == [[allowed]]


def test_a_damaged_variable_does_not_silence_the_watchdog(site):
    Variable.set(VARIABLE, "not JSON")
    site.break_file()
    assert site.wait(3) == [BROKEN]


def test_the_desk_stores_what_its_templates_and_queries_give(site, dag_files, sqlite_warehouse):
    sqlite_warehouse.load("ops@example.com")
    call = """
        report_dags(
            [Report("a", "A", at="23:00")], run=print, name="shop3", timezone="UTC",
            admin=SqlRecipients("warehouse", "SELECT source FROM load_log"),
            smtp_conn_id="smtp_{{ 'default' }}",
        )
    """
    open_book(desk := dag_files.parse(call)["shop3_desk"])
    sqlite_warehouse.execute("DROP TABLE load_log")
    assert desk.test().state == "success"
    set_dags("shop3", bundle_name="seeded")
    site.break_file()
    site.wait(2)
    [alert] = site.mailbox.to("ops@example.com")
    assert alert["Subject"].startswith("shop3 has stopped")
