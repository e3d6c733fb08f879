"""What admins have said of a run date's data: that it is wrong, right again, or small but right."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from enum import StrEnum
from typing import Annotated, NamedTuple

from pydantic import Field

from airflow_delayjobs.common.storage.record import AS_TEXT, IsoDatetime, Record
from airflow_delayjobs.desk.model.catalog_spec import code_from_key
from airflow_delayjobs.desk.model.limits import CORRECTION_FOLLOW_UP, CORRECTION_WINDOW


class Verb(StrEnum):
    RECALL = "recall"
    REISSUE = "reissue"
    CANCEL = "cancel"
    """It ends a recall with no reissue."""
    ACCEPT = "accept"
    PLAN = "plan"
    """An outage has been announced for the day. The announcement is a record of its own."""


class Lineage(NamedTuple):
    """A report, with all the sources and the keys of all the other deliveries that go into it."""

    code: str
    sources: Collection[str]
    inputs: Collection[str] = ()


@dataclass(frozen=True)
class AdminAction:
    """One act on a source, or with no ``source`` on the one report in ``codes``.

    :param verb: Plain text if this release does not know it. Such an act is kept and has no effect. Refusing
        it would make the whole record unreadable, and so lift every recall.
    :param codes: With a source, the only reports that it is about: it came here with them, in a move.
    :param left_out: The reports that have moved to another catalog.
    :param former_keys: Those that the source had before it was renamed. Old records name it so.
    :param size: The one that was accepted. With none, it is a change after the reports went that was.
    """

    verb: Annotated[Verb | str, Field(union_mode="left_to_right"), AS_TEXT]
    at: IsoDatetime
    source: str = ""
    codes: list[str] = field(default_factory=list)
    note: str = ""
    left_out: list[str] = field(default_factory=list)
    former_keys: list[str] = field(default_factory=list)
    size: float | None = None

    @property
    def target(self) -> tuple[str, str]:
        """Its source and no code, or no source and its code."""
        return self.source, "" if self.source else self.codes[0]

    def applies_to(self, report: Lineage) -> bool:
        if report.code in self.left_out:
            return False
        if self.codes and {report.code, *map(code_from_key, report.inputs)}.isdisjoint(self.codes):
            return False
        return not self.source or any(key in report.sources for key in (self.source, *self.former_keys))


@dataclass(frozen=True)
class DayActions:
    """Some of one run date's acts, the earliest first."""

    actions: Sequence[AdminAction] = ()

    def __bool__(self) -> bool:
        return bool(self.actions)

    def for_report(self, report: Lineage) -> DayActions:
        """The recalls, reissues and cancels that concern one report."""
        return DayActions([act for act in self.corrections if act.applies_to(report)])

    def for_target(self, target: tuple[str, str]) -> DayActions:
        return DayActions([act for act in self.corrections if act.target == target])

    def latest(self, *verbs: Verb) -> AdminAction | None:
        return next((act for act in reversed(self.actions) if act.verb in verbs), None)

    @property
    def in_force(self) -> list[AdminAction]:
        """The last word on each source or report."""
        return list({act.target: act for act in self.corrections}.values())

    @property
    def blocking_action(self) -> AdminAction | None:
        """What forbids sending: a cancel, or else a recall, that no reissue has followed."""
        in_force = DayActions(self.in_force)
        return in_force.latest(Verb.CANCEL) or in_force.latest(Verb.RECALL)

    @property
    def reissued_at(self) -> datetime | None:
        reissue = self.latest(Verb.REISSUE)
        return reissue.at if reissue else None

    def accepted_size(self, source: str) -> float | None:
        """A later recall or reissue means another load, which must pass by itself."""
        for act in reversed([act for act in self.actions if act.source == source]):
            if act.verb in (Verb.RECALL, Verb.REISSUE):
                return None
            if act.verb is Verb.ACCEPT and act.size:
                return act.size
        return None

    def accepted_at(self, source: str) -> datetime | None:
        accept = DayActions([act for act in self.actions if act.source == source]).latest(Verb.ACCEPT)
        return accept.at if accept else None

    @property
    def corrections(self) -> list[AdminAction]:
        return [act for act in self.actions if act.verb in (Verb.RECALL, Verb.REISSUE, Verb.CANCEL)]


@dataclass(frozen=True)
class ActionLog(Record):
    """By run date. It is one key for all days, as each report reads it before it goes."""

    by_day: dict[str, list[AdminAction]] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)

    def for_day(self, day: date) -> DayActions:
        return DayActions(self.by_day.get(str(day), ()))

    def with_action(self, day: date, act: AdminAction) -> ActionLog:
        """With one more, and without the days that nothing can change any more."""
        earlier = self.for_day(day).actions
        if earlier:  # Their times give their order, and two admins' clocks may differ.
            act = replace(act, at=max(act.at, earlier[-1].at + timedelta(microseconds=1)))
        first_kept = act.at.date() - CORRECTION_WINDOW - CORRECTION_FOLLOW_UP
        kept = {
            str(one): self.by_day[str(one)] for one in self._days if self._is_needed(one, first_kept, act.at)
        }
        return ActionLog(kept | {str(day): [*earlier, act]})

    def days_to_follow(self, since: datetime) -> set[date]:
        """The run dates that have a recall in force, or some recall, reissue or cancel since a moment."""
        return {
            day
            for day in self._days
            if any(act.verb is Verb.RECALL or act.at > since for act in self.for_day(day).in_force)
        }

    def days_with_outages(self, first: date) -> set[date]:
        """The run dates from ``first`` on for which an outage has been announced."""
        return {day for day in self._days if day >= first and self.for_day(day).latest(Verb.PLAN)}

    def merged_with(self, other: ActionLog, codes: Collection[str]) -> ActionLog:
        """With another catalog's acts, for the reports that have moved from it."""
        by_day = dict(self.by_day)
        for day, theirs in other.by_day.items():
            ours = by_day.get(day, [])
            copies = [copy for act in theirs if (copy := _only_for(act, codes)) and copy not in ours]
            if copies:
                by_day[day] = sorted([*ours, *copies], key=lambda act: act.at)
        return ActionLog(by_day)

    def without_reports(self, codes: Iterable[str]) -> ActionLog:
        gone = set(codes)
        return ActionLog(
            {
                day: [replace(act, left_out=sorted(gone.union(act.left_out))) for act in acts]
                for day, acts in self.by_day.items()
            }
        )

    def with_source_renamed(self, old: str, new: str) -> ActionLog:
        def renamed(act: AdminAction) -> AdminAction:
            return replace(act, source=new, former_keys=[*act.former_keys, old]) if act.source == old else act

        return ActionLog({day: [renamed(act) for act in acts] for day, acts in self.by_day.items()})

    @property
    def _days(self) -> list[date]:
        return [date.fromisoformat(day) for day in self.by_day]

    def _is_needed(self, day: date, first_kept: date, now: datetime) -> bool:
        return day >= first_kept or day in self.days_to_follow(now - CORRECTION_FOLLOW_UP)


def _only_for(act: AdminAction, codes: Collection[str]) -> AdminAction | None:
    theirs = set(act.codes or codes).intersection(codes) - set(act.left_out)
    return replace(act, codes=sorted(theirs), left_out=[]) if theirs else None
