"""Render a notice as a message, with the standard text or the DAG author's templates."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Protocol

from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.message import Message, html_from_text

log = logging.getLogger("airflow.task")


class Notice(Protocol):
    """A notice of any kind, with its standard text."""

    @property
    def kind(self) -> str: ...

    @property
    def language(self) -> Language: ...

    def variables(self) -> dict[str, Any]:
        """Return the variables that templates can use."""

    def subject(self) -> str: ...

    def body(self) -> str: ...


@dataclass(frozen=True)
class NoticeTemplates:
    """The DAG author's subject and body templates, by kind of notice."""

    subjects: Mapping[str, str | None]
    bodies: Mapping[str, str | None]

    def build_message(
        self, context: Any, to: Person, notice: Notice, id: str, reply_to_id: str | None = None
    ) -> Message:
        variables = {**context, **notice.variables(), "name": to.name}
        subject = _render_template(self.subjects.get(notice.kind), variables) or notice.subject()
        text = _render_template(self.bodies.get(notice.kind), variables) or notice.body()
        html, more = html_from_text(text, notice.kind), partial(notice.language.translate, "more")
        return Message(
            to, id, subject, text, html, reply_to_id, kind=str(notice.kind), more=more, context=context
        )


def _render_template(template: str | None, variables: dict[str, Any]) -> str | None:
    if not template:
        return None
    try:
        return variables["dag"].get_template_env(force_sandboxed=True).from_string(template).render(variables)
    except Exception as error:
        log.error("Using the standard wording, as the template %r failed: %s", template, error)
        return None


def check_template(template: Any, argument: str) -> None:
    if not isinstance(template, str):
        raise ValueError(f"{argument}={template!r} must be a string, which may be a Jinja template.")
    if error := _find_syntax_error(template):
        raise ValueError(f"{argument}={template!r} is not a valid Jinja template: {error}")


@cache
def _find_syntax_error(template: str) -> str | None:
    from jinja2 import Environment, TemplateSyntaxError

    try:
        Environment(extensions=["jinja2.ext.do"]).parse(template)
    except TemplateSyntaxError as error:
        return str(error)
    return None
