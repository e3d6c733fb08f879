"""How well `expected_landing` does on late days, beside plain percentiles.

    python -m dev.bench.landings FILE ZONE [FILE ZONE ...] [--synthetic SEEDS]

A file holds one ISO 8601 time a line. The walk starts after 90 days. A day is late if it lands over 15
minutes after the median of the last 90 days, and is asked about at that moment, with earlier days alone.
The baseline is the median and the 80th percentile of those 90 days' later landings.
"""

import argparse
import math
import random
import statistics
import timeit
from bisect import bisect_left
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from airflow_delayjobs.readiness.arrival_estimate import expected_landing

WINDOW = 90
GRACE = 15
FEWEST_FOR_BASELINE = 3


def sometimes(rng, share, mean):
    return rng.expovariate(1 / mean) if rng.random() < share else 0


# Minutes after 07:00 on day `n`.
CHARACTERS = {
    "steady": lambda rng, n: rng.gauss(0, 3) + sometimes(rng, 0.2, 90),
    "wide": lambda rng, n: rng.gauss(0, 45),
    "drifts later": lambda rng, n: 0.4 * n + rng.gauss(0, 8) + sometimes(rng, 0.1, 60),
    "drifts earlier": lambda rng, n: -0.3 * n + rng.gauss(0, 8) + sometimes(rng, 0.25, 90),
    "steps": lambda rng, n: (0, 60, 20, 120)[n // 110 % 4] + rng.gauss(0, 5) + sometimes(rng, 0.12, 60),
    "wanders": lambda rng, n: 40 * math.sin(n / 25) + rng.gauss(0, 10) + sometimes(rng, 0.1, 60),
    "slow Mondays": lambda rng, n: 90 * (n % 7 == 0) + rng.gauss(0, 8) + sometimes(rng, 0.1, 60),
    "heavy tail": lambda rng, n: min(rng.lognormvariate(2, 1.5), 900),
    "re-runs": lambda rng, n: rng.gauss(0, 2) + rng.choices((0, 60, 240), (70, 20, 10))[0],
    "two usual times": lambda rng, n: rng.gauss(0, 5) + 180 * (rng.random() < 0.4),
    "spreads out": lambda rng, n: rng.expovariate(1 / (8 + n / 6)),
    "calms down": lambda rng, n: rng.expovariate(1 / (90 / (1 + n / 100))),
    "bad weeks": lambda rng, n: rng.gauss(0, 3) + sometimes(rng, 0.8 if n % 60 < 10 else 0.05, 120),
    "rarely late": lambda rng, n: rng.gauss(0, 2) + sometimes(rng, 0.05, 120),
}


def synthetic(character, seed, days=450):
    rng = random.Random(f"{character} {seed}")
    start = datetime(2024, 1, 1, 7, tzinfo=UTC)
    return [start + timedelta(days=n, minutes=min(CHARACTERS[character](rng, n), 1000)) for n in range(days)]


@dataclass
class Score:
    late_days: int = 0
    errors: list = field(default_factory=list)
    holds: int = 0

    def add(self, landed, answer):
        self.late_days += 1
        if answer:
            likely, by = answer
            self.errors.append(abs(landed - likely))
            self.holds += landed <= by

    @property
    def answered(self):
        return len(self.errors) / self.late_days

    @property
    def held(self):
        return self.holds / len(self.errors)

    @property
    def error(self):
        return statistics.median(self.errors)

    def __str__(self):
        if not self.errors:
            return f"{self.late_days} late days, none answered"
        return (
            f"{self.late_days} late days, answered {self.answered:.0%}, "
            f"median error {self.error:.0f} min, landed by the bound {self.held:.0%}"
        )


def minutes(moment):
    return moment.hour * 60 + moment.minute + moment.second / 60


def percentiles(times):
    if len(times) < FEWEST_FOR_BASELINE:
        return None
    return statistics.median(times), statistics.quantiles(times, n=5, method="inclusive")[3]


def walk(landings, start=WINDOW):
    """Our score and the baseline's, on landings that are sorted and in the zone to ask in."""
    ours, baseline = Score(), Score()
    times = [minutes(landed) for landed in landings]
    days = [landed.date() for landed in landings]
    for n in range(start, len(landings)):
        window = times[bisect_left(days, days[n] - timedelta(days=WINDOW)) : n]
        if not window:
            continue
        asked = statistics.median(window) + GRACE
        if times[n] <= asked:
            continue
        midnight = datetime.combine(landings[n].date(), time(), landings[n].tzinfo)
        answer = expected_landing(landings[:n], midnight + timedelta(minutes=asked))
        ours.add(
            times[n], answer and [(t - midnight).total_seconds() / 60 for t in (answer.likely, answer.by)]
        )
        baseline.add(times[n], percentiles([each for each in window if each > asked]))
    return ours, baseline


def report_file(path, zone):
    lines = Path(path).read_text(encoding="utf-8-sig").split()
    landings = sorted(datetime.fromisoformat(line).astimezone(ZoneInfo(zone)) for line in lines)
    ours, baseline = walk(landings)
    print(f"{Path(path).name}\n  expected_landing: {ours}\n  baseline:         {baseline}")


def report_synthetic(seeds):
    print("Series that meet each target: held 72 to 88%, answered 90%, error within 1.3 baselines")
    for character in CHARACTERS:
        scores = [walk(synthetic(character, seed)) for seed in range(seeds)]
        held = [ours.held for ours, _ in scores]
        answered = [ours.answered for ours, _ in scores]
        ratios = [ours.error / baseline.error for ours, baseline in scores]
        print(
            f"  {character:16}"
            f"held {sum(0.72 <= each <= 0.88 for each in held)}/{seeds} "
            f"({min(held):.0%} to {max(held):.0%})  "
            f"answered {sum(each >= 0.9 for each in answered)}/{seeds} (from {min(answered):.0%})  "
            f"error {sum(each <= 1.3 for each in ratios)}/{seeds} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


def report_speed():
    landings = synthetic("steady", 0, days=400)
    for label, hour in (("before the usual time", 6), ("late", 8)):
        now = datetime.combine(landings[-1].date() + timedelta(days=1), time(hour), UTC)
        best = min(timeit.repeat(lambda now=now: expected_landing(landings, now), number=1, repeat=30))
        print(f"One call with 400 days, {label}: {best * 1000:.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("series", nargs="*", metavar="FILE ZONE")
    parser.add_argument("--synthetic", type=int, metavar="SEEDS", help="also walk made-up series")
    arguments = parser.parse_args()
    if len(arguments.series) % 2:
        parser.error("give each file its zone, such as: landings.txt Europe/Berlin")
    for path, zone in zip(arguments.series[::2], arguments.series[1::2], strict=True):
        report_file(path, zone)
    if arguments.synthetic:
        report_synthetic(arguments.synthetic)
    report_speed()


if __name__ == "__main__":
    main()
