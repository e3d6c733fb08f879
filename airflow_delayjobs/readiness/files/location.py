"""From a file's address to its store, and to its path there."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

_ADDRESS = re.compile(
    r"(?P<protocol>[A-Za-z][\w+.-]*)://(?:(?P<user>[^/]*)@)?(?P<host>[^/]*)(?P<rest>.*)", re.DOTALL
)
_LOCAL = ("file", "local")
_SERVERS = ("sftp", "ssh")
_AZURE = ("abfs", "abfss")


@dataclass(frozen=True)
class FileLocation:
    """An address taken apart. ``ObjectStoragePath`` would read a pattern's ``?`` as the start of a query.

    :param path: As the store's file system takes it.
    :param address: As people read it, without the connection. It parses to the same path.
    """

    protocol: str
    conn_id: str | None
    path: str
    address: str

    @classmethod
    def parse(cls, address: str, conn_id: str | None) -> FileLocation:
        found = _ADDRESS.fullmatch(address)
        protocol, user, host, rest = found.groups() if found else ("file", None, "", address)
        protocol = protocol.lower()
        if ":" in (user or ""):
            raise ValueError("path holds a password. Put the login in a connection, and give its conn_id.")
        if not (host + rest).strip("/") or (protocol in _LOCAL and (host or not rest.startswith("/"))):
            raise ValueError(
                f"path={address!r} must be a whole path, such as '/data/in/sales.csv' or "
                "'s3://bucket/sales.csv'."
            )
        if rest.endswith("/"):
            raise ValueError(f"path={address!r} names a folder. For the files in it, write '{address}*'.")
        if protocol in _LOCAL:
            return cls(protocol, None, rest, rest)
        if protocol in _SERVERS:
            return cls._on_server(protocol, conn_id or user, host, rest)
        if protocol in _AZURE and "." in host:  # an account's host: no container's name has a dot
            return cls._in_account(protocol, conn_id, user, host, rest)
        return cls(protocol, conn_id or user or None, host + rest, f"{protocol}://{host}{rest}")

    @classmethod
    def _on_server(cls, protocol: str, conn_id: str | None, host: str, path: str) -> FileLocation:
        """The connection says which server it is. ``/~/`` is the login's home folder."""
        address = f"{protocol}://{host}{path}"
        if not (conn_id and path):
            raise ValueError(
                f"path={address!r} needs a connection and a file. "
                f"Write it like '{protocol}://conn_id@host/in/sales.csv'."
            )
        return cls(protocol, conn_id, re.sub(r"^/~/", "./", path), address)

    @classmethod
    def _in_account(
        cls, protocol: str, conn_id: str | None, container: str | None, host: str, path: str
    ) -> FileLocation:
        """Azure's own form has the container where other addresses have the connection."""
        if not (container and path):
            raise ValueError(
                f"path='{protocol}://{host}{path}' needs a container and a file. "
                f"Write it as a text like '{protocol}://container@{host}/in/sales.csv', and give conn_id."
            )
        return cls(protocol, conn_id or None, container + path, f"{protocol}://{container}@{host}{path}")

    @property
    def local(self) -> bool:
        return self.protocol in _LOCAL

    def __str__(self) -> str:
        return self.address


def open_address(address: str, conn_id: str | None = None) -> tuple[Any, str]:
    """The fsspec file system that an address is in, and the path there. It may block, to log in.

    fsspec hands out the same file system again even if its connection has dropped. After an error, call
    its ``clear_instance_cache()`` and open the address anew.
    """
    from airflow.sdk import Connection
    from airflow.sdk.io import attach, get_fs, has_fs

    place = FileLocation.parse(address, conn_id)
    if place.conn_id:  # without it, Amazon's provider would try the machine's own login
        Connection.get(place.conn_id)
    if has_fs(place.protocol):  # not from attach, which keeps a login for as long as the process lives
        return get_fs(place.protocol, place.conn_id), place.path
    return attach(place.protocol, place.conn_id).fs, place.path  # one that the DAG file has attached
