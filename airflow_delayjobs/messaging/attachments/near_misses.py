"""Burst values that differ, but were probably meant to be the same.

A near miss only ever holds a reader's mail. It never gives them rows.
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
_SHORTEST_WORD = 4
_LONG_WORD = 8
_LONGEST_VALUE = 100
"""Longer values are not searched for typos, which takes time by the square of the length."""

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

    def add(self, found: str) -> None:
        """Take in a value that has rows."""
        has_reader = found in self._reader_values
        for value, match in self._matches(found):
            if value == found or match is _Match.NONE:
                continue
            if match is _Match.LIKELY or not has_reader:
                self._if_empty.setdefault(value, found)
            if match is _Match.LIKELY and not has_reader:
                self._always.setdefault(value, found)
        for value in self._by_list_item.get(spelling_key(found), ()):
            self._if_empty.setdefault(value, found)

    def find(self, value: str, has_rows: bool) -> str | None:
        """Return a value in the result that may have been meant by this reader's value.

        Two things suggest that both are real: the reader's has rows, and the other has a reader.
        A likely match is trusted only with both, and a possible one with either.
        """
        return (self._always if has_rows else self._if_empty).get(value)

    def _matches(self, found: str) -> Iterator[tuple[str, _Match]]:
        # Codes such as 007 and 7 may well be two customers, if each has a reader.
        is_code = found in self._reader_values and any(map(str.isdigit, found))
        spellings = [] if is_code else [found]
        if timestamp := _TIMESTAMP.fullmatch(found):
            spellings.append(timestamp[1])
        for spelling in spellings:
            for value in self._by_spelling.get(spelling_key(spelling), ()):
                yield value, _Match.LIKELY
        for key, word in _typo_keys(found) if self._by_typo else ():
            for value, other in self._by_typo.get(key, ()):
                yield value, _compare_words(word, other)


def _words(value: str) -> list[str]:
    plain = _ACCENT_OR_INVISIBLE.sub("", unicodedata.normalize("NFKD", value))
    return _WORD.findall(_CAMEL_CASE.sub(" ", plain).casefold())


def _typo_keys(value: str) -> Iterator[tuple[_TypoKey, str]]:
    """Yield keys, with the word that each is for. Values that are one typo apart share a key."""
    words = _words(value) if len(value) <= _LONGEST_VALUE else []
    for index, word in enumerate(words):
        # islower() leaves out scripts such as Chinese, where one character is a whole word.
        if word.isalpha() and word.islower() and not _ROMAN_NUMERAL.fullmatch(word):
            before, after = " ".join(words[:index]), " ".join(words[index + 1 :])
            yield (before, word, after), word
            for cut in range(len(word)) if len(word) >= _SHORTEST_WORD else ():
                yield (before, word[:cut] + word[cut + 1 :], after), word


def _shared_length(one: str, other: str) -> int:
    """Count the letters that both words begin with."""
    differences = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))


def _compare_words(one: str, other: str) -> _Match:
    """Rate two words. One letter also tells real names apart, such as Iran and Iraq, if they are short."""
    start = _shared_length(one, other)
    end = _shared_length(one[start:][::-1], other[start:][::-1])
    left, right = one[start : len(one) - end], other[start : len(other) - end]
    if len(left) == 2 and left == right[::-1]:
        return _Match.LIKELY
    if max(len(left), len(right)) != 1:
        return _Match.NONE
    is_other_ending = bool(left and right and not end)
    is_long = max(len(one), len(other)) >= _LONG_WORD
    return _Match.LIKELY if is_long and not is_other_ending else _Match.POSSIBLE
