"""Recover what was typed in cells that Excel or a database has converted."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterable
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import NamedTuple

from airflow_delayjobs.common.tables import Cell
from airflow_delayjobs.common.time.walltime import DayClock, format_clock

_BARE_NUMBER = re.compile(r"\d{3,6}")


def format_cell(cell: Cell) -> str:
    if isinstance(cell, time):
        return format_clock(cell)
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


class NumericTimes(NamedTuple):
    """Evidence from a list's other times on how to read a bare number, which has lost its leading zeros."""

    in_hours: bool
    """Whether 15 means 15:00. In a list that also has 900 or 1730, it may have been 0015."""
    with_seconds: str
    """A time such as 143000, if there is one. SQL Agent stores 14:30 that way, and 00:15 as 1500."""

    @classmethod
    def from_cells(cls, times: Iterable[Cell]) -> NumericTimes:
        numbers = [cell for cell in times if _BARE_NUMBER.fullmatch(str(cell))]
        long = (str(cell) for cell in numbers if len(str(cell)) > 4)
        return cls(not any(type(cell) is int for cell in numbers), next(long, ""))


def format_time_cell(cell: Cell, numbers: NumericTimes) -> str:
    """Format a time cell. Excel stores a fraction of a day, and drops the zeros of a typed 0900 or 9.00."""
    if numbers.with_seconds and re.fullmatch(r"[1-9]\d{2,3}", str(cell)):
        digits = str(cell).zfill(4)
        raise ValueError(
            f"beside {numbers.with_seconds}, the time {cell} may be {digits[:2]}:{digits[2:]} or "
            f"00:{digits[:2]}:{digits[2:]}. Write the one that you mean, with its colons."
        )
    if re.fullmatch(r"\d{3}00", str(cell)) or (numbers.with_seconds and str(cell) == "0"):
        return str(cell).zfill(6)
    if type(cell) is int and 0 < cell < 24 and numbers.in_hours:
        cell = time(cell)
    if isinstance(cell, datetime) and cell.year < 1905:
        cell = cell.time()
    if isinstance(cell, time):
        cell = datetime.combine(datetime.min, cell) - datetime.min
    if isinstance(cell, float) and 0 < cell < 1:
        cell = timedelta(days=cell)
    if isinstance(cell, timedelta) and (seconds := round(cell.total_seconds())) >= 0:
        days, seconds = divmod(seconds, 86400)
        return str(DayClock(days, (datetime.min + timedelta(seconds=seconds)).time()))
    return str(cell).zfill(4) if re.fullmatch(r"\d{3}", str(cell)) else str(cell)


def find_zero_padded(path: Path, sheet: str) -> dict[tuple[int, int], int]:
    """Find the width of each number that a format such as ``0000`` pads, by line and column."""
    from xml.etree import ElementTree

    with zipfile.ZipFile(path) as archive:
        if not {"xl/styles.xml", "xl/workbook.xml"} <= set(archive.namelist()):
            return {}

        def find(part: str, pattern: str) -> list[ElementTree.Element]:
            return ElementTree.fromstring(archive.read(part)).findall(pattern)

        formats = {
            element.get("numFmtId"): element.get("formatCode", "")
            for element in find("xl/styles.xml", ".//{*}numFmt")
        }
        styles = [
            formats.get(element.get("numFmtId"), "") for element in find("xl/styles.xml", "{*}cellXfs/{*}xf")
        ]
        widths = {str(index): len(style) for index, style in enumerate(styles) if re.fullmatch("00+", style)}
        if not widths:
            return {}
        entry = next(
            element for element in find("xl/workbook.xml", ".//{*}sheet") if element.get("name") == sheet
        )
        link = next(value for name, value in entry.items() if name.endswith("}id"))
        relations = find("xl/_rels/workbook.xml.rels", "*")
        target = next(element for element in relations if element.get("Id") == link).attrib["Target"]
        padded = {}
        for cell in find(target[1:] if target.startswith("/") else f"xl/{target}", ".//{*}c"):
            reference = re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))
            if reference and len(cell) and cell.get("t", "n") == "n" and cell.get("s") in widths:
                column = sum(
                    (ord(letter) - 64) * 26**power for power, letter in enumerate(reference[1][::-1])
                )
                padded[int(reference[2]), column - 1] = widths[cell.attrib["s"]]
        return padded
