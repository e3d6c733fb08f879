"""What default_args may do to a sensor, and to the tasks that it holds."""

import pytest
from airflow.sdk import DAG, TriggerRule

from airflow_delayjobs import DataReadySensor, RunHistorySensor

WAIT = "wait = DataReadySensor(task_id='wait', conn_id='dw', sql='SELECT 1')\n"
REPORT = "wait >> EmptyOperator(task_id='report')\n"
MAILS = (
    "warn = DelayEmailOperator(task_id='warn', sensor=wait, to='a@example.com')\n"
    "wait.dag.get_task('report') >> CompletionEmailOperator(task_id='done', delay_email=warn)\n"
)
REFUSAL = "report' could run without its data after '.*wait.*Take trigger_rule out of default_args"
NEED_A_SUCCESS = {"one_success", "none_failed_min_one_success", "all_done_min_one_success"}


def default(rule):
    return f"default_args={{'trigger_rule': '{rule}'}}"


@pytest.mark.parametrize("name", ["depends_on_past", "wait_for_downstream"])
def test_a_wait_does_not_depend_on_the_last_one_unless_it_is_told_to(name):
    with DAG("report", default_args={name: True}):
        sensors = [
            DataReadySensor(task_id="data", conn_id="dw", sql="SELECT 1"),
            DataReadySensor.partial(task_id="mapped", conn_id="dw").expand(sql=["SELECT 1"]),
            RunHistorySensor(task_id="history", external_dag_id="load"),
        ]
        told = RunHistorySensor(task_id="told", external_dag_id="load", **{name: True})
    assert not any(sensor.depends_on_past or sensor.wait_for_downstream for sensor in sensors)
    assert getattr(told, name)


@pytest.mark.parametrize("rule", sorted({rule.value for rule in TriggerRule} - {"all_success"}))
def test_a_default_rule_that_lets_the_report_go_is_refused(dag_files, rule):
    beside = "EmptyOperator(task_id='other') >> wait.dag.get_task('report')" * (rule in NEED_A_SUCCESS)
    with pytest.raises(ValueError, match=f"trigger_rule='{rule}', so '{REFUSAL}"):
        dag_files.dag(WAIT + REPORT + beside, default(rule))


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        (WAIT + REPORT + MAILS, default("all_done")),
        ("wait = RunHistorySensor(task_id='wait', external_dag_id='load')\n" + REPORT, default("all_done")),
        (WAIT + f"with TaskGroup('a', {default('none_failed')}), TaskGroup('b'):\n    " + REPORT, ""),
        (WAIT + "wait >> task(lambda n: n, task_id='report').expand(n=[1])", default("all_done")),
        (
            WAIT + "wait >> EmptyOperator(task_id='z', trigger_rule='all_success')" + REPORT[4:],
            default("all_done"),
        ),
    ],
    ids=["mails", "history", "nested group", "mapped", "further down"],
)
def test_wherever_it_comes_from_or_applies(dag_files, body, arguments):
    with pytest.raises(ValueError, match=REFUSAL):
        dag_files.dag(body, arguments)


def test_a_mapped_sensor_refuses_it_too(dag_files):
    mapped = "wait = DataReadySensor.partial(task_id='wait', conn_id='dw').expand(sql=['SELECT 1'])\n"
    with pytest.raises(ValueError, match="a report could run without its data after 'wait'"):
        dag_files.dag(mapped + REPORT, default("one_success"))


def test_a_catalog_is_refused_too(dag_files):
    with pytest.raises(ValueError, match=REFUSAL):
        dag_files.parse(
            "dags = report_dags([Report(code='report', name='R', at='07:00', source='sales')], "
            "sources={'sales': Source(conn_id='dw', sql='SELECT 1')}, run=print, timezone='UTC', "
            "dag_args={'default_args': {'trigger_rule': 'all_done'}})"
        )


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        (WAIT + "wait >> EmptyOperator(task_id='report', trigger_rule='all_done')", ""),
        (
            WAIT + "wait >> EmptyOperator(task_id='report', trigger_rule='all_success')\n" + MAILS,
            default("all_done"),
        ),
        (WAIT + "EmptyOperator(task_id='before') >> wait", default("all_done")),
        *[(WAIT + REPORT, default(rule)) for rule in ("all_success", *sorted(NEED_A_SUCCESS))],
    ],
)
def test_the_authors_choice_and_a_rule_that_holds_are_kept(dag_files, body, arguments):
    assert dag_files.dag(body, arguments).has_task("wait")


def test_fail_fast_is_refused_with_no_mail_tasks_too(dag_files):
    with pytest.raises(ValueError, match="Remove fail_fast"):
        dag_files.dag(WAIT + REPORT, "fail_fast=True")
