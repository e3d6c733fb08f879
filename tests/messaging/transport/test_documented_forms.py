"""Forms that notices.md, chat.md and mailing-reports.md describe in words, run under ``dag.test()``."""

import json
import re
from pathlib import Path

import pytest

from dev.mailbox import text_of
from dev.stories import kinds

MAILS = (Path(__file__).parents[3] / "docs/guides/notices.md").read_text()
ANN, BOB, CAT = "ann@example.com", "bob@example.com", "cat@example.com"
WAIT = """
        def missed(name="wait", **more):
            return DataReadySensor(
                task_id=name, conn_id="warehouse", sql="SELECT 0", max_checks=1, on_timeout="succeed", **more
            )
"""

pytestmark = pytest.mark.usefixtures("sqlite_warehouse")


def test_every_form_of_to_with_several_sensors_and_names(run_dag, dag_files, mailbox):
    (dag_files.folder / "readers.sql").write_text("SELECT :who WHERE '{{ run_date }}' LIKE '2%'")
    run_dag(
        f"""{WAIT}
        waits = [missed("a", source="Ledger"), missed("b", source="Stock")]
        to = [
            "Sales <{ANN}>; dee@example.com, {ANN}",
            "{{{{ params.reader }}}}",
            SqlRecipients("warehouse", "readers.sql", {{"who": "{{{{ params.other }}}}"}}),
            SqlRecipients("warehouse", "SELECT 1 WHERE 0"),
        ]
        warn = DelayEmailOperator(task_id="warn", sensor=waits, to=to, report=["Cash", "Margins"])
        body = {{"incomplete": "{{{{ reports | join('+') }}}} without {{{{ source }}}}"}}
        done = CompletionEmailOperator(task_id="done", delay_email=warn, body=body)
        waits >> EmptyOperator(task_id="report") >> done
        """,
        f"params={{'reader': {BOB!r}, 'other': {CAT!r}}}",
    )
    assert [kinds(mailbox, one) for one in (ANN, BOB, CAT, "dee@example.com")] == [["incomplete"]] * 4
    assert text_of(mailbox.messages[0]) == "Cash+Margins without Ledger and Stock\n"


def test_every_variable_of_the_table_can_be_used(run_dag, mailbox, monkeypatch):
    monkeypatch.setenv("AIRFLOW_VAR_TEAM", "BI")
    table = MAILS.partition("| Variable | Example |")[2].partition("\n\n")[0]
    names = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\|([^|]*)", table, re.M)))
    body = "\n".join(f"{name}={{{{ {name} }}}}" for name in [*names, "dag.dag_id", "var.value.team"])
    run_dag(f"""{WAIT}
        wait = missed(source="Ledger")
        warn = DelayEmailOperator(task_id="warn", sensor=wait, to="Ann <{ANN}>", report="Cash")
        done = CompletionEmailOperator(task_id="done", delay_email=warn, body={{"incomplete": {body!r}}})
        wait >> EmptyOperator(task_id="report") >> done
    """)
    seen = dict(line.split("=", 1) for line in text_of(mailbox.messages[0]).splitlines())
    assert len(names) > 10 and set(names) < set(seen)
    expected = {"report": "Cash", "kind": "incomplete", "source": "Ledger", "name": "Ann", "language": "en"}
    assert seen.items() >= {**expected, "var.value.team": "BI"}.items()


def test_a_notifier_of_ones_own_in_a_digest_and_pairs_made_in_a_loop(run_dag, mailbox, tmp_path):
    run_dag(f"""{WAIT}
        from airflow.sdk import BaseNotifier

        class Own(BaseNotifier):
            template_fields = ("text",)

            def __init__(self, text):
                super().__init__()
                self.text = text

            def notify(self, context):
                with open({str(tmp_path / "told")!r}, "a") as file:
                    print(self.text, file=file)

        own = Own("{{{{ notice.kind }}}} {{{{ notice.resolved }}}} {{{{ notice.key }}}}")
        for region in ("east", "west"):
            with TaskGroup(region):
                wait, report = missed(), EmptyOperator(task_id="report")
                warn = DelayEmailOperator(task_id="warn", sensor=wait, to={{report.task_id: [own, {ANN!r}]}})
                wait >> report >> CompletionEmailOperator(task_id="done", delay_email=warn)
    """)
    told = (tmp_path / "told").read_text().splitlines()
    assert len(set(told)) == 2 and all(re.fullmatch(r"incomplete True \w{40}", line) for line in told)
    assert kinds(mailbox, ANN) == ["incomplete"] * 2


def test_a_query_mail_and_a_log_mail_with_templates_everywhere(run_dag, dag_files, mailbox):
    (dag_files.folder / "sheet.sql").write_text("SELECT ? AS day")
    params = {"db": "warehouse", "smtp": "smtp_default", "sender": CAT, "to": ANN, "ops": BOB}
    run = run_dag(
        """
        server = {"smtp_conn_id": "{{ params.smtp }}", "from_email": "{{ params.sender }}"}
        ops = SqlRecipients("warehouse", "SELECT '{{ params.ops }}'")
        QueryEmailOperator(
            task_id="mail", conn_id="{{ params.db }}", sql={"A": "sheet.sql", "B": "SELECT ? AS again"},
            parameters=["{{ run_date }}"], to="{{ params.to }}", subject="Of {{ run_date }}",
            body="{{ run_date }}", attachment="{{ params.db }}.xlsx", **server,
            on_success_callback=LogEmailNotifier(to=[ops], subject="Log of {{ run_date }}", **server),
        )
        """,
        f"params={params}",
    )
    [result], [log] = mailbox.to(ANN), mailbox.to(BOB)
    day = result["Subject"].removeprefix("Of ")
    assert (log["Subject"], result["From"], log["From"]) == (f"Log of {day}", CAT, CAT)
    assert [part.get_filename() for part in result.iter_attachments()] == ["warehouse.xlsx"]
    assert text_of(result).count(day) == 3
    assert run.xcom("mail", "delayjobs_receipts")["got"] == [ANN]


def test_a_report_with_a_clean_up_rule_decides_the_outcome_when_it_is_named(dag_files, metadata_db, mailbox):
    [example] = re.findall(r'^with DAG\("forecast"\):.*?(?=^```)', MAILS, re.S | re.M)
    head = """
from functools import partial

LOADED = "SELECT 0"
DataReadySensor = partial(DataReadySensor, max_checks=1, on_timeout="succeed")

@task
def send_report(ti=None):
    assert ti.task_id != "publish"

"""
    dag_files.parse(head + example)["forecast"].test()
    assert kinds(mailbox, "finance@example.com") == ["not coming"]


def test_the_connection_and_allowed_domains_of_the_mail_server_page(run_dag, mailbox, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/guides/mail-server.md").read_text()
    connection = json.loads(re.search(r"export AIRFLOW_CONN_SMTP_DEFAULT='(.*?)'", page, re.S)[1])
    local = json.loads(mailbox.connection())  # It has no login and no TLS.
    connection |= {"host": local["host"], "port": local["port"], "login": None, "password": None}
    connection["extra"]["disable_tls"] = True
    monkeypatch.setenv("AIRFLOW_CONN_SMTP_DEFAULT", json.dumps(connection))
    allowed = re.search(r"^allowed_domains = (.*)", page, re.M)[1]
    monkeypatch.setenv("AIRFLOW__DELAYJOBS__ALLOWED_DOMAINS", allowed)
    insiders = [ANN, "auditor@example.org", "bob@eu.example.com"]
    run_dag(f"""{WAIT}
        wait = missed()
        warn = DelayEmailOperator(task_id="warn", sensor=wait, to={[*insiders, "other@example.org"]})
        wait >> EmptyOperator(task_id="report") >> CompletionEmailOperator(task_id="done", delay_email=warn)
    """)
    assert sorted(mail.recipients[0] for mail in mailbox.messages) == insiders
    assert {mail["From"] for mail in mailbox.messages} == {"reports@example.com"}
