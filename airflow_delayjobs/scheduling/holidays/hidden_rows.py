"""Find a workbook's hidden and struck-through rows, which python-calamine does not report."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_STYLE = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}"


def find_hidden_or_struck_rows(content: bytes, path: Path) -> set[tuple[str, int]]:
    """Return the sheet name and row number of each hidden or struck-through row.

    Read the workbook before calling this, because that checks its size limits.
    """
    try:
        if not content.startswith(b"PK"):
            return set(_scan_xls(content))
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return set(_scan_ods(archive) if "content.xml" in archive.namelist() else _scan_xlsx(archive))
    except Exception as error:  # xlrd raises errors of many kinds for a damaged file.
        raise ValueError(f"{path} cannot be read as a workbook ({error}). Save it again as XLSX.") from None


def _scan_xls(content: bytes) -> Iterator[tuple[str, int]]:
    import xlrd

    with xlrd.open_workbook(
        file_contents=content, formatting_info=True, on_demand=True, ragged_rows=True, logfile=io.StringIO()
    ) as book:
        struck = {style.xf_index for style in book.xf_list if book.font_list[style.font_index].struck_out}
        for sheet in book:
            for index in range(sheet.nrows):
                is_hidden = index in sheet.rowinfo_map and sheet.rowinfo_map[index].hidden
                if is_hidden or any(cell.value and cell.xf_index in struck for cell in sheet.row(index)):
                    yield sheet.name, index + 1
            book.unload_sheet(sheet.name)


def _scan_ods(archive: zipfile.ZipFile) -> Iterator[tuple[str, int]]:
    content = _parse_xml_part(archive, "content.xml")
    struck = {
        style.get(f"{_STYLE}name")
        for style in content.iter(f"{_STYLE}style")
        if any(part.get(f"{_STYLE}text-line-through-style", "none") != "none" for part in style)
    }
    for sheet in content.iter(f"{_TABLE}table"):
        line = 1
        for row in sheet.iter(f"{_TABLE}table-row"):
            styles = {cell.get(f"{_TABLE}style-name") for cell in row if len(cell)}
            if row.get(f"{_TABLE}visibility", "visible") != "visible" or styles & struck:
                yield sheet.get(f"{_TABLE}name", ""), line
            line += int(row.get(f"{_TABLE}number-rows-repeated", 1))


def _scan_xlsx(archive: zipfile.ZipFile) -> Iterator[tuple[str, int]]:
    struck = _find_struck_styles(_parse_xml_part(archive, "xl/styles.xml"))
    links = _parse_xml_part(archive, "xl/_rels/workbook.xml.rels")
    parts = {link.get("Id"): "xl/" + re.sub("^/xl/", "", link.get("Target", "")) for link in links}
    for sheet in _parse_xml_part(archive, "xl/workbook.xml").iterfind("{*}sheets/{*}sheet"):
        part = parts.get(next((value for key, value in sheet.items() if key.endswith("}id")), ""))
        if part in archive.namelist() and sheet.get("state", "visible") == "visible":
            for line in _scan_xlsx_sheet(archive.read(part), struck):
                yield sheet.get("name", ""), line


def _parse_xml_part(archive: zipfile.ZipFile, name: str) -> ElementTree.Element:
    return ElementTree.fromstring(archive.read(name) if name in archive.namelist() else "<none/>")


def _find_struck_styles(styles: ElementTree.Element) -> set[str]:
    fonts = {
        str(number)
        for number, font in enumerate(styles.iterfind("{*}fonts/{*}font"))
        if any(mark.get("val", "1") in ("1", "true") for mark in font.iterfind("{*}strike"))
    }
    formats = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    return {str(number) for number, cell_format in formats if cell_format.get("fontId") in fonts}


def _scan_xlsx_sheet(xml: bytes, struck: set[str]) -> set[int]:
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
