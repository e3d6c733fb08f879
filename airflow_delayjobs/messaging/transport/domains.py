"""Implement ``allowed_domains``, which limits the addresses that mail is sent to."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from airflow_delayjobs.messaging.transport.addresses import Person, is_mail, read_people
from airflow_delayjobs.messaging.transport.message import envelope_address
from airflow_delayjobs.messaging.transport.smtp import SendError

_SETTING = "[delayjobs] allowed_domains"
_EXAMPLES = "'example.com', '*.example.com' or 'ann@example.org'"
_REFUSAL = "The address is not in "
"""How a refusal's text begins. Records keep only that text, so ``is_refusal`` depends on it."""
_MAX_LISTED = 50


@dataclass(frozen=True)
class AllowedDomains:
    """A list of allowed domains.

    :param name: Where the list is set, for error messages.
    :param entries: Domains, ``*.`` patterns and addresses, in lower case and with ASCII domains.
    """

    name: str
    entries: frozenset[str]

    def allows(self, address: str) -> bool:
        try:
            folded = _fold_address(address)
        except ValueError:
            return False
        domain = folded.rpartition("@")[2]
        labels = domain.split(".")
        patterns = (".".join(["*", *labels[start:]]) for start in range(1, len(labels)))
        return not self.entries.isdisjoint([folded, domain, *patterns])

    def check(self, address: str) -> None:
        """Raise a permanent :class:`SendError` for this recipient alone, unless the address is allowed."""
        if not self.allows(address):
            raise SendError(f"{_REFUSAL}{self.name}.", temporary=False, personal=True)


_catalog_lists: dict[str, AllowedDomains | None] = {}
"""Each catalog's own list, by the ids of its DAGs. A process parses a DAG's file before it runs any of it."""


def set_for_dag(dag_id: str, allowed: AllowedDomains | None) -> None:
    """Replace the global list for all that a DAG's tasks and callbacks send. None restores it."""
    _catalog_lists[dag_id] = allowed


def list_own_entries(dag_id: str) -> list[str]:
    """Return the entries of a DAG's own list, or none if the global list applies to it."""
    own = _catalog_lists.get(dag_id)
    return sorted(own.entries) if own else []


def find_allowed(dag_id: str = "") -> AllowedDomains | None:
    """Return the list in force for a DAG, or None if all domains are allowed.

    Raise :class:`SendError` if the option applies and is empty or invalid, so that a typo allows nothing.
    """
    from airflow.sdk.configuration import conf

    if own := _catalog_lists.get(dag_id):
        return own
    setting = conf.get("delayjobs", "allowed_domains", fallback=None)
    try:
        return None if setting is None else _parse_entries(setting, _SETTING)
    except ValueError as error:
        raise SendError(f"{error} No mail is sent until it is fixed or removed.", temporary=False) from None


def is_limited(dag_id: str) -> bool:
    """Check whether a DAG may not mail every address."""
    try:
        return find_allowed(dag_id) is not None
    except SendError:
        return True


def list_refused(recipients: Iterable[object], dag_id: str) -> list[str]:
    """Return the first literal addresses that a DAG may not mail, for the ``check`` command to read."""
    try:
        allowed = find_allowed(dag_id)
    except SendError:  # The command reports a bad option itself, and the DAG must still import.
        return []
    refused = [address for address in list_addresses(recipients) if allowed and not allowed.allows(address)]
    return refused[:_MAX_LISTED]


def list_addresses(recipients: Iterable[object]) -> list[str]:
    """Return the distinct mail addresses, without the chats, templates and lookups."""
    return sorted({entry.key for entry in recipients if isinstance(entry, Person) and is_mail(entry.address)})


def is_refusal(problem: str) -> bool:
    """Check whether a recorded error says that an address is not allowed."""
    return problem.startswith(_REFUSAL)


def parse_allowed_domains(value: object) -> AllowedDomains | None:
    """Validate the argument of ``report_dags``."""
    if value is None:
        return None
    texts = list(value) if isinstance(value, list | tuple | set | frozenset) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(f"allowed_domains={value!r} must be a list of entries such as {_EXAMPLES}.")
    return _parse_entries(",".join(map(str, texts)), "the catalog's allowed_domains")


@lru_cache
def _parse_entries(text: str, name: str) -> AllowedDomains:
    entries = set()
    for entry in re.findall(r"[^\s,;]+", text):
        try:
            entries.add(_fold_entry(entry))
        except ValueError:
            raise ValueError(f"{entry!r} in {name} is not an entry such as {_EXAMPLES}.") from None
    if not entries:
        raise ValueError(f"There is no entry in {name}. Add one, such as {_EXAMPLES}.")
    return AllowedDomains(name, frozenset(entries))


def _fold_entry(entry: str) -> str:
    """Return an entry in the form in which it is compared. ``@example.com`` and ``*@…`` mean the domain."""
    user, _, domain = entry.rpartition("@")
    is_address = user not in ("", "*")
    wildcard = "*." if domain.startswith("*.") and not is_address else ""
    address = entry if is_address else f"anyone@{domain.removeprefix(wildcard)}"
    if read_people(address) != ([Person(address)], []):
        raise ValueError(entry)
    folded = _fold_address(address)
    return folded if is_address else wildcard + folded.rpartition("@")[2]


def _fold_address(address: str) -> str:
    """Fold the address that the mail server would be given, so that the check and the mail cannot differ."""
    return envelope_address(Person(address)).lower()
