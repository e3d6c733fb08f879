"""A catalog file's rows, as reports."""

from __future__ import annotations

import re
import zipfile
from collections import Counter
from datetime import datetime, time, timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from airflow_delayjobs.catalog.reports import Report
from airflow_delayjobs.common.tables import Cell, Row, read_table
from airflow_delayjobs.common.walltime import clock_text

_REQUIRED = ("code", "name", "source", "at")
_COLUMNS = (*_REQUIRED, "days", "on_holiday", "delivery", "recipients", "active")
_SPELLINGS = {"sources": "source", "recipient": "recipients", "onholiday": "on_holiday", "weekdays": "days"}


def read_catalog(path: Path, encoding: str | None = None) -> list[tuple[str, Report | str]]:
    """Each row's place, and its report or what is wrong with it. Raises if the whole file is unusable."""
    faults: dict[int, str] = {}
    rows = read_table(path, encoding, faults)
    header = max(rows[:50], key=lambda row: len(set(_keys(row)).intersection(_REQUIRED)), default=Row(1, []))
    keys = _keys(header)
    if missing := [column for column in _REQUIRED if column not in keys]:
        raise ValueError(
            f"{path} has no column {', '.join(map(repr, missing))}. "
            f"It needs a header row with {', '.join(_REQUIRED)}."
        )
    if twice := [key for key, count in Counter(keys).items() if key and count > 1]:
        raise ValueError(f"{path}, {header.place}: two columns are called {twice[0]!r}. Rename one.")
    for key in set(keys).difference(_COLUMNS):
        for meant in get_close_matches(key, set(_COLUMNS).difference(keys), cutoff=0.85):
            raise ValueError(
                f"{path}, {header.place}: is {key!r} meant as {meant!r}? Correct it, or rename it."
            )
    body = [row for row in rows if row.line > header.line and row.cells != header.cells]
    if not body:
        raise ValueError(f"{path} lists no reports below its header.")
    numbers = any(type(cell) is int for row in body for cell in row.cells)
    widths = _zero_padded(path, header.sheet) if numbers and zipfile.is_zipfile(path) else {}
    found = {row.line: _report(row, header, keys, widths) for row in body}
    found |= {line: fault for line, fault in faults.items() if line > header.line}
    return [(f"{path.name}, line {line}", found[line]) for line in sorted(found)]


def _keys(row: Row) -> list[str]:
    keys = (re.sub(r"[\s_-]+", "_", str(cell).lower()) for cell in row.cells)
    return [_SPELLINGS.get(key, key) for key in keys]


def _report(row: Row, header: Row, keys: list[str], widths: dict[tuple[int, int], int]) -> Report | str:
    if len(row.cells) > len(keys) and not row.sheet:
        return f"it has {len(row.cells)} cells and the header {len(keys)}. Put quotes around a cell's list."
    known: dict[str, Any] = dict.fromkeys(_REQUIRED, "")
    extra = {}
    for column, key in enumerate(keys):
        cell = row.cells[column] if column < len(row.cells) else ""
        text = _time_text(cell) if key == "at" else _text(cell).zfill(widths.get((row.line, column), 0))
        if key not in _COLUMNS:
            extra[str(header.cells[column])] = text
        elif text:
            known[key] = text
    extra.pop("", None)
    return Report(**known, extra=extra)


def _text(cell: Cell) -> str:
    if isinstance(cell, time):
        return clock_text(cell)
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


def _time_text(cell: Cell) -> str:
    """Excel keeps a time as a fraction of a day, and drops the zero of a typed 0900."""
    if isinstance(cell, datetime) and cell.year < 1905:
        cell = cell.time()
    if isinstance(cell, time):
        cell = datetime.combine(datetime.min, cell) - datetime.min
    if isinstance(cell, float) and 0 < cell < 1:
        cell = timedelta(days=cell)
    if isinstance(cell, timedelta) and 0 <= (seconds := round(cell.total_seconds())) < 86400:
        return clock_text((datetime.min + timedelta(seconds=seconds)).time())
    return str(cell).zfill(4) if re.fullmatch(r"\d{3}", str(cell)) else str(cell)


def _zero_padded(path: Path, sheet: str) -> dict[tuple[int, int], int]:
    """By line and column, the width of each number to which a format such as ``0000`` adds zeros."""
    from xml.etree import ElementTree

    with zipfile.ZipFile(path) as archive:
        if not {"xl/styles.xml", "xl/workbook.xml"} <= set(archive.namelist()):
            return {}

        def find(part: str, what: str) -> list[ElementTree.Element]:
            return ElementTree.fromstring(archive.read(part)).findall(what)

        formats = {
            one.get("numFmtId"): one.get("formatCode", "") for one in find("xl/styles.xml", ".//{*}numFmt")
        }
        styles = [formats.get(one.get("numFmtId"), "") for one in find("xl/styles.xml", "{*}cellXfs/{*}xf")]
        widths = {str(index): len(style) for index, style in enumerate(styles) if re.fullmatch("00+", style)}
        if not widths:
            return {}
        about = next(one for one in find("xl/workbook.xml", ".//{*}sheet") if one.get("name") == sheet)
        link = next(value for name, value in about.items() if name.endswith("}id"))
        target = next(one for one in find("xl/_rels/workbook.xml.rels", "*") if one.get("Id") == link).attrib[
            "Target"
        ]
        padded = {}
        for cell in find(target[1:] if target.startswith("/") else f"xl/{target}", ".//{*}c"):
            place = re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))
            if place and len(cell) and cell.get("t", "n") == "n" and cell.get("s") in widths:
                column = sum((ord(letter) - 64) * 26**power for power, letter in enumerate(place[1][::-1]))
                padded[int(place[2]), column - 1] = widths[cell.attrib["s"]]
        return padded
