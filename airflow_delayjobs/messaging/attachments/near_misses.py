"""Detect burst values that differ, but were probably meant to be the same.

A near miss only blocks a reader's mail. It never gives them rows.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from decimal import Decimal
from enum import Enum, auto

from airflow_delayjobs.messaging.attachments.burst_values import burst_value

_NUMBER = re.compile(r"[+-]?(?:[0-9]+|[0-9]{1,3}(?:,[0-9]{3})+)(\.[0-9]*)?")
_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[ T](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(?:Z|[+-][\d:]+)?")
_ACCENT_OR_INVISIBLE = re.compile("[\u0300-\u036f\u00ad\u200b-\u200f\u2060\ufeff]")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")
_PUNCTUATION = r"""\s\-‐-―_.,/'‘’"“”()\[\]{}"""
_WORD = re.compile(rf"[^{_PUNCTUATION}]+|(?<=\w)-$")  # a grade such as "A-" keeps its sign
_BETWEEN_WORDS = re.compile(r"(?<!\d) | (?!\d)")
_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")
_LIST_SEPARATOR = re.compile(r"[,;|\n，；、]|\s(?:and|[&+])\s|(?<=\w\w)\s*/")
_ROMAN_NUMERAL = re.compile("[ivx]+")
_MIN_TYPO_WORD_LENGTH = 4
_LONG_WORD_LENGTH = 8
_MAX_TYPO_VALUE_LENGTH = 100
"""Longer values are not searched for typos, because the search is quadratic in the length."""

_TypoKey = tuple[str, str, str]


class _Match(Enum):
    """How probable it is that two values were meant as one."""

    NONE = auto()
    POSSIBLE = auto()
    LIKELY = auto()


def spelling_key(value: str) -> str:
    """Reduce a value to what is left without case, accents, punctuation, leading zeros or a midnight."""
    if _NUMBER.fullmatch(value):
        return burst_value(Decimal(value.replace(",", "")))
    if (timestamp := _TIMESTAMP.fullmatch(value)) and not timestamp[2].strip("0:."):
        value = timestamp[1]
    # Digits stay apart, since 1-23 is not 12-3.
    return _BETWEEN_WORDS.sub("", _LEADING_ZEROS.sub("", " ".join(_words(value)))) or value


class NearMisses:
    """Compares the values in a result with the readers' values, through indexes and not pair by pair."""

    def __init__(self, reader_values: Collection[str]) -> None:
        self._reader_values = reader_values
        self._by_spelling: dict[str, list[str]] = defaultdict(list)
        self._by_list_item: dict[str, list[str]] = defaultdict(list)
        self._by_typo: dict[_TypoKey, list[tuple[str, str]]] = defaultdict(list)
        self._if_empty: dict[str, str] = {}
        self._always: dict[str, str] = {}
        for value in reader_values:
            self._by_spelling[spelling_key(value)].append(value)
            if len(items := _LIST_SEPARATOR.split(value)) > 1:
                for item in filter(None, map(str.strip, items)):
                    self._by_list_item[spelling_key(item)].append(value)
            for key, word in _typo_keys(value):
                self._by_typo[key].append((value, word))

    def add(self, row_value: str) -> None:
        """Register a value that has rows in the result."""
        has_reader = row_value in self._reader_values
        for value, match in self._matches(row_value):
            if value == row_value or match is _Match.NONE:
                continue
            if match is _Match.LIKELY or not has_reader:
                self._if_empty.setdefault(value, row_value)
            if match is _Match.LIKELY and not has_reader:
                self._always.setdefault(value, row_value)
        for value in self._by_list_item.get(spelling_key(row_value), ()):
            self._if_empty.setdefault(value, row_value)

    def find(self, value: str, has_rows: bool) -> str | None:
        """Return a value in the result that may have been meant by this reader's value.

        Two things suggest that both are real: the reader's has rows, and the other has a reader.
        A likely match is trusted only with both, and a possible one with either.
        """
        return (self._always if has_rows else self._if_empty).get(value)

    def _matches(self, row_value: str) -> Iterator[tuple[str, _Match]]:
        # Codes such as 007 and 7 may well be two customers, if each has a reader.
        is_code = row_value in self._reader_values and any(map(str.isdigit, row_value))
        spellings = [] if is_code else [row_value]
        if timestamp := _TIMESTAMP.fullmatch(row_value):
            spellings.append(timestamp[1])
        for spelling in spellings:
            for value in self._by_spelling.get(spelling_key(spelling), ()):
                yield value, _Match.LIKELY
        for key, word in _typo_keys(row_value) if self._by_typo else ():
            for value, other in self._by_typo.get(key, ()):
                yield value, _compare_words(word, other)


def _words(value: str) -> list[str]:
    plain = _ACCENT_OR_INVISIBLE.sub("", unicodedata.normalize("NFKD", value))
    return _WORD.findall(_CAMEL_CASE.sub(" ", plain).casefold())


def _typo_keys(value: str) -> Iterator[tuple[_TypoKey, str]]:
    """Yield keys, with the word that each is for. Values that are one typo apart share a key."""
    words = _words(value) if len(value) <= _MAX_TYPO_VALUE_LENGTH else []
    for index, word in enumerate(words):
        # islower() leaves out scripts such as Chinese, where one character is a whole word.
        if word.isalpha() and word.islower() and not _ROMAN_NUMERAL.fullmatch(word):
            before, after = " ".join(words[:index]), " ".join(words[index + 1 :])
            yield (before, word, after), word
            for cut in range(len(word)) if len(word) >= _MIN_TYPO_WORD_LENGTH else ():
                yield (before, word[:cut] + word[cut + 1 :], after), word


def _common_prefix_length(word: str, other: str) -> int:
    """Count the letters that both words begin with."""
    differences = (index for index, (a, b) in enumerate(zip(word, other, strict=False)) if a != b)
    return next(differences, min(len(word), len(other)))


def _compare_words(word: str, other: str) -> _Match:
    """Rate whether two words are a typo apart. Short real names may differ by one letter: Iran, Iraq."""
    start = _common_prefix_length(word, other)
    end = _common_prefix_length(word[start:][::-1], other[start:][::-1])
    left, right = word[start : len(word) - end], other[start : len(other) - end]
    if len(left) == 2 and left == right[::-1]:
        return _Match.LIKELY
    if max(len(left), len(right)) != 1:
        return _Match.NONE
    last_letter_differs = bool(left and right and not end)
    is_long = max(len(word), len(other)) >= _LONG_WORD_LENGTH
    return _Match.LIKELY if is_long and not last_letter_differs else _Match.POSSIBLE
