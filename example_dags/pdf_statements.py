"""Each store gets its own statement as a PDF, made with ReportLab (pip install reportlab)."""

from xml.sax.saxutils import escape

from airflow.providers.common.sql.hooks.sql import DbApiHook

from airflow_delayjobs import Report, Source, mail_file, report_dags

TOTALS = "SELECT store, day, SUM(amount) FROM orders GROUP BY store, day ORDER BY store, day"
STORES = "Laval: laval@example.com; Québec: quebec@example.com; *: director@example.com"


def make_statements(report, run_date, folder):
    # Imported here, because Airflow parses this file all day.
    from reportlab.lib.styles import getSampleStyleSheet
    from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

    rows_by_store = {}
    for store, day, total in DbApiHook.get_hook("warehouse").get_records(TOTALS):
        rows_by_store.setdefault(store, []).append([day, f"{total:,.2f}"])

    files = {}
    for number, (store, rows) in enumerate(rows_by_store.items()):
        path = folder / str(number) / f"Statement {run_date}.pdf"
        path.parent.mkdir()
        title = Paragraph(escape(f"{report.name}: {store}"), getSampleStyleSheet()["Title"])
        table = Table([["Day", "Takings"], *rows], repeatRows=1, style=[("ALIGN", (1, 0), (1, -1), "RIGHT")])
        # With invariant=True, the same figures give the same file, which an archive stores once.
        SimpleDocTemplate(str(path), invariant=True).build([title, table])
        files[store] = path
    return files


report_dags(
    [Report("statement", "Store statement", "orders", "07:00", recipients=STORES, burst="store")],
    sources={"orders": Source("warehouse", "SELECT COUNT(*) FROM load_log")},
    operator=mail_file(make_statements),
    timezone="America/Toronto",
)
