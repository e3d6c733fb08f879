"""Mail messages with a text and an HTML part, in any script."""

from __future__ import annotations

import base64
import hashlib
import itertools
import json
import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from email.headerregistry import Address
from email.message import EmailMessage, MIMEPart
from email.policy import SMTP
from email.utils import formataddr, formatdate
from functools import cache
from pathlib import Path
from typing import Any

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.transport.addresses import Person

_POLICY = SMTP.clone(cte_type="7bit", refold_source="none")
_LONGEST_NAME = 120  # encoded, it still fits the longest line that SMTP allows
_HTML = """\
<!doctype html>
<html><body style="margin:0;padding:16px;font:15px/1.5 -apple-system,'Segoe UI',Arial,sans-serif">
<div style="max-width:600px;border-left:4px solid {{ colour }};padding:2px 0 2px 16px">
{%- for is_list, lines in blocks %}
{% if is_list -%}
<ul style="margin:0 0 12px;padding-left:22px">
{%- for line in lines %}<li dir="auto">{{ line[2:] }}</li>{% endfor %}</ul>
{%- else -%}
{%- set heading = loop.first and not loop.last and lines|length == 1 -%}
{%- set before_list = not loop.last and loop.nextitem[0] -%}
<p dir="auto" style="margin:0 0 {{ 4 if before_list else 12 }}px
{{- ';font-size:17px;font-weight:600' if heading }}">
{%- for line in lines %}
{%- if loop.first and line.endswith(":") and line|length < 60 %}<b>{{ line }}</b>
{%- else %}{{ line }}{% endif %}{% if not loop.last %}<br>{% endif %}{% endfor %}</p>
{%- endif %}
{%- endfor %}
</div>{{ appendix }}</body></html>
"""
_COLOURS = {
    "planned": "#d97706",
    "changed": "#d97706",
    "corrected": "#15803d",
    "withdrawn": "#b91c1c",
    "not_replaced": "#b91c1c",
    "delayed": "#d97706",
    "ready": "#15803d",
    "on_course": "#15803d",
    "on_time": "#15803d",
    "incomplete": "#d97706",
    "not_coming": "#b91c1c",
}
_PIECE = 57 * 16_384  # whole lines of base64
_TYPES = {
    "csv": 'text/csv; charset="utf-8"',
    "log": 'text/plain; charset="utf-8"',
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}


@dataclass(frozen=True)
class Message:
    """One message to one recipient.

    :param id: The same for a repeat, and different for every other letter.
    :param files: Each attachment's name, and where it is.
    :param reports: For a notice, what it says of each report.
    :param topic: For a pager: the same for all notices of one matter, which is over once ``resolved``.
    :param more: For a chat: says how many lines of a long list are left out.
    :param context: For a notifier's templates.
    """

    to: Person
    id: str
    subject: str
    text: str
    html: str
    reply_to_id: str | None = None
    files: Sequence[tuple[str, Path]] = ()
    reports: dict[str, str] = field(default_factory=dict)
    kind: str = ""
    topic: str = ""
    resolved: bool = False
    more: Callable[[int], str] = "+{}".format
    context: Mapping[str, Any] = field(default_factory=dict, repr=False)


@cache
def _layout() -> Any:
    from jinja2 import Environment

    return Environment(autoescape=True).from_string(_HTML)


def html_from_text(text: str, kind: str = "", appendix: str = "") -> str:
    """Lay plain text out: blank lines part paragraphs, and lines that start with "- " make a list.

    A paragraph's first line is bold if it is short and ends with a colon.

    :param appendix: Shown after the text, and escaped like it unless it is ``markupsafe.Markup``.
    """
    lines = [line.strip() for line in text.splitlines()]
    groups = itertools.groupby(lines, lambda line: line.startswith("- ") if line else None)
    blocks = [(is_list, list(group)) for is_list, group in groups if is_list is not None]
    return _layout().render(blocks=blocks, colour=_COLOURS.get(kind, "#94a3b8"), appendix=appendix)


def message_id(*parts: str | Sequence[str]) -> str:
    """The same id for the same parts, so that mail systems can drop a repeat. It fits one header line."""
    return f"<{digest(*parts)}@delayjobs.invalid>"


def digest(*parts: str | Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:40]


def envelope_address(person: Person) -> str:
    """The address as mail servers know it. Python's own IDNA is of 2003, and turns ß into ss."""
    import idna

    user, _, domain = person.address.rpartition("@")
    ascii_domain = domain if domain.isascii() else idna.encode(domain, uts46=True).decode()
    return Address("", user, ascii_domain).addr_spec


def _mailbox(person: Person) -> str:
    """On one line: ``email`` drops the quotes of a name that it folds, so a comma would part it in two."""
    name = formataddr((_header_text(person.name)[:_LONGEST_NAME], "")).removesuffix("<>")
    return f"{name}<{envelope_address(person)}>" if name else envelope_address(person)


def encode_message(letter: Message, sender: Person, utf8: bool) -> Iterator[bytes]:
    """What follows SMTP's DATA, in pieces: ``email`` would hold each file in memory several times over."""
    message = EmailMessage(_POLICY.clone(utf8=utf8))
    message.set_raw("From", _mailbox(sender))
    message.set_raw("To", _mailbox(letter.to))
    message["Subject"] = _header_text(letter.subject)
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = letter.id
    message["Auto-Submitted"] = "auto-generated"
    if letter.reply_to_id:
        message["In-Reply-To"] = message["References"] = letter.reply_to_id
    message.set_content(letter.text)
    message.add_alternative(letter.html, subtype="html")
    if letter.files:
        message.make_mixed()
    message.set_boundary(boundary := secrets.token_hex(16))
    end = f"--{boundary}--\r\n".encode()
    words = re.sub(rb"(?m)^\.", b"..", message.as_bytes()).removesuffix(end)
    files = (_file_part(boundary, name, path) for name, path in letter.files)
    return (
        itertools.chain([words], *files, [end + b".\r\n"]) if letter.files else iter([words + end + b".\r\n"])
    )


def _file_part(boundary: str, name: str, path: Path) -> Iterator[bytes]:
    part = MIMEPart(_POLICY)
    part.set_raw(
        "Content-Type", _TYPES[name.rpartition(".")[2].lower()]
    )  # folding would break it in mid-word
    part.add_header("Content-Disposition", "attachment", filename=name)
    part["Content-Transfer-Encoding"] = "base64"
    yield f"--{boundary}\r\n".encode() + part.as_bytes()
    with path.open("rb") as file:
        while piece := file.read(_PIECE):
            yield base64.encodebytes(piece).replace(b"\n", b"\r\n")


def _header_text(text: str) -> str:
    """Python decodes ``=?utf-8?q?...?=`` in a header that it is given, line breaks included."""
    return one_line(text).replace("=?", "=\u200b?")
