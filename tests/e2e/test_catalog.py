"""A catalog's late morning under a real scheduler. Its DAGs start by themselves."""

from datetime import UTC, datetime, timedelta

from dev.mailbox import text_of
from dev.stories import kinds, wait_for_kinds
from dev.support import wait_for

DUE = (datetime.now(UTC) - timedelta(minutes=1)).replace(second=30)
DAG_FILES = ["catalog.py"]
AIRFLOW_ENV = {"CATALOG_AT": f"{DUE:%H:%M:%S}"}


def first_run(airflow, dag_id):
    airflow.wait_for_dags(dag_id)
    return wait_for(lambda: airflow.runs(dag_id), f"a run of {dag_id}")[0]


def test_one_mail_per_person(airflow, inbox, warehouse):
    run = first_run(airflow, f"catalog_{DUE:%H%M%S}_daily")
    for name in ("ann", "bob", "cy", "etl"):
        wait_for_kinds(inbox, f"{name}.c@example.com", "delayed")
    run.wait_for_task("004", "success")
    assert [run.states()[code] for code in ("001", "002", "003")] == [None] * 3
    warehouse.load("catalog", DUE.date())
    assert run.wait() == "failed"
    assert (run.xcom("001"), run.states()["003"]) == (f"001 {DUE.date()}", "success")
    endings = {name: kinds(inbox, f"{name}.c@example.com")[1:] for name in ("ann", "bob", "cy", "etl")}
    assert endings == {"ann": ["not coming"], "bob": ["ready"], "cy": [], "etl": ["ready"]}
    assert inbox.to("idle.c@example.com") == []
    assert "- Margins\n- Broken\n\n" in text_of(inbox.to("ann.c@example.com")[0])
    assert "- Margins\n- Broken\n- By mail\n" in text_of(inbox.to("etl.c@example.com")[0])


def test_bad_rows_fail_where_admins_look(airflow):
    run = first_run(airflow, "catalog_bad_rows")
    assert run.wait() == "failed"
    assert "report 5 of the list: source='typo' is not one of quick, slow" in run.log("bad_rows")
