"""The search box of the Reports view."""

from __future__ import annotations

import re
from collections.abc import Iterable


class Search:
    """Words that must all be found, in any letter case. A word with an @ is matched as an address."""

    def __init__(self, text: str) -> None:
        self._patterns = [re.compile(_pattern(word)) for word in text.casefold().split()]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def matches(self, parts: Iterable[str]) -> bool:
        text = "\n".join(parts).casefold() if self._patterns else ""
        return all(pattern.search(text) for pattern in self._patterns)


def _pattern(word: str) -> str:
    """sales@example.com is not presales@example.com, nor sales@example.com.au."""
    name, at, domain = word.partition("@")
    starts_here = r"(?<![\w.+'-])" if at and name else ""
    ends_here = r"(?![\w.-])" if "." in domain.rstrip(".") else ""
    return starts_here + re.escape(word) + ends_here
