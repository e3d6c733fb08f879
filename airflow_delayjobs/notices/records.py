"""Who has been told what about a run, and what they still need to hear."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from airflow_delayjobs.common.stored import stamp, unstamp

NOTICES_KEY = "delayjobs_notices"
"""The XCom under which a mail task publishes its :class:`Notices`."""

THE_REPORT = ""
"""Stands for a report's task id where ``to`` is not a mapping."""

ENDINGS = ("not_coming", "incomplete", "ready")
"""From worst to best."""


@dataclass
class Notices:
    """What a delay or completion task has done.

    :param sensors: The task ids of the sensors that it speaks for.
    :param late_reports: The reports that were seen to be late, and so need an ending.
    :param told: By address, the person's ``name`` and the ``reports`` that the notice named.
    :param untold: How many people it has not reached.
    """

    sensors: list[str] = field(default_factory=list)
    late_reports: list[str] = field(default_factory=list)
    told: dict[str, dict[str, Any]] = field(default_factory=dict)
    untold: int = 0

    def to_stored(self) -> dict[str, Any]:
        return stamp(asdict(self))

    @classmethod
    def from_stored(cls, stored: Any) -> Notices:
        return cls(**unstamp(stored, "record of notices")) if stored else cls()


def news(outcomes: Mapping[str, str], heard: Mapping[str, str]) -> dict[str, str]:
    """The endings that a person has yet to hear, by report.

    News only ever gets better: someone who has a report is not told, after a rerun, that it is not coming.
    """
    return {
        report: outcome
        for report, outcome in outcomes.items()
        if report not in heard or ENDINGS.index(outcome) > ENDINGS.index(heard[report])
    }


def kind_of(outcomes: Mapping[str, str]) -> str:
    """The kind of an ending that covers several reports: that of the worst."""
    return min(outcomes.values(), key=ENDINGS.index)
