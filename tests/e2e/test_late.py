"""A late load, from the first check to the last mail, under a real scheduler."""

from datetime import UTC, datetime, timedelta

import pytest

from dev import postgres
from dev.mailbox import text_of
from dev.stories import kinds, tell_together, wait_for_kinds
from dev.support import wait_for

DUE = datetime.now(UTC).replace(microsecond=0)
DAG_FILES = ["late.py"]
AIRFLOW_ENV = {"LATE_DUE": DUE.isoformat()}


class Stage:
    def __init__(self, airflow, inbox, warehouse):
        self.airflow, self.inbox, self.warehouse = airflow, inbox, warehouse

    def mails(self, name):
        return kinds(self.inbox, f"{name}@example.com")

    def expect(self, name, *expected):
        wait_for_kinds(self.inbox, f"{name}@example.com", *expected)

    def events(self, name):
        path = self.airflow.home / f"{name}.events"
        return path.read_text().splitlines() if path.exists() else []

    def scheduled_run(self, name):
        self.airflow.unpause(name)
        return wait_for(lambda: self.airflow.runs(name), f"a run of {name}")[0]

    def late_then_loaded(self, name):
        run = self.airflow.trigger(name)
        self.expect(name, "delayed")
        assert run.states()["report"] is None
        self.warehouse.load(name)
        return run


def on_time_costs_one_worker_and_no_mail(stage):
    stage.warehouse.load("on_time")
    run = stage.airflow.trigger("on_time")
    assert run.wait() == "success"
    assert run.details()["logical_date"] is None
    mail_tasks = ("warn", "done", "call", "called")
    assert run.states() == {"wait": "success", "report": "success", **dict.fromkeys(mail_tasks, "skipped")}
    assert [run.executions(task) for task in ("wait", *mail_tasks)] == [1, 0, 0, 0, 0]
    assert run.xcom("wait") == {"ready": True, "late": False, "checks": 1, "waited_seconds": 0, "value": 1}
    assert stage.mails("on_time") == []


def a_scheduled_report_is_held_and_its_readers_told(stage):
    run = stage.scheduled_run("late")
    stage.expect("late", "delayed")
    wait_for(lambda: "check 3 saw 0" in run.log("wait"), "the trigger's checks")
    assert run.states()["report"] is None
    stage.warehouse.load("late")
    assert run.wait() == "success"
    delayed, ready = stage.inbox.to("late@example.com")
    assert stage.mails("late") == ["delayed", "ready"]
    assert "We wait until 12:00 UTC on" in text_of(delayed)
    assert ready["In-Reply-To"] == delayed["Message-ID"]
    result = run.xcom("wait")
    assert (result["ready"], result["late"], result["value"]) == (True, True, 1)
    assert result["checks"] > 3 and result["waited_seconds"] > 6
    assert [run.executions(task) for task in ("wait", "warn", "called")] == [1, 1, 0]
    assert (run.states()["call"], run.states()["called"], stage.mails("late.oncall")) == (
        "skipped",
        "skipped",
        [],
    )
    assert stage.events("late") == []
    tomorrow = stage.airflow.api("GET", "dags/late")["next_dagrun_run_after"]
    assert datetime.fromisoformat(tomorrow) == DUE + timedelta(days=1)

    run.clear()
    assert run.wait() == "success"
    assert stage.mails("late") == ["delayed", "ready"]


def grace_holds_the_notice_back_and_a_callback_still_runs(stage):
    run = stage.late_then_loaded("graced")
    assert run.wait() == "success"
    began = datetime.fromisoformat(run.xcom("wait", "delayjobs_status")["started_at"])
    assert stage.inbox.to("graced@example.com")[0]["Date"].datetime >= began + timedelta(seconds=19)
    assert stage.events("graced") == ["success wait"]
    assert run.xcom("wait")["late"] is True


def four_reschedules_and_a_retry_give_one_notice_of_each_kind(stage):
    run = stage.airflow.trigger("rescheduled")
    wait_for(lambda: "check 5 saw 0" in run.log("wait"), "a check after the retry")
    stage.expect("rescheduled", "delayed")
    stage.warehouse.load("rescheduled")
    assert run.wait() == "success"
    assert run.tasks()["wait"]["try_number"] == 2
    assert stage.mails("rescheduled") == ["delayed", "ready"]


def any_sensor_can_be_watched(stage):
    run = stage.late_then_loaded("foreign")
    assert run.wait() == "success"
    assert (stage.mails("foreign"), stage.mails("foreign.oncall")) == (["delayed", "ready"], [])


def a_failed_report_fails_the_run_and_alerts_once(stage):
    broken = stage.airflow.home / "report_fails.broken"
    broken.touch()
    run = stage.late_then_loaded("report_fails")
    assert run.wait() == "failed"
    assert stage.mails("report_fails") == ["delayed", "not coming"]
    assert "could not be produced" in text_of(stage.inbox.to("report_fails@example.com")[1])
    assert stage.events("report_fails") == ["failure report"]
    broken.unlink()
    run.clear(only_failed=True)
    assert run.wait() == "success"
    assert stage.mails("report_fails") == ["delayed", "not coming", "ready"]


def a_mail_outage_holds_no_report_and_drops_a_stale_notice(stage):
    stage.inbox.refused["smtp_down@example.com"] = "451 Try again later"
    run = stage.airflow.trigger("smtp_down")
    wait_for(lambda: "Trying again in" in run.log("warn"), "the notice to fail")
    stage.warehouse.load("smtp_down")
    wait_for(lambda: "Trying again in" in run.log("done"), "the ending to fail")
    assert (run.states()["report"], run.states()["warn"]) == ("success", "success")
    del stage.inbox.refused["smtp_down@example.com"]
    assert run.wait() == "success"
    assert stage.mails("smtp_down") == ["ready"]
    assert stage.events("smtp_down") == []


def _marked_as_failed(stage, run, name, *before):
    run.wait_for_task("wait", "deferred")
    run.wait_for_task("warn", "deferred")
    stage.airflow.api("PATCH", run.path, {"state": "failed"})
    stage.expect(name, *before, "not coming")
    assert "It was called off" in text_of(stage.inbox.to(f"{name}@example.com")[-1])
    assert run.wait() == "failed"
    stage.warehouse.load(name)
    run.clear()
    assert run.wait() == "success"
    assert stage.mails(name) == [*before, "not coming", "ready"]


def a_run_marked_as_failed_after_the_notice_gets_its_ending_and_stays_red(stage):
    run = stage.airflow.trigger("marked_after_notice")
    stage.expect("marked_after_notice", "delayed")
    _marked_as_failed(stage, run, "marked_after_notice", "delayed")


def a_run_marked_as_failed_before_the_notice_gets_its_ending_and_stays_red(stage):
    _marked_as_failed(stage, stage.airflow.trigger("marked_in_grace"), "marked_in_grace")


def a_sensor_that_fills_its_pool_keeps_no_notice_back(stage):
    stage.airflow.api("POST", "pools", {"name": "late_one_slot", "slots": 1})
    assert stage.late_then_loaded("pooled").wait() == "success"
    assert stage.mails("pooled") == ["delayed", "ready"]


def a_sensor_that_a_branch_skips_sends_nothing(stage):
    run = stage.airflow.trigger("branched")
    assert run.wait() == "success"
    assert (run.executions("warn"), run.executions("done"), stage.mails("branched")) == (0, 0, [])


def a_sensor_that_cannot_start_is_late_and_the_data_is_not_blamed(stage):
    stage.airflow.api("POST", "pools", {"name": "late_no_slot", "slots": 0})
    run = stage.late_then_loaded("stuck")
    stage.airflow.api(
        "PATCH", "pools/late_no_slot", {"pool": "late_no_slot", "slots": 1, "include_deferred": False}
    )
    assert run.wait() == "success"
    delayed, ready = map(text_of, stage.inbox.to("stuck@example.com"))
    assert "Not started yet" in delayed and "started late" in ready
    assert "data" not in delayed + ready


def a_sensor_that_waits_for_its_upstream_is_not_late(stage):
    run = stage.airflow.trigger("gated")
    wait_for(lambda: run.executions("gate") >= 5, "a minute at the gate")
    assert (run.states()["warn"], stage.mails("gated")) == ("deferred", [])
    run.mark("gate", "skipped")
    assert run.wait() == "success"


def a_sensor_that_an_earlier_run_blocks_is_late(stage):
    past = stage.airflow.trigger("blocked", logical_date=DUE - timedelta(days=3))
    past.wait_for_task("wait", "up_for_reschedule")
    past.mark("wait", "failed")
    assert past.wait() == "failed"
    run = stage.airflow.trigger("blocked", logical_date=DUE)
    stage.expect("blocked", "delayed")
    assert "Not started yet" in text_of(stage.inbox.to("blocked@example.com")[0])
    run.mark("wait", "failed")
    stage.expect("blocked", "delayed", "not coming")


def whoever_has_the_file_hears_nothing_of_a_rerun_that_fails(stage):
    stage.warehouse.execute("CREATE TABLE by_mail (x)")
    run = stage.late_then_loaded("by_mail")
    assert run.wait() == "success"
    stage.warehouse.execute("DROP TABLE by_mail")
    run.clear()
    assert run.wait() == "failed"
    assert run.executions("done") == 2
    assert stage.inbox.subjects("by_mail@example.com")[1:] == ["The file is ready"]


def a_skipped_report_is_not_coming(stage):
    run = stage.airflow.trigger("skipped")
    assert run.wait() == "success"
    assert (run.states()["wait"], run.states()["report"]) == ("skipped", "skipped")
    assert stage.mails("skipped")[-1] == "not coming"


def a_report_that_goes_without_its_data_is_incomplete(stage):
    run = stage.airflow.trigger("incomplete")
    assert run.wait() == "success"
    assert {**run.xcom("wait"), "waited_seconds": 0} == {
        "ready": False,
        "late": True,
        "checks": 3,
        "waited_seconds": 0,
        "value": 0,
    }
    assert stage.mails("incomplete")[-1] == "incomplete"


def _fails_then_is_cleared(stage, name, *task_ids, **how):
    run = stage.airflow.trigger(name)
    assert run.wait() == "failed"
    assert run.tasks()["wait"]["try_number"] == 1
    before, first_miss = stage.mails(name), run.xcom("wait", "delayjobs_status")["late_since"]
    assert before in (["delayed", "not coming"], ["not coming"])
    stage.warehouse.load(name)
    run.clear(*task_ids, **how)
    assert run.wait() == "success"
    assert stage.mails(name) == [*before, "ready"]
    assert run.xcom("wait")["checks"] == 1
    assert first_miss and run.xcom("wait", "delayjobs_status")["late_since"] == first_miss


def clearing_the_failed_tasks_gives_ready(stage):
    _fails_then_is_cleared(stage, "clear_failed", only_failed=True)


def clearing_the_run_gives_ready(stage):
    _fails_then_is_cleared(stage, "clear_run")


def clearing_the_sensor_and_its_downstream_gives_ready(stage):
    _fails_then_is_cleared(stage, "clear_sensor", "wait", include_downstream=True)


def a_run_that_is_deleted_and_made_again_starts_afresh(stage):
    stage.airflow.unpause("made_again")
    same = {"dag_run_id": "same", "logical_date": DUE.isoformat(), "run_after": DUE.isoformat()}
    for times in (1, 2):
        stage.warehouse.execute("DELETE FROM load_log WHERE source = 'made_again'")
        stage.airflow.api("POST", "dags/made_again/dagRuns", same)
        [run] = stage.airflow.runs("made_again")
        assert run.wait() == "failed"
        stage.warehouse.load("made_again")
        run.clear()
        assert run.wait() == "success"
        assert stage.mails("made_again") == ["not coming", "ready"] * times
        stage.airflow.api("DELETE", run.path)


def a_past_run_sends_nothing_even_when_cleared(stage):
    run = stage.airflow.trigger("past", logical_date=DUE - timedelta(days=3))
    assert run.wait() == "failed"
    run.clear()
    assert run.wait() == "failed"
    assert (run.states()["warn"], stage.mails("past")) == ("skipped", [])


def a_backfill_checks_once_and_sends_nothing(stage):
    stage.airflow.unpause("backfilled")
    dates = {"from_date": "2020-01-02T00:00:00Z", "to_date": "2020-01-03T00:00:00Z"}
    stage.airflow.api("POST", "backfills", {"dag_id": "backfilled", **dates})
    [run] = [run for run in stage.airflow.runs("backfilled") if run.run_id.startswith("backfill")]
    assert run.wait() == "success"
    assert run.xcom("wait", "delayjobs_status")["checks"] == 1
    assert (run.states()["report"], run.executions("warn"), stage.mails("backfilled")) == ("skipped", 0, [])


def a_run_due_after_its_until_never_goes_ahead(stage):
    run = stage.scheduled_run("due_after_until")
    assert run.wait() == "failed"
    assert "until='+1 00:00'" in run.log("wait")
    assert stage.mails("due_after_until") == ["not coming"]


STORIES = [
    on_time_costs_one_worker_and_no_mail,
    a_scheduled_report_is_held_and_its_readers_told,
    grace_holds_the_notice_back_and_a_callback_still_runs,
    four_reschedules_and_a_retry_give_one_notice_of_each_kind,
    any_sensor_can_be_watched,
    a_failed_report_fails_the_run_and_alerts_once,
    a_mail_outage_holds_no_report_and_drops_a_stale_notice,
    a_run_marked_as_failed_after_the_notice_gets_its_ending_and_stays_red,
    a_run_marked_as_failed_before_the_notice_gets_its_ending_and_stays_red,
    a_sensor_that_fills_its_pool_keeps_no_notice_back,
    a_sensor_that_a_branch_skips_sends_nothing,
    a_sensor_that_cannot_start_is_late_and_the_data_is_not_blamed,
    a_sensor_that_waits_for_its_upstream_is_not_late,
    a_sensor_that_an_earlier_run_blocks_is_late,
    whoever_has_the_file_hears_nothing_of_a_rerun_that_fails,
    a_skipped_report_is_not_coming,
    a_report_that_goes_without_its_data_is_incomplete,
    clearing_the_failed_tasks_gives_ready,
    clearing_the_run_gives_ready,
    clearing_the_sensor_and_its_downstream_gives_ready,
    a_run_that_is_deleted_and_made_again_starts_afresh,
    a_past_run_sends_nothing_even_when_cleared,
    a_backfill_checks_once_and_sends_nothing,
    a_run_due_after_its_until_never_goes_ahead,
]
# On SQLite, this many runs at once lock the metadata database until the scheduler dies.
TOLD = STORIES if postgres.binaries() else STORIES[:2]


@pytest.fixture(scope="module")
def told(request, airflow, inbox, warehouse):
    return tell_together(request, TOLD, Stage(airflow, inbox, warehouse))


@pytest.mark.parametrize("story", STORIES)
def test_story(told, story):
    if story not in TOLD:
        pytest.skip("PostgreSQL is not installed")
    told[story].result()
