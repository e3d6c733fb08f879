"""PostgreSQL and MariaDB as the metadata database, where row locks and column limits are real."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from airflow import settings
from airflow.utils.session import create_session
from sqlalchemy import create_engine
from sqlalchemy.orm import scoped_session, sessionmaker

from airflow_delayjobs.admin.db.catalog_backend import AssetStore
from airflow_delayjobs.admin.db.catalogs import find_book_ids
from airflow_delayjobs.admin.db.variables import compare_and_set_variable, read_variable
from airflow_delayjobs.desk.model.admin_actions import ActionLog
from airflow_delayjobs.desk.model.day_records import LoadSizes
from airflow_delayjobs.report_list.columns.codes import code_key
from dev.postgres import Postgres
from tests.admin.actions.test_late_source import states
from tests.metadata_fixtures import REPORTS
from tests.web.test_api import YESTERDAY, audit_log

RECALL = {"date": str(YESTERDAY), "note": "Wrong."}


@pytest.fixture(scope="module", autouse=True, params=["postgres", "mariadb"])
def server(request, metadata_db):
    """Bind this process's Airflow sessions to a new database on that server."""
    if request.param == "mariadb":
        pytest.importorskip("aiomysql")  # Airflow also opens an asynchronous engine.
    server = request.getfixturevalue(request.param)
    server.create("actions")
    uri = server.uri("actions", "postgresql+psycopg" if request.param == "postgres" else "mysql+pymysql")
    environment = os.environ | {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": uri}
    command = [sys.executable, "-m", "airflow", "db", "migrate"]
    subprocess.run(command, env=environment, check=True, capture_output=True)

    engine = create_engine(uri, isolation_level="READ COMMITTED")  # as Airflow sets it for MySQL
    factory = sessionmaker(**settings.NonScopedSession.kw | {"bind": engine})
    # Replace the registry too. The app's worker threads outlive a test, and each keeps its session.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(settings, "NonScopedSession", factory)
        patch.setattr(settings, "Session", scoped_session(factory))
        yield server
    engine.dispose()


def post_together(users, action, bodies, headers=None):
    clients = [users.client() for _ in bodies]
    with ThreadPoolExecutor(len(bodies)) as pool:
        futures = [
            pool.submit(client.post, f"actions/{action}", json=body, headers=headers)
            for client, body in zip(clients, bodies, strict=True)
        ]
        return [future.result() for future in futures]


def test_each_action_changes_the_tasks_and_the_book(catalog, users, server):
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
    events = server.execute("actions", "SELECT event FROM log WHERE owner = 'etl'")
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


def test_one_of_several_watchdogs_gets_the_claim():
    barrier = threading.Barrier(4)

    def claim(expected, value):
        barrier.wait()
        return compare_and_set_variable("claim", expected, value, "A test's")

    current = None  # The first round creates the Variable.
    for number in range(5):
        values = [f"{number}-{worker}" for worker in range(4)]
        with ThreadPoolExecutor(4) as pool:
            won = list(pool.map(claim, [current] * 4, values))
        with create_session() as session:
            current = read_variable(session, "claim")
        assert won == [value == current for value in values] and any(won)


def test_a_catalog_and_a_code_may_have_any_character(open_catalog, users):
    code = "r1 📈"
    catalog = open_catalog(REPORTS.replace("r1", code), name="données")
    catalog.went(code_key(code), 13, YESTERDAY)
    answer = users.client().post("actions/recall", json={"report": code, **RECALL})
    assert answer.is_success, answer.text
    assert [action.codes for action in catalog.get(ActionLog).for_day(YESTERDAY).actions] == [
        [code_key(code)]
    ]
    [row] = users.client().get("sent", params={"month": "2027-03", "code": code}).json()["rows"]
    assert "ann@example.com" in row.values()


def test_a_source_may_have_an_emoji_in_its_key(catalog, server):
    sizes = LoadSizes({str(YESTERDAY): 5})
    assert catalog.get(LoadSizes, "Orders 📈") is None
    catalog.put(sizes, "Orders 📈")
    assert [catalog.get(LoadSizes, f"Orders {emoji}") for emoji in "📈📉"] == [sizes, None]
    if isinstance(server, Postgres):  # There, 0.3.0 stored the emoji itself.
        with create_session() as session:
            store = AssetStore(session, find_book_ids(session, ["shop"])["shop"])
            store.set("sizes/Orders 📉", sizes.to_stored())
        assert catalog.get(LoadSizes, "Orders 📉") == sizes


def test_an_action_on_many_tasks_is_audited_whole(open_catalog, users):
    codes = [f"{number}_{'report' * 30}" for number in range(400)]  # More than MySQL's 64 KB.
    rows = "".join(f"{code},Name,13:00,Orders,ann@example.com\n" for code in codes)
    catalog = open_catalog(f"code,name,at,source,recipients\n{rows}")
    catalog.run(13, Orders="gave_up", **dict.fromkeys(codes, "upstream_failed"))
    for replayed in (False, True):
        headers = {"Idempotency-Key": "many"}
        answer = users.client().post("actions/retry", json={"source": "orders"}, headers=headers)
        assert answer.json()["replayed"] is replayed
    audited = [task for *_, details in audit_log() for task in details.get("tasks", ())]
    assert sorted(audited) == sorted([*codes, "wait__Orders"])
