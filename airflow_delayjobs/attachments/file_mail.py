"""Mail with files attached, one message a person. The files go from the disk to the server in pieces."""

from __future__ import annotations

import base64
import secrets
import smtplib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from email.message import EmailMessage, MIMEPart
from pathlib import Path
from typing import Any

from airflow_delayjobs.sending.message import build_message, message_id
from airflow_delayjobs.sending.people import Person
from airflow_delayjobs.sending.smtp import MailError, SmtpSession, deployment

_PIECE = 57 * 16_384  # whole lines of base64
_TYPES = {
    "csv": 'text/csv; charset="utf-8"',
    "log": 'text/plain; charset="utf-8"',
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


@dataclass(frozen=True)
class FileMail:
    """:param files: Each attachment's name, and where it is.
    :param identity: What makes this mail differ from every other. A repeat has the same.
    """

    subject: str
    text: str
    html: str
    files: Sequence[tuple[str, Path]]
    identity: Sequence[str]

    def send(
        self, people: Sequence[Person], conn_id: str, from_email: str | None, sent: Callable[[Person], None]
    ) -> dict[Person, MailError]:
        """Call ``sent`` after each message that the server took, and return why the others did not go."""
        failed: dict[Person, MailError] = {}
        with _FileSession(conn_id, from_email) as session:
            parts = [session.part(name, path) for name, path in self.files]
            for index, person in enumerate(people):
                try:
                    session.send(self._message(session.sender, person, parts))
                except MailError as error:
                    if not error.personal:
                        return failed | dict.fromkeys(people[index:], error)
                    failed[person] = error
                else:
                    sent(person)
        return failed

    def _message(self, sender: Person, to: Person, parts: Sequence[MIMEPart]) -> EmailMessage:
        id = message_id(deployment(), self.identity, to.key)
        message = build_message(
            sender=sender, to=to, subject=self.subject, text=self.text, html=self.html, id=id
        )
        if parts:
            # Python would break the workbook's long Content-Type in the middle of a word.
            message.policy = message.policy.clone(refold_source="none")  # type: ignore[call-arg]
            message.make_mixed()
        for part in parts:
            message.attach(part)  # type: ignore[arg-type]
        return message


def failures_text(failed: dict[Person, MailError]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for person, error in failed.items():
        by_reason.setdefault(str(error), []).append(person.address)
    return [f"Not sent to {', '.join(addresses)}: {reason}" for reason, addresses in by_reason.items()]


class _FileSession(SmtpSession):
    """``email`` and ``smtplib`` hold a message several times over, so it has a token in each file's place."""

    def __init__(self, conn_id: str, from_email: str | None) -> None:
        super().__init__(conn_id, from_email)
        self._files: dict[bytes, Path] = {}

    def part(self, name: str, path: Path) -> MIMEPart:
        token = secrets.token_hex(16)
        self._files[f"{token}\r\n".encode()] = path
        part = MIMEPart()
        part.set_raw("Content-Type", _TYPES[name.rpartition(".")[2].lower()])
        part.add_header("Content-Disposition", "attachment", filename=name)
        part["Content-Transfer-Encoding"] = "base64"
        part.set_payload(f"{token}\n")
        return part

    def _connect(self) -> smtplib.SMTP:
        client = super()._connect()
        write = client.send

        def write_with_files(data: Any) -> None:
            for token, path in self._files.items():
                if isinstance(data, bytes) and token in data:
                    before, _, data = data.partition(token)
                    write(before)
                    with path.open("rb") as file:
                        while piece := file.read(_PIECE):
                            write(base64.encodebytes(piece).replace(b"\n", b"\r\n"))
            write(data)

        client.send = write_with_files  # type: ignore[method-assign, assignment]
        return client
