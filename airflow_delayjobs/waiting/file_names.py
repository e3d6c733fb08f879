"""What a file's name says: that its upload is unfinished, that it only marks a delivery, or its day."""

from __future__ import annotations

import re
from datetime import date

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
