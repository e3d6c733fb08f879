"""Build and encode mail messages that have a text and an HTML part, in any writing system."""

from __future__ import annotations

import base64
import hashlib
import itertools
import json
import mimetypes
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
_MAX_NAME_LENGTH = 120  # Once encoded, this still fits SMTP's line limit.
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
_CHUNK_BYTES = 57 * 16_384  # A whole number of base64 lines.
_CONTENT_TYPES = {
    "csv": 'text/csv; charset="utf-8"',
    "log": 'text/plain; charset="utf-8"',
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "xlsm": "application/vnd.ms-excel.sheet.macroEnabled.12",
    "ods": "application/vnd.oasis.opendocument.spreadsheet",
    "odt": "application/vnd.oasis.opendocument.text",
    "gz": "application/gzip",
    "webp": "image/webp",
}
"""Types that need a charset, or that Python knows only if the machine has a ``mime.types`` file."""


@dataclass(frozen=True)
class Message:
    """One message to one recipient.

    :param id: The Message-ID. It is the same for a resend, and different for every other message.
    :param files: Each attachment's name and path.
    :param reports: For a notice, the kind of notice for each report.
    :param topic: For a pager, an id that all notices about one incident share. ``resolved`` closes it.
    :param more: For a chat, formats the number of lines that were cut from a long list.
    :param context: The variables for a notifier's templates.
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
    """Convert text to HTML. Blank lines separate paragraphs, and lines that start with "- " form a list.

    A paragraph's first line is bold if it is short and ends with a colon.

    :param appendix: Shown after the text, and escaped like it unless it is ``markupsafe.Markup``.
    """
    lines = [line.strip() for line in text.splitlines()]
    groups = itertools.groupby(lines, lambda line: line.startswith("- ") if line else None)
    blocks = [(is_list, list(group)) for is_list, group in groups if is_list is not None]
    return _layout().render(blocks=blocks, colour=_COLOURS.get(kind, "#94a3b8"), appendix=appendix)


def message_id(*parts: str | Sequence[str]) -> str:
    """Return a one-line Message-ID derived from ``parts``, so that mail systems can drop duplicates."""
    return f"<{digest(*parts)}@delayjobs.invalid>"


def digest(*parts: str | Sequence[str]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:40]


def envelope_address(person: Person) -> str:
    """Return the address with an ASCII domain. Python's own codec is IDNA 2003, which turns ß into ss."""
    import idna

    user, _, domain = person.address.rpartition("@")
    ascii_domain = domain if domain.isascii() else idna.encode(domain, uts46=True).decode()
    return Address("", user, ascii_domain).addr_spec


def _format_mailbox(person: Person) -> str:
    """Format on one line: ``email`` drops the quotes of a folded name, so a comma would split it."""
    name = formataddr((_header_text(person.name)[:_MAX_NAME_LENGTH], "")).removesuffix("<>")
    return f"{name}<{envelope_address(person)}>" if name else envelope_address(person)


def encode_message(message: Message, sender: Person, utf8: bool) -> Iterator[bytes]:
    """Encode SMTP's DATA in chunks, because ``email`` would hold several copies of each file in memory."""
    mime = EmailMessage(_POLICY.clone(utf8=utf8))
    mime["Subject"] = _header_text(message.subject)
    mime.set_raw("From", _format_mailbox(sender))
    mime.set_raw("To", _format_mailbox(message.to))
    mime["Date"] = formatdate(usegmt=True)
    mime["Message-ID"] = message.id
    mime["Auto-Submitted"] = "auto-generated"
    if message.reply_to_id:
        mime["In-Reply-To"] = mime["References"] = message.reply_to_id
    mime.set_content(message.text)
    mime.add_alternative(message.html, subtype="html")
    if message.files:
        mime.make_mixed()
    mime.set_boundary(boundary := secrets.token_hex(16))
    end = f"--{boundary}--\r\n".encode()
    # ``email`` moves a subject of 70 to 77 characters to the next line, which some read as a leading space.
    head = re.sub(rb"\ASubject:\r\n ", b"Subject: ", mime.as_bytes())
    head = re.sub(rb"(?m)^\.", b"..", head).removesuffix(end)
    files = (_encode_attachment(boundary, name, path) for name, path in message.files)
    return (
        itertools.chain([head], *files, [end + b".\r\n"]) if message.files else iter([head + end + b".\r\n"])
    )


def _content_type(name: str) -> str:
    guessed, compression = mimetypes.guess_type(name)
    # MIME does not allow base64 for a message or a multipart.
    if not guessed or compression or guessed.startswith(("message/", "multipart/")):
        guessed = "application/octet-stream"
    return _CONTENT_TYPES.get(Path(name).suffix[1:].lower(), guessed)


def _encode_attachment(boundary: str, name: str, path: Path) -> Iterator[bytes]:
    part = MIMEPart(_POLICY)
    # Set raw, because folding would break the type in mid-word.
    part.set_raw("Content-Type", _content_type(name))
    part.add_header("Content-Disposition", "attachment", filename=name)
    part["Content-Transfer-Encoding"] = "base64"
    yield f"--{boundary}\r\n".encode() + part.as_bytes()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield base64.encodebytes(chunk).replace(b"\n", b"\r\n")


def _header_text(text: str) -> str:
    """Neutralise ``=?utf-8?q?...?=``, which Python would decode in a header, line breaks included."""
    return one_line(text).replace("=?", "=\u200b?")
