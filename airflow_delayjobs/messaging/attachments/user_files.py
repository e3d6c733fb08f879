"""Check the files that a user's code has made, and assign them to their readers."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from airflow.sdk import ObjectStoragePath

from airflow_delayjobs.common.text import one_line
from airflow_delayjobs.messaging.attachments.audience import Reader
from airflow_delayjobs.messaging.attachments.burst_rows import ValueMatcher
from airflow_delayjobs.messaging.attachments.burst_values import ALL, BurstError, burst_value
from airflow_delayjobs.messaging.attachments.formats import MEGABYTE, TooLargeError
from airflow_delayjobs.messaging.attachments.parts import WHOLE, Attachment, Body, Parts, Values
from airflow_delayjobs.messaging.attachments.storage import numbered_names
from airflow_delayjobs.readiness.files.location import open_address

_PATH_TYPES = (str, os.PathLike, ObjectStoragePath)
_FilesByValue = dict[str, list[Attachment]]


def check_shape(files: object, burst: str | None) -> None:
    """Check that ``files`` is a dict if, and only if, the report is a burst."""
    if burst and files is not None and not isinstance(files, Mapping):
        raise BurstError(
            f"The report is split by {burst!r}, and its files are not, so each reader would get all of them. "
            "Give a dict from each value to its files, such as {'East': path}."
        )
    if not burst and isinstance(files, Mapping):
        raise BurstError(
            "The files are given by value, and burst is empty, so each reader would get all of them. "
            "Set burst and list the readers by value, or give a list of paths."
        )


def list_paths(files: object) -> list[Any]:
    """Convert None, one path or several paths to a list."""
    if files is None:
        return []
    is_several = isinstance(files, Iterable) and not isinstance(
        files, (*_PATH_TYPES, bytes, bytearray, Mapping)
    )
    paths = list(files) if is_several else [files]  # type: ignore[call-overload]
    for path in paths:
        if not isinstance(path, _PATH_TYPES):  # The value is not shown: it may be a file's content.
            raise TypeError(
                f"The report's files must be a path or a list of paths, not {type(path).__name__}."
            )
    return paths


class UserFiles:
    """Adds a user's files to ``parts``.

    :param folder: The temporary folder that the user's function writes into.
    """

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._copies: dict[object, Attachment] = {}
        self.folder = parts.folder / "files"
        self.folder.mkdir()

    def add_whole(self, files: object) -> None:
        attachments = self._read(files)
        self._check_nothing_is_forgotten()
        self._add_part(WHOLE, attachments)

    def add_burst(
        self, files: Mapping[Any, Any], readers: Sequence[Reader], wanted: Sequence[Values]
    ) -> None:
        by_value = self._read_by_value(files)
        self._check_nothing_is_forgotten()
        matcher = ValueMatcher(readers)
        for value, attachments in by_value.items():
            if attachments and not (value == ALL and ALL in matcher.listed):
                matcher.register(value)
        self._parts.unread = matcher.unread
        if matcher.unread and not any(value == ALL or value in by_value for value in matcher.listed):
            raise BurstError(
                f"The files are for {matcher.unread[:5]}, and the readers' values are "
                f"{sorted(matcher.listed)[:5]}, so nobody would get one. Spell them alike, or give None for "
                "a value that has nothing to report."
            )
        for values in wanted:
            try:
                for value in values:
                    matcher.check_near_miss(value, bool(by_value.get(value)), "files are for")
                self._add_part(values, _select(by_value, values))
            except (BurstError, TooLargeError) as error:
                self._parts.errors[values] = str(error)

    def _read_by_value(self, files: Mapping[Any, Any]) -> _FilesByValue:
        by_value: _FilesByValue = {}
        owners: dict[Path, str] = {}
        for key, paths in files.items():
            if isinstance(key, tuple | frozenset):
                raise BurstError(f"The files have the key {key!r}. Each key must be one value.")
            if (value := burst_value(key)) in by_value:
                raise BurstError(f"The files have two keys for the value {value!r}. Give each value once.")
            by_value[value] = self._read(paths)
            for file in by_value[value] if value != ALL else ():
                if (owner := owners.setdefault(file.path, value)) != value:
                    raise BurstError(
                        f"{file.name} is the file of both {owner!r} and {value!r}, so one may have "
                        "overwritten the other. Write each value's files under its own names or in its own "
                        "folder. To give several values the same file, copy it."
                    )
        return by_value

    def _read(self, files: object) -> list[Attachment]:
        return [self._copy(path) for path in list_paths(files)]

    def _copy(self, path: Any) -> Attachment:
        """Copy each distinct file once, so that it cannot change between its checksum and its last mail."""
        address, copy = str(path), self._parts.folder / f"file-{len(self._copies)}"
        name = re.sub(r'[\\:*?"<>|]', "_", one_line(PurePosixPath(address).name))
        local = None if "://" in address else self.folder / address
        if local and not local.is_file():
            raise FileNotFoundError(
                f"The report's file {local} is missing, or is a folder. Nothing was sent."
            )
        identity = (local.stat().st_dev, local.stat().st_ino) if local else address
        if identity not in self._copies:
            if local:
                shutil.copyfile(local, copy)
            else:
                store, remote_path = open_address(address, getattr(path, "conn_id", None))
                store.get_file(remote_path, str(copy))
            if not copy.is_file() or not copy.stat().st_size:
                raise ValueError(
                    f"The report's file {name} is empty. Nothing was sent. Close a file before returning "
                    "it, and return None if there is nothing to report."
                )
            self._copies[identity] = Attachment.from_path(name, copy)
        return replace(self._copies[identity], name=name)

    def _check_nothing_is_forgotten(self) -> None:
        """Refuse to take a forgotten ``return`` for "nothing to report"."""
        written = (path for path in self.folder.rglob("*") if path.is_file())
        if not self._copies and (file := next(written, None)):
            raise ValueError(
                f"The function wrote {file.name}, and returned no file. Return its path or, if there is "
                "nothing to report, leave the folder empty."
            )

    def _add_part(self, values: Values, attachments: Iterable[Attachment]) -> None:
        parts, files = self._parts, _with_distinct_names(attachments)
        size = sum(file.path.stat().st_size for file in files) / MEGABYTE
        if size > parts.max_mb:
            what = f"{files[0].name} is" if len(files) == 1 else f"The {len(files)} files are"
            raise TooLargeError(
                f"{what} larger than max_attachment_mb={parts.max_mb:g} ({size:.1f} MB). Raise "
                "max_attachment_mb if your mail server and the readers' take larger mails."
            )
        text = f"{parts.intro.strip()}\n\n{_summarize(files)}".strip()
        parts.add(values, files, Body(text), is_empty=not files)


def _select(by_value: _FilesByValue, values: Values) -> list[Attachment]:
    """Return the files of these values. A name that several of them use gets its value added."""
    selected: dict[Path, tuple[str, Attachment]] = {}
    for value in by_value if ALL in values else values:
        for file in by_value.get(value, ()):
            selected.setdefault(file.path, (value, file))
    values_by_name: dict[str, set[str]] = {}
    for value, file in selected.values():
        values_by_name.setdefault(file.name.casefold(), set()).add(value)
    return [
        _add_to_name(file, value) if len(values_by_name[file.name.casefold()]) > 1 and value != ALL else file
        for value, file in selected.values()
    ]


def _add_to_name(file: Attachment, value: str) -> Attachment:
    path, label = PurePosixPath(file.name), re.sub(r"[^\w .-]", "_", value[:50])
    return replace(file, name=f"{path.stem} ({label}){path.suffix}")


def _with_distinct_names(attachments: Iterable[Attachment]) -> list[Attachment]:
    """Drop repeats of a file, and number the other files that share a name."""
    by_name: dict[str, Attachment] = {}
    for file in {file.path: file for file in attachments}.values():
        name = next(name for name in numbered_names(file.name) if name.casefold() not in by_name)
        by_name[name.casefold()] = replace(file, name=name)
    return list(by_name.values())


def _summarize(files: Sequence[Attachment]) -> str:
    if len(files) > 1:
        return "These files are attached:" + "".join(f"\n- {file.name}" for file in files)
    return f"{files[0].name} is attached." if files else "There is nothing to report, so no file is attached."
