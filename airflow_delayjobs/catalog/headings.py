"""Which of our columns each heading of a list stands for.

A heading that is passed over makes a report run daily, run though switched off, or tell nobody. So one that
only suggests a column which the list lacks is never guessed at: the file is refused, with the mend.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from airflow_delayjobs.catalog.clocks import is_time
from airflow_delayjobs.catalog.days import parse_days
from airflow_delayjobs.catalog.reports import SWITCH
from airflow_delayjobs.schedules.values import POLICIES

REQUIRED = ("code", "name", "source", "at")
_NOT_IN_EXTRA = (*REQUIRED, "days", "on_holiday", "delivery", "recipients", "active")
COLUMNS = (*_NOT_IN_EXTRA, "monthdays", "business_days", "timezone", "language", "by", "dag_id", "task_id")
EXTRA = "extra"
INACTIVE = "inactive"
"""What ``columns=`` calls a column that is ``active`` the other way round."""

_SPELLINGS = {"sources": "source", "recipient": "recipients", "onholiday": "on_holiday", "weekdays": "days"}
_RUN_TOGETHER = {column.replace("_", ""): column for column in COLUMNS}
_FILLER = re.compile(r"\b(?:report|job|run|runs|is|of|the|flag|list|y|n|yes|no|true|false|s)\b")
_SYNONYMS = {
    "code": "code, id, number, key",
    "name": "name, title",
    "source": "source, data source, feed, depends on, waits for",
    "at": "at, time, times, due, due at, due time, start time",
    "days": "day, days, weekday, weekdays, week day, week days, day week, days week, dow, frequency, freq, "
    "schedule, recurrence, cadence, repeat, repeats, how often, when, on, jours, tage, wochentage, días",
    "monthdays": "monthday, month day, day month, days month, dom",
    "business_days": "business day, business day month, working day, working days, workday, workdays, bd, wd",
    "on_holiday": "holiday, holidays, on holidays, holiday rule, holiday policy, if holiday, skip holidays",
    "delivery": "delivery method, delivery type, delivered by",
    "recipients": "recipient, recipients, recipient email, recipient emails, email, emails, e mail, e mails, "
    "mail, email address, email addresses, to, email to, mail to, send to, readers, subscribers, notify, "
    "distribution, destinataires, empfänger, destinatarios",
    "active": "active, enabled, enable, live, in use, on off, actif, aktiv, activo",
    INACTIVE: "inactive, disabled, disable, paused, suspended, retired, on hold, obsolete",
    "timezone": "tz, time zone, timezone",
    "language": "lang, langue, sprache, idioma",
    "by": "deadline, due by, deliver by, ready by, promised, promised by",
    "dag_id": "dag, dag name, airflow dag",
}
_MEANS = {phrase: column for column, phrases in _SYNONYMS.items() for phrase in phrases.split(", ")}
_ARGUMENTS = re.compile(
    r"cron|every|between|once|(start|end)(_date)?|holidays|weekend|misfire_grace|until|timeout|max_checks"
    r"|poke_interval|on_timeout|after|escalate_at|loads_on|data_for"
)
"""The arguments that bear on when a report runs or is called late, and that no row can set."""
_ABOUT_THE_REPORT = re.compile(
    r"\b(?:owners?|author|contact|manager|steward|developer|sender|from|reply|format|query|\w+ed by)\b"
)
_FREQUENCY = re.compile(r"(?:bi-?)?(?:week|fortnight|month|quarter|year|annual)ly|([\d*/,-]+ ){4}[\w*/,-]+")
_STATES = {"enabled", "disabled", "paused", "retired", "live", "suspended"}
_ZONE = re.compile(r"(?:africa|america|asia|atlantic|australia|europe|pacific|us|canada)/[a-z_/-]{4,}|utc")


class Column(NamedTuple):
    heading: str
    means: str
    """One of ``COLUMNS``, ``INACTIVE`` or ``EXTRA``."""
    in_extra: bool
    """Whether ``report.extra`` holds its cells."""


class _Doubt(NamedTuple):
    question: str
    mend: str


def check_columns(columns: Mapping[str, str]) -> None:
    allowed = (*COLUMNS, INACTIVE, EXTRA)
    if not isinstance(columns, Mapping) or not all(isinstance(heading, str) for heading in columns):
        raise ValueError('columns must map headings to what they hold, such as {"Run days": "days"}.')
    for heading, means in columns.items():
        if means not in allowed:
            raise ValueError(f"columns maps {heading!r} to {means!r}. Use one of {', '.join(allowed)}.")


def likeness_to_header(headings: Sequence[str], columns: Mapping[str, str]) -> tuple[int, int]:
    """How many required columns a row names, and how many other words of a header it has."""
    given = {_key(heading): means for heading, means in columns.items()}
    named = {given.get(key, key) for key in map(_key, headings)}
    return len(named.intersection(REQUIRED)), len(_MEANS.keys() & map(_phrase, headings))


def read_headings(
    headings: Sequence[str], cells_under: Callable[[int], Collection[str]], columns: Mapping[str, str]
) -> list[Column]:
    """What each column holds, or a ValueError that prints the ``columns=`` which settles every doubt.

    :param cells_under: Gives the cells that are not empty, of the column with an index.
    """
    keys = [_key(heading) for heading in headings]
    given = {_key(heading): means for heading, means in columns.items()}
    meanings = _meanings(keys, given)
    held = [_field(means) for means in meanings if means != EXTRA]
    others = [key for key, means in zip(keys, meanings, strict=True) if key and means == EXTRA]
    if twice := [name for names in (held, others) for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"two columns are called {twice[0]!r}. Rename one.")
    for heading, means in columns.items():
        if means != EXTRA and _key(heading) not in keys:
            raise ValueError(f"columns= names the heading {heading!r}, which is not there. Correct either.")

    lacking = set(COLUMNS).difference(held)
    doubts = {
        heading: doubt
        for index, (heading, key, means) in enumerate(zip(headings, keys, meanings, strict=True))
        if key and means == EXTRA and key not in given and key not in COLUMNS
        if (doubt := _doubt(heading, cells_under(index), lacking))
    }
    optional = {"source"} if "dag_id" in held else set()
    missing = [column for column in REQUIRED if column in lacking - optional]
    if missing or doubts:
        raise ValueError(_refusal(missing, doubts, columns))
    return [
        Column(heading, means, in_extra=bool(key) and (means == EXTRA or key not in _NOT_IN_EXTRA))
        for heading, key, means in zip(headings, keys, meanings, strict=True)
    ]


def _key(heading: str) -> str:
    key = re.sub(r"[\s_-]+", "_", heading.strip().lower())
    return _SPELLINGS.get(key, key)


def _phrase(heading: str) -> str:
    """A heading's telling words: "Active (Y/N)" and "IsActive" are "active"."""
    words = re.sub(r"[\W_\d]+|(?<=[a-z])(?=[A-Z])", " ", heading[:100]).lower()
    return " ".join(_FILLER.sub("", words).split())


def _field(means: str) -> str:
    return "active" if means == INACTIVE else means


def _meanings(keys: Sequence[str], given: Mapping[str, str]) -> list[str]:
    meanings = [given.get(key, key if key in COLUMNS else EXTRA) for key in keys]
    for index, key in enumerate(keys):
        column = _RUN_TOGETHER.get(re.sub(r"[_()?*:]", "", key))  # "Time zone", "Day(s)", "Active?"
        if column and key not in given and column not in map(_field, meanings):
            meanings[index] = column
    # Without a DAG, "Task ID" is some other system's.
    return [EXTRA if means == "task_id" and "dag_id" not in meanings else means for means in meanings]


def _doubt(heading: str, cells: Collection[str], lacking: Collection[str]) -> _Doubt | None:
    key = _key(heading)
    named = [_MEANS.get(_phrase(heading), ""), *get_close_matches(key, sorted(lacking), cutoff=0.85)]
    for means in named:
        if _field(means) in lacking:
            return _Doubt(f"is {heading!r} meant as {means!r}?", means)
    if _ARGUMENTS.fullmatch(key):
        return _Doubt(f"{heading!r} is an argument that a row cannot set, so it would have no effect.", EXTRA)
    if "days" in lacking and _is_days(_phrase(heading)) and _are_marks(cells):
        return _Doubt(f"does {heading!r} say when reports run? Then move that to a column 'days'.", EXTRA)
    if not cells or _ABOUT_THE_REPORT.search(_phrase(heading)):
        return None
    texts = Counter(cell.lower() for cell in cells)
    if "active" in lacking and _are_switches(texts):
        # The cells do not tell whether "yes" is on or off, or about something else.
        return _Doubt(f"does {heading!r} switch reports off? Then it is 'active' or 'inactive'.", EXTRA)
    for means, fits in _CELLS.items():
        if means in lacking and 2 * sum(count for text, count in texts.items() if fits(text)) >= len(cells):
            return _Doubt(f"is {heading!r} meant as {means!r}, as its cells suggest?", means)
    return None


def _are_marks(cells: Collection[str]) -> bool:
    """As under the headings Mon, Tue and Wed."""
    return bool(cells) and all(len(cell) == 1 or cell.lower() in SWITCH for cell in cells)


def _are_switches(texts: Counter[str]) -> bool:
    if texts.keys() == {"0", "1"}:
        return True
    words = (SWITCH.keys() | _STATES) - {"0", "1", "t", "f"}
    return texts.keys() == {"t", "f"} or 2 * sum(texts[word] for word in words) >= texts.total()


def _is_days(text: str) -> bool:
    """FR, SA and "All" are more often a country or a region, and "First" a class."""
    if not 2 < len(text) < 80 or text in ("all", "first", "second", "third", "fourth", "fifth"):
        return False
    try:
        return bool(_FREQUENCY.fullmatch(text) or parse_days(text))
    except ValueError:
        return False


_CELLS: dict[str, Callable[[str], object]] = {
    "recipients": re.compile(r"\w@\w").search,
    "timezone": _ZONE.fullmatch,
    "on_holiday": POLICIES.__contains__,
    "at": lambda text: not text.isdigit() and is_time(text),
    "days": _is_days,
}


def _refusal(missing: Sequence[str], doubts: Mapping[str, _Doubt], columns: Mapping[str, str]) -> str:
    mend = dict(columns)
    for heading, doubt in doubts.items():
        taken = _field(doubt.mend) in map(_field, mend.values())
        mend[heading] = EXTRA if taken else doubt.mend
    mend |= {f"Your heading for {column}": column for column in missing if column not in mend.values()}
    sentences = [doubt.question for doubt in doubts.values()]
    if missing:
        sentences.insert(0, f"the list has no column {', '.join(map(repr, missing))}.")
    first, *others = sentences
    return " ".join(
        [
            first,
            *(sentence[0].upper() + sentence[1:] for sentence in others),
            'Correct the header, or tell report_dags what each column holds ("extra" is none of ours):',
            f"columns={json.dumps(mend, ensure_ascii=False)}",
        ]
    )
