"""The REST API, as a program with a bearer token uses it."""

import json
from datetime import date

import pytest
from airflow.models import Log
from airflow.utils.session import create_session
from sqlalchemy import select

from airflow_delayjobs.admin.actions.registry import API_ACTIONS
from airflow_delayjobs.desk.model.day_records import Announcement, SentNotice, SentNoticePage
from tests.admin.actions.test_late_source import states

TODAY, YESTERDAY = date(2027, 3, 10), date(2027, 3, 9)
ANNOUNCE = {"source": "orders", "eta": "16:00", "note": "The feed is stuck."}


def audit_log():
    with create_session() as session:
        entries = session.scalars(select(Log).where(Log.event.startswith("delayjobs_")).order_by(Log.id))
        return [(entry.event, entry.owner, json.loads(entry.extra)) for entry in entries]


@pytest.fixture
def morning(catalog):
    catalog.morning()
    catalog.went("r1", 13, YESTERDAY, "early@example.com")
    catalog.went("r4", 20, YESTERDAY, "evening@example.com")
    return catalog


@pytest.mark.parametrize(
    ("route", "command", "filters"),
    [
        ("waiting", "waiting", {"timezone": "Asia/Tokyo"}),
        ("reports", "reports", {"date": "2027-03-09", "search": "r4"}),
        ("reports", "reports", {"month": "2027-03", "catalog": "shop"}),
        ("reports", "reports", {"month": "2027-03", "code": "r1"}),
        ("sent", "sent", {"month": "2027-03", "code": "r4"}),
        ("problems", "check", {}),
    ],
)
def test_a_listing_has_its_commands_rows_and_the_schemas_fields(morning, users, cli, route, command, filters):
    client = users.client()
    answer = client.get(route, params=filters).raise_for_status().json()
    options = [word for name, value in filters.items() for word in (f"--{name}", value)]
    assert answer["rows"] and answer["rows"] == cli(command, *options).rows
    schemas = client.get("openapi.json").json()["components"]["schemas"]
    fields = [set(schema.get("properties", ())) for schema in schemas.values()]
    assert set(answer) in fields and set(answer["rows"][0]) in fields


def test_the_schema_has_a_typed_body_for_each_action(users):
    schema = users.client().get("openapi.json").json()
    routes = ["waiting", "reports", "sent", "problems", *(f"actions/{name}" for name in API_ACTIONS)]
    assert list(schema["paths"]) == [f"/api/v1/{route}" for route in routes]
    body = schema["components"]["schemas"]["AnnounceBody"]
    assert {"source", "date", "eta", "note", "dry_run"} <= set(body["properties"])
    assert body["required"] == ["source"]
    assert "eta" not in schema["components"]["schemas"]["ReleaseBody"]["properties"]
    assert all(operation["security"] for path in schema["paths"].values() for operation in path.values())


def test_a_dry_run_changes_nothing_and_an_action_is_audited(morning, users):
    client = users.client()
    preview = client.post("actions/announce", json=ANNOUNCE | {"dry_run": True}).json()
    assert "expected at about 16:00 UTC" in preview["summary"] and not preview["applied"]
    assert (morning.get(Announcement, TODAY, "Orders"), audit_log()) == (None, [])
    assert client.post("actions/announce", json=ANNOUNCE).json() == preview | {"applied": True}
    assert morning.get(Announcement, TODAY, "Orders").note == ANNOUNCE["note"]
    assert [entry[:2] for entry in audit_log()] == [("delayjobs_announce", "etl")]


@pytest.mark.parametrize(
    ("action", "body", "status", "cause"),
    [
        ("announce", {"eta": "16:00"}, 422, "source: Field required"),
        ("announce", ANNOUNCE | {"dryrun": True}, 422, "dryrun: This route has no such argument"),
        ("announce", ANNOUNCE | {"dry_run": None}, 422, "dry_run: Input should be a valid boolean"),
        ("announce", ANNOUNCE | {"eta": "soon"}, 400, "'soon' is not a time"),
        ("announce", ANNOUNCE | {"date": "01/02/2027"}, 400, "01/02/2027"),
        ("announce", ANNOUNCE | {"timezone": "Nowhere"}, 400, "not a time zone"),
        ("announce", ANNOUNCE | {"source": "typo"}, 400, "The catalogs have: Ledger, Orders"),
        ("announce", ANNOUNCE | {"digest": "old"}, 400, "changed"),
        ("announce", ["orders"], 422, "must be a JSON object"),
        ("release", ANNOUNCE, 422, "eta: This route has no such argument"),
        ("recall", {"report": 101, "note": "Wrong."}, 422, "report: Input should be a valid string"),
        ("forget", {"catalog": "shop"}, 404, "It has: announce, release"),
    ],
)
def test_a_bad_action_is_rejected_with_its_cause(morning, users, action, body, status, cause):
    answer = users.client().post(f"actions/{action}", json=body)
    assert (answer.status_code, audit_log()) == (status, [])
    assert cause in answer.json()["detail"]


def test_a_bad_query_or_body_is_rejected_with_its_cause(users):
    client = users.client()
    for query, cause in {
        "reports?day=2027-03-01": "day: This route has no such argument",
        "reports?code=r1": "Give the month too",
        "sent?date=2027-03-01&month=2027-03": "Give date or month, not both",
        "sent?month=March": "'March' is not a month",
        "waiting?timezone=Nowhere": "timezone='Nowhere'",
    }.items():
        answer = client.get(query)
        assert answer.is_client_error and cause in answer.json()["detail"]
    for content_type, text in {"application/json": "{", "application/x-www-form-urlencoded": "{}"}.items():
        answer = client.post("actions/release", content=text, headers={"Content-Type": content_type})
        assert answer.status_code == 422 and "must be a JSON object" in answer.text


def test_an_idempotency_key_makes_a_request_act_once(morning, users):
    def post(key, user="etl", **changes):
        headers = {"Idempotency-Key": key}
        return users.client(user).post("actions/announce", json=ANNOUNCE | changes, headers=headers)

    key = 'Load "7" at 100%'
    assert post(key, dry_run=True).is_success and post(key, eta="soon").status_code == 400
    assert [post(key).json()["replayed"] for _ in range(2)] == [False, True]
    assert post(key, note="Another.").status_code == 409
    assert len(audit_log()) == 1
    assert not post(key.upper(), note="Another key.").json()["replayed"]
    assert not post(key, "other", note="Another user.").json()["replayed"]
    assert post(key).json()["replayed"]
    assert morning.get(Announcement, TODAY, "Orders").note == "Another user."


def test_a_user_with_some_dags_sees_nothing_of_the_others(morning, users, shop):
    shop.report("theirs", conn_id="their_database")
    shop.waiting("theirs", "Their load")
    shop.save()
    notices = [SentNotice("owner@example.com", reports={"Orders/1/incident": "delayed"}, at=shop.now)]
    morning.put(SentNoticePage(notices), YESTERDAY, 0)
    queries = ("waiting", "problems", "reports", "reports?month=2027-03", "sent?month=2027-03")
    everything, theirs = (
        "".join(client.get(query).raise_for_status().text for query in queries)
        for client in (users.client(), users.client("team", dag_ids=[morning.dag_id(13)]))
    )
    assert "Early" in theirs and "early@example.com" in theirs
    hidden = (
        "Margins",
        "Ledger",
        "Evening",
        "evening@",
        "owner@",
        "shop_1400",
        "shop_desk",
        "their_database",
    )
    for text in (*hidden, "Their load"):
        assert text in everything and text not in theirs, text


def test_a_user_with_some_dags_acts_only_on_those(morning, users):
    client = users.client("team", dag_ids=[morning.dag_id(13)])
    for dry_run in (True, False):
        answer = client.post("actions/release", json={"source": "orders", "dry_run": dry_run})
        assert answer.status_code == 403 and "Margins" not in answer.text
    assert "The catalogs have: Orders." in client.post("actions/cancel", json={"source": "ledger"}).text
    assert states(morning.dag_id(13))["wait__Orders"] == "deferred"
    recall = {"date": str(YESTERDAY), "note": "Wrong."}
    assert client.post("actions/recall", json=recall | {"report": "r4"}).status_code == 400
    assert client.post("actions/recall", json=recall | {"report": "r1"}).json()["applied"]
    assert users.client("viewer", "viewer").post("actions/announce", json=ANNOUNCE).status_code == 403
    assert [entry[:2] for entry in audit_log()] == [("delayjobs_recall", "team")]


def test_a_rejection_names_no_report_that_the_user_may_not_read(catalog, users):
    catalog.went("secret", 13, YESTERDAY)
    body = {"source": "orders", "date": str(YESTERDAY), "note": "Fixed."}
    assert "SECRET" in users.client().post("actions/reissue", json=body).text
    answer = users.client("team", dag_ids=[catalog.dag_id(13)]).post("actions/reissue", json=body)
    assert answer.is_client_error and "SECRET" not in answer.text


@pytest.mark.parametrize("route", ["reports", "sent"])
def test_an_unknown_and_a_hidden_catalog_are_rejected_alike(morning, users, route):
    def ask(catalog, dag_id):
        return users.client(dag_ids=[dag_id]).get(route, params={"catalog": catalog})

    assert ask("shop", morning.dag_id(13)).status_code == 200
    unknown, hidden = ask("nope", morning.dag_id(13)), ask("shop", "another_dag")
    assert (unknown.status_code, hidden.status_code) == (400, 400)
    assert unknown.text.replace("nope", "shop") == hidden.text


@pytest.mark.parametrize("eta", ["2027-03-11T01:00:00+09:00", "2027-03-10T16:00:00Z", "2027-03-10 16:00"])
def test_an_eta_may_be_a_timestamp(morning, users, eta):
    users.client().post("actions/announce", json=ANNOUNCE | {"eta": eta}).raise_for_status()
    assert morning.get(Announcement, TODAY, "Orders").eta.isoformat() == "2027-03-10T16:00:00+00:00"


@pytest.mark.parametrize(
    ("action", "body"),
    [
        ("recall", {}),
        ("recall", {"source": "typo"}),
        ("announce", {"source": "orders", "date": "2027-03-01"}),
    ],
)
def test_an_error_names_no_command_line_flag(morning, users, action, body):
    answer = users.client().post(f"actions/{action}", json=body | {"note": "Wrong."})
    assert answer.status_code == 400 and "--" not in answer.text
