"""Catch a forgotten colon, which would make one value's readers the readers of another."""

from __future__ import annotations

from collections.abc import Iterable

from airflow_delayjobs.messaging.attachments.burst_values import BurstError
from airflow_delayjobs.messaging.attachments.near_misses import spelling_key
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.typed_values import AmbiguousPerson

Listing = tuple[Person, str]
"""A reader as typed, and the value that they are listed under."""


class AmbiguousReaders:
    """The readers whose names may begin with a value other than the one that they are listed under."""

    def __init__(self, listings: Iterable[Listing]) -> None:
        self._by_start: dict[str, Listing] = {}
        for person, value in listings:
            if isinstance(person, AmbiguousPerson):
                own = spelling_key(value)
                # Under "East Coast", the name "East Coast Team" does not suggest "East".
                for start in map(spelling_key, reversed(person.possible_values)):
                    if start == own:
                        break
                    self._by_start.setdefault(start, (person, value))

    def check(self, values: Iterable[str]) -> None:
        """Raise if a name suggests one of these values, which makes the readers after it ambiguous too."""
        for value in values if self._by_start else ():
            if listing := self._by_start.get(spelling_key(value)):
                person, listed_under = listing
                typed = f"{person.name} <{person.address}>" if person.name else person.address
                raise BurstError(
                    f"{typed!r} is listed under {listed_under!r}, but is named after the value {value!r}. "
                    f"If a colon is missing, give {value!r} its own entry. Otherwise put that reader first "
                    f"in an entry for {listed_under!r}, or leave out their name."
                )
