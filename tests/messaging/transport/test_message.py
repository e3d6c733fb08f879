"""A message's headers, as the mail server receives them."""

from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.send_loop import send_messages


def test_a_subject_near_the_line_limit_arrives_unchanged(mailbox):
    subjects = [("Sales flash is ready " * 5)[:length] + "." for length in range(60, 90)]
    ann = Person("ann@example.com")
    messages = [Message(ann, f"<{len(subject)}@b>", subject, "T", "T") for subject in subjects]
    send_messages(messages, lambda _: None, "smtp_default", None)
    assert mailbox.subjects(ann.address) == subjects
