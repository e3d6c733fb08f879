"""Recipients as Outlook pastes them into a list."""

import pytest

from airflow_delayjobs import Report
from airflow_delayjobs.report_list.validation import check_reports

ANN, BOB = "ann@example.com", "bob@example.com"


def check(recipients):
    return check_reports([("row", Report("1", "A", "sales", "9h", recipients=recipients))], ["sales"], None)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (f"'{ANN}'; '{BOB}'", ["", ""]),
        (f"{ANN} {BOB}", ["", ""]),
        (f"\"{ANN}\"\xa0 '{BOB}'", ["", ""]),
        (f"Lee, Ann, CPA <{ANN}>, {BOB}", ["Lee, Ann, CPA", ""]),
        (f"van Lee, Ann Marie, Ph.D. <{ANN}>; 'Bob' <{BOB}>", ["van Lee, Ann Marie, Ph.D.", "Bob"]),
        (f"Ann Lee ({ANN}) <{ANN}>; Ray, Bob ({BOB.upper()}) <{BOB}>", ["Ann Lee", "Ray, Bob"]),
        (f"Lee, Ann <{ANN}> Ray, Bob <{BOB}>", ["Lee, Ann", "Ray, Bob"]),
        (f"{ANN} Bob Ray <{BOB}>", ["", "Bob Ray"]),
        (f"'{ANN}' <{ANN}> <{BOB}>", [ANN, ""]),
    ],
)
def test_both_readers_are_found(text, names):
    [row], _ = check(text)
    assert [(person.address, person.name) for person in row.readers] == [(ANN, names[0]), (BOB, names[1])]


@pytest.mark.parametrize(
    "text",
    [f"Ann ({ANN}) <{BOB}>", f"{ANN} <{BOB}>", f"{ANN} bob", f"Bob Ray, Cy Day, Ann <{ANN}>", f"ann {BOB}"],
)
def test_what_would_lose_a_reader_is_a_bad_row(text):
    _, [bad] = check(text)
    assert "is not a mail address" in bad.problem
