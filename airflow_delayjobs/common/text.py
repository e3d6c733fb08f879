"""Sanitize user-supplied text."""

from __future__ import annotations

import re


def one_line(text: object) -> str:
    """Replace line breaks and control characters with spaces, for use in a header or a list."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", str(text)).split())
