"""Send notices to chats and Airflow notifiers, shortened to fit and with mentions and links neutralised."""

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

TIMEOUT_SECONDS = 45  # PagerDuty's client retries a 429 indefinitely.
_MAX_SUBJECT_LENGTH, _MAX_TEXT_LENGTH = 250, 2_500  # Together they fit Slack's 3,000 per section.
_TEAMS_CHARACTERS, _TEAMS_BYTES = 10_000, 22_000  # With the title and card, this fits Teams' 28 KB.
_ALWAYS_MARKDOWN = ("Discord", "Mattermost", "Zulip")  # These parse Markdown even in Apprise's text format.
_URL_LOGGERS = ("apprise", "urllib3.connectionpool", "httpx")
_SENDS_MAIL = "This channel sends mail that allowed_domains cannot check. Name its addresses as recipients."
_TAG = re.compile(r"<([!@#/A-Za-z][^<>\n]*)(>?)")
_MENTION_LINK_OR_ENTITY = re.compile(r"(?<![A-Za-z0-9])@(?=\w)|\](?=\()|&(?=#?\w+;)")
_URL = r"(?P<url>https?://[^\s*`]+)"  # URLs are not escaped, or they would no longer open.
_EMPHASIS = r"[\\*`~]|(?<![^\W_])_|_(?![^\W_])"
_HEADING_OR_QUOTE = r"(?:^|(?<=^- ))[#>]"
_MARKDOWN = re.compile(f"{_URL}|{_EMPHASIS}|{_HEADING_OR_QUOTE}", re.MULTILINE)
_SLACK_EMPHASIS = re.compile(rf"{_URL}|(?<![^\W_])([*_~`])(?=\S)[^\n]{{1,250}}?\2(?![^\W_])")
_LOOK_ALIKES = str.maketrans("*_~`", "∗＿∼ˋ")


def escape_mentions(text: str) -> str:
    """Neutralise mentions and links: ``<!channel>``, ``<at>``, ``[text](url)`` and ``@all``.

    Each service has its own escaping, and a notifier's service is unknown. The result is plain text in all.
    """
    text = _TAG.sub(lambda tag: f"‹{tag[1]}{'›' if tag[2] else ''}", text)
    return _MENTION_LINK_OR_ENTITY.sub("\\g<0>\u200b", text)


def escape_markdown(text: str) -> str:
    """Escape Markdown but keep lists. Apprise's own escaping would join their lines."""
    return _MARKDOWN.sub(lambda match: match["url"] or f"\\{match[0]}", text)


def escape_slack(text: str) -> str:
    """Escape ``&``, ``<`` and ``>``. Slack cannot escape emphasis marks, so use look-alikes for pairs."""
    text = _SLACK_EMPHASIS.sub(lambda match: match["url"] or match[0].translate(_LOOK_ALIKES), text)
    return html.escape(text, quote=False)


def truncate(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: max(limit - 1, 0)] + "…"


def fit_text(text: str, limit: int, more: Callable[[int], str]) -> str:
    """Fit text to a limit by shortening the longest paragraphs, so that what follows a long list is kept.

    :param more: Formats the number of lines that were cut from a list.
    """
    paragraphs = text.strip().split("\n\n")
    room, remaining = limit - 2 * (len(paragraphs) - 1), len(paragraphs)
    for index in sorted(range(remaining), key=lambda index: len(paragraphs[index])):
        paragraphs[index] = _shorten_paragraph(paragraphs[index], room // remaining, more)
        room, remaining = room - len(paragraphs[index]), remaining - 1
    return truncate("\n\n".join(paragraphs), limit)


def _shorten_paragraph(paragraph: str, limit: int, more: Callable[[int], str]) -> str:
    lines = paragraph.split("\n")
    if len(paragraph) <= limit or len(lines) == 1 or not all(line.startswith("- ") for line in lines):
        return truncate(paragraph, limit)
    room = limit - len(f"- {more(len(lines))}")
    kept = paragraph[: max(room, 0)].split("\n")[:-1]
    return "\n".join([*kept, f"- {more(len(lines) - len(kept))}"])


@dataclass(frozen=True)
class ChatNotice:
    """The ``notice`` variable in a notifier's templates."""

    subject: str
    text: str
    kind: str
    key: str
    resolved: bool


def post_message(message: Message, may_mail: bool = True) -> None:
    """Post a message to a chat or notifier. Raise only :class:`SendError`, with URLs removed.

    :param may_mail: False refuses a channel that sends mail, as its recipients cannot be checked. Apprise's
        mail services and Airflow's mail notifiers are the ones that take a ``bcc``.
    """
    from airflow.sdk.exceptions import AirflowNotFoundException

    if not isinstance(to := message.to, Channel):
        raise SendError("The DAG no longer has this notifier.", temporary=False, personal=True)
    records: list[logging.LogRecord] = []

    def post() -> None:
        with _capture_logs(records):
            post_with = _post_with_apprise if isinstance(to.target, Chat) else _post_with_notifier
            post_with(to.target, message, may_mail)

    try:
        error = run_in_thread(post).exception(TIMEOUT_SECONDS)
    except TimeoutError:
        error = SendError(f"No answer within {TIMEOUT_SECONDS} seconds.", temporary=True)
    if error is None:
        return
    if isinstance(error, SendError):
        reason, temporary = str(error), error.temporary
    else:
        reason = f"{type(error).__name__}: {error}"
        temporary = not isinstance(error, AirflowNotFoundException | ImportError | NotImplementedError)
    warnings = [record.getMessage() for record in records if record.levelno >= logging.WARNING]
    raise SendError(_redact_error(" ".join([reason, *warnings])), temporary=temporary, personal=True)


def _post_with_notifier(original: Any, message: Message, may_mail: bool) -> None:
    """Render and notify directly. Calling the notifier would log its error, which may quote the URL."""
    if not may_mail and hasattr(original, "bcc"):
        raise SendError(_SENDS_MAIL, temporary=False)
    fields = {name: getattr(original, name) for name in original.template_fields}
    notifier = copy.copy(original)  # Rendering modifies the notifier.
    for name, value in copy.deepcopy(fields).items():
        setattr(notifier, name, value)
    subject, text = escape_mentions(one_line(message.subject)), escape_mentions(message.text)
    if _is_slack_notifier(original):
        subject, text = escape_slack(subject), escape_slack(text)
    subject, text = truncate(subject, _MAX_SUBJECT_LENGTH), fit_text(text, _MAX_TEXT_LENGTH, message.more)
    notice = ChatNotice(subject, text, message.kind, message.topic, message.resolved)
    context = {**message.context, **fields, "notice": notice}
    try:
        notifier.render_template_fields(context)
    except Exception as error:
        raise SendError(f"Its templates failed: {error}", temporary=False) from None
    notifier.notify(context)


def _is_slack_notifier(notifier: object) -> bool:
    return any(kind.__module__.startswith("airflow.providers.slack.") for kind in type(notifier).__mro__)


def _post_with_apprise(chat: Chat, message: Message, may_mail: bool) -> None:
    from airflow.sdk import BaseHook
    from airflow.sdk.log import mask_secret

    try:
        from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
    except ImportError:
        hint = "Chat needs Apprise: pip install 'airflow-provider-delayjobs[chat]'."
        raise SendError(hint, temporary=False) from None

    url = (BaseHook.get_connection(chat.conn_id).password or "").strip()
    for part in re.findall(r"[\w-]{12,}", url):  # An error may quote any part of the URL.
        mask_secret(part)
    asset = AppriseAsset(app_id="Airflow", async_mode=False, image_url_mask="", image_url_logo="")
    if not (service := Apprise.instantiate(url, asset=asset) if url else None):
        raise SendError(f"The password of {chat.conn_id!r} is not a URL that Apprise knows.", temporary=False)
    if not may_mail and "bcc" in service.template_args:
        raise SendError(_SENDS_MAIL, temporary=False)
    markdown = service.notify_format == NotifyFormat.MARKDOWN
    reads_markdown = markdown or service.service_name in _ALWAYS_MARKDOWN
    title, body = _build_title_and_body(message, service, reads_markdown)
    successes = dict.fromkeys(["ready", "on_course", "on_time", "corrected"], NotifyType.SUCCESS)
    kinds = successes | {"not_coming": NotifyType.FAILURE}
    if not Apprise(service, asset=asset).notify(
        title=title,
        body=body,
        notify_type=kinds.get(message.kind, NotifyType.WARNING),
        body_format=NotifyFormat.MARKDOWN if markdown else NotifyFormat.TEXT,
    ):
        raise SendError("The service did not accept the message.", temporary=True)


def _build_title_and_body(message: Message, service: Any, reads_markdown: bool) -> tuple[str, str]:
    title, text = escape_mentions(one_line(message.subject)), escape_mentions(message.text)
    headline, _, rest = text.partition("\n\n")
    if rest and title.startswith(headline.removesuffix(".")):
        text = rest
    if reads_markdown:
        title, text = escape_markdown(title), escape_markdown(text)
    title = truncate(title, _MAX_SUBJECT_LENGTH)
    if "MSTeams" in str(service.service_name):  # Apprise understates the limit as 1,000 characters.
        return title, _fit_to_teams(text, message)
    # Some services count the title too, and HTML makes a text longer.
    limit = min(max(service.body_maxlen * 3 // 4 - len(title), 80), _MAX_TEXT_LENGTH)
    return title, fit_text(text, limit, message.more)


def _fit_to_teams(text: str, message: Message) -> str:
    """Fit text to Teams' limit in JSON bytes, where one character takes up to twelve."""
    limit = _TEAMS_CHARACTERS
    while True:
        body = fit_text(text, limit, message.more)
        if len(json.dumps(body)) <= _TEAMS_BYTES:
            return body
        limit = limit * 3 // 4


@contextlib.contextmanager
def _capture_logs(records: list[logging.LogRecord]) -> Iterator[None]:
    def capture(record: logging.LogRecord) -> bool:
        records.append(record)
        return False

    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, _URL_LOGGERS):
            logger.addFilter(capture)
            stack.callback(logger.removeFilter, capture)
        yield


def _redact_error(text: str) -> str:
    """Mask secrets, and every word with a slash, because an error may quote a URL or just its path."""
    from airflow.sdk.log import redact

    return truncate(" ".join("…" if "/" in word else word for word in one_line(redact(text)).split()), 500)
