"""List S3, GCS and Azure by a key prefix, which fsspec's ``ls`` cannot do."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from airflow_delayjobs.readiness.files.errors import http_status
from airflow_delayjobs.readiness.result import BrokenCheckError

Entry = dict[str, Any]


async def _list_s3(store: Any, bucket: str, prefix: str) -> list[Entry]:
    return await store._lsdir(bucket, prefix=prefix)


async def _list_gcs(store: Any, bucket: str, prefix: str) -> list[Entry]:
    return await store._ls(bucket, detail=True, prefix=prefix)


async def _list_azure(store: Any, container: str, prefix: str) -> list[Entry]:
    async with store.service_client.get_container_client(container) as client:
        blobs = [blob async for blob in client.walk_blobs(name_starts_with=prefix, include=["metadata"])]
    return await store._details(blobs)


_LISTERS: dict[str, Callable[[Any, str, str], Awaitable[list[Entry]]]] = {
    "s3fs": _list_s3,
    "gcsfs": _list_gcs,
    "adlfs": _list_azure,
}


def _driver(store: Any) -> str:
    return type(store).__module__.partition(".")[0]


def can_list_by_prefix(store: Any) -> bool:
    return _driver(store) in _LISTERS


def list_by_prefix(store: Any, start: str) -> list[Entry]:
    """List the files and folders whose path starts with ``start``, without descending into the folders."""
    from fsspec.asyn import sync  # type: ignore[import-untyped]

    bucket, _, prefix = start.partition("/")
    store.invalidate_cache()  # The drivers cache a bucket's listing under its name, whatever the prefix.
    try:
        entries = sync(store.loop, _LISTERS[_driver(store)], store, bucket, prefix)
    except Exception as error:
        if isinstance(error, FileNotFoundError) or http_status(error) == 404:
            raise BrokenCheckError(
                f"The bucket or container {bucket!r} does not exist. Check its name, and the connection."
            ) from error
        raise
    return [entry for entry in entries if entry["name"].startswith(start)]
