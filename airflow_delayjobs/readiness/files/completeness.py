"""Decide whether files are completely uploaded, from their names, their times and earlier checks."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from airflow_delayjobs.readiness.result import BrokenCheckError, CheckResult, Observation

_MAX_PATH_LENGTH = 200
_UNFINISHED = re.compile(
    r"\.(filepart|part|partial|tmp|temp|crdownload|download|inprogress|uploading|_COPYING_)$"
    r"|^_temporary$"  # the folder in which Spark and Hadoop write
    r"|^~\$",  # Office's lock on an open file
    re.IGNORECASE,
)
_MARKERS = {
    *("success", "done", "ok", "ready", "complete", "completed", "finished"),
    *("flag", "flg", "trigger", "trg", "marker", "eot"),
}


def is_unfinished(name: str, pattern: str) -> bool:
    """Check whether a name belongs to an upload in progress, unless the pattern selects such names."""
    match = _UNFINISHED.search(name)
    return match is not None and match[0].lower() not in pattern.lower()


def finished_name(name: str) -> str:
    """Return the name that an upload will have once it is complete."""
    return _UNFINISHED.sub("", name)


def is_marker(name: str) -> bool:
    """Check whether a name or pattern is a marker, such as ``_SUCCESS``, ``*.done`` or ``ready.txt``."""
    words = re.findall(r"[^\W\d_]+", name.lower())
    if words[1:] == ["txt"]:
        return words[0] in _MARKERS
    return bool(words) and words[-1] in _MARKERS


def contains_date(path: str, day: date) -> bool:
    """Check whether a path contains the date, in a form such as 2027-03-01, 20270301 or 2027/03/01."""
    return re.search(rf"(?<!\d){day:%Y}\D?{day:%m}\D?{day:%d}", path) is not None


@dataclass(frozen=True)
class FileInfo:
    path: str
    size: int
    modified: datetime | None
    is_unfinished: bool = False
    is_marker: bool = False
    """Whether the path selects it as a marker that a load is complete. A marker may be empty."""


def last_modified(files: Sequence[FileInfo], now: datetime) -> datetime | None:
    """Return the latest modification time, or None if any file has no time or one in the future."""
    times = [file.modified for file in files if file.modified and file.modified <= now]
    return max(times) if files and len(times) == len(files) else None


def evaluate_files(
    files: Sequence[FileInfo],
    earlier: Observation | None,
    stable_for: float,
    now: datetime,
    since: datetime | None = None,
) -> CheckResult:
    """Report ready if a file is complete and none has changed recently, since a load may have parts.

    An unfinished upload never counts as the load, and blocks it until the complete file exists.

    :param since: Files that were written before this time are ignored.
    """
    current = [file for file in files if not _is_older(file, since)]
    listing = repr(sorted((file.path, file.size, str(file.modified)) for file in current))
    digest = hashlib.sha256(listing.encode()).hexdigest()[:16] if current else ""
    seen = Observation(digest, _unchanged_since(digest, last_modified(current, now), earlier, now), now)
    complete = [file.path for file in current if not file.is_unfinished and (file.size or file.is_marker)]
    if not complete:
        return CheckResult(value=_describe_missing(files, current), seen=seen)
    if pending := _find_pending_uploads(current):
        return CheckResult(value=f"an unfinished upload, {pending[0][-_MAX_PATH_LENGTH:]}", seen=seen)
    size = sum(file.size for file in current if not file.is_unfinished)
    settles_at = seen.since + timedelta(seconds=stable_for)
    if now < settles_at:
        return CheckResult(
            value="a file that may still be growing", seen=seen, size=size, settles_at=settles_at
        )
    return CheckResult(True, max(complete)[-_MAX_PATH_LENGTH:], seen=seen, size=size)


def _find_pending_uploads(files: Sequence[FileInfo]) -> list[str]:
    """Return the unfinished uploads, except leftovers of a file that a later attempt completed."""
    complete = {file.path for file in files if not file.is_unfinished}
    unfinished = (file.path.rpartition("/") for file in files if file.is_unfinished)
    return [
        f"{folder}/{name}"
        for folder, _, name in unfinished
        if f"{folder}/{finished_name(name)}" not in complete
    ]


def _is_older(file: FileInfo, since: datetime | None) -> bool:
    if since is None:
        return False
    if file.modified is None:
        raise BrokenCheckError(
            f"The store does not say when {file.path} was written, so it may be an earlier day's. "
            "Put the date in the path, or take a file of any age with after=None."
        )
    return file.modified < since


def _describe_missing(files: Sequence[FileInfo], current: Sequence[FileInfo]) -> str:
    """Describe what was found instead of a complete file."""
    if any(file.is_unfinished for file in current):
        return "an unfinished upload"
    if current:
        return "an empty file"
    return "a file that is too old" if files else "no file"


def _unchanged_since(
    digest: str, modified: datetime | None, earlier: Observation | None, now: datetime
) -> datetime:
    if earlier is None:
        return modified or now
    if earlier.digest == digest:
        return earlier.since
    # A store's clock may be slow, and a copied file may keep the original's time.
    just_appeared = not earlier.digest
    return modified if modified and just_appeared and modified >= earlier.at else now
