"""The long runs of kills, full disks and damage. Run with tests/ on PYTHONPATH.

Any loss, wrong key or stray exception ends the run with a traceback.
"""

import argparse
import os
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import crashes
import damage
import guards


def kills(folder: Path, count: int) -> Counter:
    return crashes.random_kills(crashes.World(folder), count or 1000)


def guarded(folder: Path, count: int) -> Counter:
    outcomes = Counter()
    with guards.SoftwareTpm(folder / "tpm") as tpm, guards.GuardServer(folder / "server") as server:
        for name, rigs in ("tpm", (tpm, server)), ("server", (server, tpm)):
            world = crashes.GuardedWorld(folder, *rigs)
            for (_, state), runs in crashes.random_kills(world, (count or 300) // 2).items():
                outcomes[name, state] += runs
    return outcomes


def calls(folder: Path, _: int) -> Counter:
    world, outcomes = crashes.World(folder), Counter()
    for fault in ("signal=KILL", "error=EIO"):
        for operation in crashes.OPERATIONS:
            for outcome, runs in crashes.at_each_call(world, operation, fault).items():
                outcomes[fault, *outcome] = runs
    return outcomes


def disks(folder: Path, _: int) -> Counter:
    return Counter(crashes.on_a_small_disk(folder, 4096))


def records(folder: Path, count: int) -> Counter:
    return damage.damaged_records(damage.Victim(folder), count or 100_000)


def files(folder: Path, count: int) -> Counter:
    return damage.damaged_files(damage.Victim(folder), count or 5000)


def main() -> None:
    runs = {run.__name__: run for run in (kills, guarded, calls, disks, records, files)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", choices=runs)
    parser.add_argument("--count", type=int, default=0, help="in place of each run's own")
    args = parser.parse_args()
    for name in args.runs:
        before = os.times()
        with TemporaryDirectory() as folder:
            outcomes = runs[name](Path(folder), args.count)
        cpu = sum(os.times()[:4]) - sum(before[:4])
        print(f"{name}: {outcomes.total():,} cases, nothing lost, no wrong key ({cpu:.0f} s CPU)")
        for outcome, count in sorted(outcomes.items()):
            print(f"{count:10,}  {outcome if isinstance(outcome, str) else ', '.join(outcome)}")


if __name__ == "__main__":
    main()
