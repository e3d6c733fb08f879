"""Detect burst values that were typed among addresses, where they look like part of a display name."""

from __future__ import annotations

import re
from dataclasses import dataclass

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.transport.addresses import Person

_COLON_OR_QUOTED = re.compile(r'("[^"\n]*")|[：﹕︓∶꞉]')
_WORD = re.compile(r"[\w'’\u0300-\u036f]+[+#%]*|[^\w\s]+(?=\s)")
_WRONG_SEPARATOR = re.compile(r"[-‐-―−=→|/]$|^\S+ [-‐-―−=→] |^\* ")
"""As in ``New York - <address>``, ``West - Bob`` or ``* Boss``, but not ``Bob Ray - Finance``."""
_IN_BRACKETS = re.compile(r"[(\[]([^()\[\]]+)[)\]]")
_VALUE_IN_ADDRESS = re.compile(r"^[A-Z][^@]*?(?=-)|^[^@]+?(?=[=|/])")


@dataclass(frozen=True)
class AmbiguousPerson(Person):
    """A reader such as ``West Bob <address>``, which may be ``West: Bob <address>`` without its colon.

    :param possible_values: The texts that could be such a value: any in brackets, and then each start of
        the name, shortest first.
    """

    possible_values: tuple[str, ...] = ()


def normalize_colons(text: str) -> str:
    """Replace full-width and similar colons with plain ones, except inside double quotes."""
    return _COLON_OR_QUOTED.sub(lambda match: match[1] or ":", text)


def has_value(text: str) -> bool:
    """Check for a colon outside double quotes, as in ``East: Ann <address>``."""
    return ":" in re.sub(r'"[^"\n]*"|mailto:', "", normalize_colons(text))


def mark_ambiguous(person: Person, text: str) -> Person:
    """Mark a reader, not the first in ``text``, whose name or address could start with a new value."""
    name = person.name
    if not name:
        starts = _VALUE_IN_ADDRESS.findall(person.address)
    elif f'"{name}"' in one_line(text):
        starts = [name]  # a value may be quoted too
    elif _WRONG_SEPARATOR.search(name):
        raise ValueError(
            f"{name!r} before {person.address} looks like a burst value, not a name. Give the value its "
            "own entry, with a colon after it. If it is a name, put double quotes around it."
        )
    else:
        prefixes = [name[: word.end()] for word in _WORD.finditer(name)]
        starts = [*_IN_BRACKETS.findall(name), *prefixes, name]
    return AmbiguousPerson(person.address, name, tuple(starts)) if starts else person
