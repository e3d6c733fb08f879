"""``CatalogActionOperator`` against the API on loopback. tests/e2e retries and clears it in an Airflow."""

import json
import os
import subprocess
import sys
from datetime import date
from types import SimpleNamespace

import pytest
from airflow.sdk.exceptions import AirflowException

from airflow_delayjobs import CatalogActionOperator
from airflow_delayjobs.admin.actions.registry import API_ACTIONS
from tests.web.test_api import audit_log


def build(action="announce", **arguments):
    return CatalogActionOperator(task_id="act", action=action, **{"conn_id": "api", **arguments})


def new_run():
    """Return the context of a new task instance."""
    values = {}
    store = SimpleNamespace(get=values.get, set=values.__setitem__)
    return {"task_state_store": store, "ti": SimpleNamespace(max_tries=2)}


@pytest.fixture
def log_in(catalog, users, server_url, monkeypatch):
    catalog.morning()

    def set_connection(role="admin"):
        connection = {"conn_type": "http", "host": server_url, "password": users.token(role=role)}
        monkeypatch.setenv("AIRFLOW_CONN_API", json.dumps(connection))

    return set_connection


def test_a_retry_does_not_act_again_but_a_clear_or_a_new_run_does(log_in):
    def announce(note, context):
        return build(source="orders", note=note, date=date(2027, 3, 10)).execute(context)["replayed"]

    log_in()
    context = new_run()
    assert [announce(note, context) for note in ("First.", "First.", "Rendered anew.")] == [False, True, True]
    context["ti"].max_tries = 5
    assert [announce("Cleared.", context), announce("New run.", new_run())] == [False, False]
    assert [details["note"] for *_, details in audit_log()] == ["First.", "Cleared.", "New run."]


def test_a_dry_run_or_a_rejection_changes_nothing(log_in):
    log_in()
    assert "Send 3 reports" in build("release", source="orders", dry_run=True).execute(new_run())["summary"]
    with pytest.raises(AirflowException, match="No catalog has a source 'typo'"):
        build("release", source="typo").execute(new_run())
    log_in("viewer")
    with pytest.raises(AirflowException, match="needs permission"):
        build("release", source="orders").execute(new_run())
    assert audit_log() == []


@pytest.mark.parametrize(
    ("action", "arguments", "cause"),
    [
        ("forget", {"catalog": "shop"}, "Use one of: announce"),
        ("release", {}, "release needs source="),
        ("release", {"source": "a", "note": "b"}, "release takes no note="),
        ("release", {"source": "a", "conn_id": ""}, "conn_id must name"),
        ("release", {"source": "a", "dry_run": "no"}, "must be True or False"),
        ("release", {"source": "a", "date": "2027-13-45"}, "date='2027-13-45'"),
        ("announce", {"source": "a"}, "needs eta= or note="),
        ("announce", {"source": "a", "eta": "soon"}, "eta='soon' is not a time"),
        ("announce", {"source": "a", "note": "x" * 1001}, "at most 1,000"),
        ("recall", {"source": "a"}, "recall needs note="),
        ("reissue", {"source": "a", "report": "b"}, "not both"),
        ("reissue", {"report": 101}, "report=101 must be text"),
    ],
)
def test_a_bad_argument_fails_when_the_dag_is_parsed(action, arguments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        build(action, **arguments)


@pytest.mark.parametrize("action", API_ACTIONS.values(), ids=API_ACTIONS)
def test_each_argument_of_each_action_can_be_a_template(action):
    names = [argument.public_name for argument in action.arguments]
    for left_out in ("source", "report") if "report" in names else ("",):
        task = build(action.name, **{name: "{{ value }}" for name in names if name != left_out})
        task.render_template_fields({"value": "rendered"})
        assert {getattr(task, name) for name in names if name != left_out} == {"rendered"}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["announce", "waiting"])
def test_a_command_inside_a_task_points_to_the_operator(command):
    in_a_task = os.environ | {"AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": "airflow-db-not-allowed:///"}
    arguments = [sys.executable, "-m", "airflow", "delayjobs", command]
    done = subprocess.run(arguments, env=in_a_task, capture_output=True, text=True)
    assert done.returncode == 1
    assert "CatalogActionOperator" in done.stderr and "Traceback" not in done.stderr


def test_a_cleared_announcement_succeeds_and_is_not_made_again(log_in):
    log_in()
    task, context = build(source="orders", eta="2027-03-10T16:00:00+00:00"), new_run()
    assert task.execute(context)["applied"]
    context["ti"].max_tries = 5
    assert not task.execute(context)["applied"] and len(audit_log()) == 1
