"""A notice's text as a chat may have it: short enough, and with nothing that pings or links."""

from __future__ import annotations

import html
import re
from collections.abc import Callable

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
