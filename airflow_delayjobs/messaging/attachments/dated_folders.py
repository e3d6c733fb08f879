"""The date codes in ``save_to``."""

from __future__ import annotations

import re

_DATE_CODES = ("%Y", "%m", "%d")
_TOKEN = re.compile(
    r"""
    (?P<text>
        \{\{.*?\}\} | \{%.*?%\} | \{\#.*?\#\}                # Jinja
        | (?i: %[c-f][0-9a-f] (%[89ab][0-9a-f])+ )          # a percent-encoded letter, such as %d0%9f
        | %[A-Fa-ce-f][0-9]                                 # the same in Latin-1, such as %E9
    )
    | %%
    | (?i:                                                  # placeholders, such as YYYY and DD-MM-YY
        yyyy | jjjj | aaaa[-_./ ]?mm | mm[-_./ ]?aaaa | %(yy|mm|dd)(?![a-z])
        | [<{\[] ((run_?)?date|today|day|month|year) [>}\]]
        | (?<![a-z]) (yy|mm+|dd) ([-_./ ]?(yy|mm+|dd))+ (?![a-z])
    )
    | %[Ymd]T(?![A-Za-z])
    | %-?[A-Za-z](?![A-Za-z])                               # a strftime code, but not a word as in 50%margin
    """,
    re.VERBOSE | re.DOTALL,
)


def folder_template(address: str) -> str:
    """Turn ``%Y``, ``%m`` and ``%d`` into Jinja for the run date, and reject other date placeholders.

    This happens before templates are rendered, so a ``%`` in a template's result stays text.
    """
    return _TOKEN.sub(_replace, address)


def _replace(match: re.Match[str]) -> str:
    token = match[0]
    if match["text"]:
        return token
    if token == "%%":
        return "%"
    if token in _DATE_CODES:
        return f"{{{{ run_date.strftime('{token}') }}}}"
    raise ValueError(  # The whole address is not shown: it may hold a password.
        f"save_to has {token!r}, which would not be replaced by the date. Write %Y, %m and %d for the run "
        "date's year, month and day, as in '/data/reports/%Y-%m-%d', and %% for a percent sign."
    )
