"""A row's needs, burst and parameters."""

import random

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.report_list.validation import check_reports

ANN, BOB, CY = "ann@example.com", "bob@example.com", "cy@example.com"


def check(*reports):
    rows = [(f"line {number}", report) for number, report in enumerate(reports, 2)]
    return check_reports(rows, ["sales"], None, channels={"#sales": Person("chat:sales")})


def row(code="a", **cells):
    return Report(code, "A", **{"source": "sales", "at": "09:00"} | cells)


def good(**cells):
    [one], bad = check(row(**cells))
    assert bad == []
    return one


def bad(**cells):
    rows, [one] = check(row(**cells))
    assert rows == []
    return one


@pytest.mark.parametrize("needs", ["B, a", "a; b; A", "b + a", "a\nb", ["B", "a"], '"a", "b"'])
def test_a_pack_needs_no_source(needs):
    rows, problems = check(row("p", source="", needs=needs), row("a"), row("B"))
    assert (rows[0].needs, rows[0].sources, problems) == (("a", "b"), (), [])


def test_inputs_with_odd_codes():
    [pack, *inputs], _ = check(row("p", needs='rpt 001, "P&L, EU"'), row("RPT 001"), row("P&L, EU"))
    assert len(inputs) == 2 and set(pack.needs) == {one.own_task_id.casefold() for one in inputs}


@pytest.mark.parametrize("cells", [{"active": "no"}, {"end": "2020-01-01"}, {"at": "never"}])
def test_an_input_that_does_not_run_leaves_the_pack_good(cells):
    rows, _ = check(row("p", needs="a"), row("a", **cells))
    assert rows[0].needs == ("a",)


@pytest.mark.parametrize(("needs", "why"), [("b", "no row has the code 'b'"), ("A", "own code")])
def test_needs_that_cannot_be_met(needs, why):
    assert why in bad(needs=needs).problem


@pytest.mark.parametrize("seed", range(30))
def test_exactly_the_rows_that_wait_for_themselves_are_bad(seed):
    rng, codes = random.Random(seed), "abcdefghij"
    needs = {code: rng.sample(codes.replace(code, ""), rng.randrange(3)) for code in codes}
    waits_for = {code: set(inputs) for code, inputs in needs.items()}
    for _ in codes:
        waits_for = {code: found.union(*(needs[one] for one in found)) for code, found in waits_for.items()}
    rows, problems = check(*(row(code, needs=inputs, recipients=ANN) for code, inputs in needs.items()))
    assert {one.code for one in problems} == {code for code in codes if code in waits_for[code]}
    assert len(rows) + len(problems) == len(codes)
    assert all(one.salvaged.readers == (Person(ANN),) for one in problems)


@pytest.mark.parametrize(
    "recipients",
    [
        f"East: {ANN}; West: {BOB}, {ANN}; *: {CY}; #sales",
        f'East:{ANN}\n"West" : Ray, Bob <{BOB}>\nWest: {ANN}\n*: {CY}, #sales;',
        {"East": ANN, "West": [BOB, ANN], "*": f"{CY}; #sales"},
    ],
)
def test_readers_by_value(recipients):
    one = good(burst=" region ", recipients=recipients)
    parts = {value: [person.address for person in people] for value, people in one.readers_by_value.items()}
    assert (one.burst, parts) == ("region", {"East": [ANN], "West": [BOB, ANN], "*": [CY]})
    assert [person.address for person in one.readers] == [ANN, BOB, CY, "chat:sales"]


@pytest.mark.parametrize("value", ["Paris, TX", "a;b", "9:30"])
def test_a_quoted_value(value):
    assert list(good(burst="town", recipients=f'"{value}": {ANN}').readers_by_value) == [value]


@pytest.mark.parametrize(
    "recipients",
    [
        ANN,
        f"East: {ANN}; {BOB}",
        f"East: {ANN}, West: Bob <{BOB}>",
        f"East: {ANN} West: {BOB}",
        f'East: "Ann <{ANN}>; West: "Bob" <{BOB}>',
        f"{BOB}, East: {ANN}",
        f"East, West: {ANN}",
        f"East: {ANN}; east: {BOB}",
        f"East: ; West: {BOB}",
        f": {ANN}",
        f"mailto:{ANN}",
        {None: ANN},
    ],
)
def test_a_reader_whose_value_is_in_doubt(recipients):
    assert "recipients" in bad(burst="region", recipients=recipients).problem


@pytest.mark.parametrize(
    "recipients",
    [
        f"East: {ANN}; *: {BOB}",
        f"East: Ann <{ANN}>, {BOB}",
        f"East：Ann <{ANN}>; West：Bob <{BOB}>",
        {"East": ANN, "West": [BOB]},
    ],
)
def test_values_without_burst_make_a_bad_row_whose_readers_are_known(recipients):
    one = bad(recipients=recipients)
    assert "burst is empty" in one.problem
    assert [person.address for person in one.salvaged.readers] == [ANN, BOB]


def test_a_quoted_name_may_have_a_colon():
    assert good(recipients=f'"Sales: EU" <{ANN}>').readers == (Person(ANN, "Sales: EU"),)


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *[("10", 10), ("-3", -3), ("0", 0), ("0.5", 0.5), ("12.0", 12.0), ("007", "007"), ('"10"', "10")],
        *[(text, text) for text in ("East", "O'Brien", "Paris, TX", "2027-01-04", "1e3", "nan")],
        *[("'a; b=c'", "a; b=c"), ("“10”", "10"), ('""', "")],
    ],
)
def test_a_parameter(typed, value):
    found = good(parameters=f"x = {typed}; top=1;").parameters
    assert (found, type(found["x"])) == ({"x": value, "top": 1}, type(value))


@pytest.mark.parametrize(
    "cell", ["East", "a=1, b=2", "a=1 b=2", "a=1; A=2", "a=", "a=1,500", 'a="x', "a b=1", f"a={'1' * 20}", 5]
)
def test_doubtful_parameters(cell):
    assert "parameters" in bad(parameters=cell).problem
