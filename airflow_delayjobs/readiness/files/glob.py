"""Find the files in a store that match a shell pattern."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

from airflow_delayjobs.readiness.files.completeness import FileInfo, finished_name, is_marker, is_unfinished
from airflow_delayjobs.readiness.files.object_stores import Entry, can_list_by_prefix, list_by_prefix
from airflow_delayjobs.readiness.result import BrokenCheckError

_WILDCARD = re.compile(r"[*?[]")
_MAX_EXPANSIONS = 1000
_TIME_KEYS = ("mtime", "LastModified", "last_modified")  # local, SFTP and GCS; S3; Azure


def expand_braces(path: str) -> list[str]:
    """Expand braces into patterns: ``*.{csv,txt}`` gives ``*.csv`` and ``*.txt``."""
    import bracex

    try:
        return bracex.expand(path, keep_escapes=True, limit=_MAX_EXPANSIONS)
    except bracex.ExpansionLimitException:
        raise ValueError(
            f"The braces in path={path!r} stand for over {_MAX_EXPANSIONS} names. Use * or [0-9]."
        ) from None


def _fixed_folder(path: str) -> str:
    return os.path.dirname(re.split(r"[*?[{]", path)[0])


def nearest_folder(path: str) -> str:
    """Return the deepest existing folder in the fixed part of a local pattern."""
    folder = _fixed_folder(path)
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return folder


def find_missing_folder(store: Any, path: str) -> str | None:
    """Return the folder in the fixed part of a pattern, if it does not exist. A bucket has no folders."""
    folder = _fixed_folder(path)
    if folder and not can_list_by_prefix(store):
        try:
            store.info(folder)
        except OSError as error:  # The listing has worked, so no other error is a reason to fail the check.
            return folder if isinstance(error, FileNotFoundError) else None
    return None


def find_files(store: Any, path: str) -> list[FileInfo]:
    patterns = expand_braces(path)
    fixed_parts = [_WILDCARD.split(pattern)[0] for pattern in patterns]
    search = _Search(store, os.path.commonprefix(fixed_parts))  # noqa: RUF071 (it may end inside a name)
    files = {file for pattern in patterns for file in search.files(pattern)}
    return sorted(files, key=lambda file: (file.path, file.is_marker, file.is_unfinished))


class _Search:
    """A glob that lists each folder once. fsspec's own ``glob`` treats an unreadable folder as empty.

    :param prefix: What every matching path starts with.
    """

    def __init__(self, store: Any, prefix: str) -> None:
        self._store, self._prefix = store, prefix
        self._is_bucket_checked = False
        self._listings: dict[str, list[Entry]] = {}

    def files(self, pattern: str) -> Iterator[FileInfo]:
        wants_marker = is_marker(_name(pattern))
        for file in self._by_pattern(pattern) if _WILDCARD.search(pattern) else self._by_name(pattern):
            yield replace(file, is_marker=wants_marker and is_marker(_name(file.path)))

    def _by_name(self, path: str) -> Iterator[FileInfo]:
        entry = self._info(path)
        if not entry and not self._is_bucket_checked and can_list_by_prefix(self._store):
            list_by_prefix(self._store, path)  # Only a listing tells a missing bucket from a missing file.
            self._is_bucket_checked = True
        if entry and entry["type"] == "directory":
            raise BrokenCheckError(f"{path} is a folder. For the files in it, end the path with '/*'.")
        if entry and entry["type"] == "file":
            yield _to_file_info(entry, unfinished=False)

    def _by_pattern(self, pattern: str) -> Iterator[FileInfo]:
        folder, slash, _ = _WILDCARD.split(pattern)[0].rpartition("/")
        parts = pattern.removeprefix(folder + slash).split("/")
        return self._walk(folder or slash, parts, in_unfinished=False)

    def _walk(self, folder: str, parts: Sequence[str], in_unfinished: bool) -> Iterator[FileInfo]:
        part, *rest = parts
        if part == "**":
            yield from self._walk(folder, rest or ["*"], in_unfinished)
        for listed in self._list(folder):
            path, name = listed["name"].rstrip("/"), _name(listed["name"])
            if name.startswith(".") and not part.startswith("."):
                continue
            unfinished = is_unfinished(name, part)
            names = [name, finished_name(name)] if unfinished else [name]
            unfinished = unfinished or in_unfinished
            if part == "**":
                if listed["type"] == "directory" and not _is_link(listed):
                    yield from self._walk(path, parts, unfinished)
            elif any(candidate == part or fnmatchcase(candidate, part) for candidate in names):
                entry = self._info(path) if _is_link(listed) else listed
                if entry and entry["type"] == "directory" and rest:
                    yield from self._walk(path, rest, unfinished)
                elif entry and entry["type"] == "file" and not rest:
                    yield _to_file_info(entry, unfinished)

    def _list(self, folder: str) -> list[Entry]:
        if folder not in self._listings:
            try:
                if folder and can_list_by_prefix(self._store):
                    start = self._prefix if self._prefix.startswith(f"{folder}/") else f"{folder}/"
                    listed = list_by_prefix(self._store, start)
                else:
                    listed = self._store.ls(folder, detail=True)
            except (FileNotFoundError, NotADirectoryError):
                listed = []
            # A cloud store may list a folder among its own contents.
            self._listings[folder] = [
                entry for entry in listed if entry["name"].strip("/") != folder.strip("/")
            ]
        return self._listings[folder]

    def _info(self, path: str) -> Entry | None:
        try:
            return self._store.info(path)
        except (FileNotFoundError, NotADirectoryError):
            return None


def _name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _is_link(entry: Entry) -> bool:
    return bool(entry.get("islink")) or entry["type"] == "link"


def _to_file_info(entry: Entry, unfinished: bool) -> FileInfo:
    return FileInfo(entry["name"], entry["size"] or 0, _modified(entry), is_unfinished=unfinished)


def _modified(entry: Entry) -> datetime | None:
    value = next((entry[key] for key in _TIME_KEYS if entry.get(key) is not None), None)
    if isinstance(value, int | float):
        return datetime.fromtimestamp(value, UTC)
    return value if isinstance(value, datetime) and value.tzinfo else None
