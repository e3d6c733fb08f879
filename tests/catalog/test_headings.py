"""A filled column is ours, mapped or a note. Any other refuses the list."""

import json
from dataclasses import fields
from pathlib import Path

import pytest
import xlsxwriter

from airflow_delayjobs import Report, Source, mail_query, report_dags
from airflow_delayjobs.catalog.dag_builder import previewed_catalogs
from airflow_delayjobs.report_list.columns.table import COLUMNS
from airflow_delayjobs.report_list.headers.mapping import DESCRIPTIVE

ROOT = Path(__file__).parents[2]


@pytest.fixture
def read(tmp_path):
    """Give ``report_dags`` a list's text or path, and return its catalog, good rows and bad rows."""

    def read(text, columns=None, **arguments):
        path = text if isinstance(text, Path) else tmp_path / "list.csv"
        if isinstance(text, str):
            path.write_text(text, encoding="utf-8")
        token = previewed_catalogs.set([])
        try:
            report_dags(
                path,
                name="shop",
                sources={"sales": Source("warehouse", "SELECT 1")},
                timezone="America/Toronto",
                encoding="utf-8",
                columns=columns,
                **arguments or {"run": print},
            )
            return previewed_catalogs.get()[0]
        finally:
            previewed_catalogs.reset(token)

    return read


@pytest.fixture
def mailed(tmp_path):
    """The arguments of a catalog whose reports are the query a.sql."""
    (tmp_path / "a.sql").write_text("SELECT 'East' AS region")
    return {"operator": mail_query("warehouse"), "dag_args": {"template_searchpath": str(tmp_path)}}


def with_column(heading, cell):
    return f'code,name,source,at,"{heading}"\n1,A,sales,09:00,"{cell}"'


def suggested_columns(read, text, **arguments):
    with pytest.raises(ValueError, match="is not a known column") as error:
        read(text, **arguments)
    return json.loads(str(error.value).rpartition("\ncolumns=")[2])


@pytest.mark.parametrize("heading", ["Burst by", "brust", "Split by"])
def test_the_suggestion_for_a_misspelt_burst_splits_the_rows(read, mailed, heading):
    text = f"code,name,source,at,query,recipients,{heading}\n1,A,sales,9h,a.sql,East: ann@example.com,region"
    [row] = read(text, suggested_columns(read, text, **mailed), **mailed).good
    assert (row.burst, list(row.readers_by_value)) == ("region", ["East"])


def test_the_suggestion_for_depends_on_makes_a_pack_wait(read):
    text = "code,name,source,at,Depends on\na,A,sales,9h,\np,Pack,sales,10h,a"
    assert [row.needs for row in read(text, suggested_columns(read, text)).good] == [(), ("a",)]


def test_the_suggestion_for_output_folder_saves_the_file(read, mailed):
    text = "code,name,source,at,query,Output folder\n1,A,sales,9h,a.sql,/outbox"
    [row] = read(text, suggested_columns(read, text, **mailed), **mailed).good
    assert row.report.save_to == "/outbox"


@pytest.mark.parametrize(
    "heading",
    [
        *["Owner email", "Team recipients", "Burst by department", "Burst by (department)", "Note to"],
        *[
            "Confidential",
            "Waits for",
            "Destination",
            "Stop date",
            "deleted_at",
            "freq_type",
            "Sat",
            "Фильтр",
        ],
        *["No recipients", "Excluded recipients", "Send", "Retention days", "Days off", "Sat"],
        *["Enabled", "Not active", "Deactivated", "Active (Y/N)"],
        *["Output folder", "Burst by"],  # The catalog's own run function would ignore these.
    ],
)
def test_an_uncertain_heading_stays_refused_when_the_suggestion_is_pasted(read, heading):
    text = with_column(heading, "x")
    columns = suggested_columns(read, text)
    assert columns == {heading: "?"}
    assert suggested_columns(read, text, columns=columns) == columns
    assert read(text, {heading: "extra"}).good[0].report.extra == {heading: "x"}
    assert read(with_column(heading, "")).good[0].report.extra == {heading: ""}


@pytest.mark.parametrize(
    ("heading", "cell", "column"),
    [
        ("Run days", "Mon", "days"),
        ("day", "Mon", "days"),
        ("Recipents", "ann@example.com", "recipients"),
        ("Day of month", "1", "monthdays"),
        ("TZ", "Europe/Paris", "timezone"),
        ("Deadline", "10:00", "by"),
        ("EndDate", "2040-01-04", "end"),
        ("DAG", "sales", "dag_id"),
    ],
)
def test_the_suggestion_for_a_near_miss_reads_its_cells(read, heading, cell, column):
    text = with_column(heading, cell)
    [row] = read(text, suggested_columns(read, text)).good
    assert getattr(row.report, column) == cell


def test_one_error_names_every_heading_at_fault(read):
    text = "code,name,source,Time,Run time,Team recipients,,Confidential,Notes\n1,A,sales,9h,10h,a,b,c,d"
    with pytest.raises(ValueError, match="line 1: the list has no column 'at'") as error:
        read(text)
    assert "column 7 has cells and no heading" in str(error.value)
    assert "'Team recipients' is not a known column. Did you mean 'recipients'?" in str(error.value)
    undecided = ["Time", "Run time", "Team recipients", "Confidential"]
    assert suggested_columns(read, text) == dict.fromkeys(undecided, "?")


@pytest.mark.parametrize(
    "heading",
    ["Notes", "OWNER", "cost_centre", "BusinessUnit", "Categories", "Reviewed by (note)", "CC (Note)"],
)
@pytest.mark.parametrize("cell", ["yes", "ann@example.com", "Weekly"])
def test_a_note_passes_whatever_it_holds(read, heading, cell):
    [row] = read(with_column(heading, cell)).good
    assert (row.report.extra, row.readers, row.timing.id) == ({heading: cell}, (), "0900_daily")


@pytest.mark.parametrize(
    "text", ["code,name,,source,at\n1,A,Mon,sales,9h", "code,name,source,at,\n1,A,sales,9h,Mon"]
)
def test_a_filled_column_with_no_heading_refuses_the_list(read, text):
    with pytest.raises(ValueError, match="has cells and no heading"):
        read(text)
    assert read(text.replace("Mon", "")).good


def test_a_cell_beside_a_workbooks_table_refuses_the_list(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "list.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["code", "name", "source", "at"])
        sheet.write_row(1, 0, ["1", "A", "sales", "9h", "", "Mon"])
    with pytest.raises(ValueError, match="column 6 has cells and no heading"):
        read(tmp_path / "list.xlsx")


def test_a_change_log_before_the_list_is_not_taken_for_it(read, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "list.xlsx") as book:
        book.add_worksheet("Log").write_row(0, 0, ["Report name", "Changed by", "Changed at"])
        sheet = book.add_worksheet("Reports")
        sheet.write_row(0, 0, ["code", "name", "source", "at"])
        sheet.write_row(1, 0, ["1", "A", "sales", "9h"])
    assert [row.report.code for row in read(tmp_path / "list.xlsx").good] == ["1"]


def test_a_line_that_slips_into_an_empty_unknown_column_is_only_a_bad_row(read):
    _, [good], [bad], _ = read("code,name,source,at,Size\n1,A,sales,9h,\n2,North, South, East,sales,9h,")
    assert (good.report.code, bad.code) == ("1", "2")


def test_a_task_id_without_a_dag_id_refuses_the_list(read):
    with pytest.raises(ValueError, match="'Task ID' needs a column 'dag_id'"):
        read(with_column("Task ID", "send"))


@pytest.mark.parametrize(
    "heading",
    [
        *["Time (BRT)", "Time (AZ)", "Time [az]", "Time BRT", "run_time_brt", "TimeAZ", "Arizona time"],
        *["Time (+02:00)", "Time (24h, BRT)", "Time (Eastern Australia)", "Heure (BRT)", "Heure BRT"],
    ],
)
@pytest.mark.parametrize(("column", "others", "cells"), [("at", "days", "9h,"), ("by", "at", "10h,9h")])
def test_an_unknown_zone_in_a_heading_makes_a_bad_row(read, heading, column, others, cells):
    text = f'code,name,source,"{heading}",{others},active\n1,A,sales,{cells},yes\n2,B,sales,{cells},no'
    _, good, [bad], _ = read(text, {heading: column})
    assert (good, bad.code) == ([], "1")
    assert f"in the heading {heading!r} may be a time zone" in bad.problem


@pytest.mark.parametrize(
    "heading",
    [
        *["Time (24h)", "Time (HH:MM)", "Time (hh:mm AM/PM)", "Time (24-hour)", "Time (local)", "Time(s)"],
        *["Time (e.g. 09:00)", "Time (ET, 24h)", "Scheduled start time", "Heure d'envoi", "UHRZEIT"],
    ],
)
def test_a_hint_in_a_heading_is_no_zone(read, heading):
    [row] = read(f'code,name,source,"{heading}"\n1,A,sales,09:00', {heading: "at"}).good
    assert row.timing.id == "0900_daily"


def test_a_zone_in_the_heading_of_cron_is_applied_or_makes_a_bad_row(read):
    def read_cron(heading):
        return read(f"code,name,source,{heading}\n1,A,sales,0 9 * * *", {heading: "cron"})

    assert read_cron("Cron (UTC)").good[0].timing.timezone == "UTC"
    assert read_cron("Cron expression").good[0].timing.timezone == ""
    assert "'BRT'" in read_cron("Cron (BRT)").bad[0].problem
    assert "'PT'" in read_cron("Cron (PT)").bad[0].problem


@pytest.mark.parametrize(
    ("headings", "cells", "columns", "digest"),
    [
        ("Query,Format,Notes,Frequency,days,Spare", "a.sql,CSV,Mine,Weekly,Mon,", {}, "9be673a8"),
        ("SQL,Save to,Size", "a.sql,/out,M", {"SQL": "query", "Size": "extra"}, "99c54a44"),
        ("Query,Time zone,Task ID", "a.sql,UTC,", {"Query": "query"}, "66b06cb3"),
    ],
)
def test_a_rows_digest_is_the_one_that_0_3_0_stored(read, mailed, headings, cells, columns, digest):
    text = f"code,name,source,at,recipients,{headings}\n1,A,sales,9h,ann@example.com,{cells}"
    catalog, [row], _, _ = read(text, columns, **mailed)
    assert catalog.build_report_spec(row).cells == digest


def test_the_table_of_columns_agrees_with_report_and_the_manual():
    assert {field.name for field in fields(Report)} - set(COLUMNS) == {"extra"}
    assert set(COLUMNS) - {field.name for field in fields(Report)} == {
        "frequency",
        "inactive",
        "query",
        "format",
    }
    assert [name for name, column in COLUMNS.items() if not column.help.endswith(".")] == []
    for page, names in (("reference/columns.md", COLUMNS), ("guides/report-list.md", DESCRIPTIVE)):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8").lower()
        assert [name for name in names if f"`{name}`" not in text] == []
