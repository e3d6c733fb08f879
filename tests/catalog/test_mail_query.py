"""Rows whose report is a query's result."""

import re
import shutil

import pytest

from dev.dag_files import FinishedRun
from dev.mailbox import text_of
from tests.catalog.test_recipes import HEAD, MONDAY, RECIPES, ROOT, goes
from tests.messaging.attachments.mails import book_of

CALL = """
report_dags(
    "list.csv", name="q", sources={"s": Source("warehouse", "SELECT 1")}, timezone="UTC",
    operator=mail_query("warehouse", %s), from_email="bi@example.com", %s
)
"""


@pytest.fixture
def build(dag_files):
    def build(*rows, query="", call="", headings="Query,Format"):
        (dag_files.folder / "a.sql").write_text("SELECT '{{ run_date }}' AS day")
        (dag_files.folder / "list.csv").write_text(
            "\n".join([f"code,name,source,at,recipients,{headings}", *rows])
        )
        return dag_files.parse(CALL % (query, call))

    return build


def test_the_result_goes_to_all_of_the_rows_readers(build, metadata_db, sqlite_warehouse, mailbox):
    shared = "recipients=SqlRecipients('warehouse', \"SELECT :code || '@example.com'\")"
    dags = build("bob,It's {{ 6 * 7 }} \\ été,s,09:00,ann@example.com,a.sql,csv", call=shared)
    assert FinishedRun(dags["q_0900_daily"].test()).state == "success"
    assert sorted(mail.recipients[0] for mail in mailbox.messages) == ["ann@example.com", "bob@example.com"]
    mail = mailbox.messages[0]
    [file] = mail.iter_attachments()
    assert mail["Subject"].startswith("It's {{ 6 * 7 }} \\ été (20") and mail["From"] == "bi@example.com"
    assert file.get_filename().endswith(".csv") and "day\r\n20" in file.get_content()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("ann@example.com,,", "its query column is empty"),
        ("ann@example.com,b.sql,", "query='b.sql' was not found"),
        ("ann@example.com,../a.sql,", "was not found"),
        ("ann@example.com,a.sql,PDF", "format='PDF' must be XLSX or CSV"),
        (",a.sql,", "names nobody"),
    ],
)
def test_a_bad_row_stops_no_other(build, cells, message):
    dags = build("1,Good,s,09:00,ann@example.com,a,Excel", f"2,Bad,s,09:00,{cells}")
    assert message in dags["q_bad_rows"].get_task("bad_rows").doc
    assert set(dags["q_0900_daily"].task_ids) == {"1", "wait__s"}


def test_other_headings_may_be_mapped_to_query_and_format(build):
    columns = 'columns={"SQL File": "query", "Output": "format"}'
    dags = build("1,A,s,09:00,ann@example.com,a.sql,CSV", call=columns, headings="SQL File,Output")
    task = dags["q_0900_daily"].get_task("1")
    assert "a.sql" in task.sql and task.attachment.endswith(".csv")


def test_a_bad_argument_is_an_import_error(build):
    with pytest.raises(ValueError, match="if_empty='never'"):
        build("1,Good,s,09:00,ann@example.com,a.sql,", query="if_empty='never'")


def test_it_may_be_called_from_the_authors_own_operator(build, dag_files):
    build("a,A,s,09:00,ann@example.com,a.sql,", "b,B,s,09:00,bob@example.com,a.sql,")
    own = 'lambda report, **task: mail_query("warehouse")(report, **task)'
    dags = dag_files.parse(CALL.replace('mail_query("warehouse", %s)', own) % "")
    assert sorted(dags) == ["q_0900_daily", "q_desk"]
    assert sorted(dags["q_0900_daily"].task_ids) == ["a", "b", "wait__s"]


@pytest.fixture
def send(build, dag_files, metadata_db, sqlite_warehouse, tmp_path, capfd):
    """Run one row with these cells, and return its task."""
    code = tmp_path.name  # the book outlives a test, and would know a shared code as sent

    def send(recipients, sql, arguments="", call="", error="", **cells):
        (dag_files.folder / "b.sql").write_text(sql)
        cells = {"query": "b.sql", "format": "csv", **cells}
        row = ",".join(f'"{cell}"' for cell in [code, "Sales", "s", "09:00", recipients, *cells.values()])
        dag = build(row, query=arguments, call=call, headings=",".join(cells))["q_0900_daily"]
        assert FinishedRun(dag.test()).state == ("failed" if error else "success")
        if error:
            assert error in capfd.readouterr().out
        return dag.get_task(code)

    return send


def rows_of(mail):
    [file] = mail.iter_attachments()
    return file.get_content().split()[1:]


def test_a_burst_sends_no_rows_to_a_shared_address(send, mailbox):
    lookup = "SqlRecipients('warehouse', \"SELECT 'cat@example.com', 'West'\")"
    send(
        "East: ann@example.com; *: boss@example.com",
        "SELECT 'East' AS region UNION ALL SELECT 'West'",
        call=f"recipients=['desk@example.com', {lookup}]",
        burst="region",
    )
    assert {mail.recipients[0]: rows_of(mail) for mail in mailbox.messages} == {
        "ann@example.com": ["East"],
        "boss@example.com": ["East", "West"],
        "cat@example.com": ["West"],
    }


REGIONS = "SELECT 'East' AS region UNION ALL SELECT 'West'"


def test_a_lookup_with_values_and_a_blank_burst_cell_sends_nothing(send, mailbox):
    call = "recipients=SqlRecipients('warehouse', \"SELECT 'cat@example.com', 'West'\")"
    send("ann@example.com", REGIONS, call=call, error="the value 'West', and burst is empty", burst="")
    assert mailbox.messages == []


@pytest.mark.parametrize("second", ["West Bob <bob@example.com>", "west, Bob <bob@example.com>"])
def test_a_forgotten_colon_that_only_the_result_shows(send, mailbox, second):
    send(f"East: ann@example.com, {second}", REGIONS, error="is named after the value 'West'", burst="region")
    assert mailbox.messages == []


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ("West Bob <bob@example.com>; West: cat@example.com", "is named after the value 'West'"),
        ("West - bob@example.com", "is not a mail address"),
        ("West - Bob <bob@example.com>", "looks like a burst value"),
        ("West - <bob@example.com>", "looks like a burst value"),
        ("West：Bob <bob@example.com>", "Put a semicolon before each value"),
    ],
)
def test_a_forgotten_colon_that_the_list_shows(build, rest, message):
    dags = build(f'1,Bad,s,09:00,"East: ann@example.com, {rest}",a,region', headings="query,burst")
    assert message in dags["q_bad_rows"].get_task("bad_rows").doc
    assert "q_0900_daily" not in dags


def test_names_and_full_width_colons_in_a_burst(send, mailbox):
    east = 'East：ann@example.com, Bob West <bob@example.com>, ""West, Di"" <di@example.com>'
    send(f"{east}; West：West, Cat <cat@example.com>", REGIONS, burst="region")
    got = {mail.recipients[0].partition("@")[0]: rows_of(mail) for mail in mailbox.messages}
    assert got == {"ann": ["East"], "bob": ["East"], "di": ["East"], "cat": ["West"]}


def test_a_mistyped_value_is_held_and_an_empty_one_is_named(send, mailbox):
    readers = "Eats: ann@example.com; South: bob@example.com"
    send(readers, REGIONS, error="Their value is 'Eats'", burst="region")
    [mail] = mailbox.messages
    assert mail.recipients == ["bob@example.com"] and 'no rows where region is "South"' in text_of(mail)


@pytest.mark.parametrize(("delivery", "mails"), [("", 0), ("Email", 1)])
def test_a_saved_row_is_mailed_only_if_it_says_so(send, mailbox, tmp_path, delivery, mails):
    task = send("ann@example.com", "SELECT 1", save_to=tmp_path / "out", delivery=delivery)
    [file] = (tmp_path / "out").iterdir()
    assert re.fullmatch(r"Sales \d{4}-\d\d-\d\d\.csv", file.name)
    assert (len(mailbox.messages), task.mails_readers) == (mails, bool(mails))


def test_parameters_the_subject_and_the_text_stay_text(send, mailbox):
    send(
        "ann@example.com",
        "SELECT :a, :b, :c",
        arguments="parameters={'a': 'shared', 'c': '{{ 6 * 7 }}'}, body='Shared'",
        parameters="a=O'Neil--; b={{6*7}}",
        mail_subject="It's {{ 6 * 7 }}",
        mail_text="{% if %} {# été #}\nC:\\new.sql",
        Note="Never mailed",
    )
    [mail] = mailbox.messages
    assert rows_of(mail) == ["O'Neil--,{{6*7}},42"]
    assert mail["Subject"] == "It's {{ 6 * 7 }}"
    assert text_of(mail).startswith("{% if %} {# été #}\nC:\\new.sql\n") and "Never" not in text_of(mail)


def test_several_files_are_the_sheets_of_one_workbook(send, dag_files, mailbox):
    (dag_files.folder / "old").mkdir()
    (dag_files.folder / "old/B.sql").write_text("SELECT 2")
    (dag_files.folder / f"[{'x' * 40}].sql").write_text("SELECT 3")
    send("ann@example.com", "SELECT 1", query=f"b.sql; old\\B, [{'x' * 40}].sql;", format="")
    book = book_of(mailbox.messages[0])
    assert {sheet.title: sheet["A2"].value for sheet in book} == {"b": 1, "B (2)": 2, "_" + "x" * 30: 3}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("ann@example.com,a;a,CSV,,", "a CSV file holds one"),
        ("ann@example.com,a;missing,,,", "query='missing' was not found"),
        ("East: ann@example.com,a,,region,/data", "burst and save_to"),
        ("ann@example.com,a,,,reports", "save_to must be"),
        ("ann@example.com,a,,,/data/{{ run_date }}", "no template"),
        ("ann@example.com,a,,,sftp://me:hunter2@host/in", "no password"),
    ],
)
def test_bad_cells(build, cells, message):
    dags = build(
        "1,Good,s,09:00,ann@example.com,a,,,", f"2,Bad,s,09:00,{cells}", headings="query,format,burst,save_to"
    )
    problem = dags["q_bad_rows"].get_task("bad_rows").doc
    assert message in problem and "hunter2" not in problem


def test_the_recipes_for_a_burst_and_a_folder(dag_files, metadata_db, sqlite_warehouse, mailbox):
    shutil.copytree(ROOT / "example_dags/shop_queries", dag_files.folder / "shop_queries")
    sqlite_warehouse.load("orders")
    sqlite_warehouse.execute("CREATE TABLE orders (day, store, amount)")
    sqlite_warehouse.execute(
        "INSERT INTO orders VALUES ('2027-02-26', 'Laval', 12), ('2027-02-26', 'Hull', 5)"
    )
    for name in ("split", "saved"):
        [recipe] = [text for text in RECIPES if f'name="{name}"' in text]
        assert goes(dag_files.parse(HEAD + recipe, f"{name}.py")[f"{name}_0700_daily"], "takings", MONDAY)
    stores = {
        mail.recipients[0]: {row[0] for row in book_of(mail).active.values} for mail in mailbox.messages
    }
    assert stores == {"ann@example.com": {"store", "Laval"}, "boss@example.com": {"store", "Laval", "Hull"}}
    assert [file.name for file in (dag_files.folder / "outbox").iterdir()] == ["Takings 2027-03-01.xlsx"]
