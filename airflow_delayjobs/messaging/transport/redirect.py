"""``[delayjobs] redirect_to``: on a staging copy, one address gets everything."""

from __future__ import annotations

import html
import re
from dataclasses import replace

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.messaging.transport.addresses import Person, read_people
from airflow_delayjobs.messaging.transport.message import Message, message_id
from airflow_delayjobs.messaging.transport.smtp import SendError

_BODY_TAG = re.compile(r"<body[^>]*>", re.IGNORECASE)
_BANNER = '<p style="margin:0 0 12px;padding:8px;background:#fef3c7;color:#0f172a">{}</p>'


def is_enabled() -> bool:
    """A bad value counts as on, so that a typo reaches no real reader."""
    return bool(_setting())


def is_dry_run() -> bool:
    """Whether this is a redirected ``dags test``, which reaches no reader."""
    return is_enabled() and task_sdk.under_dag_test()


def paused_upon_creation() -> bool | None:
    """For a catalog's DAGs. None leaves it to ``[core] dags_are_paused_at_creation``."""
    return None if is_enabled() else False


def target() -> Person:
    """Who gets everything. Raises :class:`SendError` for a bad value."""
    people, bad = read_people(_setting())
    if bad or len(people) != 1:
        raise SendError(
            "[delayjobs] redirect_to must be one mail address, such as 'staging@example.com'. Nothing is "
            "sent or saved until it is mended or unset.",
            temporary=False,
        )
    return people[0]


def redirect_message(letter: Message) -> Message:
    """The letter as a mail to the target, marked with whom it was for."""
    words = f"This was for {letter.to.address}. It came here instead, as [delayjobs] redirect_to is set."
    body_tag = _BODY_TAG.search(letter.html)
    top = body_tag.end() if body_tag else 0
    return replace(
        letter,
        to=target(),
        # With the real mail's id, a mailbox that gets both would drop one as a repeat.
        id=message_id("redirected", letter.id),
        reply_to_id=letter.reply_to_id and message_id("redirected", letter.reply_to_id),
        subject=f"[For {letter.to.address}] {letter.subject}",
        text=f"{words}\n\n{letter.text}",
        html=letter.html[:top] + _BANNER.format(html.escape(words)) + letter.html[top:],
    )


def _setting() -> str:
    from airflow.sdk.configuration import conf

    return (conf.get("delayjobs", "redirect_to", fallback="") or "").strip()
