"""Chats and notifiers as recipients: their keys, their names in rows, and their text."""

import os
import subprocess
import sys

import pytest
from airflow.sdk import BaseNotifier
from hypothesis import given
from hypothesis import strategies as st

from airflow_delayjobs import Chat, LogEmailNotifier, QueryEmailOperator, Report, report_dags
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.channels import channels_by_key, parse_channels, to_channel
from airflow_delayjobs.messaging.transport.chat import escape_mentions, fit_text
from airflow_delayjobs.report_list.validation import check_reports

ANN = "ann@example.com"


class Own(BaseNotifier):
    def __init__(self, setting, conn_id="slack"):
        super().__init__()
        self.setting, self.conn_id = setting, conn_id


@pytest.mark.slow
def test_a_key_is_the_same_in_every_process_and_after_use():
    code = """
from airflow.providers.slack.notifications.slack_webhook import SlackWebhookNotifier
from slack_sdk.http_retry import RateLimitErrorRetryHandler
from airflow_delayjobs.messaging.transport.channels import to_channel
odd = [{"a", "b", "c", "d"}, object(), lambda: 1]
one = SlackWebhookNotifier(text="a", blocks=odd, retry_handlers=[RateLimitErrorRetryHandler()])
before = to_channel(one).key
one.log, one.hook
print(before, to_channel(one).key)
"""
    outputs = [
        subprocess.check_output([sys.executable, "-c", code], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    ]
    assert len({key for output in outputs for key in output.split()[-2:]}) == 1


def test_keys_differ_where_the_settings_do_and_show_none():
    deep = [[{"a": [{"b": [{"c": [{"d": text}]}]}]}] for text in "xy"]
    settings = ["hunter2", "HUNTER2", 1, "1", *deep, lambda: 1, lambda: 2, Own(1), Own(2)]
    targets = [*map(Own, settings), Own(1, "https://a.example/hunter2"), Chat("a"), Chat("A")]
    keys = {to_channel(one).key for one in targets}
    assert len(keys) == len(targets) and "hunter2" not in str(keys).lower()


def test_an_edited_notifier_keeps_the_key_under_which_it_was_told():
    old, new, sibling, other = (to_channel(one) for one in (Own(1), Own(2), Own(3), Own(2, "other")))
    found = channels_by_key([new, sibling, other], {old.key, sibling.key, ANN})
    assert (found[new.key].key, found[old.key].target, found[other.key]) == (old.key, new.target, other)
    assert old.key not in channels_by_key([sibling, other], {old.key, sibling.key})
    assert channels_by_key([], {"chat:Teams"})["chat:Teams"].target == Chat("Teams")


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("#Sales", ["#sales"]),
        (f"#sales, Ann Lee <{ANN}>;#ops", [ANN, "#sales", "chat:ops"]),
        (f"#sales {ANN} #ops", [ANN, "#sales", "chat:ops"]),
        (f"Ann <{ANN}> #sales\n#ops", [ANN, "#sales", "chat:ops"]),
        (f"#sales Ann <{ANN}>", [ANN, "#sales"]),
        (f"Store #12, Boston <{ANN}>", [ANN]),
        (f"#1 Store <{ANN}>", [ANN]),
        (f'"Team #sales" <{ANN}>', [ANN]),
        ("#sales@example.com", ["#sales@example.com"]),
        (f"{ANN}, #sails", None),
        (f"#sails, Ann <{ANN}>", None),
        (f"Ann <{ANN}> #sails", None),
    ],
)
def test_channels_in_a_row(cell, expected):
    channels = parse_channels({"#SALES": Own(1), "#ops": Chat("ops")})
    rows = [("row", Report("a", "A", "s", "09:00", recipients=cell))]
    good, bad = check_reports(rows, ["s"], None, channels=channels)
    if expected:
        assert [(type(one), one.address) for one in good[0].readers] == [(Person, one) for one in expected]
    else:
        assert not good and "'#sails' is not one of #sales, #ops" in bad[0].problem


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Chat("https://a.example/hunter2"), "takes a connection's id"),
        (
            lambda: report_dags([], timezone="UTC", channels={"#a": "https://a.example/hunter2"}),
            "must be Chat",
        ),
        (lambda: report_dags([], timezone="UTC", channels={"a": Chat("a")}), "'#' and one word"),
        (lambda: report_dags([], timezone="UTC", channels={"#a": Own(1), "#A": Own(2)}), "twice"),
        (lambda: report_dags([], timezone="UTC", channels=[Chat("a")]), "must map"),
        (lambda: LogEmailNotifier([ANN, Own(1)]), "cannot take an attachment"),
        (
            lambda: QueryEmailOperator(task_id="a", conn_id="a", sql="a", subject="a", to=Chat("a")),
            "attachment",
        ),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message) as raised:
        make()
    assert "hunter2" not in str(raised.value)


def test_a_query_goes_to_addresses_alone_and_the_desk_names_the_chats_connection(dag_files):
    (dag_files.folder / "a.sql").write_text("SELECT 1")
    dags = dag_files.parse(f"""
        row = Report("a", "A", "s", "09:00", recipients="#ops, {ANN}", extra={{"query": "a.sql"}})
        report_dags([row], name="c", sources={{"s": Source("dw", "SELECT 1")}}, timezone="UTC",
                    operator=mail_query("dw"), channels={{"#ops": Chat("ops")}}, recipients=Chat("all"))
    """)
    assert dags["c_0900_daily"].get_task("a").to == [Person(ANN)]
    assert dags["c_desk"].tasks[0].mail_conn_ids == ["smtp_default", "all", "ops"]


@given(st.text("ab- \n", max_size=300), st.integers(1, 200))
def test_any_text_fits_and_one_that_did_is_unchanged(text, limit):
    short = fit_text(text, limit, "and {} more".format)
    assert len(short) <= limit and (len(text.strip()) > limit or short == text.strip())


def test_addresses_and_comparisons_are_left_alone():
    text = f"Ask {ANN}. WHERE a <> b AND c <= 1 AND d < e AND f > g"
    assert escape_mentions(text) == text
