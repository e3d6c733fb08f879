"""How well `usual_size` tells short loads from good ones, beside a plain median.

    python -m dev.bench.sizes FILE [FILE ...]

A file is a CSV with the columns date, count, holiday and bad, the last two 0 or 1. The walk starts after 28
days, with all earlier days as they were. A day is held if its count is zero or under half of the usual size.
"Cut" is the share of good days that would be held with 30% of their count. The baseline is the median of
the last four same weekdays that were not zero.
"""

import argparse
import csv
import statistics
from datetime import date
from pathlib import Path

from airflow_delayjobs.readiness.usual_size import usual_size

START = 28
CUT = 0.3


def read_series(path):
    """The sizes by date, in order, the holidays and the bad days."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = {date.fromisoformat(row["date"]): row for row in csv.DictReader(file)}
    sizes = {day: float(rows[day]["count"]) for day in sorted(rows)}
    holidays = {day for day, row in rows.items() if row["holiday"] == "1"}
    bad = {day for day, row in rows.items() if row["bad"] == "1"}
    return sizes, holidays, bad


def same_weekdays(sizes, day, holidays):
    found = [size for one, size in sizes.items() if one.weekday() == day.weekday() and size > 0]
    return statistics.median(found[-4:]) if found else None


def is_held(size, usual):
    return size <= 0 or (usual is not None and size < usual / 2)


def walk(rule, sizes, holidays, bad):
    earlier, bad_held, good_held, cut_held = {}, [], [], []
    for day, size in sizes.items():
        if len(earlier) >= START:
            usual = rule(earlier, day, holidays)
            if day in bad:
                bad_held.append(is_held(size, usual))
            else:
                good_held.append(is_held(size, usual))
                cut_held.append(is_held(size * CUT, usual))
        earlier[day] = size
    return (
        f"bad days held {sum(bad_held)} of {len(bad_held)}, "
        f"others {sum(good_held)} of {len(good_held)} ({statistics.mean(good_held):.1%}), "
        f"cut {statistics.mean(cut_held):.0%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    for path in parser.parse_args().files:
        series = read_series(path)
        print(path.name)
        print(f"  usual_size: {walk(usual_size, *series)}")
        print(f"  baseline:   {walk(same_weekdays, *series)}")


if __name__ == "__main__":
    main()
