"""The actions on PostgreSQL, where row locks are real and requests can overlap."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from airflow import settings
from sqlalchemy import create_engine

from airflow_delayjobs.desk.model.admin_actions import ActionLog
from tests.admin.actions.test_late_source import states
from tests.web.test_api import YESTERDAY, audit_log

RECALL = {"date": str(YESTERDAY), "note": "Wrong."}


@pytest.fixture(scope="module", autouse=True)
def metadata_on_postgres(postgres, metadata_db):
    """Bind this process's Airflow sessions to a new PostgreSQL database."""
    postgres.create("actions")
    uri = postgres.uri("actions", "postgresql+psycopg")
    environment = os.environ | {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": uri}
    command = [sys.executable, "-m", "airflow", "db", "migrate"]
    subprocess.run(command, env=environment, check=True, capture_output=True)

    def bind(engine):
        settings.Session.remove()
        settings.Session.configure(bind=engine)
        settings.NonScopedSession.configure(bind=engine)

    bind(engine := create_engine(uri))
    yield
    bind(settings.engine)
    engine.dispose()


def post_together(users, action, bodies, headers=None):
    clients = [users.client() for _ in bodies]
    with ThreadPoolExecutor(len(bodies)) as pool:
        futures = [
            pool.submit(client.post, f"actions/{action}", json=body, headers=headers)
            for client, body in zip(clients, bodies, strict=True)
        ]
        return [future.result() for future in futures]


def test_each_action_changes_the_tasks_and_the_book(catalog, users, postgres):
    catalog.run(13, Orders="gave_up", r1="upstream_failed")
    catalog.run(14, Orders="short", Ledger="waiting")
    catalog.went("r4", 20, YESTERDAY)
    requests = {
        "retry": {"source": "orders"},
        "announce": {"source": "ledger", "note": "Soon."},
        "release": {"source": "ledger"},
        "accept": {"source": "orders"},
        "recall": {"source": "orders", **RECALL},
        "cancel": {"source": "orders", "date": str(YESTERDAY)},
        "reissue": {"source": "orders", **RECALL},
    }
    for action, body in requests.items():
        answer = users.client().post(f"actions/{action}", json=body)
        assert answer.is_success, answer.text
    assert states(catalog.dag_id(13)) == {"wait__Orders": None, "r1": None}
    assert states(catalog.dag_id(14))["wait__Ledger"] == "success"
    verbs = [action.verb for action in catalog.get(ActionLog).for_day(YESTERDAY).actions]
    assert verbs == ["recall", "cancel", "reissue"]
    events = postgres.execute("actions", "SELECT event FROM log WHERE owner = 'etl'")
    assert {event for (event,) in events} == {f"delayjobs_{action}" for action in requests}


def test_overlapping_requests_with_one_key_act_once(catalog, users):
    catalog.went("r1", 13, YESTERDAY)
    answers = post_together(users, "recall", [{"source": "orders", **RECALL}] * 4, {"Idempotency-Key": "one"})
    assert sorted(answer.json()["replayed"] for answer in answers) == [False, True, True, True]
    assert len(audit_log()) == 1


def test_overlapping_recalls_are_neither_lost_nor_doubled(catalog, users):
    for code, hour in (("r1", 13), ("r2", 14)):
        catalog.went(code, hour, YESTERDAY)
    answers = post_together(users, "recall", [{"report": code, **RECALL} for code in ("r1", "r2") * 2])
    assert sorted(answer.status_code for answer in answers) == [200, 200, 400, 400]
    actions = catalog.get(ActionLog).for_day(YESTERDAY).actions
    assert sorted(action.codes for action in actions) == [["r1"], ["r2"]]
