"""Implement ``[delayjobs] redirect_to``, which sends everything to one address on a staging deployment."""

from __future__ import annotations

import html
import re
from dataclasses import replace

from airflow_delayjobs.common.sdk import task_sdk
from airflow_delayjobs.messaging.transport.addresses import Person, read_people
from airflow_delayjobs.messaging.transport.domains import AllowedDomains
from airflow_delayjobs.messaging.transport.message import Message, message_id
from airflow_delayjobs.messaging.transport.smtp import SendError

_BODY_TAG = re.compile(r"<body[^>]*>", re.IGNORECASE)
_BANNER = '<p style="margin:0 0 12px;padding:8px;background:#fef3c7;color:#0f172a">{}</p>'


def is_enabled() -> bool:
    """Check whether the option is set. An invalid value counts, so that a typo reaches no real reader."""
    return bool(_setting())


def is_dry_run() -> bool:
    """Check whether this is a redirected ``dags test``, which reaches no reader."""
    return is_enabled() and task_sdk.under_dag_test()


def paused_upon_creation() -> bool | None:
    """Return the setting for a catalog's DAGs. None defers to ``[core] dags_are_paused_at_creation``."""
    return None if is_enabled() else False


def target(allowed: AllowedDomains | None = None) -> Person:
    """Return the address that gets everything. Raise :class:`SendError` if it is invalid or not allowed."""
    people, invalid = read_people(_setting())
    if invalid or len(people) != 1:
        raise SendError(
            "[delayjobs] redirect_to must be one mail address, such as 'staging@example.com'. Nothing is "
            "sent or saved until it is fixed or unset.",
            temporary=False,
        )
    if allowed and not allowed.allows(people[0].address):
        raise SendError(
            f"[delayjobs] redirect_to is {people[0].address}, which is not in {allowed.name}. Nothing is "
            "sent until it is added there.",
            temporary=False,
        )
    return people[0]


def redirect_message(message: Message, allowed: AllowedDomains | None) -> Message:
    """Return the message as a mail to the target, marked with its original recipient."""
    banner = f"This was for {message.to.address}. It came here instead, as [delayjobs] redirect_to is set."
    body_tag = _BODY_TAG.search(message.html)
    top = body_tag.end() if body_tag else 0
    return replace(
        message,
        to=target(allowed),
        # Use a new id, or a mailbox that also gets the real mail would drop one as a duplicate.
        id=message_id("redirected", message.id),
        reply_to_id=message.reply_to_id and message_id("redirected", message.reply_to_id),
        subject=f"[For {message.to.address}] {message.subject}",
        text=f"{banner}\n\n{message.text}",
        html=message.html[:top] + _BANNER.format(html.escape(banner)) + message.html[top:],
    )


def _setting() -> str:
    from airflow.sdk.configuration import conf

    return (conf.get("delayjobs", "redirect_to", fallback="") or "").strip()
