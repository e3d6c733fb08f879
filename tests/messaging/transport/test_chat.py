"""The recipes of docs/guides/chat.md, with the real providers, against servers on loopback."""

import html
import json
import logging
import re
import threading
from dataclasses import replace
from datetime import date
from pathlib import Path

import pagerduty
import pytest
from airflow.sdk import DAG, BaseNotifier
from airflow.sdk.log import redact
from markdown_it import MarkdownIt

from airflow_delayjobs import Chat
from airflow_delayjobs.messaging.notices.render import NoticeTemplates
from airflow_delayjobs.messaging.notices.text.owner import OwnerNotice
from airflow_delayjobs.messaging.notices.text.reader import Cause, NoticeItem, ReaderNotice
from airflow_delayjobs.messaging.transport import chat
from airflow_delayjobs.messaging.transport.recipients import parse_to
from airflow_delayjobs.messaging.transport.send_loop import send_messages
from dev.chat_server import SECRET, ChatServer
from dev.stories import kinds
from dev.support import HOST

RECIPES = re.search(
    r"```python\n(.*?)```", (Path(__file__).parents[3] / "docs/guides/chat.md").read_text(), re.S
)[1]
ANN, DAY = "ann@example.com", date(2027, 1, 4)


@pytest.fixture(autouse=True)
def chats(loopback_only, monkeypatch, tmp_path):
    """PagerDuty's address is ours."""
    with ChatServer() as server:
        monkeypatch.setattr(pagerduty.EventsApiV2Client, "default_base_url", server.pager_url)
        assert pagerduty.EventsApiV2Client("key").url == server.pager_url
        server.authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
            monkeypatch.setenv(name, str(tmp_path / "ca.pem"))
        for name, value in server.connections().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def all_three():
    exec(RECIPES, names := {})
    return [names["slack"], names["teams"], names["pager"]]


def delayed(*names):
    items = [NoticeItem(name, "delayed") for name in names]
    return ReaderNotice(
        "delayed", items, ["Ledger"], DAY, "09:00", "09:15", causes=[Cause(items, ["Ledger"])]
    )


def send(to, notice=None):
    context, templates = {"dag": DAG("d")}, NoticeTemplates({}, {})
    letters = [
        replace(templates.build_message(context, one, notice or delayed("A"), "<a@b>"), topic="k")
        for one in parse_to(to)
    ]
    before = set(threading.enumerate())
    result = send_messages(letters, lambda _: None, "smtp_default", None)
    for thread in set(threading.enumerate()) - before:
        if thread.name == "delayjobs":  # one that was given up must not outlive the fixture
            thread.join()
    return result


def late_run(run_dag, to, done="", checks=3):
    return run_dag(f"""{RECIPES}
wait = DataReadySensor(task_id="wait", conn_id="warehouse", sql="SELECT COUNT(*) FROM load_log",
                       mode="reschedule", poke_interval=1, max_checks={checks})
warn = DelayEmailOperator(task_id="warn", sensor=wait, to={to}, report="Cash")
wait >> EmptyOperator(task_id="report") >> CompletionEmailOperator(task_id="done", delay_email=warn, {done})
""")


def test_a_late_run_with_no_mail_server_and_no_ready_for_mail(run_dag, chats, sqlite_warehouse):
    class Landing(list):
        def append(self, event):
            super().append(event)
            sqlite_warehouse.load("sales")

    chats.pager = Landing()
    run = late_run(run_dag, "[slack, teams, teams, pager]", "notify_ready=False", checks=30)
    assert set(run.states.values()) == {"success"}
    assert [one["text"].partition(".")[0] for one in chats.slack] == ["Cash is delayed", "Cash is ready"]
    assert [title[:13] for title, _ in chats.cards()] == ["Cash is delay", "Cash is ready"]
    assert [event["event_action"] for event in chats.pager] == ["trigger", "resolve"]
    assert len({event["dedup_key"] for event in chats.pager}) == 1
    assert SECRET not in json.dumps(run.xcom("done", "delayjobs_notices"))


def test_a_chat_that_cannot_be_reached_is_reported_and_costs_the_others_nothing(
    run_dag, chats, mailbox, sqlite_warehouse
):
    run = late_run(run_dag, f"[Chat('missing'), {ANN!r}, pager]")
    assert kinds(mailbox, ANN) == ["delayed", "not coming"]
    assert [event["event_action"] for event in chats.pager] == ["trigger", "resolve"]
    assert (run.states["warn"], run.xcom("done", "delayjobs_notices")["untold"]) == ("success", 1)


@pytest.mark.parametrize("configured", [True, False])
def test_a_mail_outage_stops_no_chat(all_three, mailbox, monkeypatch, configured):
    mailbox.stop()
    if not configured:
        monkeypatch.delenv("AIRFLOW_CONN_SMTP_DEFAULT")
    result = send([ANN, all_three[0], "bob@example.com", *all_three[1:]])
    assert (result.sent, list(result.failed)) == (3, [ANN, "bob@example.com"])


@pytest.mark.parametrize("fault", ["refuses", "is down", "hangs"])
def test_a_chat_outage_is_retried_stops_no_mail_and_shows_no_url(
    all_three, chats, mailbox, monkeypatch, caplog, capfd, fault
):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(pagerduty.EventsApiV2Client, "sleep_timer", 0)
    chats.refusals = {service: [400] for service in chats.refusals}
    if fault == "is down":
        chats.__exit__()
    elif fault == "hangs":
        chats.delay = 2
        monkeypatch.setattr(chat, "TIMEOUT_SECONDS", 1)
    result = send([*all_three, ANN])
    assert (result.sent, len(mailbox.messages)) == (1, 1)
    assert [error.temporary for error in result.failed.values()] == [True] * 3
    logs = redact("".join([caplog.text, *capfd.readouterr()]))  # as a worker does, and this process does not
    assert SECRET not in "".join([*result.problems(), logs])


def test_an_error_that_quotes_a_urls_path_is_cleaned(caplog, capfd):
    class Own(BaseNotifier):
        def notify(self, context):
            raise OSError("Max retries exceeded with url: /hooks/unmasked (refused)")

    [problem] = send(Own()).problems()
    assert problem.endswith("OSError: Max retries exceeded with url: … (refused)")
    assert "unmasked" not in "".join([caplog.text, *capfd.readouterr()])


@pytest.mark.parametrize("password", ["", f"nosuch://{HOST}/{SECRET}", SECRET])
def test_a_password_that_is_no_url_is_not_retried(monkeypatch, caplog, password):
    monkeypatch.setenv("AIRFLOW_CONN_ODD", json.dumps({"conn_type": "generic", "password": password}))
    result = send(Chat("odd"))
    assert "not a URL that Apprise knows" in result.problems()[0] and not result.is_retryable
    assert SECRET not in result.problems()[0] + caplog.text


def test_a_broken_template_is_not_retried(all_three):
    all_three[0].text = "{{ notice.txet }}"
    result = send(all_three[0])
    assert "txet" in result.problems()[0] and not result.is_retryable


def test_a_name_is_text_and_pings_nobody(all_three, chats):
    names = ["<!channel>", "<@U1>", "<at>Everyone</at>", "@here", "[pay](http://a.example)", "{{ 6 * 7 }}"]
    assert send(all_three, delayed(*names)).sent == send(all_three, delayed(names[0])).sent == 3
    posted = json.dumps([chats.slack, chats.teams, chats.pager], ensure_ascii=False)
    assert not re.search(r"<|@here|\]\(|mention", posted)
    assert "- ‹!channel›\n" in chats.slack[0]["text"] and "{{ 6 * 7 }}" in chats.slack[0]["text"]


def test_teams_gets_a_list_and_no_emphasis(all_three, chats):
    send(all_three[1], delayed("net_sales", "*All* _stock_"))
    assert "\n\n- net_sales\n- \\*All\\* \\_stock\\_\n\n" in chats.cards()[0][1]


def test_300_reports_fit_each_service(all_three, chats):
    names = [f"Report {number} " + "é" * 100 for number in range(300)]
    items = [NoticeItem(name, "delayed", due="09:00") for name in names]
    owners = OwnerNotice("delayed", "S" * 900, DAY, DAY, "9", "9", items, items, "SELECT " * 900, "0", "LINK")
    assert send(all_three, delayed(*names)).sent == send(all_three, owners).sent == 3
    assert all(len(one["text"]) <= 3_000 for one in chats.slack)
    assert all(len(json.dumps(one)) <= 28_000 for one in chats.teams)
    assert all(len(one["payload"]["summary"]) <= 1_024 for one in chats.pager)
    for text in (chats.slack[0]["text"], chats.cards()[0][1]):
        assert text.count("Report ") + int(re.search(r"and (\d+) more", text)[1]) == 300
        assert "we will tell you" in text
    assert chats.slack[1]["text"].endswith("Last result: 0\n\nLINK")


def test_slack_shows_signs_as_typed(all_three, chats):
    names = ["Stock <5 days and >30 days", "R&D", "a <> b"]
    send(all_three[0], delayed(*names))
    assert "- Stock &lt;5 days and &gt;30 days\n- R&amp;D\n- a &lt;&gt; b\n" in chats.slack[0]["text"]


def test_slack_gets_no_emphasis_and_a_pager_gets_no_escapes(all_three, chats):
    names = ["*All* ~old~ `x` _y_", "net_sales_eu 2 * 3 * 4", "https://a.example/_x_/", "R&D <5"]
    send([all_three[0], all_three[2]], delayed(*names))
    assert f"- ∗All∗ ∼old∼ ˋxˋ ＿y＿\n- {names[1]}\n- {names[2]}\n" in chats.slack[0]["text"]
    assert "\n- ".join(names) in chats.pager[0]["payload"]["custom_details"]


def test_slacks_own_template_may_ping(all_three, chats):
    all_three[0].text = "<!here> {{ notice.subject }}"
    send(all_three[0], delayed("<5"))
    assert chats.slack[0]["text"].startswith("<!here> &lt;5 is delayed")


@pytest.mark.parametrize(
    "name", ["# of orders", "> 30 days", "*All* _stock_ `x`", "A &amp; B", "C:\\*", "<5 days and >30 days"]
)
def test_a_name_reads_as_typed_where_markdown_is_read(all_three, chats, name):
    def shown(text):
        page = MarkdownIt().render(text)
        return html.unescape(re.sub(r"</?(p|ul|li)>", "", page)).replace("\u200b", "")

    to = [all_three[1], Chat("mattermost")]
    assert send(to, delayed(name)).sent == send(to, delayed(name, "B")).sent == 2
    for text in (chats.cards()[0][0], chats.mattermost[0]["text"]):
        assert shown(text).startswith(f"{name} is delayed")
    for text in (chats.cards()[1][1], chats.mattermost[1]["text"]):
        assert f"\n{name}\nB\n" in shown(text)


@pytest.mark.parametrize("count", [8, 100])
def test_teams_gets_every_held_report(all_three, chats, count):
    items = [
        NoticeItem(f"Regional sales and margins by store {n}", "delayed", due="09:00") for n in range(count)
    ]
    query = "SELECT COUNT(*) FROM load_log WHERE " + "source = 'ledger' AND " * 10
    send(all_three[1], OwnerNotice("delayed", "Ledger", DAY, DAY, "9", "9", items, [], query, "0", "LINK"))
    text = chats.cards()[0][1]
    assert text.count("Regional sales") == count and text.count("'ledger'") == 10


@pytest.mark.parametrize("letter", ["x", "売", "📈", '"'])
def test_teams_limit_holds_in_any_script(all_three, chats, letter):
    send(all_three[1], delayed(*[f"{n} {letter * 100}" for n in range(300)]))
    assert 9_000 < len(json.dumps(chats.teams[0])) <= 28_000
