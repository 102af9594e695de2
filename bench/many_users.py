"""A face login's time and memory with one user in the store, and with a thousand.

There is no PIN, as Argon2id would hide any difference. The other users' records are full size.
"""

import multiprocessing
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from glancekey import Bundle, Enroller, Store, Verifier
from glancekey.pipeline.images import decode

FACE = Path(__file__).parents[1] / "tests" / "golden" / "v1" / "drawn-face.png"
ROUNDS, LOGINS = 3, 30


def _shifted(pixels: np.ndarray) -> list[np.ndarray]:
    return [np.roll(pixels, step, axis=1) for step in range(3)]


def fill(folder: Path, users: int) -> None:
    store, bundle = Store(folder), Bundle.load("face")
    key = Enroller(bundle, store).enroll("user 500", _shifted(decode(FACE)), pin=None)
    with store.transaction(write=True) as transaction:
        record = transaction.record("user 500")
        look = record.looks[0]._replace(data=os.urandom(len(record.looks[0].data)))
        for number in set(range(501 - (users + 1) // 2, 501 + users // 2)) - {500}:
            binding = replace(record.binding, user=f"user {number}")
            other = replace(record, binding=binding, looks=(look,))
            transaction.add(other.signed(key), bundle.schemes[0])
        assert len(transaction.users()) == users


def measure(folder: Path) -> tuple[float, float, float]:
    """Median wall and CPU milliseconds to open the store and verify, and peak memory in MiB."""
    bundle, times = Bundle.load("face"), []
    for _ in range(LOGINS):
        wall, cpu = time.perf_counter(), time.process_time()
        Verifier(bundle, Store(folder)).verify("user 500", [FACE])
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = (1000 * median(column) for column in zip(*times, strict=True))
    return wall, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with TemporaryDirectory() as scratch, fresh:
        folders = {users: Path(scratch, str(users)) for users in (1, 1000)}
        list(fresh.map(fill, folders.values(), folders))
        rounds = [list(fresh.map(measure, folders.values())) for _ in range(ROUNDS)]
        for (users, folder), results in zip(
            folders.items(), zip(*rounds, strict=True), strict=True
        ):
            wall, cpu, memory = map(median, zip(*results, strict=True))
            size = (folder / "glancekey.db").stat().st_size / 1e6
            print(
                f"{users:5} users {size:6.1f} MB: {wall:5.1f} ms wall, {cpu:5.1f} ms CPU, "
                f"{memory:.1f} MiB peak"
            )


if __name__ == "__main__":
    main()
