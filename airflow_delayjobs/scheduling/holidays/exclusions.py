"""Detect rows and events whose text says that they are not a day off."""

from __future__ import annotations

import re
from pathlib import Path

_WORKING_DAY = re.compile(
    r"\b(?:work(?:ing)?[- _]?(?:day|saturday|sunday|weekend)|business day|make-?up (?:day|work)|half[- ]day"
    r"|shortened|early clos(?:e|ing|ure)|clos(?:es?|ing) (?:early|at)|not a (?:holiday|day off)"
    r"|arbeitstag|jour (?:ouvré|travaillé)|día laborable|dzień roboczy|munkanap|рабочий день)\b"
    r"|[补補]班|上班|出勤日|[（(]班[)）]",
    re.IGNORECASE,
)
_NOTE = (
    r"\b(?:re-?open(?:s|ing)?|resumes?|(?:back|return) to work|deadline|next (?:review|update|revision)"
    r"|review (?:date|due|by)|last (?:review|updat|revis|edit|chang)\w+|valid (?:from|until|to|through)"
    r"|(?:approved|prepared|created|updated|revised|reviewed|issued|signed) by)\b"
    r"|^(?:reviewed|created|signed|expires|updated|revised|printed)\b|^(?:version \d|note:)"
)
_NO_DAY_OFF = re.compile(f"{_WORKING_DAY.pattern}|{_NOTE}", re.IGNORECASE)
# Text after these words describes a day off, as in "Non-working day" or "Closed, reopens on Monday".
_DAY_OFF = re.compile(r"\b(?:non|no|not|closed|day off|lieu of|instead of|next)\b|不", re.IGNORECASE)
# The word must stand alone or be set off by punctuation, since "Classes cancelled" is a day off.
_CANCELLED = re.compile(
    r"(?:^|[(\[:,–-] ?)(?:cancell?ed|withdrawn|deleted|removed|revoked|rejected|declined|inactive|postponed"
    r"|abgesagt|storniert|entfällt|annulée?|cancelad[oa]|annullat[oa]|geannuleerd|取消|中止)"
    r"(?:$|[)\]:,]| [–-])",
    re.IGNORECASE,
)


def check_days_off(entries: list[tuple[str, list[str]]], has_keep: bool, path: Path) -> None:
    """Reject cancelled entries. Also reject working days and notes, unless ``keep`` was given.

    :param entries: Each row's or event's location, and its texts with the name first.
    """
    for location, texts in entries:
        for text in filter(_CANCELLED.search, texts):
            raise ValueError(
                f"{path}, {location} says {text[:60]!r}. If it is a holiday, delete that word. "
                "If not, delete it, or leave it out with keep=."
            )
    if has_keep:
        return
    ambiguous: dict[str, str] = {}
    for location, (name, *others) in entries:
        # A remark may mention a working day, so cells other than the name must match in full.
        for text in [*filter(_is_working_day_or_note, [name]), *filter(_WORKING_DAY.fullmatch, others)]:
            ambiguous.setdefault(text[:60], location)
    if ambiguous:
        listed = "; ".join(f"{location}: {text!r}" for text, location in list(ambiguous.items())[:10])
        raise ValueError(
            f"{path}, {listed} may be a working day or a note, not a holiday. Leave such days out with "
            f"keep=, like keep=lambda row: {next(iter(ambiguous))!r} not in str(row). "
            "If they all count, give keep=lambda row: True."
        )


def _is_working_day_or_note(name: str) -> bool:
    match = _NO_DAY_OFF.search(name)
    return match is not None and not _DAY_OFF.search(name[: match.start()])
