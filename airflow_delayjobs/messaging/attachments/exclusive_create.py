"""Create a file in a store without overwriting, and raise ``FileExistsError`` if the name is taken."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from airflow_delayjobs.readiness.files.location import FileLocation

_S3_NAME_TAKEN = ("PreconditionFailed", "ConditionalRequestConflict")


def is_taken(store: Any, path: str) -> bool:
    """Check whether a path exists. The store's own ``exists`` returns False after any error."""
    try:
        store.info(path)
    except FileNotFoundError:
        return False
    return True


def upload_new(store: Any, source: str, location: FileLocation) -> None:
    """Upload a local file to an object store, with a conditional write."""
    try:
        store.put_file(source, location.path, mode="create")
    except OSError as error:
        response = getattr(error.__cause__, "response", None)
        s3_code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
        if s3_code in _S3_NAME_TAKEN:
            raise FileExistsError(location.path) from error
        if s3_code != "NotImplemented":
            raise
        store.put_file(source, location.path)  # Some S3-compatible stores have no conditional writes.


def upload_into_folder(store: Any, source: str, path: str) -> None:
    """Upload into a folder that exists. Older sshfs releases try to make it, which a login may not."""
    if _is_sftp(store):
        _call_sftp(store, "put", source, path)
    else:
        store.put_file(source, path)


def rename_new(store: Any, draft: str, location: FileLocation) -> None:
    """Give a draft in the same folder its final name. The caller removes the draft if it is still there."""
    if location.local:
        _rename_locally(Path(draft), Path(location.path))
    elif _is_sftp(store):
        _rename_over_sftp(store, draft, location.path)
    elif is_taken(store, location.path):
        raise FileExistsError(location.path)
    else:
        store.mv(draft, location.path)


def _rename_locally(draft: Path, target: Path) -> None:
    try:
        os.link(draft, target)  # Unlike a rename, a link never replaces a file.
    except FileExistsError:
        raise
    except OSError:  # This file system has no hard links, so lock the name.
        lock = target.with_name(f".{target.name}.lock")
        lock.touch(exist_ok=False)
        try:
            if target.exists():
                raise FileExistsError(target) from None
            os.rename(draft, target)
        finally:
            lock.unlink()


def _rename_over_sftp(store: Any, draft: str, target: str) -> None:
    """Use the protocol's own rename. The one behind sshfs's ``mv`` is an extension that overwrites."""
    from asyncssh import SFTPError

    try:
        _call_sftp(store, "rename", draft, target)
    except SFTPError as error:
        if is_taken(store, target):  # OpenSSH gives no reason for a failure.
            raise FileExistsError(target) from error
        raise


def _is_sftp(store: Any) -> bool:
    return type(store).__module__.startswith("sshfs.")


def _call_sftp(store: Any, method: str, *arguments: str) -> None:
    """Call asyncssh's client on one of sshfs's open channels, since a server may allow no further session."""
    from fsspec.asyn import sync  # type: ignore[import-untyped]

    async def call() -> None:
        async with store._pool.get() as channel:
            await getattr(channel, method)(*arguments)

    sync(store.loop, call)
