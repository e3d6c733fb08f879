"""The rows of an XLSX workbook that are hidden or struck through, which python-calamine does not tell."""

from __future__ import annotations

import io
import re
import zipfile
from xml.etree import ElementTree


def withdrawn_rows(content: bytes) -> set[tuple[str, int]]:
    """Each one's sheet and line. Read the workbook first: that checks its limits."""
    if not content.startswith(b"PK"):
        return set()
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        struck = _struck_styles(_part(archive, "xl/styles.xml"))
        links = _part(archive, "xl/_rels/workbook.xml.rels")
        parts = {link.get("Id"): "xl/" + re.sub("^/xl/", "", link.get("Target", "")) for link in links}
        found = set()
        for sheet in _part(archive, "xl/workbook.xml").iterfind("{*}sheets/{*}sheet"):
            part = parts.get(next((value for key, value in sheet.items() if key.endswith("}id")), ""))
            if part in archive.namelist() and sheet.get("state", "visible") == "visible":
                found |= {(sheet.get("name", ""), line) for line in _lines(archive.read(part), struck)}
    return found


def _part(archive: zipfile.ZipFile, name: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(name) if name in archive.namelist() else "<none/>")


def _struck_styles(styles: ElementTree.Element) -> set[str]:
    fonts = {
        str(number)
        for number, font in enumerate(styles.iterfind("{*}fonts/{*}font"))
        if any(mark.get("val", "1") in ("1", "true") for mark in font.iterfind("{*}strike"))
    }
    formats = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(number) for number, one in formats if one.get("fontId") in fonts}


def _lines(xml: bytes, struck: set[str]) -> set[int]:
    lines: set[int] = set()
    if not struck and not re.search(rb'hidden="[1t]', xml):
        return lines
    line = 0
    for _, row in ElementTree.iterparse(io.BytesIO(xml)):
        if row.tag.endswith("}row"):
            line = int(row.get("r", line + 1))
            if row.get("hidden") in ("1", "true") or any(
                len(cell) and cell.get("s") in struck for cell in row
            ):
                lines.add(line)
            row.clear()
    return lines
