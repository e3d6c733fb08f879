"""A table that goes in mid-wait, under a real scheduler."""

import pytest

from dev.stories import tell_together
from dev.support import wait_for

DAG_FILES = ["outages.py"]


def drop_in_mid_wait(airflow, warehouse, name, checks):
    warehouse.execute(f"CREATE TABLE {name} (n)")
    run = airflow.trigger(name)
    wait_for(lambda: f"check {checks} saw 0" in run.log("wait"), "an answer")
    warehouse.execute(f"DROP TABLE {name}")
    wait_for(
        lambda: f"got no answer (OperationalError: no such table: {name})" in run.log("wait"), "an error"
    )
    return run


def remake(warehouse, run):
    assert run.states()["report"] is None
    warehouse.execute(f"CREATE TABLE {run.dag_id} AS SELECT 1")
    assert run.wait() == "success"
    assert run.xcom("wait")["ready"]


def a_table_made_anew_releases_the_report(airflow, warehouse):
    run = drop_in_mid_wait(airflow, warehouse, "outage_remade", checks=2)
    remake(warehouse, run)
    assert run.executions("wait") == 1


def so_it_does_when_rescheduling(airflow, warehouse):
    remake(warehouse, drop_in_mid_wait(airflow, warehouse, "outage_rescheduled", checks=1))


def a_table_that_stays_away_fails_the_wait(airflow, warehouse):
    run = drop_in_mid_wait(airflow, warehouse, "outage_lasting", checks=1)
    assert run.wait() == "failed"
    assert run.states() == {"wait": "failed", "report": "upstream_failed"}
    assert "Failing, because the last check ended in an error" in run.log("wait")


STORIES = [
    a_table_made_anew_releases_the_report,
    so_it_does_when_rescheduling,
    a_table_that_stays_away_fails_the_wait,
]


@pytest.fixture(scope="module")
def told(request, airflow, warehouse):
    return tell_together(request, STORIES, airflow, warehouse)


@pytest.mark.parametrize("story", STORIES)
def test_story(told, story):
    told[story].result()
