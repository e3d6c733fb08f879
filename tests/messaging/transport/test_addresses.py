"""Names and addresses, as a real mail server gets them."""

import pytest

from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.recipients import RecipientResolver
from airflow_delayjobs.messaging.transport.send_loop import send_messages

LONG = "Featherstonehaugh-Cholmondeley, Alexandra (Group Finance; Reporting and Consolidation, EMEA)"


def send(*people, sender=None):
    letters = [Message(person, "<1@example.com>", "Hello", "Text", "<p>Text</p>") for person in people]
    return send_messages(letters, lambda _: None, "smtp_default", sender)


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("a@straße.example", "a@xn--strae-oqa.example"),
        ("a@βόλος.example", "a@xn--nxasmm1c.example"),
        ("a@BÜCHER.example", "a@xn--bcher-kva.example"),
        ("a@mail_1.Example.com", "a@mail_1.Example.com"),
        ("zoë@example.com", "zoë@example.com"),
    ],
)
def test_an_address_goes_to_its_own_domain(mailbox, typed, sent):
    assert send(Person(typed, "Zoë")).sent == 1
    assert mailbox.messages[0].recipients == [sent]


def test_a_domain_that_cannot_exist_costs_the_others_nothing(mailbox):
    result = send(Person("a@ü_x.example"), Person("b@example.com"))
    assert (list(result.failed), result.sent, result.is_retryable) == (["a@ü_x.example"], 1, False)


@pytest.mark.parametrize(
    "name", [LONG, LONG.replace("e", "é"), '営業部, "東" \\ ' * 8 + "x", 'A "B" \\ <c@x.org>']
)
def test_a_name_stays_one_name(mailbox, name):
    send(Person("a@example.com", name), sender=f'"{LONG}" <b@example.com>')
    [message] = mailbox.messages
    assert [(one.display_name, one.addr_spec) for one in message["To"].addresses] == [(name, "a@example.com")]
    assert [one.display_name for one in message["From"].addresses] == [LONG]


def test_a_name_of_any_length_is_delivered(mailbox):
    assert send(Person("a@example.com", "😀, " * 1000)).sent == 1
    assert [one.addr_spec for one in mailbox.messages[0]["To"].addresses] == ["a@example.com"]


def test_one_entry_may_name_nobody_but_not_all():
    directory = RecipientResolver(lambda _: "")
    assert directory.people(["{{ extra }}", Person("a@example.com")]) and not directory.failed
    assert directory.people(["{{ extra }}"]) == []
    assert list(directory.failed) == ["{{ extra }}"]
