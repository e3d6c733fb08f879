"""Airflow's private names that we use. A test here fails when a release of Airflow moves one."""

import re
from importlib import import_module
from pathlib import Path

import pytest
from airflow.sdk import DAG, BaseOperator, task

import airflow_delayjobs
from airflow_delayjobs.common.sdk import task_sdk

PACKAGE = Path(airflow_delayjobs.__file__).parent
HOMES = {"common/sdk/task_sdk.py", "admin/db/private_api.py"}
SDK = "airflow.sdk.execution_time"
NAMES = {
    f"{SDK}.comms": "ErrorResponse DagRunResult GetAssetsByAlias TriggerDagRun GetDag GetDagRun GetDRCount "
    "GetPreviousDagRun GetPreviousTI GetTaskStates GetTICount GetAssetByName GetAssetByUri "
    "GetAssetEventByAsset GetAssetEventByAssetAlias",
    f"{SDK}.context": "AssetStateStoreAccessor NEVER_EXPIRE set_current_context _unwrap_external_ref "
    "_get_worker_state_store_backend",
    f"{SDK}.supervisor": "InProcessSupervisorComms",
    f"{SDK}.task_runner": "RuntimeTaskInstance",
    f"{SDK}.xcom": "XCom",
    "airflow.sdk.api.client": "Client ServerResponseError",
    "airflow.sdk.bases.xcom": "BaseXCom",
    "airflow.sdk.bases.skipmixin": "XCOM_SKIPMIXIN_KEY XCOM_SKIPMIXIN_SKIPPED",
    "airflow.sdk.definitions.param": "process_params",
    "airflow.sdk.listener": "get_listener_manager",
    "airflow.executors.base_executor": "get_execution_api_server_url",
}


@pytest.mark.parametrize(("module", "name"), [(one, name) for one in NAMES for name in NAMES[one].split()])
def test_it_is_where_it_was(module, name):
    assert hasattr(import_module(module), name)


def test_a_running_task_has_what_we_read_of_it():
    runner = import_module(f"{SDK}.task_runner")
    instance = runner.RuntimeTaskInstance
    assert "SUPERVISOR_COMMS" in runner.__annotations__ and "bundle_instance" in instance.model_fields
    assert "_ti_context_from_server" in instance.__private_attributes__
    calls = "get_task_states get_ti_count get_dr_count get_dagrun_state get_dag get_task_breadcrumbs"
    assert all(hasattr(instance, call) for call in calls.split())


def test_a_task_takes_a_hook_and_leaves_its_dag():
    calls = []
    with DAG("dag") as dag:
        plain = BaseOperator(task_id="plain", pre_execute=lambda context: calls.append("theirs"))
        mapped = task(lambda end: end, task_id="mapped").expand(end=["a"]).operator
    for one in (plain, mapped):
        task_sdk.prepend_hook(one, "pre_execute", lambda context: calls.append("ours"))
    plain._pre_execute_hook({})
    mapped.partial_kwargs["pre_execute"]({})
    task_sdk.remove_task(dag, "plain")
    assert (calls, dag.task_ids, plain._can_skip_downstream) == (
        ["ours", "theirs", "ours"],
        ["mapped"],
        False,
    )


def test_a_dag_files_module_has_the_prefix(dag_files):
    dags = dag_files.parse("dag = DAG('named', description=__name__)")
    assert dags["named"].description.startswith(task_sdk.DAG_MODULE_PREFIX)


def test_earlier_tries_have_a_model():
    from airflow_delayjobs.admin.db.private_api import TASK_HISTORY

    assert {"try_number", "end_date"} <= set(TASK_HISTORY.__table__.columns.keys())


def test_no_other_module_uses_one():
    private = re.compile(r"airflow\.sdk\.(execution_time|api|bases|listener)|unusual_prefix|_execute_hook")
    users = {
        one.relative_to(PACKAGE).as_posix()
        for one in PACKAGE.rglob("*.py")
        if private.search(one.read_text())
    }
    assert users == HOMES
