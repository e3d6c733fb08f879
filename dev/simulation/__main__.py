"""``make simulate``: python -m dev.simulation [DAYS [FIRST_SEED]]"""

import gc
import logging
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor

from dev.simulation.checks import faults
from dev.simulation.days import random_day


def verdict(seed):
    """Nothing for a good day, and otherwise its faults and its story."""
    try:
        world = random_day(seed)
        found = faults(world)
    except Exception as error:
        return f"Seed {seed}: {error!r}\n{traceback.format_exc()}"
    return found and "\n".join([f"Seed {seed}: {'; '.join(found)}", *(f"    {line}" for line in world.story)])


def main(days=10_000, first=0):
    logging.disable(logging.WARNING)  # the outages are in the stories
    gc.freeze()  # The collector need not keep visiting all of Airflow's modules.
    gc.set_threshold(20_000)
    began = time.monotonic()
    bad = 0
    with ProcessPoolExecutor() as pool:
        for done, story in enumerate(pool.map(verdict, range(first, first + days), chunksize=20), 1):
            if story:
                print(story.partition("\n")[0] if bad else story, flush=True)
                bad += 1
            if done % 500 == 0 and done < days:
                print(f"{done} of {days} days are done.", flush=True)
    if days == 1 and not bad:
        print(*random_day(first).story, sep="\n")
    print(f"{days - bad} of {days} days were right, in {time.monotonic() - began:.0f} s.")
    return bool(bad)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
