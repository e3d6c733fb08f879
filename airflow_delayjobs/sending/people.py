"""Recipients, as people type them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from airflow_delayjobs.common.text import one_line

_LOCAL = r"[\w!#$%&'*+/=?^`|~-]+"
_LABEL = r"[^\W_](?:[\w-]{0,61}[^\W_])?"
_ADDRESS = re.compile(rf"{_LOCAL}(?:\.{_LOCAL})*@{_LABEL}(?:\.{_LABEL})*")
_NAMED = re.compile(r"(?P<name>[^<>]*)<(?P<address>[^<>]*)>")
_ENTRY = re.compile(r'(?:"[^"\n]*"|[^,;\n])+')
_LONGEST = 254


@dataclass(frozen=True)
class Person:
    address: str
    name: str = ""

    @property
    def key(self) -> str:
        """Two spellings of one address are one person."""
        return self.address.lower()


def read_people(text: str) -> tuple[list[Person], list[str]]:
    """The people in a text, and the entries that are not addresses.

    Commas, semicolons or line breaks part the entries. Outlook's ``Last, First <address>`` is one entry.
    """
    people: list[Person] = []
    bad: list[str] = []
    for line in text.splitlines():
        surname = ""
        for found in _ENTRY.finditer(line):
            if not (entry := found[0].strip()):
                continue
            named = _NAMED.fullmatch(entry)
            name, address = (named["name"].strip(), named["address"].strip()) if named else ("", entry)
            quoted = name.startswith('"') and name.endswith('"')
            if (
                len(address) <= _LONGEST
                and _ADDRESS.fullmatch(address)
                and (quoted or _is_name(name, address))
            ):
                if surname and name and not quoted:
                    name = f"{bad.pop()}, {name}"
                people.append(Person(address, one_line(name.strip('"'))))
                surname = ""
            else:
                bad.append(entry)
                followed_by_comma = line[found.end() : found.end() + 1] == ","
                surname = entry if followed_by_comma and not re.search(r"[@<>]|\.\w\w", entry) else ""
    return people, bad


def _is_name(name: str, address: str) -> bool:
    """In ``a@example.com <b@example.com>`` a separator is missing: read as a name, it loses a reader."""
    return "@" not in name or name.strip("'").lower() == address.lower()


def parse_people(text: str, argument: str) -> list[Person]:
    people, bad = read_people(text)
    if bad:
        raise ValueError(
            f"{argument}: {bad[0]!r} is not a mail address. Write 'sales@example.com' or "
            "'Sales <sales@example.com>', with commas or semicolons between several."
        )
    return people


def distinct(people: Iterable[Person]) -> list[Person]:
    first: dict[str, Person] = {}
    for person in people:
        first.setdefault(person.key, person)
    return list(first.values())
