"""A notice's text as a chat may have it: short enough, and with nothing that pings or links.

Sending a notice through a chat or an Airflow notifier.
"""

from __future__ import annotations

import contextlib
import copy
import html
import json
import logging
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.common.threads import run_in_thread
from airflow_delayjobs.messaging.transport.channels import Channel, Chat
from airflow_delayjobs.messaging.transport.message import Message
from airflow_delayjobs.messaging.transport.smtp import SendError

_TAG = re.compile(r"<([!@#/A-Za-z][^<>\n]*)(>?)")
_MENTION_LINK_OR_ENTITY = re.compile(r"(?<![A-Za-z0-9])@(?=\w)|\](?=\()|&(?=#?\w+;)")
_URL = r"(?P<url>https?://[^\s*`]+)"  # it is passed over, or it would no longer open
_EMPHASIS = r"[\\*`~]|(?<![^\W_])_|_(?![^\W_])"
_HEADING_OR_QUOTE = r"(?:^|(?<=^- ))[#>]"
_MARKDOWN = re.compile(f"{_URL}|{_EMPHASIS}|{_HEADING_OR_QUOTE}", re.MULTILINE)
_SLACK_EMPHASIS = re.compile(rf"{_URL}|(?<![^\W_])([*_~`])(?=\S)[^\n]{{1,250}}?\2(?![^\W_])")
_LOOK_ALIKES = str.maketrans("*_~`", "∗＿∼ˋ")


def escape_mentions(text: str) -> str:
    """Slack reads ``<!channel>``, Teams ``<at>`` and ``[text](url)``, and others ``@all``.

    Each service escapes in its own way, and a notifier does not say which it is. This is text to them all.
    """
    text = _TAG.sub(lambda tag: f"‹{tag[1]}{'›' if tag[2] else ''}", text)
    return _MENTION_LINK_OR_ENTITY.sub("\\g<0>\u200b", text)


def as_markdown(text: str) -> str:
    """Its lists stay lists. Apprise's own escaping would run their lines together."""
    return _MARKDOWN.sub(lambda found: found["url"] or f"\\{found[0]}", text)


def as_slack(text: str) -> str:
    """Slack takes ``&``, ``<`` and ``>`` as entities. It has no escape for a pair of emphasis marks."""
    text = _SLACK_EMPHASIS.sub(lambda found: found["url"] or found[0].translate(_LOOK_ALIKES), text)
    return html.escape(text, quote=False)


def truncate(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(limit - 1, 0)] + "…"


def fit_text(text: str, limit: int, more: Callable[[int], str]) -> str:
    """The longest paragraphs give way, so that what follows a long list is kept.

    :param more: Says how many lines of a list are left out.
    """
    paragraphs = text.strip().split("\n\n")
    room, left = limit - 2 * (len(paragraphs) - 1), len(paragraphs)
    for place in sorted(range(left), key=lambda place: len(paragraphs[place])):
        paragraphs[place] = _shortened(paragraphs[place], room // left, more)
        room, left = room - len(paragraphs[place]), left - 1
    return truncate("\n\n".join(paragraphs), limit)


def _shortened(paragraph: str, limit: int, more: Callable[[int], str]) -> str:
    lines = paragraph.split("\n")
    if len(paragraph) <= limit or len(lines) == 1 or not all(line.startswith("- ") for line in lines):
        return truncate(paragraph, limit)
    room = limit - len(f"- {more(len(lines))}")
    kept = paragraph[: max(room, 0)].split("\n")[:-1]
    return "\n".join([*kept, f"- {more(len(lines) - len(kept))}"])


TIMEOUT_SECONDS = 45  # PagerDuty's client retries a 429 for ever
_LONGEST_SUBJECT, _LONGEST_TEXT = 250, 2_500  # together they fit a Slack section's 3,000
_TEAMS_CHARACTERS, _TEAMS_BYTES = 10_000, 22_000  # with its title and card, a text fits Teams' 28 KB
_ALWAYS_MARKDOWN = ("Discord", "Mattermost", "Zulip")  # they read it even in what Apprise calls text
_LOGGERS_OF_URLS = ("apprise", "urllib3.connectionpool", "httpx")


@dataclass(frozen=True)
class ChatNotice:
    """``notice`` in a notifier's templates."""

    subject: str
    text: str
    kind: str
    key: str
    resolved: bool


def post_message(letter: Message) -> None:
    """Raises only :class:`SendError`, which holds no URL."""
    from airflow.sdk.exceptions import AirflowNotFoundException

    if not isinstance(to := letter.to, Channel):
        raise SendError("The DAG no longer has this notifier.", temporary=False, personal=True)
    records: list[logging.LogRecord] = []

    def work() -> None:
        with _logs_held_in(records):
            (_through_apprise if isinstance(to.target, Chat) else _through_notifier)(to.target, letter)

    try:
        error = run_in_thread(work).exception(TIMEOUT_SECONDS)
    except TimeoutError:
        error = SendError(f"No answer within {TIMEOUT_SECONDS} seconds.", temporary=True)
    if error is None:
        return
    if isinstance(error, SendError):
        reason, temporary = str(error), error.temporary
    else:
        reason = f"{type(error).__name__}: {error}"
        temporary = not isinstance(error, AirflowNotFoundException | ImportError | NotImplementedError)
    warnings = [one.getMessage() for one in records if one.levelno >= logging.WARNING]
    raise SendError(_without_secrets(" ".join([reason, *warnings])), temporary=temporary, personal=True)


def _through_notifier(original: Any, letter: Message) -> None:
    """Not by calling it: that would log its error, which may quote a part of the URL that no mask knows."""
    fields = {name: getattr(original, name) for name in original.template_fields}
    notifier = copy.copy(original)  # it is rendered in place
    for name, value in copy.deepcopy(fields).items():
        setattr(notifier, name, value)
    subject, text = escape_mentions(one_line(letter.subject)), escape_mentions(letter.text)
    if _is_slacks(original):
        subject, text = as_slack(subject), as_slack(text)
    subject, text = truncate(subject, _LONGEST_SUBJECT), fit_text(text, _LONGEST_TEXT, letter.more)
    notice = ChatNotice(subject, text, letter.kind, letter.topic, letter.resolved)
    context = {**letter.context, **fields, "notice": notice}
    try:
        notifier.render_template_fields(context)
    except Exception as error:
        raise SendError(f"Its templates failed: {error}", temporary=False) from None
    notifier.notify(context)


def _is_slacks(notifier: object) -> bool:
    return any(kind.__module__.startswith("airflow.providers.slack.") for kind in type(notifier).__mro__)


def _through_apprise(chat: Chat, letter: Message) -> None:
    from airflow.sdk import BaseHook
    from airflow.sdk.log import mask_secret

    try:
        from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
    except ImportError:
        mend = "Chat needs Apprise: pip install 'airflow-provider-delayjobs[chat]'."
        raise SendError(mend, temporary=False) from None

    url = (BaseHook.get_connection(chat.conn_id).password or "").strip()
    for part in re.findall(r"[\w-]{12,}", url):  # Apprise takes the URL apart, and so may an error
        mask_secret(part)
    asset = AppriseAsset(app_id="Airflow", async_mode=False, image_url_mask="", image_url_logo="")
    if not (service := Apprise.instantiate(url, asset=asset) if url else None):
        raise SendError(f"The password of {chat.conn_id!r} is not a URL that Apprise knows.", temporary=False)
    markdown = service.notify_format == NotifyFormat.MARKDOWN
    title, body = _title_and_body(letter, service, markdown or service.service_name in _ALWAYS_MARKDOWN)
    good_news = dict.fromkeys(["ready", "on_course", "on_time", "corrected"], NotifyType.SUCCESS)
    kinds = good_news | {"not_coming": NotifyType.FAILURE}
    if not Apprise(service, asset=asset).notify(
        title=title,
        body=body,
        notify_type=kinds.get(letter.kind, NotifyType.WARNING),
        body_format=NotifyFormat.MARKDOWN if markdown else NotifyFormat.TEXT,
    ):
        raise SendError("The service did not take it.", temporary=True)


def _title_and_body(letter: Message, service: Any, reads_markdown: bool) -> tuple[str, str]:
    title, text = escape_mentions(one_line(letter.subject)), escape_mentions(letter.text)
    headline, _, rest = text.partition("\n\n")
    if rest and title.startswith(headline.removesuffix(".")):
        text = rest
    if reads_markdown:
        title, text = as_markdown(title), as_markdown(text)
    title = truncate(title, _LONGEST_SUBJECT)
    if "MSTeams" in str(service.service_name):  # Apprise gives its limit as a mere 1,000 characters
        return title, _fitted_to_teams(text, letter)
    # Some services count the title too, and HTML makes a text longer.
    limit = min(max(service.body_maxlen * 3 // 4 - len(title), 80), _LONGEST_TEXT)
    return title, fit_text(text, limit, letter.more)


def _fitted_to_teams(text: str, letter: Message) -> str:
    """Teams counts bytes of JSON, in which one character takes up to twelve."""
    limit = _TEAMS_CHARACTERS
    while True:
        body = fit_text(text, limit, letter.more)
        if len(json.dumps(body)) <= _TEAMS_BYTES:
            return body
        limit = limit * 3 // 4


@contextlib.contextmanager
def _logs_held_in(records: list[logging.LogRecord]) -> Iterator[None]:
    def hold(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, _LOGGERS_OF_URLS):
            logger.addFilter(hold)
            stack.callback(logger.removeFilter, hold)
        yield


def _without_secrets(text: str) -> str:
    """Errors quote a whole URL, or just its path. Any word with a slash may be either."""
    from airflow.sdk.log import redact

    return truncate(" ".join("…" if "/" in word else word for word in one_line(redact(text)).split()), 500)
