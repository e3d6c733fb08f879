"""What a producer hands to the sender: one part for everyone or, in a burst, one for each reader."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from airflow_delayjobs.messaging.transport.message import html_from_text

Values = tuple[str, ...]
WHOLE: Values = ()
"""The values of a reader whose report is not split."""


@dataclass(frozen=True)
class Attachment:
    """A local file, and the name under which it is mailed and saved."""

    name: str
    path: Path
    sha256: str

    @classmethod
    def from_path(cls, name: str, path: Path) -> Attachment:
        with path.open("rb") as file:
            return cls(name, path, hashlib.file_digest(file, "sha256").hexdigest())


class Body(NamedTuple):
    """A mail's text, and the tables that follow it in each format."""

    prose: str
    text_tables: str = ""
    html_tables: str = ""


@dataclass(frozen=True)
class Part:
    """The content of one mail. Its body is on disk, because a large burst's bodies would fill memory.

    :param is_empty: There is nothing to report. A query's file still has its header.
    """

    attachments: Sequence[Attachment]
    body_path: Path
    is_empty: bool

    def read_body(self, preface: str) -> tuple[str, str]:
        """Return the text and HTML bodies, after a preface for one reader."""
        body = Body(*json.loads(self.body_path.read_text()))
        prose = f"{preface}\n\n{body.prose}".strip()
        return prose + body.text_tables, html_from_text(prose, appendix=Markup(body.html_tables))


@dataclass
class Parts:
    """Collects what a producer makes in one try.

    :param folder: A temporary folder, which lasts until the mails are sent.
    :param intro: The author's text, with which each body begins.
    :param max_mb: The limit for the attachments of one mail.
    :param errors: In a burst, the reason why a set of values has no part.
    :param unread: In a burst, the first values that have data but no reader of their own.
    """

    folder: Path
    intro: str
    max_mb: float
    by_values: dict[Values, Part] = field(default_factory=dict)
    errors: dict[Values, str] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)

    def add(self, values: Values, attachments: Sequence[Attachment], body: Body, is_empty: bool) -> None:
        body_path = self.folder / f"body-{len(self.by_values)}"
        body_path.write_text(json.dumps(body))
        self.by_values[values] = Part(attachments, body_path, is_empty)
