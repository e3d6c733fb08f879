"""Month and weekday names from Unicode's locale data. English is tried first, and needs no data loaded."""

from __future__ import annotations

import unicodedata
from difflib import get_close_matches
from functools import cache

from airflow_delayjobs.common.time.walltime import WEEKDAYS

LANGUAGES = "fr de de_AT es pt it nl ca sv da nb fi pl cs sk hu ro tr el ru uk id ms"
MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_ENGLISH_MONTHS = {"sept": 9} | {
    name[:length]: number for number, name in enumerate(MONTHS, 1) for length in (3, None)
}
_ENGLISH_WEEKDAYS = {"tues": 1, "thur": 3, "thurs": 3} | {
    name[:length]: number for number, name in enumerate(WEEKDAYS) for length in (3, None)
}


def month_number(word: str) -> int | None:
    word = _normalize(word)
    return _ENGLISH_MONTHS.get(word) or _load_other_languages()[0].get(word)


def weekday_numbers(word: str) -> set[int]:
    """Return the weekdays that a word means in any supported language. Monday is 0."""
    word = _normalize(word)
    return (
        {_ENGLISH_WEEKDAYS[word]}
        if word in _ENGLISH_WEEKDAYS
        else _load_other_languages()[1].get(word, set())
    )


def is_weekday(word: str) -> bool:
    return bool(weekday_numbers(word))


def is_surely_weekday(word: str) -> bool:
    """Check for a weekday name, excluding foreign abbreviations such as "MA" that are also place codes."""
    return _normalize(word) in _ENGLISH_WEEKDAYS or (len(_normalize(word)) > 4 and is_weekday(word))


def resembles_date_word(word: str) -> bool:
    """Check whether a word is the name of a month or weekday, possibly misspelled."""
    months, weekdays = _load_other_languages()
    known = [*_ENGLISH_MONTHS, *_ENGLISH_WEEKDAYS, *months, *weekdays]
    return len(word) > 2 and bool(get_close_matches(_normalize(word), known, n=1, cutoff=0.8))


def _normalize(word: str) -> str:
    """Convert to lower case, and remove accents and punctuation."""
    return "".join(filter(str.isalpha, unicodedata.normalize("NFKD", word.casefold())))


@cache
def _load_other_languages() -> tuple[dict[str, int], dict[str, set[int]]]:
    from babel import Locale

    months: dict[str, set[int]] = {}
    weekdays: dict[str, set[int]] = {}
    for locale in map(Locale.parse, LANGUAGES.split()):
        for context in ("format", "stand-alone"):
            for width in ("wide", "abbreviated"):
                for number, name in locale.days[context][width].items():
                    weekdays.setdefault(_normalize(name), set()).add(number)
                for number, name in locale.months[context][width].items():
                    months.setdefault(_normalize(name.split()[-1].split("’")[-1]), set()).add(number)
    # Drop words that mean different months in different languages.
    return {word: min(numbers) for word, numbers in months.items() if word and len(numbers) == 1}, weekdays
