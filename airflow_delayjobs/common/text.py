"""Users' text, made safe to show."""

from __future__ import annotations

import re


def one_line(text: object) -> str:
    """Text that is safe in a header or a list: no line breaks and no control characters."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", str(text)).split())
