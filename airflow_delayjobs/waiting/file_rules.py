"""Whether the files that a path names are whole: by the store's times, and by what earlier looks saw."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from airflow_delayjobs.waiting.wait import Answer, SeenFiles

_SHOWN = 200


@dataclass(frozen=True)
class File:
    path: str
    size: int
    modified: datetime | None


def store_time(files: Sequence[File], now: datetime) -> datetime | None:
    """The last change by the store's word. None if it keeps no times, or its clock is ahead."""
    times = [file.modified for file in files if file.modified and file.modified <= now]
    return max(times) if files and len(times) == len(files) else None


def judge_files(files: Sequence[File], earlier: SeenFiles | None, stable_for: float, now: datetime) -> Answer:
    """Ready if one file holds something and none has changed lately: a delivery may come in parts."""
    listing = repr(sorted((file.path, file.size, str(file.modified)) for file in files))
    digest = hashlib.sha256(listing.encode()).hexdigest()[:16] if files else ""
    seen = SeenFiles(digest, _unchanged_since(digest, store_time(files, now), earlier, now), now)
    filled = sorted(file.path for file in files if file.size)
    if not filled:
        return Answer(value="an empty file" if files else "no file", seen=seen)
    if (now - seen.since).total_seconds() < stable_for:
        return Answer(value="a file that may still be growing", seen=seen)
    return Answer(True, filled[-1][-_SHOWN:], seen=seen)


def _unchanged_since(
    digest: str, said: datetime | None, earlier: SeenFiles | None, now: datetime
) -> datetime:
    if earlier is None:
        return said or now
    if earlier.digest == digest:
        return earlier.since
    # A store's clock may be slow, and a copy may bear its original's time.
    just_appeared = not earlier.digest
    return said if said and just_appeared and said >= earlier.at else now
