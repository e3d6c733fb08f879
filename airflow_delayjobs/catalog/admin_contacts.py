"""Publish how to reach a catalog's admins, for the watchdog, which cannot import the DAG file."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from airflow_delayjobs.desk.book.book import desk_id
from airflow_delayjobs.desk.model.admin_contacts import AdminContacts
from airflow_delayjobs.messaging.transport import domains
from airflow_delayjobs.messaging.transport.addresses import Person, is_mail
from airflow_delayjobs.messaging.transport.channels import Chat

if TYPE_CHECKING:
    from airflow_delayjobs.catalog.catalog import Catalog
    from airflow_delayjobs.catalog.desk_runtime import SdkServices
    from airflow_delayjobs.desk.book.book import Book


def build_contacts(catalog: Catalog) -> AdminContacts:
    """Return the settings that are known when the DAG file is parsed."""
    is_templated = "{" in catalog.smtp_conn_id
    return AdminContacts(
        admins=_addresses_and_chats(catalog.admin),
        smtp_conn_id="" if is_templated else catalog.smtp_conn_id,
        from_email=catalog.from_email,
        language=catalog.language,
        zone=str(catalog.calendar["timezone"]),
        allowed_domains=domains.list_own_entries(desk_id(catalog.name)),
        has_lookups=is_templated or not all(isinstance(entry, Person) for entry in catalog.admin),
    )


def store_lookups(catalog: Catalog, services: SdkServices, book: Book) -> None:
    """Store the results of the templates and queries. If they all fail, the earlier results stay."""
    if not (contacts := build_contacts(catalog)).has_lookups:
        return
    people, failed = services.admins()
    found = [person for person in _addresses_and_chats(people) if person not in contacts.admins]
    if found or not failed:
        book.put(replace(contacts, admins=found, smtp_conn_id=services.render_smtp_conn_id()))


def _addresses_and_chats(entries: Iterable[object]) -> list[Person]:
    people = [
        Person(entry.address, entry.name)
        for entry in entries
        if isinstance(entry, Person)
        and (is_mail(entry.address) or isinstance(getattr(entry, "target", None), Chat))
    ]
    return sorted(people, key=lambda person: person.key)  # A set's order would change the serialized DAG.
