"""How to reach a catalog's admins without importing its DAG file."""

from __future__ import annotations

from dataclasses import dataclass, field

from airflow_delayjobs.common.storage.record import Record
from airflow_delayjobs.messaging.transport.addresses import Person


@dataclass(frozen=True)
class AdminContacts(Record):
    """The settings that the watchdog needs in order to alert a catalog's admins.

    The serialized desk DAG has the settings as of the last good parse. The API server runs no template or
    query of a DAG's author, so the desk resolves those and stores the results in the book.

    :param admins: Mail addresses and chats. A notifier is code in the DAG file, and so is left out.
    :param smtp_conn_id: Empty if it is a template that is not rendered yet.
    :param allowed_domains: The catalog's own list, if it has one.
    :param has_lookups: Some admin, or the connection id, is a template or a query.
    """

    admins: list[Person]
    smtp_conn_id: str
    from_email: str | None = None
    language: str = "en"
    zone: str = "UTC"
    allowed_domains: list[str] = field(default_factory=list)
    has_lookups: bool = False
    version: int = field(default=1, kw_only=True)
