"""A month-end close: a load DAG, a PDF, a burst and a pack, with an archive and allowed domains.

It needs month_end_close.sql and ReportLab (pip install reportlab). See docs/guides/month-end-close.md.
"""

from datetime import timedelta
from pathlib import Path

import pendulum
from airflow.providers.common.sql.hooks.sql import DbApiHook
from airflow.sdk import DAG, task

from airflow_delayjobs import Holidays, Report, Source, mail_file, mail_query, report_dags, run_date

TIMEZONE = "America/Toronto"
DUE = {"at": "07:00", "business_days": 1}

PERIOD = "{{ (run_date.replace(day=1) - macros.timedelta(days=1)).strftime('%Y-%m') }}"
POSTED = f"SELECT COUNT(*) FROM load_log WHERE source = 'accounts' AND load_date = '{PERIOD}'"
MANAGERS = "Sales: sales@example.com; Workshop: workshop@example.com; *: controller@example.com"
BOARD = "board@example.com; auditor@example.org"


def previous_month(day):
    return f"{day.replace(day=1) - timedelta(days=1):%Y-%m}"


@task
def post_journal():
    """Replace the month's ledger in one transaction, so that no report sees half of it."""
    period = previous_month(run_date())
    DbApiHook.get_hook("warehouse").run(
        [
            "CREATE TABLE IF NOT EXISTS ledger (period TEXT, department TEXT, account TEXT, amount INTEGER)",
            f"DELETE FROM ledger WHERE period = '{period}'",
            f"INSERT INTO ledger SELECT '{period}', department, account, amount FROM journal",
            f"INSERT INTO load_log VALUES ('accounts', '{period}')",
        ]
    )


# An accountant triggers this DAG once the journal is complete. Its start_date sets the zone of run_date().
with DAG("close_load", start_date=pendulum.datetime(2025, 1, 1, tz=TIMEZONE), is_paused_upon_creation=False):
    post_journal()


def make_pdf(report, run_date, folder):
    # Imported here, because Airflow parses this file all day.
    from reportlab.platypus import SimpleDocTemplate, Table

    period, tables = previous_month(run_date), []
    for column in ("account", "department") if report.code == "board" else ("account",):
        totals = f"SELECT {column}, SUM(amount) FROM ledger WHERE period = '{period}' GROUP BY 1 ORDER BY 1"
        rows = DbApiHook.get_hook("warehouse").get_records(totals)
        tables.append(Table([(column.title(), period), *rows], spaceAfter=24))
    path = folder / f"{report.name} {period}.pdf"
    SimpleDocTemplate(str(path), title=report.name).build(tables)
    return path


def mail_report(report, **task):
    title = f"{report.name} {PERIOD}"  # By default, the subject and the workbook show the run date.
    if report.extra.get("query"):
        build = mail_query("warehouse", subject=title, attachment=f"{title}.xlsx")
    else:
        build = mail_file(make_pdf, subject=title)
    return build(report, **task)


report_dags(
    [
        Report("income", "Income statement", "accounts", recipients="cfo@example.com", **DUE),
        Report(
            "departments",
            "Department results",
            "accounts",
            recipients=MANAGERS,
            burst="department",
            extra={"query": "month_end_close.sql"},
            **DUE,
        ),
        Report("board", "Board pack", needs="income, departments", recipients=BOARD, **DUE),
    ],
    name="close",
    sources={
        "accounts": Source(
            "warehouse",
            POSTED,
            name="Month-end ledger",
            owner="accounting@example.com",
            loaded_by="close_load",
            poke_interval=30,
            until="17:00",
        )
    },
    operator=mail_report,
    # Outside the DAG folder, where Airflow would search each workbook for DAGs, as it is a zip file.
    archive=Path(__file__).parents[1] / "close_archive",
    allowed_domains=["example.com", "auditor@example.org"],
    admin="bi@example.com",
    timezone=TIMEZONE,
    holidays=Holidays.country("CA", subdiv="QC"),
    on_holiday="ignore",
)
