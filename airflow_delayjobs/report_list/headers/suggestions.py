"""Build the error for unknown headings, with a ``columns=`` to paste.

Users paste it without reading it. So it never maps a heading to "extra", and names one of our columns only
for a misspelling or a listed synonym. Any other heading gets ``UNDECIDED``, so the file is still rejected.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches

from airflow_delayjobs.report_list.columns.table import COLUMNS

UNDECIDED = "?"

_SWITCHES = ("active", "inactive")
"""Never filled in: a heading does not say which way round its cells are, or what an empty one means."""


def split_words(heading: str) -> list[str]:
    """Split at spaces, punctuation, digits and camel case, and return the words in lower case."""
    return re.sub(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])", " ", heading[:100]).lower().split()


_BY_LETTERS = {
    "".join(split_words(spelling)): column.name
    for column in COLUMNS.values()
    for spelling in (column.name, *column.synonyms)
}


def find_named_column(heading: str) -> str:
    """Find the column whose name or synonym is the heading, or else its longest such word. "" if none."""
    words = split_words(heading)
    nouns = [word for word in words if word not in ("at", "by", "to")]  # As in "Changed by".
    candidates = ["".join(words), *sorted(nouns, key=len, reverse=True)]
    return next((_BY_LETTERS[text] for text in candidates if text in _BY_LETTERS), "")


def _find_nearest_column(heading: str) -> tuple[str, bool]:
    """Find the nearest column, or "", and say whether it is near enough to be filled in."""
    letters = "".join(split_words(heading))
    if letters in _BY_LETTERS:
        return _BY_LETTERS[letters], True
    # A prefix can reverse the meaning, as in "No recipients", so the first letter must match.
    same_initial = [name for name in COLUMNS if name[0] == letters[:1]]
    if misspelt := get_close_matches(letters, same_initial, n=1, cutoff=0.8):
        return misspelt[0], True
    similar = get_close_matches(letters, _BY_LETTERS, n=1, cutoff=0.7)
    return _BY_LETTERS[similar[0]] if similar else find_named_column(heading), False


def explain_unknown_headings(
    headings: Sequence[str], columns: Mapping[str, str], available: Collection[str]
) -> list[str]:
    """Write a line for each heading, then the ways to fix them, and last the ``columns=`` to paste.

    :param columns: The mapping that was given, which the new one extends.
    :param available: The columns that may be filled in for a heading.
    """
    nearest = {heading: _find_nearest_column(heading) for heading in headings}
    claims = Counter(name for name, is_close in nearest.values() if is_close)
    lines, mapping = [], dict(columns)
    for heading, (name, is_close) in nearest.items():
        hint = f" Did you mean {name!r}? {COLUMNS[name].summary}" if name else ""
        lines.append(f"{heading!r} is not a known column.{hint}")
        is_sole_claim = claims[name] == 1 or name == "recipients"
        is_safe = is_close and is_sole_claim and name in available and name not in _SWITCHES
        mapping[heading] = name if is_safe else UNDECIDED
    lines.append(
        "Correct each heading, or end it with '(note)' if the column is only a note. "
        "Or give report_dags the mapping below."
    )
    if UNDECIDED in mapping.values():
        lines.append(
            f"Replace each {UNDECIDED!r} with the column that it holds, or with 'extra' if the catalog "
            "is to ignore it."
        )
    return [*lines, f"columns={json.dumps(mapping, ensure_ascii=False)}"]
