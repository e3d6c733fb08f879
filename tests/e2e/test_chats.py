"""Chats and a pager under a real scheduler, from a catalog and from a hand-written DAG."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from dev.chat_server import SECRET, ChatServer
from dev.support import wait_for

ZONE = ZoneInfo(f"Etc/GMT{datetime.now(UTC).hour - 12:+}")  # where it is far from midnight
CHATS = ChatServer()
DAG_FILES = ["chats.py"]
AIRFLOW_ENV = {
    **CHATS.connections(),
    "CHATS_PAGER_URL": CHATS.pager_url,
    "CHATS_ZONE": ZONE.key,
    "CHATS_AT": f"{datetime.now(ZONE):%H:%M}",
}


def prepare(dags, warehouse):
    CHATS.authority.cert_pem.write_to_path(dags / "chats.pem")


def morning(airflow, warehouse):
    def each_has(count):
        lengths = lambda: [len(one) for one in (CHATS.slack, CHATS.teams, CHATS.pager)]  # noqa: E731
        wait_for(lambda: min(lengths()) >= count, lambda: f"{count} notices each, not {lengths()}")

    with CHATS:
        CHATS.refusals["slack"].append(500)
        CHATS.refusals["teams"].append(500)
        airflow.wait_for_dags("chats_by_hand", "chats_desk")
        run = airflow.trigger("chats_by_hand")
        each_has(2)
        warehouse.load("chats")
        each_has(4)
        run.wait()
        return run


def begin(request, airflow, inbox, warehouse):
    pool = ThreadPoolExecutor(1)
    request.addfinalizer(pool.shutdown)
    return pool.submit(morning, airflow, warehouse)


BACKGROUND = begin


def test_each_hears_once_and_each_page_resolves_itself(background, airflow):
    assert background.result().states() == dict.fromkeys(("wait", "warn", "report", "done"), "success")
    headlines = [
        "Cash is delayed",
        "Cash is ready",
        "Le rapport « ‹!channel› Stock » est en retard",
        "Le rapport « ‹!channel› Stock » est prêt",
    ]
    said = [one["text"].partition(".")[0].replace("\N{NO-BREAK SPACE}", " ") for one in CHATS.slack]
    assert sorted(said) == headlines
    assert sorted(title.partition(" (")[0] for title, _ in CHATS.cards()) == headlines
    pages = {}
    for event in CHATS.pager:
        pages.setdefault(event["dedup_key"], []).append(event["event_action"])
    assert list(pages.values()) == [["trigger", "resolve"]] * 2
    logs = "".join(path.read_text(errors="replace") for path in airflow.home.rglob("*.log"))
    assert "Could not send to chat:finance_teams" in logs and SECRET not in logs
