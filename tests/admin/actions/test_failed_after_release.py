"""A report whose task fails after its wait has let it through without the data."""

import pytest
from airflow.models import TaskInstance
from airflow.utils.session import create_session
from sqlalchemy import select, update

from airflow_delayjobs import Report
from airflow_delayjobs.admin.db.catalogs import FULL_ACCESS
from airflow_delayjobs.admin.views.now import build_now_view
from airflow_delayjobs.messaging.notices.records import NOTICES_KEY, NoticeSummary
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.sent_log import SentMessage
from dev.mailbox import text_of
from dev.simulation.world import World

ANN = "ann@example.com"


def states(run):
    with create_session() as session:
        tasks = session.scalars(select(TaskInstance).where(TaskInstance.dag_id == run["dag_id"]))
        return {task.task_id: task.state for task in tasks}


def test_the_reader_and_the_admin_are_notified_of_the_failure():
    report = Report("a", "A", "orders", "09:00", recipients=ANN)
    world = World([report], {"orders": {"until": "10:00", "on_timeout": "succeed"}})
    world.desk.admin, world.broken = [Person("admin@example.com")], {"a"}
    world.until("12:00")
    assert "It could not be produced." in world.inbox("ann")[-1].text
    [alert] = world.inbox("admin")
    assert "RuntimeError: It broke." in alert.text


def test_the_reader_of_a_hand_written_dag_is_notified_of_the_failure(run_dag, sqlite_warehouse, mailbox):
    run_dag(f"""
        wait = DataReadySensor(
            task_id="wait", conn_id="warehouse", sql="SELECT 0", max_checks=1, on_timeout="succeed"
        )
        warn = DelayEmailOperator(task_id="warn", sensor=wait, to="{ANN}", report="Cash")
        done = CompletionEmailOperator(task_id="done", delay_email=warn)
        wait >> task(lambda: 1 / 0, task_id="extract")() >> EmptyOperator(task_id="report") >> done
    """)
    assert "is not coming. It could not be produced." in " ".join(text_of(mailbox.to(ANN)[-1]).split())


@pytest.mark.parametrize("wait", ["released", "gave_up"])
def test_it_is_listed_as_failed_and_retry_runs_it_again(shop, catalog, act, wait):
    run = catalog.run(14, Orders=wait, Ledger="ready", r2="failed", r3="success")
    with create_session() as session:  # As with on_timeout="succeed", if the wait gave up.
        sensor = (TaskInstance.dag_id == run["dag_id"], TaskInstance.task_id == "wait__Orders")
        session.execute(update(TaskInstance).where(*sensor).values(state="success"))
    [card], reports, _ = build_now_view(FULL_ACCESS, shop.now)
    assert (card.state, card.names("called_off"), card.names("went_without")) == ("released", [], ["Both"])
    assert ("Margins", "its task failed") in [(report.name, report.reason) for report in reports]
    assert "retry" in card.acts
    assert "without the data" in act("retry", "Orders", "--yes").out
    assert states(run) == {"wait__Orders": "success", "wait__Ledger": "success", "r2": None, "r3": "success"}


def test_the_same_holds_outside_a_catalog(shop, act):
    shop.report("north")
    run, _ = shop.waiting("north", state="success")
    shop.task(run, "work", "failed", shop.due(0))
    shop.task(run, "warn", "success", shop.due(0))
    notices = NoticeSummary(["wait"], ["work"], {ANN: SentMessage(ANN, reports={"work": "not_coming"})})
    shop.task(run, "done", "failed", shop.due(0), xcoms={NOTICES_KEY: notices.to_stored()})
    shop.save()
    [card], reports, _ = build_now_view(FULL_ACCESS, shop.now)
    assert (card.names("called_off"), list(card.acts)) == ([], ["retry"])
    assert [(report.name, report.state) for report in reports] == [("Report of north", "not_coming")]
    assert "without the data" in act("retry", "Sales", "--yes").out
    assert states(run) == {"wait": "success", "warn": "success", "work": None, "done": None}
