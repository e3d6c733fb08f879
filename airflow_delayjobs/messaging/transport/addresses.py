"""Parse mail addresses in the forms in which people type them."""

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
_MAX_ADDRESS_LENGTH = 254
CHANNEL_NAME = re.compile(r"#[\w.-]+")


@dataclass(frozen=True)
class Person:
    """A recipient's address and display name."""

    address: str
    name: str = ""

    @property
    def key(self) -> str:
        return recipient_key(self.address)


def is_mail(address: str) -> bool:
    """Check whether this is a mail address, and not the key of a chat or a notifier."""
    return "@" in address


def recipient_key(address: str) -> str:
    """Return the key that identifies a recipient. Mail addresses are compared without case."""
    return address.lower() if is_mail(address) else address


def split_channels(text: str, known: Collection[str]) -> tuple[str, list[str]]:
    """Return the text without its channel names, and those names. ``Store #12 <address>`` has none.

    :param known: The configured channel names, in lower case.
    """
    names = []

    def without_channels(entry: re.Match[str]) -> str:
        words = re.findall(r'"[^"]*"\S*|\S+', entry[0])
        # After the last <address>, only a word that is no address can begin a display name.
        rest = re.findall(r"\S+", entry[0].rpartition(">")[2])
        bare = rest if all(word[0] == "#" or "@" in word for word in rest) else []
        channels = [
            word
            for word in words
            if CHANNEL_NAME.fullmatch(word)
            and (word.casefold() in known or word in bare or not _NUMBER.match(word))
        ]
        names.extend(channels)
        return " ".join(";" if word in channels else word for word in words) if channels else entry[0]

    return _ENTRY.sub(without_channels, text), names


def read_people(text: str) -> tuple[list[Person], list[str]]:
    """Return the people in a text, and the entries that are not addresses.

    Commas, semicolons, line breaks or spaces separate entries. Outlook's ``Last, First <address>`` is one
    entry.
    """
    people: list[Person] = []
    invalid: list[str] = []
    for line in text.splitlines():
        prefix: list[str] = []  # Entries that may be the start of the next entry's name.
        for entry, followed_by_comma in _split_entries(line):
            if person := _parse_person(entry):
                if prefix and person.name and not entry.startswith('"') and _is_one_name(prefix, person.name):
                    person = Person(person.address, one_line(", ".join([*prefix, person.name])))
                    del invalid[-len(prefix) :]
                people.append(person)
                prefix = []
            else:
                invalid.append(entry)
                if followed_by_comma and not re.search(r"[@<>]|\.\w\w", entry):
                    prefix.append(entry)
                else:
                    prefix = []
    return people, invalid


def _split_entries(line: str) -> Iterator[tuple[str, bool]]:
    """Yield each entry, and whether a comma follows it."""
    for match in _ENTRY.finditer(line):
        parts = _PART.findall(match[0].strip())
        for number, part in enumerate(parts, 1):
            yield part, number == len(parts) and line.startswith(",", match.end())


def _parse_person(entry: str) -> Person | None:
    named = _NAMED.fullmatch(entry)
    name, address = (named["name"].strip(), named["address"].strip()) if named else ("", entry)
    address = _unquote(address)
    if len(address) > _MAX_ADDRESS_LENGTH or not _ADDRESS.fullmatch(address):
        return None
    if not (name.startswith('"') and name.endswith('"')):
        name = _unquote(re.sub(rf"\({re.escape(address)}\)", "", name, flags=re.I) if "(" in name else name)
        # In "a@example.com <b@example.com>" a separator is missing: read as a name, it loses a reader.
        if "@" in name and name.lower() != address.lower():
            return None
    return Person(address, one_line(name.strip('"')))


def _unquote(text: str) -> str:
    text = text.strip()
    return text[1:-1] if text[:1] + text[-1:] in ("''", '""', "‘’") else text


def _is_one_name(name_parts: list[str], last: str) -> bool:
    """Check whether the parts form one name, like ``Lee, Ann, CPA`` but not ``Bob Ray, Cy Day, Ann``."""
    return sum(" " in part for part in name_parts) < 2 or bool(_CREDENTIALS.fullmatch(last))


def parse_people(text: str, argument: str) -> list[Person]:
    people, invalid = read_people(text)
    if invalid:
        raise ValueError(
            f"{argument}: {invalid[0]!r} is not a mail address. Write 'sales@example.com' or "
            "'Sales <sales@example.com>', with commas or semicolons between several."
        )
    return people


def unique_people(people: Iterable[Person]) -> list[Person]:
    first: dict[str, Person] = {}
    for person in people:
        first.setdefault(person.key, person)
    return list(first.values())
