"""What the desk makes of a query mail's receipts, in simulated time."""

from airflow_delayjobs.messaging.notices.records import MailReceipts
from tests.desk.status.test_packs import shop
from tests.desk.test_wrong_data import ANN, BOB, row, subjects

BURST = {"burst": "region", "recipients": {"East": ANN, "West": BOB}, "delivery": "email"}


def test_a_reader_whom_the_mail_did_not_reach_hears_so():
    world = shop(row("a", "orders", recipients=[ANN, BOB], delivery="email"))
    world.broken.add("a")
    world.receipts["a"] = MailReceipts([ANN, BOB], got=[ANN], missed=[BOB])
    world.until("12:00")
    assert (subjects(world, "ann"), subjects(world, "bob")) == ([], ["A is not coming"])
    assert "your copy could not be delivered" in world.inbox("bob")[0].text
    assert subjects(world, "admin") == ["shop needs attention: 1 failed report"]


def test_a_reader_with_no_rows_hears_so_only_after_a_delay():
    world = shop(row("a", "orders", **BURST), row("b", **BURST))
    world.receipts = dict.fromkeys("ab", MailReceipts([ANN, BOB], got=[ANN], skipped=[BOB]))
    world.until("10:00").load("ledger").until("12:00")
    assert subjects(world, "ann") == ["B is delayed"]
    assert subjects(world, "bob") == ["B is delayed", "B is not coming: nothing to report"]


def test_the_admin_hears_once_of_values_with_no_reader():
    world = shop(row("a", "orders", at="09:00; 10:00", **BURST))
    world.receipts["a"] = MailReceipts([ANN, BOB], got=[ANN, BOB], unread=["North", "South"])
    [notice] = world.until("12:00").inbox("admin")
    assert "A (a): North, South" in notice.text


def test_a_ready_says_where_the_file_is():
    world = shop(row("a", save_to="/srv/out"))
    world.receipts["a"] = MailReceipts(saved_as="/srv/out/A 2027-03-02.xlsx")
    world.until("10:00").load("ledger").until("12:00")
    assert "The file of A is at /srv/out/A 2027-03-02.xlsx" in world.inbox("ann")[1].text
