"""Check the calendar of holiday modes in docs/guides/holidays.md against the page's own schedule."""

import re
from pathlib import Path

import pendulum
import pytest
from airflow.timetables.base import TimeRestriction

PAGE = (Path(__file__).parents[2] / "docs/guides/holidays.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]
DECEMBER_22_TO_27 = TimeRestriction(pendulum.datetime(2027, 12, 22), pendulum.datetime(2027, 12, 28), True)


def table_row(first_cell):
    [row] = re.findall(rf"^\| `{first_cell}` \|(.*)\|$", PAGE, re.M)
    return [cell.strip() for cell in row.split("|")]


@pytest.mark.parametrize("mode", ["skip", "ignore", "run", "only", "next", "previous"])
def test_the_calendar_marks_the_days_that_run(mode):
    exec(EXAMPLE.replace('"skip"', repr(mode)).replace("\nDAG(", "\ndag = DAG("), names := {})
    timetable, last, days = names["dag"].timetable, None, []
    while run := timetable.next_dagrun_info(last_automated_data_interval=last, restriction=DECEMBER_22_TO_27):
        last = run.data_interval
        days.append(f"{run.run_after:%a %d}")
    cells = zip(table_row("on_holiday"), table_row(f'"{mode}"'), strict=True)
    assert days == [heading.removesuffix(" (holiday)") for heading, cell in cells if cell == "✓"]
