"""What a file's name says: that its upload is unfinished, that it only marks a delivery, or its day.

Whether the files that a path names are whole: by the store's times, and by what earlier looks saw.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from airflow_delayjobs.readiness.result import BrokenCheckError, CheckResult, Observation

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
    """Whether the name is that of an upload under way. A pattern such as ``*.part`` asks for just those."""
    sign = _UNFINISHED.search(name)
    return sign is not None and sign[0].lower() not in pattern.lower()


def finished_name(name: str) -> str:
    """What an upload will be called once it is whole."""
    return _UNFINISHED.sub("", name)


def is_marker(name: str) -> bool:
    """For a name or a pattern: ``_SUCCESS``, ``*.done``, ``sales.ok.20270301``, ``ready.txt``."""
    words = re.findall(r"[^\W\d_]+", name.lower())
    if words[1:] == ["txt"]:
        return words[0] in _MARKERS
    return bool(words) and words[-1] in _MARKERS


def contains_date(path: str, day: date) -> bool:
    """Whether the path holds that day as 2027-03-01, 20270301, 2027/03/01 or the like."""
    return re.search(rf"(?<!\d){day:%Y}\D?{day:%m}\D?{day:%d}", path) is not None


_SHOWN = 200


@dataclass(frozen=True)
class FileInfo:
    path: str
    size: int
    modified: datetime | None
    is_unfinished: bool = False
    is_marker: bool = False
    """The path asks for it as a sign that a delivery is whole, so it may be empty."""


def last_modified(files: Sequence[FileInfo], now: datetime) -> datetime | None:
    """The last change by the store's word. None if it keeps no times, or its clock is ahead."""
    times = [file.modified for file in files if file.modified and file.modified <= now]
    return max(times) if files and len(times) == len(files) else None


def evaluate_files(
    files: Sequence[FileInfo],
    earlier: Observation | None,
    stable_for: float,
    now: datetime,
    since: datetime | None = None,
) -> CheckResult:
    """Ready if one file is delivered and none has changed lately: a delivery may come in parts.

    An unfinished upload is never the delivery, and holds it until its file has come whole.

    :param since: Files that were written before then do not count.
    """
    current = [file for file in files if not _is_older(file, since)]
    listing = repr(sorted((file.path, file.size, str(file.modified)) for file in current))
    digest = hashlib.sha256(listing.encode()).hexdigest()[:16] if current else ""
    seen = Observation(digest, _unchanged_since(digest, last_modified(current, now), earlier, now), now)
    delivered = [file.path for file in current if not file.is_unfinished and (file.size or file.is_marker)]
    if not delivered:
        return CheckResult(value=_instead(files, current), seen=seen)
    if stalled := _still_to_come(current):
        return CheckResult(value=f"an unfinished upload, {stalled[0][-_SHOWN:]}", seen=seen)
    size = sum(file.size for file in current if not file.is_unfinished)
    settles_at = seen.since + timedelta(seconds=stable_for)
    if now < settles_at:
        return CheckResult(
            value="a file that may still be growing", seen=seen, size=size, settles_at=settles_at
        )
    return CheckResult(True, max(delivered)[-_SHOWN:], seen=seen, size=size)


def _still_to_come(files: Sequence[FileInfo]) -> list[str]:
    """The unfinished uploads, but for those that a second try has left behind."""
    whole = {file.path for file in files if not file.is_unfinished}
    unfinished = (file.path.rpartition("/") for file in files if file.is_unfinished)
    return [
        f"{folder}/{name}" for folder, _, name in unfinished if f"{folder}/{finished_name(name)}" not in whole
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


def _instead(files: Sequence[FileInfo], current: Sequence[FileInfo]) -> str:
    """What there is in place of a delivery."""
    if any(file.is_unfinished for file in current):
        return "an unfinished upload"
    if current:
        return "an empty file"
    return "a file that is too old" if files else "no file"


def _unchanged_since(
    digest: str, said: datetime | None, earlier: Observation | None, now: datetime
) -> datetime:
    if earlier is None:
        return said or now
    if earlier.digest == digest:
        return earlier.since
    # A store's clock may be slow, and a copy may bear its original's time.
    just_appeared = not earlier.digest
    return said if said and just_appeared and said >= earlier.at else now
