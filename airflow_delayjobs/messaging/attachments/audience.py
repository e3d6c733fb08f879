"""Resolve who gets a query's result and, in a burst, which of its rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

from airflow_delayjobs.messaging.attachments.ambiguous_readers import AmbiguousReaders, Listing
from airflow_delayjobs.messaging.attachments.burst_values import ALL, BurstError, burst_value
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.recipients import (
    RecipientResolver,
    SqlRecipients,
    To,
    ToItem,
    parse_mail_to,
)
from airflow_delayjobs.messaging.transport.smtp import SendError
from airflow_delayjobs.messaging.transport.typed_values import has_value, mark_ambiguous

BurstTo: TypeAlias = "Mapping[Any, To] | SqlRecipients | Sequence[Mapping[Any, To] | SqlRecipients]"
_Entry = TypeVar("_Entry", bound=ToItem)
_EXAMPLE = "to={'East': 'ann@example.com', '*': 'boss@example.com'}"


@dataclass(frozen=True)
class Reader:
    """A recipient and, in a burst, the values whose rows they get."""

    person: Person
    values: tuple[str, ...] = ()
    listings: tuple[Listing, ...] = ()

    @property
    def part(self) -> str:
        return ", ".join(self.values)


class Share(NamedTuple):
    """An entry of ``to``. In a burst, one without a ``value`` is a lookup whose second column has values."""

    value: str | None
    entry: ToItem


def parse_unsplit_to(to: To) -> list[Share]:
    """Check the ``to`` of a result that is not split, when the DAG is parsed."""
    entries = parse_mail_to(to)
    _check_unsplit_row([_typed_text(to, entries)])
    return [Share(None, entry) for entry in entries]


def parse_burst_to(to: Any) -> list[Share]:
    """Check a burst's ``to`` when the DAG is parsed."""
    shares = []
    for item in to if isinstance(to, list | tuple) else [to]:
        if isinstance(item, SqlRecipients):
            shares.append(Share(None, item))
        elif isinstance(item, Mapping):
            for key, readers in item.items():
                entries = parse_mail_to(readers)
                marked = _mark_entries(entries, _typed_text(readers, entries))
                shares += [Share(_parse_value(key), entry) for entry in marked]
        else:
            raise ValueError(
                f"to has {item!r} with no value, so with burst it is not known which rows are theirs. "
                f"Write {_EXAMPLE}, or give a SqlRecipients with the value in its second column."
            )
    if not shares:
        raise ValueError(f"to names nobody. Write {_EXAMPLE}.")
    typed = [(entry, str(value)) for value, entry in shares if isinstance(entry, Person)]
    AmbiguousReaders(typed).check(value for value, _ in shares if value)
    return shares


def _typed_text(to: Any, entries: Sequence[ToItem]) -> str:
    """Join the texts in ``to``, except for templates, which are still texts in ``entries``."""
    items = to if isinstance(to, list | tuple | set | frozenset) else [to]
    return "\n".join(item for item in items if isinstance(item, str) and item not in entries)


def _mark_entries(entries: Sequence[_Entry], text: str) -> list[_Entry | Person]:
    """Check the readers of one value for the start of another value."""
    if has_value(text):
        raise BurstError(
            f"the readers {text!r} have a colon among them, so it is not clear which value each belongs to. "
            "Give each value its own entry. If a colon is part of a name, put double quotes around the name."
        )
    return [
        mark_ambiguous(entry, text)
        if index and isinstance(entry, Person) and entry.address in text
        else entry
        for index, entry in enumerate(entries)
    ]


def _parse_value(key: Any) -> str:
    value = "" if isinstance(key, tuple | frozenset) else burst_value(key)
    if not value or "{{" in value:
        raise ValueError(f"to has the key {key!r}. Each must be one value of the burst column, or '*'.")
    return value


def unsplit_readers(entries: Sequence[ToItem], resolver: RecipientResolver) -> list[Reader]:
    """Look up the readers of a whole result. There are none if anyone was meant to get only a part."""
    return [Reader(person) for person in resolver.people(entries, _check_unsplit_row)]


def _check_unsplit_row(row: Sequence[Any]) -> None:
    if isinstance(row[0], list | tuple):
        raise BurstError(f"it gives rows such as {row[0]!r}, which may hold values. Give addresses alone.")
    if has_value(str(row[0])):
        raise BurstError(
            f"to gives readers by value ({row[0]!r}), and burst is empty, so each would get every row. Name "
            "the column to split by in burst. If a colon is part of a name, put the name in double quotes."
        )
    for value in map(burst_value, row[1:]):
        if value not in ("", ALL):
            raise BurstError(
                f"it gives {row[0]} the value {value!r}, and burst is empty, so each reader would get every "
                "row. Name the column to split by in burst, or select the addresses alone."
            )


def burst_readers(shares: Sequence[Share], resolver: RecipientResolver) -> list[Reader]:
    """Return each reader once, with all their values. Errors are recorded in ``resolver.failed``.

    If a lookup fails, return nobody, because it may have held further values for any reader.
    """
    listings: dict[str, list[Listing]] = defaultdict(list)
    for share in shares:
        try:
            resolved = list(_look_up(share, resolver))
        except Exception as error:
            resolver.record_failure(share.entry, error)
            return []
        for person, value in resolved:
            listings[person.key].append((person, value))
    if not listings and not resolver.failed:
        resolver.failed["anyone"] = SendError("to names nobody.", temporary=False)
    return [_merge_listings(own) for own in listings.values()]


def _merge_listings(listings: Sequence[Listing]) -> Reader:
    values = {value for _, value in listings}
    return Reader(listings[0][0], (ALL,) if ALL in values else tuple(sorted(values)), tuple(listings))


def _look_up(share: Share, resolver: RecipientResolver) -> Iterator[Listing]:
    if isinstance(share.entry, Person):
        yield share.entry, str(share.value)
        return
    for row in resolver.rows(share.entry):
        if people := resolver.read([row[0]]):
            value = _read_value(row, share)
            yield from ((person, value) for person in _mark_entries(people, str(row[0])))


def _read_value(row: Sequence[Any], share: Share) -> str:
    if share.value is not None:
        if len(row) > 1:
            raise BurstError(
                f"it is listed under the value {share.value!r}, and has a second column too. Select the "
                "addresses alone, or take it out of the dict so that its second column gives the values."
            )
        return share.value
    if len(row) < 2:
        raise BurstError("with burst it needs a second column, which holds each reader's value.")
    if len(row) > 2:
        raise BurstError(
            f"it has {len(row)} columns, so it is not clear which holds each reader's value. "
            "Select only the address and the value."
        )
    if not (value := burst_value(row[1])):
        raise BurstError(f"{row[0]} has no value in its second column. Give one, or '*' for all rows.")
    return value
