"""Allowed domains in whole DAGs, and in the commands that check them."""

import pytest

from dev.seed_history import store_dags

OPTION = "AIRFLOW__DELAYJOBS__ALLOWED_DOMAINS"
ANN, EVE = "ann@example.com", "eve@example.net"
BOTH = f"{ANN}; {EVE}"
QUERY_MAIL = 'QueryEmailOperator, conn_id="warehouse", sql="SELECT 1", subject="Payroll"'
CATALOG = f"""
from functools import partial

mail = partial({QUERY_MAIL})
report_dags(
    [Report("pay", "Payroll", "s", "09:00", recipients={BOTH!r})], name="hr", timezone="UTC",
    sources={{"s": Source("warehouse", "SELECT 1", owner="etl@example.org")}}, %s
)
"""
OWN_OPERATOR = "operator=lambda report, **task: mail(to=%r, **task)"
RUN = "run=lambda report, run_date: None"
HAND_WRITTEN = f"""
from functools import partial

wait = DataReadySensor(task_id="wait", conn_id="warehouse", sql="SELECT 0", max_checks=1,
                       on_timeout="succeed")
warn = DelayEmailOperator(task_id="warn", sensor=wait, to=[{ANN!r}, "notice@example.net"])
lookup = SqlRecipients("warehouse", "SELECT 'lookup@example.net'")
mail = partial({QUERY_MAIL})(
    task_id="mail", to=[{BOTH!r}, lookup, "{{{{ 'template@example.net' }}}}"],
    on_failure_callback=LogEmailNotifier(to="oncall@example.com, log@example.net"),
    on_success_callback=LogEmailNotifier(to="oncall@example.com, log@example.net"),
)
wait >> mail >> CompletionEmailOperator(task_id="done", delay_email=warn)
"""


def recipients(mailbox):
    return sorted({address for mail in mailbox.messages for address in mail.recipients})


def test_no_task_or_callback_of_a_hand_written_dag_mails_outside(
    run_dag, sqlite_warehouse, mailbox, monkeypatch
):
    monkeypatch.setenv(OPTION, "example.com")
    run_dag(HAND_WRITTEN)
    assert recipients(mailbox) == [ANN, "oncall@example.com"]
    assert "Incomplete: Payroll" in mailbox.subjects(ANN)


@pytest.mark.parametrize("setting", [None, "example.net", "not a domain!"])
def test_a_catalogs_list_covers_the_users_own_operator_and_callbacks(
    dag_files, metadata_db, sqlite_warehouse, mailbox, monkeypatch, setting
):
    if setting:
        monkeypatch.setenv(OPTION, setting)
    notifier = "LogEmailNotifier(to='%s@example.com, %s@example.net')"
    callbacks = "{'on_success_callback': %s, 'on_failure_callback': %s}"
    of_task, of_dag = (callbacks % ((notifier % (name, name),) * 2) for name in ("task", "dag"))
    more = f"allowed_domains=['example.com'], task_args={of_task}, dag_args={of_dag}"
    dag_files.parse(CATALOG % f"{OWN_OPERATOR % BOTH}, {more}")["hr_0900_daily"].test()
    assert recipients(mailbox) == [ANN, "dag@example.com", "task@example.com"]


@pytest.mark.parametrize("value", ["[]", "''", "['example.com', 7]", "['example,com!']", "True"])
def test_a_bad_argument_is_an_import_error(dag_files, value):
    with pytest.raises(ValueError, match=r"allowed_domains.*such as 'example.com'"):
        dag_files.parse(CATALOG % f"{RUN}, allowed_domains={value}")


@pytest.fixture
def preview(dag_files, cli):
    def preview(arguments):
        dag_files.parse(CATALOG % arguments)
        return cli("preview", dag_files.folder / "dag.py")

    return preview


def test_preview_lists_the_domains_in_use_if_all_are_allowed(preview):
    result = preview(f"{RUN}, admin='ops@Example.com'")
    assert (
        result.exit is None and "by domain: example.com (2), example.org (1), example.net (1)." in result.err
    )


def test_preview_names_each_refused_address_and_its_place(preview, monkeypatch):
    monkeypatch.setenv(OPTION, "example.com")
    arguments = f"{OWN_OPERATOR % 'own@example.org'}, admin='ops@example.org'"
    result = preview(arguments)
    assert result.exit == 1
    assert [line.partition(" is not in ")[0] for line in result.err.splitlines()] == [
        "etl@example.org (hr: the owner of s)",
        f"{EVE} (hr: report pay)",
        "ops@example.org (hr: admin)",
        "own@example.org (hr: report pay)",
    ]
    result = preview(f"{arguments}, allowed_domains='example.com, example.org, {EVE}'")
    assert (result.exit, result.err) == (None, "")


def test_preview_fails_on_a_bad_setting(preview, monkeypatch):
    monkeypatch.setenv(OPTION, "")
    result = preview(RUN)
    assert result.exit == 1 and "no entry in [delayjobs] allowed_domains" in result.err


def domain_problems(result):
    return {row["problem"].split()[0]: row["dag_ids"] for row in result.rows if row["check"] == "domains"}


def test_check_names_each_refused_address_and_its_dags(shop, cli, dag_files, monkeypatch):
    monkeypatch.setenv(OPTION, "example.com")
    own = dag_files.dag(HAND_WRITTEN)
    catalog = dag_files.parse(CATALOG % f"{RUN}, allowed_domains=['example.net']")
    store_dags([own, *catalog.values()])
    result = cli("check")
    assert result.exit == 1
    assert domain_problems(result) == {
        ANN: ["hr_desk"],
        "etl@example.org": ["hr_desk"],
        EVE: [own.dag_id],
        "notice@example.net": [own.dag_id],
    }


@pytest.mark.parametrize(
    ("setting", "redirect_to", "words"), [("", "", "no entry in"), ("example.com", EVE, f"is {EVE}, which")]
)
def test_check_fails_on_a_setting_that_stops_all_mail(shop, cli, monkeypatch, setting, redirect_to, words):
    assert cli("check").exit is None
    monkeypatch.setenv(OPTION, setting)
    monkeypatch.setenv("AIRFLOW__DELAYJOBS__REDIRECT_TO", redirect_to)
    result = cli("check")
    assert result.exit == 1 and words in result.rows[0]["problem"]
