"""Parse a file's address, and open its store."""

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
    """A parsed file address. ``ObjectStoragePath`` would read a pattern's ``?`` as the start of a query.

    :param path: The path in the form that the store's file system takes.
    :param address: The address for display, without the connection. It parses to the same path.
    """

    protocol: str
    conn_id: str | None
    path: str
    address: str

    @classmethod
    def parse(cls, address: str, conn_id: str | None) -> FileLocation:
        match = _ADDRESS.fullmatch(address)
        protocol, user, host, rest = match.groups() if match else ("file", None, "", address)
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
            return cls._parse_sftp(protocol, conn_id or user, host, rest)
        if protocol in _AZURE and "." in host:  # an account's host: no container's name has a dot
            return cls._parse_azure(protocol, conn_id, user, host, rest)
        return cls(protocol, conn_id or user or None, host + rest, f"{protocol}://{host}{rest}")

    @classmethod
    def _parse_sftp(cls, protocol: str, conn_id: str | None, host: str, path: str) -> FileLocation:
        """Parse an SFTP address. The connection selects the server, and ``/~/`` is the user's home folder."""
        address = f"{protocol}://{host}{path}"
        if not (conn_id and path):
            raise ValueError(
                f"path={address!r} needs a connection and a file. "
                f"Write it like '{protocol}://conn_id@host/in/sales.csv'."
            )
        return cls(protocol, conn_id, re.sub(r"^/~/", "./", path), address)

    @classmethod
    def _parse_azure(
        cls, protocol: str, conn_id: str | None, container: str | None, host: str, path: str
    ) -> FileLocation:
        """Parse Azure's own address form, which has the container in place of the connection."""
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
    """Return an address's fsspec file system, and its path there. This may block while logging in.

    fsspec returns the same cached file system even after its connection has dropped. After an error, call its
    ``clear_instance_cache()`` and open the address again.
    """
    from airflow.sdk import Connection
    from airflow.sdk.io import attach, get_fs, has_fs

    location = FileLocation.parse(address, conn_id)
    if location.conn_id:  # fail if it is missing: Amazon's provider would use the machine's credentials
        Connection.get(location.conn_id)
    if has_fs(location.protocol):  # attach() would cache the login for the life of the process
        return get_fs(location.protocol, location.conn_id), location.path
    return attach(
        location.protocol, location.conn_id
    ).fs, location.path  # a file system that the DAG file attached
