"""A list that is cut off or refused, as the DAG processor, the desk and a report's worker read it."""

import json
from types import SimpleNamespace

import pytest
import xlsxwriter

from airflow_delayjobs.catalog import list_loader
from airflow_delayjobs.catalog.list_loader import SavedList

CALL = """
report_dags(%r, name="q", timezone="UTC", operator=mail_query("dw"), channels={"#sales": Chat("chat")},
            sources={"orders": Source("dw", "SELECT 1"), "ledger": Source("dw", "SELECT 1")}, %s)
"""
HEADER = "code,name,source,at,query,burst,recipients,parameters\n"
STORES = (
    HEADER
    + "s1,Store 1,orders,09:00,a,,ann@example.com; bob@example.com,store=1\n"
    + "s12,Store 12,orders + ledger,09:00,a,,cat@example.com; dan@example.com,store=12\n"
)
REFUSED = HEADER.replace("name", "title")
ANN, BOB, CAT, DAN = (f"{name}@example.com" for name in ("ann", "bob", "cat", "dan"))


@pytest.fixture
def shop(dag_files, monkeypatch):
    """Variables in the environment stand in for the database's."""
    (dag_files.folder / "a.sql").write_text("SELECT 1")

    def set_variable(_, key, value):
        monkeypatch.setenv(f"AIRFLOW_VAR_{key.upper()}", json.dumps(value))

    monkeypatch.setattr("airflow_delayjobs.common.sdk.task_sdk.Variables.set", set_variable)

    def parse(text, arguments="", name="list.csv"):
        if text is not None:
            (dag_files.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return dag_files.parse(CALL % (name, arguments))

    def read(*given, **named):
        return parse(*given, **named)["q_desk"].get_task("desk")._catalog.listing

    def save(*given, as_0_3_0=False, **named):
        found = read(*given, **named)
        list_loader.save_listing(found, "q")
        if as_0_3_0:
            rows_alone = SavedList.from_rows(found.read(""))
            set_variable(None, "delayjobs_list_q", rows_alone.to_stored())
        return found.read("")

    def on_worker(task_id):
        with monkeypatch.context() as patch:
            patch.setenv("_AIRFLOW_PARSING_CONTEXT_DAG_ID", "q_0900_daily")
            patch.setenv("_AIRFLOW_PARSING_CONTEXT_TASK_ID", task_id)
            return parse(None)["q_0900_daily"].get_task(task_id)

    return SimpleNamespace(parse=parse, read=read, save=save, on_worker=on_worker, folder=dag_files.folder)


either_release = pytest.mark.parametrize("as_0_3_0", [False, True], ids=["saved now", "saved by 0.3.0"])


def readers(dags):
    """List the addresses of each report, as the desk has them."""
    rows = dags["q_desk"].get_task("desk")._spec.rows
    return {code: [person.address for person in row.readers] for code, row in rows.items()}


@either_release
def test_a_cut_parameter_reaches_neither_the_dag_nor_a_worker(shop, as_0_3_0):
    shop.save(STORES, as_0_3_0=as_0_3_0)
    dags = shop.parse(STORES.removesuffix("2\n"))
    for task in (dags["q_0900_daily"].get_task("s12"), shop.on_worker("s12")):
        assert task.parameters["store"].value == 12
    for text in (dags["q_bad_rows"].tasks[0].doc, dags["q_desk"].get_task("desk")._spec.unreadable):
        assert "list.csv, line 3" in text and "cut off" in text and "end it with a line break" in text


@pytest.mark.slow
@either_release
@pytest.mark.parametrize(
    ("above", "row", "encoding"),
    [
        (HEADER + "s1,A,orders,9:00,a,,a@x.org,\n", "s12,B,orders,900,a,,b@x.org,store=12", "utf-8"),
        ("name,at,query,recipients,source,code\n", "B,10:30,a,b@x.org,orders + ledger,s12", "utf-8"),
        ("code;name;at;query;source\r\n", '"s1";"The ""B""\r\nlist";"9:00";a;"orders, ledger"', "utf-8-sig"),
        ("code,name,source,at,parameters\n", "s1,B,orders,9:00,city=Montréal—東", "utf-8"),
        ("code\tname\tat\tsource\n", "s1\tB\t9:00\torders + ledger", "utf-16"),
    ],
    ids=["code first", "code last", "quoted", "accents", "UTF-16"],
)
def test_a_cut_at_any_byte_of_a_row_keeps_the_last_good_list(shop, above, row, encoding, as_0_3_0):
    saved = shop.save(f"{above}{row}\n".encode(encoding), as_0_3_0=as_0_3_0)
    whole = f"{above}{row}".encode(encoding)
    for length in range(len(above.encode(encoding)) + 1, len(whole)):
        found = shop.read(whole[:length])
        assert found.unreadable and found.read("") == saved, whole[:length]
    assert not shop.read(whole).unreadable


@either_release
def test_the_rows_after_a_cut_stay_too(shop, as_0_3_0):
    saved = shop.save(STORES, as_0_3_0=as_0_3_0)
    assert shop.read(STORES.partition("; bob")[0]).read("") == saved


@either_release
def test_a_row_that_was_edited_and_cut_in_one_save(shop, as_0_3_0):
    saved = shop.save(STORES, as_0_3_0=as_0_3_0)
    assert shop.read(STORES.replace("Store 12", "Laval").removesuffix("2\n")).read("") == saved


@either_release
@pytest.mark.parametrize(
    "text",
    [
        STORES.replace("store=12", "store=1"),
        STORES.strip(),
        STORES.strip() + "3",
        STORES.replace("store=12", "store=7").strip(),
        STORES.replace("Store 12", "Store").strip(),
        STORES + "s,New,orders,09:00,a,,eve@example.com",
        STORES.partition("\ns12")[0],
        STORES + ",,,",
    ],
    ids=["ended", "same", "longer", "other", "earlier cell", "new row", "row deleted", "empty row"],
)
def test_an_ordinary_edit_counts(shop, text, as_0_3_0):
    shop.save(STORES, as_0_3_0=as_0_3_0)
    assert shop.read(text).unreadable == ""


@either_release
def test_an_unchanged_row_whose_fields_come_from_several_cells_is_not_cut(shop, as_0_3_0):
    text = f"code,name,source,at,Mon,Tue,Wed,CC,recipients,days\ns1,A,orders,900,x,,x,{ANN},{BOB},"
    columns = 'columns={"CC": "recipients"}'
    shop.save(text, columns, as_0_3_0=as_0_3_0)
    assert shop.read(text, columns).unreadable == ""


def test_a_cut_file_is_never_saved(shop):
    saved = shop.save(STORES)
    shop.save(STORES.removesuffix("2\n"))
    assert shop.read("").read("") == saved


@either_release
@pytest.mark.parametrize("header", [REFUSED, HEADER.replace("recipients", "Send to")])
def test_a_refused_file_removes_readers_and_adds_none(shop, header, as_0_3_0):
    shop.save(STORES, as_0_3_0=as_0_3_0)
    edited = STORES.replace(HEADER, header).replace(BOB, "eve@example.com").replace("store=1\n", "store=2\n")
    dags = shop.parse(edited + "new,New,orders,09:00,a,,eve@example.com,\n")
    assert readers(dags) == {"s1": [ANN], "s12": [CAT, DAN]}
    assert "q_bad_rows" in dags
    task = shop.on_worker("s1")
    assert ([person.address for person in task.to], task.parameters["store"].value) == ([ANN], 1)


def test_a_removal_outlasts_the_refused_file(shop):
    shop.save(STORES)
    shop.save(STORES.replace(HEADER, REFUSED).replace(f"; {BOB}", ""))
    assert readers(shop.parse(""))["s1"] == [ANN]
    assert readers(shop.parse(STORES))["s1"] == [ANN, BOB]


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        (f"East: {ANN}; West: {CAT}; *: {DAN}", [("East", ANN), ("West", CAT), ("*", DAN)]),
        (f"East: {ANN}; West: {BOB}, {CAT}; *: {DAN}", [("East", ANN), ("West", CAT), ("*", DAN)]),
        (f"East: {ANN}; {BOB}; West: {CAT}; North: {DAN}", [("East", ANN), ("West", CAT)]),
        (f"*: {ANN}; East: {BOB}", [("East", BOB)]),
    ],
    ids=["removed", "moved", "value taken away", "widened"],
)
def test_a_burst_reader_keeps_only_the_values_that_are_still_theirs(shop, edited, expected):
    row = 's1,A,orders,09:00,a,region,"%s; #sales",\n'
    shop.save(HEADER + row % f"East: Ann Lee <{ANN}>, {BOB}; West: {CAT}; *: {DAN}")
    dags = shop.parse(REFUSED + row % edited)
    assert [(share.value, share.entry.address) for share in shop.on_worker("s1").shares] == expected
    assert len(readers(dags)["s1"]) == len(expected) + 1  # the channel


@pytest.mark.parametrize("header", [HEADER, REFUSED, HEADER.replace("recipients", "Send to")])
def test_a_truncated_file_removes_readers_only_in_its_whole_rows(shop, header):
    shop.save(STORES + f"s3,Store 3,orders,09:00,a,,{ANN},\n")
    cut = STORES.replace(HEADER, header).replace(f"; {BOB}", "").partition("; dan")[0]
    assert readers(shop.parse(cut)) == {"s1": [ANN], "s12": [CAT, DAN], "s3": [ANN]}


@pytest.mark.parametrize(
    "text",
    [
        "code,title\ns1,Store 1\ns12,Store 12\n",
        STORES.replace("code,", "id,").replace(BOB, ""),
        STORES.replace(HEADER, REFUSED).replace(f"; {BOB}", f",{BOB}"),
        STORES.replace(HEADER, REFUSED).replace("Store 1,", '"Store 1,'),
        STORES.replace(HEADER, REFUSED).replace("s1,", "renamed,"),
        STORES.replace(HEADER, REFUSED).partition("s12")[0],
        STORES.replace("name,", "name,title,"),
    ],
    ids=["no recipients", "no codes", "slipped", "bad quotes", "new code", "last row gone", "shifted"],
)
def test_what_cannot_be_read_removes_nobody(shop, text):
    saved = shop.save(STORES)
    found = shop.read(text)
    assert found.unreadable and found.read("") == saved


@pytest.mark.parametrize(
    "text",
    [
        f"code,recipients\ns12,{CAT}; {DAN}\n",
        f"code,recipients,active\ns1,{ANN}; {BOB},no\ns12,{CAT}; {DAN},yes\n",
    ],
    ids=["deleted", "switched off"],
)
def test_a_refused_file_can_remove_a_whole_row(shop, text):
    shop.save(STORES)
    assert readers(shop.parse(text)) == {"s12": [CAT, DAN]}


def test_a_note_about_a_removed_reader_does_not_keep_them(shop):
    shop.save(STORES)
    edited = STORES.replace("parameters", "parameters,Left").replace(f"; {BOB},store=1", f",store=1,{BOB}")
    assert readers(shop.parse(edited))["s1"] == [ANN]


def test_a_refused_workbook_removes_readers(shop):
    def write(name_heading, recipients):
        with xlsxwriter.Workbook(shop.folder / "list.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["code", name_heading, "source", "at", "query", "recipients"])
            sheet.write_row(1, 1, ["A", "orders", "09:00", "a", recipients])
            sheet.write_number(1, 0, 42, book.add_format({"num_format": "0000"}))

    write("name", f"{ANN}; {BOB}")
    shop.save(None, name="list.xlsx")
    write("title", BOB)
    assert readers(shop.parse(None, name="list.xlsx")) == {"0042": [BOB]}


def test_a_date_placeholder_in_save_to_makes_a_bad_row(shop):
    rows = "code,name,source,at,query,save_to\na,A,orders,09:00,a,/out/%Y\nb,B,orders,09:00,a,/out/YYYY-MM\n"
    dags = shop.parse(rows)
    assert "line 3" in (problem := dags["q_bad_rows"].tasks[0].doc) and "%Y, %m and %d" in problem
    assert set(dags["q_0900_daily"].task_ids) == {"a", "wait__orders"}
