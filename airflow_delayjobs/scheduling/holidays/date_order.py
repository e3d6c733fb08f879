"""Infer whether a file writes the day or the month first."""

from __future__ import annotations

from datetime import date
from pathlib import Path
from typing import NamedTuple

from airflow_delayjobs.common.tables import TableRow
from airflow_delayjobs.common.time.dates import FIRST_YEAR, LAST_YEAR, DateParts


class DateCell(NamedTuple):
    """A cell with a date, whose order of day and month may not be known yet."""

    row: TableRow
    text: str
    parts: DateParts

    def to_date(self, order: str, path: Path) -> date:
        if day := self.parts.as_date(order):
            return day
        read_as = f", read as {order!r}," if self.parts.either_order else ""
        raise ValueError(
            f"{path}, {self.row.place}: {self.text[:60]!r}{read_as} is not a date "
            f"from {FIRST_YEAR} to {LAST_YEAR}. Correct it."
        )


def infer_date_order(cells: list[DateCell], path: Path) -> str:
    """Infer the order, "dmy" or "mdy", from all of a file's dates."""
    cells = [cell for cell in cells if cell.parts.either_order]
    short = [cell for cell in cells if cell.parts.short_year]
    if len({cell.parts.month for cell in short}) < len({cell.parts.year for cell in short}):
        raise ValueError(
            f"{path}, {short[0].row.place}: the year in {short[0].text!r} may come first or last. "
            "Write years with four digits, or if it comes last, give date_order='dmy' or 'mdy'."
        )
    dmy = [cell for cell in cells if cell.parts.order == "dmy"]
    mdy = [cell for cell in cells if cell.parts.order == "mdy"]
    if dmy and mdy:
        raise ValueError(
            f"{path}, {dmy[0].row.place}: {dmy[0].text!r} has the day first, but {mdy[0].text!r} on "
            f"{mdy[0].row.place} has the month first. Correct the one that is wrong."
        )
    for cell in [] if dmy or mdy else cells:
        if cell.parts.as_date("dmy") != cell.parts.as_date("mdy"):
            raise ValueError(
                f"{path}, {cell.row.place}: {cell.text!r} can be read with the day or the month first, "
                "and no other line settles it. Give date_order='dmy' or date_order='mdy'."
            )
    return "mdy" if mdy else "dmy"
