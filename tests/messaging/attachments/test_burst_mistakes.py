"""A mistake in a burst's readers gives nobody another's rows, and nobody a false "no rows"."""

import random
import string

import pytest
from airflow.sdk.exceptions import AirflowFailException

from airflow_delayjobs import QueryEmailOperator, SqlRecipients
from dev.mailbox import html_of, text_of
from tests.messaging.attachments.mails import ANN, BOB, CAT, LOOKUP, SALES, items

EVERYTHING = ["apples", "pears", "plums", "figs", "nuts"]


def operator(**arguments):
    return QueryEmailOperator(task_id="mail", conn_id="dw", sql=SALES, subject="S", **arguments)


@pytest.mark.parametrize(
    ("to", "message"),
    [
        (LOOKUP, f"gives {BOB} the value 'West', and burst is empty"),
        ([CAT, SqlRecipients("dw", f"SELECT '{CAT}'"), LOOKUP], "burst is empty"),
        (SqlRecipients("dw", f"SELECT '{ANN}', 0"), "the value '0'"),
        (SqlRecipients("dw", f"SELECT '{ANN}', NULL, 'East'"), "the value 'East'"),
        (SqlRecipients("dw", f"SELECT 'East: Ann <{ANN}>'"), "burst is empty"),
        (f"{{{{ 'East: Ann <{ANN}>' }}}}", "burst is empty"),
        (f"{{{{ dict(East=['{ANN}', '{BOB}', '{CAT}']) }}}}", "burst is empty"),
        (f"{{{{ [['East', '{ANN}', 'Ann']] }}}}", "may hold values"),
    ],
)
def test_looked_up_values_without_burst_send_nothing(run, table, mailbox, to, message):
    table("readers", (ANN, "*"), (BOB, "West"))
    with pytest.raises(RuntimeError, match=message):
        run(SALES, to=to)
    assert mailbox.messages == []


def test_a_lookup_with_blanks_and_stars_needs_no_burst(run, table):
    table("readers", (ANN, "*"), (BOB, None), (f'"Sales: EU" <{CAT}>', " "), (None, "East"))
    assert items(run(SALES, to=LOOKUP)) == dict.fromkeys([ANN, BOB, CAT], EVERYTHING)


@pytest.mark.parametrize("to", [f"East: Ann <{ANN}>; West: Bob <{BOB}>", [ANN, f"West：Bob <{BOB}>"]])
def test_typed_values_without_burst_are_refused(to):
    with pytest.raises(ValueError, match="burst is empty"):
        operator(to=to)


def test_a_lookup_with_two_columns_that_could_hold_the_value(burst, table, mailbox):
    table("sales", (1, "of store 1"), (2, "of store 2"))
    with pytest.raises(RuntimeError, match="has 3 columns"):
        burst(SqlRecipients("dw", f"SELECT '{ANN}', 1 AS user_id, 2 AS region"))
    assert mailbox.messages == []


FORGOTTEN_COLONS = [
    *(f"{ANN}, {start} <{BOB}>" for start in ("West Bob", "West-Bob", "west, Bob", "West")),
    *(f"{ANN}, {start} <{BOB}>" for start in ('"West"', '"West" Bob', 'West "Ray, Bob"', "(West) Bob")),
    *(f"{ANN}, {name} <{BOB}>" for name in ("Bob (West)", "Bob Ray [west]")),
    f"Ann <{ANN}> West Bob <{BOB}>",
    f"{ANN}, West-{CAT}, {BOB}",
    f"{ANN}, west={CAT}, {BOB}",
    [ANN, f"West Bob <{BOB}>"],
]


@pytest.mark.parametrize("readers", FORGOTTEN_COLONS)
@pytest.mark.parametrize("value", ["East", "*"])
def test_a_forgotten_colon_before_a_listed_value(value, readers):
    with pytest.raises(ValueError, match="is named after the value 'West'"):
        operator(burst="region", to={value: readers, "West": CAT})


@pytest.mark.parametrize("readers", [*FORGOTTEN_COLONS, f"{{{{ '{ANN}, West Bob <{BOB}>' }}}}"])
def test_a_forgotten_colon_before_a_value_in_the_result(burst, mailbox, readers):
    with pytest.raises(AirflowFailException, match="under 'East', but is named after the value 'West'"):
        burst({"East": readers})
    assert mailbox.messages == []


def test_a_forgotten_colon_before_a_looked_up_value_with_no_rows(burst, table, mailbox):
    table("readers", (CAT, "New York"))
    with pytest.raises(AirflowFailException, match="is named after the value 'New York'"):
        burst([{"East": f"{ANN}, New York Bob <{BOB}>"}, LOOKUP])
    assert mailbox.messages == []


@pytest.mark.parametrize(
    "second",
    [
        f"West - {BOB}",
        f"West - <{BOB}>",
        f"West – Bob <{BOB}>",
        f"West：{BOB}",
        f"West： Bob <{BOB}>",
        f"West: Bob <{BOB}>",
    ],
)
def test_a_second_value_that_shows_without_the_result(second):
    with pytest.raises(ValueError, match="West"):
        operator(burst="region", to={"East": f"{ANN}, {second}"})


@pytest.mark.parametrize(
    "readers",
    [
        *(f"{ANN}, {name} <{BOB}>" for name in ("Bob West", "Ray, Bob", '"West, Bob"', "Weston Ray")),
        *(
            f"{ANN}, {name} <{BOB}>"
            for name in ("East Team", "Bob (East)", "Bob (Finance)", "Bob Ray - Finance", '"Sales: EU"')
        ),
        f"West, Bob <{BOB}>, {ANN}",
    ],
)
def test_ordinary_display_names(burst, readers):
    east = ["apples", "figs"]
    assert items(burst({"East": readers, "West": CAT})) == {ANN: east, BOB: east, CAT: ["pears"]}


def test_a_name_that_begins_with_its_own_longer_value(burst, table):
    table("sales", ("East", "apples"), ("East Coast", "figs"))
    mails = burst({"East Coast": f"{ANN}, East Coast Team <{BOB}>", "East": CAT})
    assert items(mails) == {ANN: ["figs"], BOB: ["figs"], CAT: ["apples"]}


SAME_VALUE = [
    ("Eats", "East"),
    ("Montreal", "Montréal"),
    ("Québec", "Quebec"),
    ("New York", "New-York"),
    ("St. John's", "St Johns"),
    ("East", "East\u200b"),
    ("Vancover", "Vancouver"),
    ("Stroe 12", "Store 12"),
    ("S1041", "S-1041"),
    ("1,041", 1041),
    ("2027-03-01", "2027-03-01 00:00:00"),
    ("2027-03-01T00:00:00+00:00", "2027-03-01"),
    ("2027-03-01", "2027-03-01 08:30:00"),
]
ONE_LETTER_OFF = [("Est", "East"), ("Wast", "West"), ("Easst", "East"), ("Zuerich", "Zürich")]
LISTS = [("East, West", "East"), ("East/West", "West"), ("1041;1042", 1042), ('["East", "West"]', "West")]


@pytest.mark.parametrize(("typed", "real"), [*SAME_VALUE, *ONE_LETTER_OFF, *LISTS])
def test_a_mistyped_value_holds_that_readers_mail(burst, table, mailbox, receipts, typed, real):
    table("sales", (real, "apples"), ("North", "plums"))
    table("readers", (ANN, typed), (BOB, "North"))
    with pytest.raises(RuntimeError, match=f"{ANN}: Their value is") as error:
        burst(LOOKUP, if_empty="skip")
    assert repr(str(real)) in str(error.value)
    assert items(mailbox.messages) == {BOB: ["plums"]}
    assert (receipts[-1].missed, receipts[-1].skipped) == ([ANN], [])


@pytest.mark.parametrize(("one", "other"), SAME_VALUE)
def test_two_spellings_in_the_result_hold_the_mail_until_each_has_a_reader(burst, table, mailbox, one, other):
    table("sales", (one, "apples"), (other, "figs"))
    with pytest.raises(RuntimeError, match=f"{ANN}: Their value is"):
        burst({one: ANN})
    assert mailbox.messages == []
    assert items(burst({one: ANN, other: [ANN, BOB]})) == {ANN: ["apples", "figs"], BOB: ["figs"]}


@pytest.mark.parametrize("typed", ["Eats", "EAST", "East, West"])
def test_a_mistyped_value_whose_rows_have_another_reader(burst, table, mailbox, typed):
    table("readers", (ANN, typed), (BOB, "East"), (BOB, "West"))
    with pytest.raises(RuntimeError, match=f"{ANN}: Their value is '{typed}'"):
        burst(LOOKUP)
    assert list(items(mailbox.messages)) == [BOB]


def test_a_date_against_a_postgres_timestamp(burst, postgres, monkeypatch, mailbox):
    monkeypatch.setenv("AIRFLOW_CONN_DW", postgres.uri("postgres", "postgres"))
    with pytest.raises(RuntimeError, match="some rows have '2027-03-01 00:00:00"):
        burst({"2027-03-01": ANN}, "SELECT timestamptz '2027-03-01' AS region")
    assert mailbox.messages == []


@pytest.mark.parametrize(
    ("theirs", "other"),
    [
        *[("1041", "1042"), ("1041", "1014"), ("S-1041", "S-1042"), ("1-23", "12-3"), ("-7", "7")],
        *[("Zone A", "Zone B"), ("ZoneA", "ZoneB"), ("Zone VII", "Zone VIII"), ("A-", "A"), ("C#", "C")],
        *[("East", "West"), ("North", "South"), ("Northeast", "Northwest"), ("NY", "NJ"), ("USD", "USA")],
        *[("2027-03-01", "2027-03-02 00:00:00"), ("第一営業部", "第二営業部")],
    ],
)
def test_a_neighbouring_value_is_no_near_miss(burst, table, theirs, other):
    table("sales", (other, "not theirs"))
    [mail] = burst({theirs: ANN})
    assert items([mail]) == {ANN: []}
    assert f'no rows where region is "{theirs}".' in text_of(mail)


@pytest.mark.parametrize(("one", "other"), [("Iran", "Iraq"), ("Gambia", "Zambia"), ("aB1", "Ab1")])
def test_similar_values_that_each_have_a_reader(burst, table, one, other):
    table("sales", (other, "figs"))
    assert items(burst({one: ANN, other: BOB})) == {ANN: [], BOB: ["figs"]}


def test_a_reader_is_told_which_of_their_own_values_had_no_rows(burst):
    ann, bob, cat = burst({"South": [ANN, BOB], "<Islands>": ANN, "East": BOB, "West": CAT})
    assert 'There are no rows where region is "<Islands>" or "South".' in text_of(ann)
    assert "&lt;Islands&gt;" in html_of(ann)
    assert 'There are no rows where region is "South".' in text_of(bob)
    assert "no rows" not in text_of(cat)
    assert not any(value in text_of(ann) + html_of(ann) for value in ("East", "West", "North"))


def test_random_typos_among_many_values(burst, table, mailbox, receipts):
    chance = random.Random(1)
    values = ["".join(chance.sample(string.ascii_lowercase, 10)) for _ in range(400)]
    readers = {}
    for number, value in enumerate(values[:200]):
        cut = chance.randrange(9)
        before, (first, second), after = value[:cut], value[cut : cut + 2], value[cut + 2 :]
        middle = chance.choice([second + first, second, first + first + second, "ø" + second])
        readers[f"r{number}@example.com"] = before + middle + after
    table("sales", *((value, "figs") for value in values))
    table("readers", *readers.items(), (ANN, values[-1]))
    with pytest.raises(RuntimeError):
        burst(LOOKUP)
    assert receipts[-1].missed == sorted(readers)
    assert items(mailbox.messages) == {ANN: ["figs"]}
