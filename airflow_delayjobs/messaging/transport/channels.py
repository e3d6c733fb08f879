"""Chats and notifiers as recipients, and the stable keys that identify them in records."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from types import CodeType, FunctionType
from typing import Any

from airflow_delayjobs.common.sdk.task_sdk import DAG_MODULE_PREFIX
from airflow_delayjobs.messaging.transport.addresses import CHANNEL_NAME, Person, is_mail

_CHAT_PREFIX = "chat:"
_MAX_DEPTH = 4  # How many levels of nested objects a fingerprint covers.


@dataclass(frozen=True)
class Chat:
    """A chat service that Apprise supports, such as a Teams channel.

    :param conn_id: A connection of any type, whose password holds the chat's URL.
    """

    conn_id: str

    def __post_init__(self) -> None:
        # The value is not shown: it may be the URL.
        if not isinstance(self.conn_id, str) or not re.fullmatch(r"(?!.*://)[^\s@{]+", self.conn_id):
            raise ValueError("Chat(conn_id) takes a connection's id. Put the URL in its password field.")


@dataclass(frozen=True)
class Channel(Person):
    """A chat or an Airflow notifier. Its ``address`` is the same in every process, and holds no secret.

    :param identity: Equal for channels with the same configuration, whatever a catalog names them.
    """

    identity: str = ""
    target: Any = field(default=None, compare=False, repr=False)

    @property
    def conn_ids(self) -> list[str]:
        return _conn_ids(self.target)


def to_channel(target: object) -> Channel | None:
    """Wrap a ``Chat`` or a notifier in a channel. Return None for anything else."""
    from airflow.sdk import BaseNotifier

    if isinstance(target, Chat):
        key = _CHAT_PREFIX + target.conn_id
    elif isinstance(target, BaseNotifier):
        connections = " ".join(conn_id for conn_id in _conn_ids(target) if re.fullmatch(r"[\w.-]+", conn_id))
        digest = hashlib.sha256(json.dumps(_fingerprint(target, _MAX_DEPTH)).encode()).hexdigest()[:12]
        key = f"{type(target).__name__}({connections}):{digest}"
    else:
        return None
    return Channel(key, identity=key, target=target)


def parse_channels(channels: object) -> dict[str, Channel]:
    """Return channels by lower-case name. A notifier's key is its name, so that editing it keeps the key."""
    example = "such as {'#sales': Chat('sales_chat')}"
    if not isinstance(channels, Mapping):
        raise ValueError(f"channels must map names to chats or notifiers, {example}.")
    by_name: dict[str, Channel] = {}
    for name, target in channels.items():
        if not (isinstance(name, str) and CHANNEL_NAME.fullmatch(name)):
            raise ValueError(f"channels has the key {name!r}. A name is '#' and one word, {example}.")
        if name.casefold() in by_name:
            raise ValueError(f"channels has {name!r} twice, as names ignore case. Rename one.")
        if not (channel := to_channel(target)):
            raise ValueError(f"channels[{name!r}] must be Chat(conn_id) or an Airflow notifier.")
        by_name[name.casefold()] = (
            channel if isinstance(target, Chat) else replace(channel, address=name.casefold())
        )
    return by_name


def channels_by_key(entries: Iterable[object], notified: Collection[str]) -> dict[str, Channel]:
    """Return the channels in ``entries`` by key, and those in ``notified`` that have since been removed.

    Editing a notifier changes its key. If exactly one notifier of the same class and connection has not been
    notified, it is assumed to be the edited one and keeps the old key. It then gets the outcome notice, and
    no second delay notice.
    """
    first: dict[str, Channel] = {}
    by_key = {
        channel.key: first.setdefault(channel.identity, channel)
        for channel in entries
        if isinstance(channel, Channel)
    }
    for old_key in [key for key in notified if key not in by_key and not is_mail(key)]:
        stem = old_key.rpartition(":")[0]
        candidates = [
            key
            for key, channel in by_key.items()
            if channel.key not in notified and key.rpartition(":")[0] == stem
        ]
        if old_key.startswith(_CHAT_PREFIX):
            by_key[old_key] = Channel(old_key, target=Chat(old_key.removeprefix(_CHAT_PREFIX)))
        elif stem and len(candidates) == 1:
            by_key[old_key] = by_key[candidates[0]] = replace(by_key[candidates[0]], address=old_key)
    return by_key


def _conn_ids(target: object) -> list[str]:
    values = [value for name, value in sorted(vars(target).items()) if name.endswith("conn_id")]
    return [value for value in values if value and isinstance(value, str)]


def _fingerprint(value: Any, depth: int) -> Any:
    """Describe a value as JSON data that is the same in every process: no memory addresses or set order."""
    if value is None or isinstance(value, str | int | float):
        return value
    recurse = partial(_fingerprint, depth=depth)
    if isinstance(value, dict):
        return sorted(([recurse(key), recurse(item)] for key, item in value.items()), key=str)
    if isinstance(value, set | frozenset):
        return sorted(map(recurse, value), key=str)
    if isinstance(value, list | tuple):
        return [recurse(item) for item in value]
    if not depth:
        return type(value).__qualname__
    recurse = partial(_fingerprint, depth=depth - 1)
    if isinstance(value, partial):
        return recurse([value.func, value.args, value.keywords])
    if isinstance(value, FunctionType):
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        return recurse([value.__qualname__, value.__code__, value.__defaults__, closure])
    if isinstance(value, CodeType):
        return recurse([value.co_names, value.co_consts])
    if isinstance(value, type) or not getattr(value, "__dict__", None):
        return re.sub(rf" at 0x\w+|{DAG_MODULE_PREFIX}\w+", "", repr(value))
    return [type(value).__qualname__, recurse(_settings(value))]


def _settings(value: object) -> dict[str, Any]:
    """Return an object's attributes, except runtime state and unset ones, which a newer provider may add."""
    return {
        name: item
        for name, item in vars(value).items()
        if item is not None
        and name not in ("context", "_log")
        and not isinstance(getattr(type(value), name, None), cached_property)
    }
