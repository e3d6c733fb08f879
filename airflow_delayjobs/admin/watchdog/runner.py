"""Alert each admin once when an outage has outlasted its grace period, and once when it is over."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from airflow.configuration import conf

from airflow_delayjobs.admin.db.connection import open_session
from airflow_delayjobs.admin.watchdog.checks import CatalogHealth, check_catalogs, describe_outages
from airflow_delayjobs.admin.watchdog.draining import record_draining_dags
from airflow_delayjobs.admin.watchdog.state import ClaimLostError, OpenAlert, SharedState
from airflow_delayjobs.common.sdk.context import now
from airflow_delayjobs.desk.book.book import desk_id
from airflow_delayjobs.desk.model.admin_contacts import AdminContacts
from airflow_delayjobs.messaging.notices.i18n import Language
from airflow_delayjobs.messaging.notices.render import Notice, NoticeTemplates
from airflow_delayjobs.messaging.notices.text.watchdog import Ending, Outage, OutageNotice, RecoveryNotice
from airflow_delayjobs.messaging.transport import domains
from airflow_delayjobs.messaging.transport.addresses import Person
from airflow_delayjobs.messaging.transport.channels import channels_by_key
from airflow_delayjobs.messaging.transport.message import Message, message_id
from airflow_delayjobs.messaging.transport.send_loop import SENDER_RETRY_DELAY, send_messages
from airflow_delayjobs.messaging.transport.smtp import deployment_id

RECOVERY_GRACE = timedelta(seconds=30)
"""How long a catalog must be well before its alert is closed."""
_CLAIM_DURATION = timedelta(minutes=3)
"""After this long, another worker takes over from one that died while it was sending."""
_RETRY_DELAY = timedelta(minutes=1)

log = logging.getLogger(__name__)


class _Update(NamedTuple):
    """What one admin must be told about one catalog: its outages, or else how they ended."""

    catalog: CatalogHealth
    contacts: AdminContacts
    to: Person
    earlier: OpenAlert | None
    ending: Ending | None = None

    @property
    def retry_key(self) -> str:
        return f"{self.contacts.smtp_conn_id} {self.to.key}"


@dataclass
class Watchdog:
    """The watchdog of one API worker.

    Grace periods are timed in memory. They therefore start again with the API server, and after a failed
    poll: the other services need time to recover from the same restart or database outage.
    """

    _seen_since: dict[tuple[str, Outage | None], datetime] = field(default_factory=dict)
    """Since when each catalog has had each outage. The outage None stands for being well."""
    _logged: set[str] = field(default_factory=set)

    def poll(self) -> None:
        seen_before, self._seen_since = self._seen_since, {}
        with open_session() as session:
            # Read the state first: if another worker acts on later checks, this poll's writes then fail.
            state = SharedState(session)
            catalogs = check_catalogs(session, state.value.removed, now())
            record_draining_dags(session, [entry.name for entry in catalogs if not entry.is_removed], now())
        for catalog in catalogs:
            outages: list[Outage | None] = [*catalog.outages] or [None]
            for outage in outages:
                self._seen_since[catalog.name, outage] = seen_before.get((catalog.name, outage), now())
        self._log_outages(catalogs)
        if not catalogs or (state.value.claimed_until and now() < state.value.claimed_until):
            return
        with suppress(ClaimLostError):
            _tidy_state(state, catalogs)
            updates = [update for catalog in catalogs for update in self._plan(catalog, state.value.alerts)]
            for batch in _group_by_message(updates, state):
                _send(batch, state)

    def _find_lasting_outages(self, catalog: CatalogHealth) -> set[Outage]:
        return {
            outage
            for outage, grace in catalog.outages.items()
            if now() - self._seen_since[catalog.name, outage] >= grace
        }

    def _log_outages(self, catalogs: Sequence[CatalogHealth]) -> None:
        """Log each outage once, since some catalogs have no admin who can be reached from here."""
        lines = {
            f"The catalog {catalog.name} fails the watchdog's {outage} check."
            + ("" if catalog.contacts and catalog.contacts.admins else " It has no admin address to alert.")
            for catalog in catalogs
            for outage in self._find_lasting_outages(catalog)
        }
        for line in sorted(lines - self._logged):
            log.error("%s", line)
        self._logged = lines

    def _plan(self, catalog: CatalogHealth, alerts: Sequence[OpenAlert]) -> Iterator[_Update]:
        if not (contacts := catalog.contacts):
            return
        earlier = {alert.to.key: alert for alert in alerts if alert.catalog == catalog.name}
        if catalog.outages:
            lasting = self._find_lasting_outages(catalog)
            for admin in contacts.admins:
                alert = earlier.get(admin.key)
                if lasting.difference(alert.outages if alert else ()):
                    yield _Update(catalog, contacts, admin, alert)
        elif now() - self._seen_since[catalog.name, None] >= RECOVERY_GRACE:
            for alert in earlier.values():
                yield _Update(catalog, contacts, alert.to, alert, _find_ending(catalog, alert))


def _find_ending(catalog: CatalogHealth, alert: OpenAlert) -> Ending:
    if catalog.is_removed:
        return "removed"
    return "paused" if catalog.excused.intersection(alert.outages) else "fixed"


def _tidy_state(state: SharedState, catalogs: Sequence[CatalogHealth]) -> None:
    """Record the removed catalogs, and drop past retry times and the alerts of deleted desk DAGs."""
    names = {catalog.name for catalog in catalogs}
    state.write(
        replace(
            state.value,
            alerts=[alert for alert in state.value.alerts if alert.catalog in names],
            removed=[catalog.name for catalog in catalogs if catalog.is_removed],
            retries={key: at for key, at in state.value.retries.items() if at > now()},
        )
    )


def _group_by_message(updates: Sequence[_Update], state: SharedState) -> list[list[_Update]]:
    """Group the updates that are due, so that an admin of several catalogs gets one message."""
    batches = defaultdict(list)
    for update in updates:
        if update.retry_key not in state.value.retries:
            contacts = update.contacts
            settings = (contacts.from_email, contacts.language, *contacts.allowed_domains)
            batches[update.retry_key, update.ending, settings].append(update)
    return list(batches.values())


def _send(batch: Sequence[_Update], state: SharedState) -> None:
    """Claim the state, send one message, and record the result. A crash repeats it with the same id."""
    first, message = batch[0], _build_message(batch, state.value.last_sent_at)
    state.write(replace(state.value, claimed_until=now() + _CLAIM_DURATION))
    contacts, dag_id = first.contacts, desk_id(first.catalog.name)
    domains.set_for_dag(dag_id, domains.parse_allowed_domains(contacts.allowed_domains or None))
    result = send_messages([message], lambda _: None, contacts.smtp_conn_id, contacts.from_email, dag_id)

    after = replace(state.value, claimed_until=None)
    error = next(iter(result.failed.values()), None)
    is_refused = error is not None and error.personal and not error.temporary
    # An outage is worth every retry. Its end is not, to an address that no longer exists.
    if error and not (first.ending and is_refused):
        delay = _RETRY_DELAY if error.temporary and not error.sender_fault else SENDER_RETRY_DELAY
        state.write(replace(after, retries=after.retries | {first.retry_key: now() + delay}))
        return
    closed = [update.earlier for update in batch]
    opened = [_open_alert(update, message) for update in batch if not update.ending]
    alerts = [alert for alert in after.alerts if alert not in closed]
    state.write(replace(after, alerts=[*alerts, *opened], last_sent_at=now()))


def _open_alert(update: _Update, message: Message) -> OpenAlert:
    outages = sorted({*update.catalog.outages, *(update.earlier.outages if update.earlier else ())})
    return OpenAlert(update.catalog.name, update.to, outages, message.id)


def _build_message(batch: Sequence[_Update], last_sent_at: datetime | None) -> Message:
    first, names = batch[0], [update.catalog.name for update in batch]
    language, today = (
        Language(first.contacts.language),
        now().astimezone(ZoneInfo(first.contacts.zone)).date(),
    )
    link = (conf.get("api", "base_url", fallback=None) or "http://localhost:8080").rstrip("/")
    notice: Notice
    if first.ending:
        notice = RecoveryNotice(names, first.ending, today, f"{link}/plugin/delays", language)
    else:
        with open_session() as session:
            details = [describe_outages(session, update.catalog, now()) for update in batch]
        notice = OutageNotice(details, today, f"{link}/plugin/delays", language)
    to = channels_by_key([], [first.to.key]).get(first.to.key, first.to)
    identifier = message_id("watchdog", deployment_id(), to.key, notice.subject(), str(last_sent_at))
    thread = first.earlier.message_id if first.earlier else None
    return NoticeTemplates({}, {}).build_message({}, to, notice, identifier, thread)
