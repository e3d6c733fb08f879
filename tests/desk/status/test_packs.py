"""Reports that need reports, in simulated time."""

from airflow_delayjobs import Report
from airflow_delayjobs.common.run import Run
from airflow_delayjobs.desk.book.book import Book
from airflow_delayjobs.desk.model.run_states import RunId
from airflow_delayjobs.messaging.transport.addresses import Person
from dev.simulation.airflow import DagRun, Task
from dev.simulation.checks import faults
from dev.simulation.world import World
from tests.desk.test_wrong_data import ANN, BOB, row, subjects


def pack(*needs, code="pack", at="09:00", recipients=BOB, **more):
    return Report(code, code.title(), "", at, recipients=recipients, needs=list(needs), **more)


def shop(*rows, loaded=("orders",), **ledger):
    world = World(rows, {"orders": {}, "ledger": ledger})
    world.desk.admin = [Person("admin@example.com")]
    return world.load(*loaded)


def order(world):
    return [one.code for one in world.sendings]


def test_on_a_good_day_a_pack_goes_after_its_inputs_and_nobody_hears():
    world = shop(row("a", "orders"), row("b", "orders", at="07:00"), pack("a", "b"), pack("pack", code="top"))
    world.slow["a"] = 300
    world.until("+1 06:00")
    assert (order(world), world.mails) == (["b", "a", "pack", "top"], [])


def test_a_pack_is_in_its_readers_first_delayed_with_the_real_cause():
    world = shop(
        row("a", recipients=BOB),
        pack("a"),
        pack("a", code="later", at="15:00"),
        pack("pack", code="top", recipients=ANN),
    )
    world.until("12:00")
    assert world.heard("bob") == [{"a": "delayed", "pack": "delayed", "later": "delayed"}]
    assert "Waiting for ledger:" in world.inbox("ann")[0].text
    assert "until 17:00" in world.inbox("ann")[0].text
    assert "holding 3 reports" in world.inbox("oncall")[0].subject
    world.load("ledger").until("+1 06:00")
    assert order(world) == ["a", "pack", "top", "later"]
    assert world.heard("bob")[1:] == [{"a": "ready", "pack": "ready", "later": "on_course"}]
    assert (subjects(world, "ann"), world.inbox("admin")) == (["Top is delayed", "Top is ready"], [])
    assert faults(world) == []


def test_a_pack_is_not_coming_as_soon_as_an_input_is_not_and_a_clear_reaches_it():
    world = shop(row("a", "orders", at="07:00"), pack("a", at="09:00; 15:00"))
    world.broken.add("a")
    world.until("07:05")
    assert subjects(world, "bob") == ["2 reports are not coming"]
    assert "a report that it is made from is not coming" in world.inbox("bob")[0].text
    world.until("12:00").broken.clear()
    assert order(world) == []
    world.do("a clear", lambda: world.airflow.clear(lambda name, state: state == "failed")).until("+1 06:00")
    assert order(world) == ["a", "pack", "pack"]
    assert subjects(world, "bob")[1:] == ["Pack is ready"] * 2
    assert "pack" not in world.inbox("admin")[0].text.lower()


def test_an_incomplete_input_makes_a_pack_incomplete_and_its_source_is_to_blame():
    world = shop(row("a"), pack("a"), pack("pack", code="top"), until="10:00", on_timeout="succeed").until(
        "+1 06:00"
    )
    assert world.heard("bob")[-1] == {"pack": "incomplete", "top": "incomplete"}
    assert "a report that it is made from was incomplete" in world.inbox("bob")[-1].text
    assert Book(world.store).day(world.day).deliveries["top/1"].missing == ["ledger"]


def test_an_input_that_is_not_due_or_is_switched_off_is_not_waited_for():
    world = shop(row("a", days="sat"), row("b", active=False), pack("a", "b")).until("+1 06:00")
    assert (world.sent("pack"), world.mails) == (["09:00"], [])


def test_a_pack_follows_an_input_that_moves_to_a_later_time():
    world = (
        shop(row("a", "orders", at="08:00"), pack("a")).until("07:00").edit("a", at="11:00").until("+1 06:00")
    )
    assert order(world) == ["a", "pack"]
    assert subjects(world, "bob") == ["Pack is delayed", "Pack is ready"]
    assert "Waiting for another report" in world.inbox("bob")[0].text
    assert world.inbox("admin") == []


def test_a_pack_takes_the_latest_of_an_inputs_times_that_has_come():
    world = shop(row("a", "orders", at="07:00; 13:00"), pack("a", at="09:00; 13:00"))
    world.slow["a"] = 200
    assert order(world.until("+1 06:00")) == ["a", "pack", "a", "pack"]


def test_an_input_may_be_watched():
    world = shop(row("a", "", dag_id="theirs", task_id="make"), pack("a")).until("09:05")
    due, task = world.time("09:00"), Task("running")
    run = RunId.scheduled("theirs", due)
    world.airflow.runs[run] = DagRun(Run(*run, "scheduled", due, due, world.zone), None, tasks={"make": task})
    assert world.until("09:10").sent("pack") == []
    task.state = "success"
    assert len(world.until("09:14").sent("pack")) == 1


def test_a_recall_and_a_reissue_reach_a_pack_after_its_inputs():
    world = shop(
        row("a"), pack("a"), pack("pack", code="top"), pack("a", code="later", at="10:30"), loaded=("ledger",)
    )
    world.until("10:00").admin.recall("ledger").until("11:00")
    assert (subjects(world, "bob"), world.sent("later")) == (
        ["2 reports are withdrawn", "Later is delayed"],
        [],
    )
    world.slow["a"] = 200
    world.admin.reissue("ledger").until("+1 06:00")
    assert [one.code for one in world.corrections] == ["a", "pack", "top"]
    assert world.sendings[-1].code == "later" and world.sendings[-1].began > world.corrections[0].at
    assert subjects(world, "bob").count("2 reports have been corrected") == 1
    assert faults(world) == []


def test_a_pack_is_not_replaced_if_its_recalled_input_is_not():
    world = (
        shop(row("a"), pack("a"), loaded=("ledger",)).until("10:00").admin.recall(report="a").until("11:00")
    )
    world.broken.add("a")
    world.admin.reissue(report="a").until("12:00")
    assert subjects(world, "bob") == ["Pack is withdrawn", "The replacement for Pack is not coming"]
    assert world.corrections == []
