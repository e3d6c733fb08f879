"""Recipients that are not mail addresses, and the keys under which the records know them."""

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

_CHAT = "chat:"
_DEEPEST = 4  # objects within objects


@dataclass(frozen=True)
class Chat:
    """A chat that Apprise reaches, such as a Teams channel.

    :param conn_id: A connection of any type, whose password holds the chat's URL.
    """

    conn_id: str

    def __post_init__(self) -> None:
        # The value is not shown: it may be the URL.
        if not isinstance(self.conn_id, str) or not re.fullmatch(r"(?!.*://)[^\s@{]+", self.conn_id):
            raise ValueError("Chat(conn_id) takes a connection's id. Put the URL in that one's password.")


@dataclass(frozen=True)
class Channel(Person):
    """A chat or an Airflow notifier. Its ``address`` is the same in every process, and holds no secret.

    :param identity: Equal for two that would send the same, whatever a catalog calls them.
    """

    identity: str = ""
    target: Any = field(default=None, compare=False, repr=False)

    @property
    def conn_ids(self) -> list[str]:
        return _conn_ids(self.target)


def to_channel(target: object) -> Channel | None:
    """None if it is neither a ``Chat`` nor a notifier."""
    from airflow.sdk import BaseNotifier

    if isinstance(target, Chat):
        key = _CHAT + target.conn_id
    elif isinstance(target, BaseNotifier):
        connections = " ".join(one for one in _conn_ids(target) if re.fullmatch(r"[\w.-]+", one))
        digest = hashlib.sha256(json.dumps(_plain(target, _DEEPEST)).encode()).hexdigest()[:12]
        key = f"{type(target).__name__}({connections}):{digest}"
    else:
        return None
    return Channel(key, identity=key, target=target)


def parse_channels(channels: object) -> dict[str, Channel]:
    """By name in lower case. A notifier goes by its name, so that an edit leaves it the same recipient."""
    example = "such as {'#sales': Chat('sales_chat')}"
    if not isinstance(channels, Mapping):
        raise ValueError(f"channels must map names to chats or notifiers, {example}.")
    found: dict[str, Channel] = {}
    for name, target in channels.items():
        if not (isinstance(name, str) and CHANNEL_NAME.fullmatch(name)):
            raise ValueError(f"channels has the key {name!r}. A name is '#' and one word, {example}.")
        if name.casefold() in found:
            raise ValueError(f"channels has {name!r} twice, as rows cannot tell case apart. Rename one.")
        if not (channel := to_channel(target)):
            raise ValueError(f"channels[{name!r}] must be Chat(conn_id) or an Airflow notifier.")
        found[name.casefold()] = (
            channel if isinstance(target, Chat) else replace(channel, address=name.casefold())
        )
    return found


def channels_by_key(entries: Iterable[object], told: Collection[str]) -> dict[str, Channel]:
    """What to send through for each channel among ``entries``, and for those ``told`` that have gone since.

    An edit changes a notifier's key. If just one of the same class and connection has not been told, it is
    taken for the edited one and keeps the old key, so that it hears no "delayed" twice and gets its ending.
    """
    first: dict[str, Channel] = {}
    found = {one.key: first.setdefault(one.identity, one) for one in entries if isinstance(one, Channel)}
    for gone in [key for key in told if key not in found and not is_mail(key)]:
        stem = gone.rpartition(":")[0]
        heirs = [key for key, one in found.items() if one.key not in told and key.rpartition(":")[0] == stem]
        if gone.startswith(_CHAT):
            found[gone] = Channel(gone, target=Chat(gone.removeprefix(_CHAT)))
        elif stem and len(heirs) == 1:
            found[gone] = found[heirs[0]] = replace(found[heirs[0]], address=gone)
    return found


def _conn_ids(target: object) -> list[str]:
    values = [value for name, value in sorted(vars(target).items()) if name.endswith("conn_id")]
    return [value for value in values if value and isinstance(value, str)]


def _plain(value: Any, depth: int) -> Any:
    """What a value is made of, as JSON, without a memory address or an order that differs by process."""
    if value is None or isinstance(value, str | int | float):
        return value
    plain = partial(_plain, depth=depth)
    if isinstance(value, dict):
        return sorted(([plain(key), plain(one)] for key, one in value.items()), key=str)
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if isinstance(value, list | tuple):
        return [plain(one) for one in value]
    if not depth:
        return type(value).__qualname__
    plain = partial(_plain, depth=depth - 1)
    if isinstance(value, partial):
        return plain([value.func, value.args, value.keywords])
    if isinstance(value, FunctionType):
        held = [cell.cell_contents for cell in value.__closure__ or ()]
        return plain([value.__qualname__, value.__code__, value.__defaults__, held])
    if isinstance(value, CodeType):
        return plain([value.co_names, value.co_consts])
    if isinstance(value, type) or not getattr(value, "__dict__", None):
        return re.sub(rf" at 0x\w+|{DAG_MODULE_PREFIX}\w+", "", repr(value))
    return [type(value).__qualname__, plain(_settings(value))]


def _settings(value: object) -> dict[str, Any]:
    """Its attributes, but for what it gains by being used, and what a newer provider may add unset."""
    return {
        name: one
        for name, one in vars(value).items()
        if one is not None
        and name not in ("context", "_log")
        and not isinstance(getattr(type(value), name, None), cached_property)
    }
