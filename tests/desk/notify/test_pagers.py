"""What a catalog's chats and pagers hear, in simulated time."""

from airflow.sdk import BaseNotifier

from airflow_delayjobs import Report
from airflow_delayjobs.messaging.transport.channels import parse_channels, to_channel
from dev.simulation.world import World


class Pager(BaseNotifier):
    def __init__(self, severity="error"):
        super().__init__()
        self.severity = severity


def shop(*rows, readers=(), owners=()):
    world = World(
        [Report(code, code, *row, **more) for code, *row, more in rows], {"orders": {}, "ledger": {}}
    )
    world.desk.channels = [*readers, *owners]
    world.desk.readers = lambda row, due: (list(readers), {})
    world.desk.owners = lambda source, due: (list(owners), {})
    return world


def pages(world):
    """Each notice's matter, by number, and whether it resolves it."""
    topics = list(dict.fromkeys(mail.topic for mail in world.mails))
    return [(topics.index(mail.topic), mail.resolved) for mail in world.mails]


def test_an_owner_has_a_page_for_each_incident():
    world = shop(("a", "orders", "09:00", {}), ("b", "ledger", "09:30", {}), owners=[to_channel(Pager())])
    world.until("10:00").load("orders").until("18:00")
    assert pages(world) == [(0, False), (1, False), (0, True), (1, True)]


def test_a_readers_page_stays_open_while_any_report_is_delayed_even_one_that_comes_by_mail():
    rows = ("a", "orders", "09:00", {}), ("b", "ledger", "09:30", {"delivery": "email"})
    world = shop(*rows, readers=[to_channel(Pager())])
    world.until("10:00").load("orders").until("11:00").load("ledger").until("12:00")
    assert pages(world) == [(0, False), (0, False), (0, False), (0, True)]


def test_a_report_at_risk_keeps_the_page_open_until_it_is_on_course():
    world = shop(("a", "orders", "09:00", {}), ("b", "orders", "20:00", {}), readers=[to_channel(Pager())])
    assert pages(world.until("18:00")) == [(0, False), (0, False)]
    assert pages(world.load("orders").until("19:00"))[-1] == (0, True)


def test_an_edit_of_the_notifier_repeats_nothing_and_loses_no_ending():
    world = shop(("a", "orders", "09:00", {}), owners=[to_channel(Pager())]).until("10:00")
    world.desk.channels = [to_channel(Pager("critical"))]
    world.desk.owners = lambda source, due: (world.desk.channels, {})
    world.load("orders").until("11:00")
    assert pages(world) == [(0, False), (0, True)]
    assert [mail.to.target.severity for mail in world.mails] == ["error", "critical"]


def test_a_notifier_that_is_both_named_and_given_hears_once():
    both = [*parse_channels({"#ops": Pager()}).values(), to_channel(Pager())]
    world = shop(("a", "orders", "09:00", {}), readers=both).until("10:00")
    assert [mail.to.address for mail in world.mails] == ["#ops"]


def test_a_chat_that_heard_not_coming_hears_when_a_report_that_comes_by_mail_goes_after_all():
    world = shop(("a", "orders", "09:00", {"delivery": "email"}), readers=[to_channel(Pager())])
    world.until("18:00").load("orders").do("clear", lambda: world.airflow.clear(lambda *_: True))
    assert [mail.reports["a/1"] for mail in world.until("19:00").mails] == ["delayed", "not_coming", "ready"]
