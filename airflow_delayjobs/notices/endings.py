"""How a report ended, for each of its readers, from the tasks that send it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from airflow_delayjobs.notices.lateness import FAILED
from airflow_delayjobs.notices.news import Fact
from airflow_delayjobs.notices.records import Receipts

Data = Literal["arrived", "started_late", "gave_up", "by_hand", "unconfirmed"]
"""How the wait ended. With ``started_late`` the data was there at the first check."""
_Fate = Literal["went", "went_to_some", "undelivered", "empty", "failed", "skipped"]


@dataclass(frozen=True)
class Part:
    """A task that sends the report, or one copy of it. Only a query mail has ``receipts``."""

    state: str | None
    receipts: Receipts | None = None

    def fate(self, reader: str | None) -> _Fate:
        if self.state == "success" or reader in self._got:
            return "went"
        if self.receipts and reader in self._missed:
            return "undelivered"
        if self._got:
            return "went_to_some"
        if self.receipts and self.receipts.empty and self.state == "skipped":
            return "empty"
        return "failed" if self.state in FAILED else "skipped"

    @cached_property
    def _got(self) -> frozenset[str]:
        return frozenset(self.receipts.got if self.receipts else ())

    @cached_property
    def _missed(self) -> frozenset[str]:
        return frozenset(self.receipts.missed if self.receipts else ())


def ending(
    parts: Sequence[Part], data: Data, later: Collection[str | None] = (), mails: Sequence[Part] = ()
) -> Fact:
    """A report's ending. Whoever a query mail was for is judged by the mails that were for them.

    :param later: The states of later steps whose success says nothing, but whose failure does.
    :param mails: Query mails among the other steps. What follows them cannot take a mail back.
    """
    tried = [part for part in parts if part.receipts]
    if tried and not any(part.fate(None) in ("went", "went_to_some") for part in tried):
        parts = tried  # the mail is the report, whatever succeeded beside it
    explained = any(part.state in FAILED for part in parts)
    fates: set[_Fate] = {part.fate(None) for part in parts}
    if "failed" in later or ("upstream_failed" in later and not explained):
        fates = {"failed"}
    elif fates == {"skipped"} and any(mail.fate(None) == "empty" for mail in mails):
        fates = {"empty"}
    common = _fact(fates, data)
    instead = {}
    if common.kind == "not_coming":
        instead = {
            reader: _fact(theirs, data)
            for reader, theirs in _by_reader(mails).items()
            if theirs & {"went", "went_to_some", "undelivered"}
        }
    shared = {part.fate(None) for part in parts if not part.receipts}
    instead |= {reader: _fact(theirs | shared, data) for reader, theirs in _by_reader(parts).items()}
    return replace(common, instead=instead)


def _by_reader(parts: Sequence[Part]) -> dict[str, set[_Fate]]:
    fates: dict[str, set[_Fate]] = defaultdict(set)
    for part in parts:
        for reader in part.receipts.to if part.receipts else ():
            fates[reader].add(part.fate(reader))
    return fates


def _fact(fates: set[_Fate], data: Data) -> Fact:
    has_data = data in ("arrived", "started_late")
    if fates & {"went", "went_to_some"}:
        if fates & {"failed", "undelivered"}:
            return Fact("incomplete", "in_part" if has_data else "in_part_without_data")
        if not has_data:
            return Fact("incomplete", "went_ahead" if data == "gave_up" else "by_hand")
        return Fact("ready", "not_to_all" if "went_to_some" in fates else data)
    if "undelivered" in fates:
        return Fact("not_coming", "undelivered")
    if "empty" in fates and "failed" not in fates:
        return Fact("not_coming", "empty" if has_data else "empty_without_data")
    if data == "by_hand" and "failed" not in fates:
        return Fact("not_coming", "called_off")
    if has_data and fates == {"skipped"}:
        return Fact("not_coming", "skipped")
    return Fact("not_coming", "not_made" if has_data else "no_data" if data == "gave_up" else "unconfirmed")
