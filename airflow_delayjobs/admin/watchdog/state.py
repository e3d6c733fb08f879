"""The Variable in which the API server's workers share whom they have alerted."""

from __future__ import annotations

import json
import logging
from dataclasses import dataclass, field
from typing import Annotated

from airflow_delayjobs.admin.db.connection import Session
from airflow_delayjobs.admin.db.variables import compare_and_set_variable, read_variable
from airflow_delayjobs.common.storage.record import AS_TEXT, IsoDatetime, NewerFormatError, Record
from airflow_delayjobs.messaging.notices.text.watchdog import Outage
from airflow_delayjobs.messaging.transport.addresses import Person

VARIABLE = "delayjobs_watchdog"
_DESCRIPTION = "Whom the delayjobs watchdog has alerted. If it is deleted, open alerts are sent again."

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OpenAlert:
    """The outages of one catalog that one admin has been alerted to, and whose end is still to be sent."""

    catalog: str
    to: Person
    outages: list[Annotated[Outage, AS_TEXT]]
    message_id: str


@dataclass(frozen=True)
class WatchdogState(Record):
    """What the watchdog remembers across workers and restarts.

    :param removed: The catalogs that left a file which still imported.
    :param retries: When to try again, by connection id and recipient.
    :param claimed_until: Until then, one worker is sending and the others must not.
    :param last_sent_at: When the latest message was sent. The next Message-ID is derived from it.
    """

    alerts: list[OpenAlert] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    retries: dict[str, IsoDatetime] = field(default_factory=dict)
    claimed_until: IsoDatetime | None = None
    last_sent_at: IsoDatetime | None = None
    version: int = field(default=1, kw_only=True)


class ClaimLostError(Exception):
    """Another worker has written the state since this one read it."""


class SharedState:
    """The state as one poll has read it. Each write succeeds only if no other worker has written since."""

    def __init__(self, session: Session) -> None:
        self._stored = read_variable(session, VARIABLE)
        try:
            self.value = WatchdogState.from_stored(self._stored) if self._stored else WatchdogState()
        except NewerFormatError:
            raise
        except (ValueError, TypeError):
            log.warning("The Variable %s cannot be read, so the watchdog starts again without it.", VARIABLE)
            self.value = WatchdogState()

    def write(self, value: WatchdogState) -> None:
        if value == self.value:
            return
        text = json.dumps(value.to_stored(brief=True))
        if not compare_and_set_variable(VARIABLE, self._stored, text, _DESCRIPTION):
            raise ClaimLostError
        self._stored, self.value = text, value
