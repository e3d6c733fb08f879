"""Parse a row's recipients and, in a row with ``burst``, the value whose rows each one receives.

A reader under the wrong value would receive someone else's data, so nothing here is guessed.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from airflow_delayjobs.messaging.transport.addresses import (
    Person,
    is_mail,
    parse_people,
    read_people,
    split_channels,
    unique_people,
)
from airflow_delayjobs.messaging.transport.typed_values import has_value, mark_ambiguous, normalize_colons
from airflow_delayjobs.report_list.report import custom_column_hint, split_cell

Parts = dict[str, list[Person]]

_ENTRY = re.compile(r'(?:"[^"\n]*"|[^;\n])+')
_VALUE = re.compile(r'\s*(?:"(?P<quoted>[^"]*)"\s*|(?P<bare>[^":]*)):(?P<readers>.*)', re.DOTALL)
_AMBIGUOUS_VALUE = re.compile(r"[,@<>]|^['‘“]|^#\S+\s|^mailto$", re.IGNORECASE)
_EXAMPLE = "'East: ann@example.com, bob@example.com; *: boss@example.com'"


def parse_readers(
    recipients: object, burst: str, channels: Mapping[str, Person]
) -> tuple[tuple[Person, ...], Parts]:
    """Return all readers and, with ``burst``, the mail readers of each value."""
    if not burst:
        return tuple(_parse_without_burst(recipients, channels)), {}
    everyone: list[Person] = []
    parts: Parts = {}
    for value, text in _split_entries(recipients):
        if ":" in text:
            raise ValueError(
                f"recipients: it is not clear which value {text.strip()!r} goes with. "
                f"Put a semicolon before each value, like {_EXAMPLE}."
            )
        try:
            people = _parse_people_and_channels(text, channels)
        except ValueError as error:
            raise ValueError(f"{error} A burst value needs a colon after it, like {_EXAMPLE}.") from None
        by_mail = [person for person in people if is_mail(person.address)]
        if value is not None:
            marked = [*by_mail[:1], *(mark_ambiguous(person, text) for person in by_mail[1:])]
            parts[value] = unique_people([*parts.get(value, []), *marked])
        elif by_mail:
            raise ValueError(
                f"recipients: {by_mail[0].address!r} has no value of burst={burst!r}. Give each reader one, "
                f"with commas between its readers, like {_EXAMPLE}. {custom_column_hint('burst')}"
            )
        everyone += people
    _check_values(parts)
    return tuple(unique_people(everyone)), parts


def salvage_readers(recipients: object, channels: Mapping[str, Person]) -> tuple[Person, ...]:
    """Return those readers of a bad row that can be parsed, ignoring their burst values."""
    cells = recipients.values() if isinstance(recipients, Mapping) else [recipients]
    without_values = re.sub(r"(?:^|(?<=[;,\n]))[^;,\n:@]*:", ";", "\n".join(map(_to_text, cells)))
    text, names = split_channels(without_values, channels)
    named = [Person(channels[name.casefold()].address) for name in names if name.casefold() in channels]
    return (*read_people(text)[0], *named)


def _to_text(recipients: object) -> str:
    return normalize_colons("\n".join(split_cell(recipients or "", r"\n")))


def _parse_without_burst(recipients: object, channels: Mapping[str, Person]) -> list[Person]:
    text = _to_text(recipients)
    if has_value(text) or (isinstance(recipients, Mapping) and recipients):
        raise ValueError(
            "recipients gives readers by value, and burst is empty, so each would get every row. "
            "Name the column to split by in burst. If a colon is part of a name, put quotes around the name."
        )
    return _parse_people_and_channels(text, channels)


def _split_entries(recipients: object) -> Iterator[tuple[str | None, str]]:
    """Yield each value, or None if an entry has none, with the text of its readers."""
    if isinstance(recipients, Mapping):
        for value, readers in recipients.items():
            yield "" if value is None else str(value).strip(), _to_text(readers)
        return
    for entry in _ENTRY.findall(_to_text(recipients)):
        match = _VALUE.fullmatch(entry)
        if not match:
            yield None, entry
        elif match["quoted"] is not None:
            yield match["quoted"], match["readers"]
        elif _AMBIGUOUS_VALUE.search(value := match["bare"].strip()):
            raise ValueError(
                f"recipients: {value!r} may be one value or more. Write each value after a semicolon, "
                f"like {_EXAMPLE}, and put double quotes around one that has a comma or the like."
            )
        else:
            yield value, match["readers"]


def _check_values(parts: Parts) -> None:
    spellings: dict[str, str] = {}
    for value, people in parts.items():
        if not value:
            raise ValueError(f"recipients: a value is empty. Write it before its colon, like {_EXAMPLE}.")
        if not people:
            raise ValueError(f"recipients: the value {value!r} has no mail address. Add one, or take it out.")
        if (first := spellings.setdefault(value.casefold(), value)) != value:
            raise ValueError(f"recipients: the values {first!r} and {value!r} differ only in case. Use one.")


def _parse_people_and_channels(text: str, channels: Mapping[str, Person]) -> list[Person]:
    """Parse addresses and channels. A channel becomes just its key, as the book must not store notifiers."""
    text, names = split_channels(text, channels)
    for name in names:
        if name.casefold() not in channels:
            known = f"one of {', '.join(channels)}" if channels else "known"
            raise ValueError(
                f"recipients: the channel {name!r} is not {known}. Add it to report_dags(channels=...)."
            )
    named = [Person(channels[name.casefold()].address) for name in names]
    return [*parse_people(text, "recipients"), *named]
