"""From a list of reports to DAGs."""

import base64
import json
import zlib
from datetime import time

import pytest
import xlsxwriter
from airflow.sdk.exceptions import AirflowRescheduleException

from airflow_delayjobs import Report
from airflow_delayjobs.catalog.list_loader import SavedList
from airflow_delayjobs.messaging.transport.addresses import Person
from dev.dag_files import FinishedRun

CSV = """\
code,name,source,at,days,on_holiday,delivery,recipients,active,Cost centre
0042,Ventes {{ été }},sales,09:00,mon-fri,,email,ann@example.com,,007
0043,Stock,"sales, stock",9:00 AM,Monday to Friday,skip,portal,ann@example.com; bob@example.com,yes,
0044,Month end,STOCK,0900,mon-fri,next,,,,
0045,Old,gone,never,,,,,no,
"""
CALL = """
def deliver(report, run_date):
    if report.name == "Broken":
        raise RuntimeError
    return [report.code, report.name, dict(report.extra), str(run_date)]

report_dags(%r, **{
    "sources": {"sales": Source("warehouse", "SELECT 1"), "stock": Source("warehouse", "SELECT 1")},
    "run": deliver, "timezone": "America/Toronto",
    "holidays": Holidays.dates(["2027-01-01"]), "on_holiday": "skip", %s
})
"""
SHAPE = {
    "dag_reports_0900_mon-fri": {
        "wait__sales": set(),
        "wait__stock": set(),
        "0042": {"wait__sales"},
        "0043": {"wait__sales", "wait__stock"},
    },
    "dag_reports_desk": {"desk": set()},
    "dag_reports_0900_mon-fri_next": {"wait__stock": set(), "0044": {"wait__stock"}},
}


@pytest.fixture
def build(dag_files):
    def build(text=CSV, arguments="", encoding="utf-8", name="reports.csv"):
        if text is not None:
            (dag_files.folder / name).write_text(text, encoding=encoding)
        return dag_files.parse(CALL % (name, arguments))

    return build


def shape(dags):
    return {
        dag_id: {task.task_id: task.upstream_task_ids for task in dag.tasks} for dag_id, dag in dags.items()
    }


def test_one_dag_per_schedule(build):
    dags = build()
    assert shape(dags) == SHAPE
    desk = dags.pop("dag_reports_desk")
    assert (desk.is_paused_upon_creation, desk.max_active_runs) == (False, 1)
    for dag in dags.values():
        assert (dag.is_paused_upon_creation, dag.catchup, dag.max_active_runs) == (False, False, 16)
    assert dags["dag_reports_0900_mon-fri"].timetable.summary.startswith(
        "Mon–Fri 09:00 America/Toronto, skipping"
    )


def test_ids_survive_reordering_and_new_rows(build):
    header, *rows = CSV.splitlines()
    dags = shape(build("\n".join([header, "0001,New,sales,07:15", *reversed(rows)])))
    assert set(dags.pop("dag_reports_0715_daily")) == {"wait__sales", "0001"}
    assert dags == SHAPE


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Morning reports\n\n" + CSV.replace("\n0043", "\n,,,\n0043"), "utf-8-sig"),
        (
            CSV.replace("code,name,source,at,days,on_holiday", "CODE, Name ,Sources,At,Days,On holiday"),
            "utf-16",
        ),
        (
            CSV.replace('"sales, stock"', "sales + stock")
            .replace("; ", "|")
            .replace(",", ";")
            .replace("|", ", "),
            "cp1252",
        ),
    ],
)
def test_files_as_people_save_them(build, text, encoding):
    dags = build(text, encoding=encoding)
    assert shape(dags) == SHAPE
    assert dags["dag_reports_0900_mon-fri"].get_task("0042").task_display_name == "Ventes {{ été }}"


def test_excel_times_and_leading_zeros(build, dag_files, monkeypatch):
    with xlsxwriter.Workbook(dag_files.folder / "reports.xlsx") as book:
        book.add_worksheet("Empty")
        sheet, clock = book.add_worksheet("Reports"), book.add_format({"num_format": "h:mm AM/PM"})
        sheet.write_row(2, 1, ["Code", "Name", "Source", "At", "Active"])
        for line, row in enumerate(
            [["007", "A", "sales", 0.375], [8, "B", "sales", 900, True], [0, "C", "sales"]], 3
        ):
            sheet.write_row(line, 1, row)
        sheet.write_number(5, 1, 42, book.add_format({"num_format": "0000"}))
        sheet.write_datetime(5, 4, time(9), clock)
    assert set(shape(build(None, name="reports.xlsx"))["dag_reports_0900_daily"]) == {
        "wait__sales",
        "007",
        "8",
        "0042",
    }
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "dag_reports_0900_daily")
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", "0042")
    assert shape(build(None, name="reports.xlsx")) == {"dag_reports_0900_daily": {"0042": set()}}


def test_bad_rows_are_listed_and_stop_no_other(build):
    bad = {
        "1,A,sails,09:00": "source='sails' is not one of sales, stock",
        "2,B,sales,25:00": "at='25:00' is not a time",
        "3,C,sales,09:00,,,,ann@": "recipients: 'ann@' is not a mail address",
        "0042,D,sales,10:00": "the code '0042' is already that of reports.csv, line 2",
        "wait__sales,F,sales,09:00": "code='wait__sales' starts like",
        "7,,sales,09:00": "the report '7' has no name",
        "8,H,sales,09:00,someday": "days='someday'",
        "9,I,sales,09:00,,never": "on_holiday='never'",
        "10,J,sales,09:00,,,,,maybe": "active='maybe'",
        "11,K,sales,09:00,,,,a@example.com,b@example.com,yes,x": "it has 11 cells and the header 10",
        '13,"M,sales,09:00': "unexpected end of data. Check the quotes",
        "12,L,,09:00": "source='' is not one of",
    }
    dags = build(CSV + "\n".join(bad))
    problems = dags.pop("dag_reports_bad_rows").get_task("bad_rows").doc.splitlines()
    assert shape(dags) == SHAPE
    for line, (problem, message) in enumerate(zip(problems, bad.values(), strict=True), 6):
        assert problem.startswith(f"reports.csv, line {line}: {message}")


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (None, "", "cannot be read"),
        ("", "", "has no column 'code'"),
        ("code,name,source,time\n1,A,sales,09:00", "", "has no column 'at'"),
        (
            "code,name,source,at,day\n1,A,sales,09:00,mon",
            "",
            "'day' is not a known column. Did you mean 'days'",
        ),
        ("code,name,source,at", "", "lists no reports"),
        ("code,name,source,at,At\n1", "", "two columns are called 'at'"),
        ("code,name,source,at\n" + "1,A,sales,09:00\n" * 10_001, "", "the limit is 10,000"),
        (CSV, "'timezone': 'Toronto'", "timezone='Toronto'"),
        (CSV, "'on_holiday': None", "on_holiday"),
        (CSV, "'run': None", "Give either run="),
        (CSV, "'sources': {'sales': 'SELECT 1'}", "sources must map"),
        (CSV, "'sources': {'sales': Source('dw', 'SELECT 1', until='late')}", "until='late'"),
        (CSV, "'sources': {'sales': Source('dw', 'SELECT 1', escalate_at='11:00')}", "needs an owner"),
        (CSV, "'dag_args': {'schedule': None}", "dag_args cannot hold 'schedule'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_spoils_the_whole_catalog_is_an_import_error(build, text, arguments, message):
    with pytest.raises(ValueError, match=message):
        build(text, arguments)


@pytest.fixture
def saved(build, monkeypatch):
    """The desk has saved the list. A Variable in the environment stands in for the database's."""
    catalog = build()["dag_reports_desk"].get_task("desk")._catalog
    record = SavedList.from_rows(catalog.listing.read(""))
    monkeypatch.setenv("AIRFLOW_VAR_DELAYJOBS_LIST_DAG_REPORTS", json.dumps(record.to_stored()))


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (None, "reports.csv cannot be read"),
        ("code,name,source,at", "reports.csv lists no reports"),
        (CSV.replace("days", "Run days"), "'Run days' is not a known column. Did you mean 'days'"),
        ("code,name,source,at\n" + "1,A,sales,09:00\n" * 10_001, "the limit is 10,000"),
    ],
    ids=["missing", "cut short", "doubtful heading", "too long"],
)
def test_the_last_good_list_stays_in_force(build, saved, dag_files, monkeypatch, text, why):
    (dag_files.folder / "reports.csv").unlink()
    dags = build(text)
    problem, *_ = dags.pop("dag_reports_bad_rows").get_task("bad_rows").doc.splitlines()
    assert shape(dags) == SHAPE and "the last good one stays in force" in problem and why in problem
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "dag_reports_0900_mon-fri")
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", "0042")
    report = build(text)["dag_reports_0900_mon-fri"].get_task("0042").report
    assert (report.name, report.extra) == ("Ventes {{ été }}", {"Cost centre": "007"})


@pytest.mark.parametrize("arguments", ["'columns': {'At': 'when'}", "'run': None", "'admin': 'bi'"])
def test_a_saved_list_hides_no_mistake_in_the_call(build, saved, arguments):
    with pytest.raises(ValueError, match=r"columns maps|Give either run=|admin: 'bi' is not"):
        build("", arguments)


def test_version_1_of_the_saved_list_opens_whole():
    rows = [
        {"place": "a.csv, line 2", "report": {"code": "1", "name": "A", "source": "s", "at": "09:00"}},
        {"place": "a.csv, line 3", "fault": "it has 9 cells", "code": "2"},
    ]
    packed = base64.b64encode(zlib.compress(json.dumps(rows).encode())).decode()
    (_, report), (place, fault) = SavedList.from_stored({"version": 1, "packed": packed}).rows()
    assert (report, place) == (Report("1", "A", "s", "09:00"), "a.csv, line 3")
    assert (fault, fault.code) == ("it has 9 cells", "2")


@pytest.mark.parametrize(
    ("arguments", "admins"),
    [
        ("", []),
        ("'dag_args': {'default_args': {'email': 'a@example.com, b@example.com'}}", ["a", "b"]),
        ("'dag_args': {'default_args': {'email': ['a@example.com', 'root']}}", ["a"]),
        ("'admin': 'c@example.com', 'dag_args': {'default_args': {'email': 'a@example.com'}}", ["c"]),
    ],
)
def test_the_admin_is_the_default_args_email_unless_given(build, arguments, admins):
    catalog = build(CSV, arguments)["dag_reports_desk"].get_task("desk")._catalog
    assert [person.address for person in catalog.admin] == [f"{name}@example.com" for name in admins]


def test_catalogs_live_side_by_side(dag_files):
    for folder in ("east", "west"):
        (dag_files.folder / folder).mkdir()
        (dag_files.folder / folder / "reports.csv").write_text(CSV)
    ids = [*dag_files.parse(CALL % ("east/reports.csv", "") + CALL % ("west/reports.csv", ""), "both.py")]
    ids += [
        dag_id
        for folder in ("east", "west")
        for dag_id in dag_files.parse(CALL % ("reports.csv", ""), f"{folder}/dag.py")
    ]
    assert len(set(ids)) == len(ids) == 12


def test_a_list_with_own_operator_and_arguments(dag_files):
    dags = dag_files.parse("""
        report_dags(
            [Report("A1", "Sales", "sales", time(9), extra={"pool": "big"})],
            sources={"sales": Source("dw", "SELECT 1", poke_interval=5)}, timezone="UTC", name="mine",
            operator=lambda report, **task: EmptyOperator(**task),
            task_args=lambda report: {"pool": report.extra["pool"], "priority_weight": 9},
            dag_args={"tags": ["x"], "default_args": {"retries": 4, "pool": "reports"}},
        )
    """)
    dag, desk = dags["mine_0900_daily"], dags["mine_desk"].get_task("desk")
    assert (desk.pool, desk.dag.tags) == ("default_pool", {"x"}) and desk.priority_weight > 10_000
    task = dag.get_task("A1")
    assert (dag.dag_id, dag.tags, dag.get_task("wait__sales").poke_interval) == ("mine_0900_daily", {"x"}, 5)
    assert (task.task_type, task.pool, task.priority_weight) == ("EmptyOperator", "big", 9)
    assert task.retry_policy.retries == 4


def test_a_schedule_runs_under_dag_test_without_its_book(build, metadata_db, sqlite_warehouse):
    text = "code,name,source,at\n01,Ventes {{ été }},sales,09:00\n02,Broken,sales,09:00\nRPT 3,C,stock,09:00"
    run = FinishedRun(build(text)["dag_reports_0900_daily"].test())
    assert sorted(run.states.values()) == ["failed", *["success"] * 4]
    assert run.xcom("01")[:3] == ["01", "Ventes {{ été }}", {}]


@pytest.mark.parametrize(
    "arguments",
    [
        "'task_args': lambda report: {'priority_weight': int(report.extra['weight'])}",
        "'run': None, 'operator': lambda r, **task: (EmptyOperator(**task), int(r.extra['weight']))[0]",
    ],
)
def test_a_row_whose_task_cannot_be_made_stops_no_other(build, arguments):
    arguments += ", 'columns': {'weight': 'extra'}"
    dags = build(
        "code,name,source,at,weight\n1,A,sales,09:00,5\n2,B,stock,09:00,\n3,C,sales,10:00,", arguments
    )
    problems = dags.pop("dag_reports_bad_rows").get_task("bad_rows").doc.splitlines()
    assert [problem[:56] for problem in problems] == [
        f"reports.csv, line {line}: its task could not be made: ValueEr" for line in (3, 4)
    ]
    assert shape(dags) == {
        "dag_reports_0900_daily": {"wait__sales": set(), "1": {"wait__sales"}},
        "dag_reports_desk": {"desk": set()},
    }


@pytest.mark.parametrize("dag_id", ["dag_reports_0900_mon-fri", "dag_reports_0700_daily"])
@pytest.mark.parametrize("task_id", ["0099", "wait__gone"])
def test_a_worker_that_reads_an_edit_first_has_a_task_that_waits(build, monkeypatch, dag_id, task_id):
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", dag_id)
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", task_id)
    with pytest.raises(AirflowRescheduleException):
        build()[dag_id].get_task(task_id).execute({})


def test_a_worker_builds_one_report_unless_the_file_looks_at_the_dags(build, dag_files, monkeypatch):
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "dag_reports_0900_mon-fri")
    monkeypatch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", "0043")
    assert shape(build()) == {"dag_reports_0900_mon-fri": {"0043": set()}}
    looking = (CALL % ("reports.csv", "")).replace("report_dags(", "dags = report_dags(")
    dags = dag_files.parse(looking + "([] + dags)[:1][0].get_task('0042').retries = 7")
    assert shape(dags) == SHAPE
    assert dags["dag_reports_0900_mon-fri"].get_task("0042").retries == 7


def test_the_digest_follows_the_rows_but_not_the_names_of_classes(build, monkeypatch):
    def digest(text):
        [_, watcher] = build(text)["dag_reports_desk"].get_task("desk").inlets[0].watchers
        return watcher.trigger.digest

    before = digest(CSV)
    monkeypatch.setattr(Person, "__repr__", lambda person: f"Renamed({person.address})")
    assert digest(CSV) == before
    assert digest(CSV.replace("bob@", "eve@")) != before
