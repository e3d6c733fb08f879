"""Mail messages with a text and an HTML part, in any script."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Sequence
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate
from functools import cache

from jinja2 import Environment, Template

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.sending.people import Person

_POLICY = SMTP.clone(cte_type="7bit")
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
<p dir="auto" style="margin:0 0 12px{{ ';font-size:17px;font-weight:600' if heading }}">
{%- for line in lines %}{{ line }}{% if not loop.last %}<br>{% endif %}{% endfor %}</p>
{%- endif %}
{%- endfor %}
</div>{{ appendix }}</body></html>
"""
_COLOURS = {"delayed": "#d97706", "ready": "#15803d", "incomplete": "#d97706", "not_coming": "#b91c1c"}


@cache
def _layout() -> Template:
    return Environment(autoescape=True).from_string(_HTML)


def html_from_text(text: str, kind: str = "", appendix: str = "") -> str:
    """Lay plain text out: blank lines part paragraphs, and lines that start with "- " make a list.

    :param appendix: Shown after the text, and escaped like it unless it is ``markupsafe.Markup``.
    """
    lines = [line.strip() for line in text.splitlines()]
    groups = itertools.groupby(lines, lambda line: line.startswith("- ") if line else None)
    blocks = [(is_list, list(group)) for is_list, group in groups if is_list is not None]
    return _layout().render(blocks=blocks, colour=_COLOURS.get(kind, "#94a3b8"), appendix=appendix)


def message_id(*parts: str | Sequence[str]) -> str:
    """The same id for the same parts, so that mail systems can drop a repeat. It fits one header line."""
    return f"<{hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:40]}@delayjobs.invalid>"


def build_message(
    *, sender: Person, to: Person, subject: str, text: str, html: str, id: str, reply_to_id: str | None = None
) -> EmailMessage:
    message = EmailMessage(_POLICY)
    message["From"] = _address(sender)
    message["To"] = _address(to)
    message["Subject"] = _header_text(subject)
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = id
    message["Auto-Submitted"] = "auto-generated"
    if reply_to_id:
        message["In-Reply-To"] = message["References"] = reply_to_id
    message.set_content(text)
    message.add_alternative(html, subtype="html")
    return message


def _address(person: Person) -> Address:
    user, _, domain = person.address.rpartition("@")
    return Address(_header_text(person.name), user, domain.encode("idna").decode())


def _header_text(text: str) -> str:
    """Python decodes ``=?utf-8?q?...?=`` in a header that it is given, line breaks included."""
    return one_line(text).replace("=?", "=\u200b?")
