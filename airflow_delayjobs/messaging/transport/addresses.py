"""Recipients, as people type them."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from airflow_delayjobs.common.text import one_line

_LOCAL = r"[\w!#$%&'*+/=?^`|~-]+"
_LABEL = r"[^\W_](?:[\w-]{0,61}[^\W_])?"
_ADDRESS = re.compile(rf"{_LOCAL}(?:\.{_LOCAL})*@{_LABEL}(?:\.{_LABEL})*")
_NAMED = re.compile(r"(?P<name>[^<>]*)<(?P<address>[^<>]*)>")
_ENTRY = re.compile(r'(?:"[^"\n]*"|[^,;\n])+')
_PART = re.compile(
    r"""(?:[^\s"<>()@]++@[^\s"<>()@]++|"[^\s"@]++@[^\s"@]++")(?=\s++[^<])"""  # an address, and more follows
    r"|[^\s<>][^<>]*+<[^<>]*+>|<[^<>]*+>|\S.*"
)
_CREDENTIALS = re.compile(r"[A-Z][a-z]?\.?[A-Z][\w.]*|[JS]r\.?|Esq\.?")
_NUMBER = re.compile(r"#[A-Za-z]?-?\d+[A-Za-z]?$")
_LONGEST = 254
CHANNEL_NAME = re.compile(r"#[\w.-]+")


@dataclass(frozen=True)
class Person:
    address: str
    name: str = ""

    @property
    def key(self) -> str:
        return recipient_key(self.address)


def is_mail(address: str) -> bool:
    """Otherwise it is the key of a chat or a notifier."""
    return "@" in address


def recipient_key(address: str) -> str:
    """Two spellings of one address are one person."""
    return address.lower() if is_mail(address) else address


def split_channels(text: str, known: Collection[str]) -> tuple[str, list[str]]:
    """The text without the channels that it names, and those. ``Store #12 <address>`` names none.

    :param known: In lower case.
    """
    names = []

    def without_channels(entry: re.Match[str]) -> str:
        words = re.findall(r'"[^"]*"\S*|\S+', entry[0])
        # After the last <address>, only a word that is no address can begin a display name.
        rest = re.findall(r"\S+", entry[0].rpartition(">")[2])
        bare = rest if all(word[0] == "#" or "@" in word for word in rest) else []
        found = [
            one
            for one in words
            if CHANNEL_NAME.fullmatch(one)
            and (one.casefold() in known or one in bare or not _NUMBER.match(one))
        ]
        names.extend(found)
        return " ".join(";" if word in found else word for word in words) if found else entry[0]

    return _ENTRY.sub(without_channels, text), names


def read_people(text: str) -> tuple[list[Person], list[str]]:
    """The people in a text, and the entries that are not addresses.

    Commas, semicolons, line breaks or spaces part the entries. Outlook's ``Last, First <address>`` is one.
    """
    people: list[Person] = []
    bad: list[str] = []
    for line in text.splitlines():
        before: list[str] = []  # what may be the start of the next entry's name
        for entry, followed_by_comma in _entries(line):
            if person := _person(entry):
                if before and person.name and not entry.startswith('"') and _is_one_name(before, person.name):
                    person = Person(person.address, one_line(", ".join([*before, person.name])))
                    del bad[-len(before) :]
                people.append(person)
                before = []
            else:
                bad.append(entry)
                if followed_by_comma and not re.search(r"[@<>]|\.\w\w", entry):
                    before.append(entry)
                else:
                    before = []
    return people, bad


def _entries(line: str) -> Iterator[tuple[str, bool]]:
    """Each entry, and whether a comma follows it."""
    for found in _ENTRY.finditer(line):
        parts = _PART.findall(found[0].strip())
        for number, part in enumerate(parts, 1):
            yield part, number == len(parts) and line.startswith(",", found.end())


def _person(entry: str) -> Person | None:
    named = _NAMED.fullmatch(entry)
    name, address = (named["name"].strip(), named["address"].strip()) if named else ("", entry)
    address = _unquoted(address)
    if len(address) > _LONGEST or not _ADDRESS.fullmatch(address):
        return None
    if not (name.startswith('"') and name.endswith('"')):
        name = _unquoted(re.sub(rf"\({re.escape(address)}\)", "", name, flags=re.I) if "(" in name else name)
        # In "a@example.com <b@example.com>" a separator is missing: read as a name, it loses a reader.
        if "@" in name and name.lower() != address.lower():
            return None
    return Person(address, one_line(name.strip('"')))


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if text[:1] + text[-1:] in ("''", '""', "‘’") else text


def _is_one_name(before: list[str], last: str) -> bool:
    """In ``Bob Ray, Cy Day, Ann <address>`` two readers have no address, unlike in ``Lee, Ann, CPA``."""
    return sum(" " in part for part in before) < 2 or bool(_CREDENTIALS.fullmatch(last))


def parse_people(text: str, argument: str) -> list[Person]:
    people, bad = read_people(text)
    if bad:
        raise ValueError(
            f"{argument}: {bad[0]!r} is not a mail address. Write 'sales@example.com' or "
            "'Sales <sales@example.com>', with commas or semicolons between several."
        )
    return people


def unique_people(people: Iterable[Person]) -> list[Person]:
    first: dict[str, Person] = {}
    for person in people:
        first.setdefault(person.key, person)
    return list(first.values())
