"""Find a row's time zone: in its own column, after a time, or in the heading of the times."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import pairwise

from airflow_delayjobs.common.time.walltime import parse_zone
from airflow_delayjobs.report_list.report import is_given

_AREAS = ("Africa", "America", "Asia", "Australia", "Europe")
_REGIONS = {"eastern": "et", "central": "ct", "mountain": "mt", "pacific": "pt", "uk": "bst"}
ZONE = re.compile(
    r"(?:utc|gmt)(?: ?[+-] ?\d[\d:]*)?(?![a-z])|(?<=\d)z\b"
    rf"|(?<![a-z])(?:(?:{'|'.join(_AREAS)}|atlantic|pacific|us|canada)/[\w/-]+|{'|'.join(_REGIONS)}"
    r"|[ecmp][sd]?t|(?:[abijk]|ae|aw|nz|sa)st|(?:a|ae|nz)dt|[cew]es?t|mes?z|sgt|hkt)(?![a-z])",
    re.IGNORECASE,
)
_FIXED_ZONE_ALTERNATIVES = {
    "EST": "'America/New_York' or 'America/Toronto'",
    "MST": "'America/Denver' or 'America/Phoenix'",
    "GMT": "'Europe/London' or 'UTC'",
}
_TIME_WORDS = re.compile(
    r"times?|at|by|of|the|to|in|or|day|daily|local|zone|standard|daylight|report|job|task|run|start|due|send"
    r"|sent|mail|email|delivery|deliver|schedule|scheduled|execution|trigger|refresh|ready|promised|expected"
    r"|target|latest|deadline|cutoff|cut|off|sla|eta|cron|expression|required|optional|format|clock"
    r"|s|h|hh|hrs?|hours?|m|mm|ss|hhmm|hhmmss|am|pm|e|g|eg",
    re.IGNORECASE,
)
"""The words of a time column's heading that are known to name no zone."""


@lru_cache(maxsize=64)
def find_zone_in_heading(heading: str) -> str:
    """Find the zone in "Time (UTC)", "run_time_utc", "TimeET" or "London time". Return "" if it has none.

    Raise a ValueError if the heading may name a zone that is not known, as "Time (BRT)" does.
    """
    # "Est. time" is an estimate.
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|^Est(?:imated)?\b", " ", heading)
    if match := ZONE.search(spaced):
        zone, rest = match[0], spaced.replace(match[0], " ", 1)
    else:
        zone, rest = _split_off_city(spaced)
    if unknown := _find_possible_zone(rest):
        raise ValueError(
            f"{unknown!r} in the heading {heading!r} may be a time zone, and is not a known one. Take it out "
            "of the heading, and write any zone's IANA name, like 'Asia/Dubai', in a column 'timezone'."
        )
    return zone


def _split_off_city(heading: str) -> tuple[str, str]:
    """Return the zone of a city in the heading, or "", and the rest of the heading."""
    words = re.findall(r"[A-Z][a-z]+", heading.title())
    for city in (*words, *map("_".join, pairwise(words))):
        for area in _AREAS:
            with suppress(ValueError):
                zone = parse_zone(f"{area}/{city}").key
                return zone, re.sub(city.replace("_", r"[\W_]*"), " ", heading, flags=re.IGNORECASE)
    return "", heading


def _find_possible_zone(heading: str) -> str:
    """Find an offset, or an unknown word beside "time". Return "" if there is neither.

    In a heading without "time", such as "Heure d'envoi", only brackets and abbreviations are checked.
    """
    if offset := re.search(r"(?<!\w)[+−-]\d[\d:]*", heading):
        return offset[0]
    words = re.findall(r"[^\W\d_]+", heading)
    if "time" not in map(str.lower, words):
        bracketed = " ".join(re.findall(r"[(\[].*", heading, re.DOTALL))
        abbreviations = [word for word in words[1:] if word.isupper() and 2 <= len(word) <= 4]
        words = re.findall(r"[^\W\d_]+", bracketed) + ([] if heading.isupper() else abbreviations)
    return next((word for word in words if not _TIME_WORDS.fullmatch(word)), "")


def apply_cron_zone(zone: str, typed: str) -> str:
    """Return the ``timezone`` of a row whose cron column has ``zone`` in its heading.

    :param typed: The row's cell in the column ``timezone``.
    """
    if not typed and "/" not in zone and zone.upper() != "UTC":
        raise ValueError(
            f"its cron is given in {zone!r}. Write that zone's IANA name in a column 'timezone'."
        )
    return resolve_zone(parse_timezone(typed, "timezone"), [zone], [], None)


def parse_timezone(value: object, column: str) -> str:
    """Return the zone's IANA name, or "" for an empty cell."""
    typed = str(value).strip() if is_given(value) else ""
    if alternatives := _FIXED_ZONE_ALTERNATIVES.get(typed.upper()):
        raise ValueError(f"{column}={typed!r} never changes to summer time. Write {alternatives}.")
    return parse_zone(typed).key if typed else ""


def resolve_zone(zone: str, after_at: list[str], after_by: list[str], catalog_zone: str | None) -> str:
    """Return the row's zone, or "" if it names none.

    "UTC" or an IANA name after ``at`` sets the zone. An abbreviation such as "CST" stands for several zones,
    so it is only checked against the zone that the row already has. So is any name after ``by``.

    :param zone: The parsed value of the column ``timezone``.
    """
    for name in after_at:
        is_exact = "/" in name or name.upper() in ("UTC", "Z")
        if is_exact and not zone and not (catalog_zone and name.lower() in _list_zone_names(catalog_zone)):
            zone = parse_zone(name if "/" in name else "UTC").key
    effective = zone or catalog_zone or "UTC"
    for name in (*after_at, *after_by):
        if _REGIONS.get(name.lower(), name.lower()) not in _list_zone_names(effective):
            raise ValueError(
                f"a time is given in {name!r}, and the row runs in {effective}. Write the IANA name of its "
                "zone in a column 'timezone', and no other zone beside its times or in their heading."
            )
    return zone


def _list_zone_names(zone: str) -> set[str]:
    """Return a zone's common names in lower case. Toronto's include "est", "edt" and "et"."""
    short = {str(datetime(2025, month, 1, tzinfo=parse_zone(zone)).tzname()).lower() for month in (1, 7)}
    if short <= {"utc", "gmt"}:
        return {zone.lower(), "utc", "gmt", "z"}
    if "cet" in short:
        short |= {"mez", "mesz"}
    # In London, GMT may mean the local time or UTC.
    return {zone.lower(), *short, *(re.sub(r"[sd]t$", "t", name) for name in short)} - {"gmt"}
