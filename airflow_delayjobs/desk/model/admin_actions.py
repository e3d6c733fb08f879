"""Admins' actions on a run date's data: recalls, reissues, cancels, accepted sizes and planned outages."""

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


class ActionKind(StrEnum):
    """The kinds of admin action."""

    RECALL = "recall"
    REISSUE = "reissue"
    CANCEL = "cancel"
    """Ends a recall without a reissue."""
    ACCEPT = "accept"
    RETRY = "retry"
    """Sends the reports in ``codes`` to the readers whom they missed."""
    PLAN = "plan"
    """Marks a day with a planned outage. The details are in an ``Announcement``."""


class Lineage(NamedTuple):
    """A report's code, with all the sources and the keys of all the deliveries that it is made from."""

    code: str
    sources: Collection[str]
    inputs: Collection[str] = ()


@dataclass(frozen=True)
class AdminAction:
    """One action on a source or, if ``source`` is empty, on the single report in ``codes``.

    :param verb: A plain string if this release does not know it. Such an action is kept and has no effect,
        because rejecting it would make the whole record unreadable and so lift every recall.
    :param codes: For an action on a source that was copied in a transfer, the only reports that it applies
        to.
    :param left_out: The reports that it no longer applies to, because they moved to another catalog.
    :param former_keys: The source's keys before it was renamed, which old records still use.
    :param size: The load size that was accepted. An accept without one is for a change found by a recheck.
    """

    verb: Annotated[ActionKind | str, Field(union_mode="left_to_right"), AS_TEXT]
    at: IsoDatetime
    source: str = ""
    codes: list[str] = field(default_factory=list)
    note: str = ""
    left_out: list[str] = field(default_factory=list)
    former_keys: list[str] = field(default_factory=list)
    size: float | None = None

    @property
    def target(self) -> tuple[str, str]:
        """Return ``(source, "")`` for an action on a source, and ``("", code)`` for one on a report."""
        return self.source, "" if self.source else self.codes[0]

    def applies_to(self, report: Lineage) -> bool:
        if report.code in self.left_out:
            return False
        if self.codes and {report.code, *map(code_from_key, report.inputs)}.isdisjoint(self.codes):
            return False
        return not self.source or any(key in report.sources for key in (self.source, *self.former_keys))


@dataclass(frozen=True)
class DayActions:
    """A selection of one run date's admin actions, oldest first."""

    actions: Sequence[AdminAction] = ()

    def __bool__(self) -> bool:
        return bool(self.actions)

    def for_report(self, report: Lineage) -> DayActions:
        """Return the recalls, reissues and cancels that apply to one report."""
        return DayActions([action for action in self.corrections if action.applies_to(report)])

    def for_target(self, target: tuple[str, str]) -> DayActions:
        return DayActions([action for action in self.corrections if action.target == target])

    def latest(self, *verbs: ActionKind) -> AdminAction | None:
        return next((action for action in reversed(self.actions) if action.verb in verbs), None)

    @property
    def in_force(self) -> list[AdminAction]:
        """Return the latest recall, reissue or cancel of each source or report."""
        return list({action.target: action for action in self.corrections}.values())

    @property
    def blocking_action(self) -> AdminAction | None:
        """Return the cancel, or else the recall, that forbids sending because no reissue followed it."""
        in_force = DayActions(self.in_force)
        return in_force.latest(ActionKind.CANCEL) or in_force.latest(ActionKind.RECALL)

    @property
    def reissued_at(self) -> datetime | None:
        reissue = self.latest(ActionKind.REISSUE)
        return reissue.at if reissue else None

    def accepted_size(self, source: str) -> float | None:
        """Return the accepted load size, unless a later recall or reissue implies a new load."""
        for action in reversed([action for action in self.actions if action.source == source]):
            if action.verb in (ActionKind.RECALL, ActionKind.REISSUE):
                return None
            if action.verb is ActionKind.ACCEPT and action.size:
                return action.size
        return None

    def accepted_at(self, source: str) -> datetime | None:
        accept = DayActions([action for action in self.actions if action.source == source]).latest(
            ActionKind.ACCEPT
        )
        return accept.at if accept else None

    def retried_at(self, code: str) -> datetime | None:
        own = [action for action in self.actions if code in action.codes and code not in action.left_out]
        retry = DayActions(own).latest(ActionKind.RETRY)
        return retry.at if retry else None

    @property
    def corrections(self) -> list[AdminAction]:
        return [
            action
            for action in self.actions
            if action.verb in (ActionKind.RECALL, ActionKind.REISSUE, ActionKind.CANCEL)
        ]


@dataclass(frozen=True)
class ActionLog(Record):
    """All admin actions, by run date. They share one key, which every report reads before it is sent."""

    by_day: dict[str, list[AdminAction]] = field(default_factory=dict)
    version: int = field(default=1, kw_only=True)

    def for_day(self, day: date) -> DayActions:
        return DayActions(self.by_day.get(str(day), ()))

    def with_action(self, day: date, action: AdminAction) -> ActionLog:
        """Add an action, and drop the days that can no longer change."""
        earlier = self.for_day(day).actions
        if earlier:  # Actions are ordered by time, and two admins' clocks may differ.
            action = replace(action, at=max(action.at, earlier[-1].at + timedelta(microseconds=1)))
        first_kept = action.at.date() - CORRECTION_WINDOW - CORRECTION_FOLLOW_UP
        kept = {
            str(logged): self.by_day[str(logged)]
            for logged in self._days
            if self._is_needed(logged, first_kept, action.at)
        }
        return ActionLog(kept | {str(day): [*earlier, action]})

    def days_to_follow(self, since: datetime) -> set[date]:
        """Return the run dates with a recall in force, or with a reissue, cancel or retry after ``since``."""

        def is_followed(actions: DayActions) -> bool:
            current = filter(None, [*actions.in_force, actions.latest(ActionKind.RETRY)])
            return any(action.verb is ActionKind.RECALL or action.at > since for action in current)

        return {day for day in self._days if is_followed(self.for_day(day))}

    def days_with_outages(self, first: date) -> set[date]:
        """Return the run dates from ``first`` on that have a planned outage."""
        return {day for day in self._days if day >= first and self.for_day(day).latest(ActionKind.PLAN)}

    def merged_with(self, other: ActionLog, codes: Collection[str]) -> ActionLog:
        """Add another catalog's actions, limited to the reports that moved here from it."""
        by_day = dict(self.by_day)
        for day, their_actions in other.by_day.items():
            ours = by_day.get(day, [])
            copies = [
                copy
                for action in their_actions
                if (copy := _restrict_to_reports(action, codes)) and copy not in ours
            ]
            if copies:
                by_day[day] = sorted([*ours, *copies], key=lambda action: action.at)
        return ActionLog(by_day)

    def without_reports(self, codes: Iterable[str]) -> ActionLog:
        removed = set(codes)
        return ActionLog(
            {
                day: [replace(action, left_out=sorted(removed.union(action.left_out))) for action in actions]
                for day, actions in self.by_day.items()
            }
        )

    def with_source_renamed(self, old: str, new: str) -> ActionLog:
        def renamed(action: AdminAction) -> AdminAction:
            return (
                replace(action, source=new, former_keys=[*action.former_keys, old])
                if action.source == old
                else action
            )

        return ActionLog(
            {day: [renamed(action) for action in actions] for day, actions in self.by_day.items()}
        )

    @property
    def _days(self) -> list[date]:
        return [date.fromisoformat(day) for day in self.by_day]

    def _is_needed(self, day: date, first_kept: date, now: datetime) -> bool:
        return day >= first_kept or day in self.days_to_follow(now - CORRECTION_FOLLOW_UP)


def _restrict_to_reports(action: AdminAction, codes: Collection[str]) -> AdminAction | None:
    shared_codes = set(action.codes or codes).intersection(codes) - set(action.left_out)
    return replace(action, codes=sorted(shared_codes), left_out=[]) if shared_codes else None
