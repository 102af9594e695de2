"""What guards cost and hold. Run with tests/ on PYTHONPATH; everything stays on loopback."""

import argparse
import os
import random
import statistics
import time
import timeit
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import guards
from glancekey import Bundle, Enroller, GuardLocked, GuardUnavailable, Key, Store, Verifier, eyes
from glancekey.formats.record import GuardKind, Latch
from glancekey.guard import Guard, oprf, server
from glancekey.guard.service import database, rules

KEY, QUESTION = Key(bytes(16), bytes(32)), bytes(32)
CLIENTS = 16


def login(folder: Path, rounds: int) -> None:
    """Whole logins on generated eyes, with an image that enrolled, so that no search hides the
    guard. The guards take turns, so they share the machine's moods."""
    bundle, store = Bundle.load("iris"), Store(folder / "store")
    images = [eyes.generate(1, capture) for capture in range(5)]
    with ExitStack() as stack:
        url = stack.enter_context(guards.postgresql())
        rigs = {
            "swtpm": guards.SoftwareTpm(folder / "tpm"),
            "server, SQLite": guards.GuardServer(folder / "plain"),
            "server, SQLite, TLS": guards.GuardServer(folder / "tls", tls=True),
            "server, PostgreSQL, TLS": guards.GuardServer(folder / "pg", url, tls=True),
        }
        chosen = {"none": None} | {n: stack.enter_context(rig).guard() for n, rig in rigs.items()}
        print("the guard's part alone: best and median ms")
        for name, guard in list(chosen.items())[1:]:
            taken = _exchanges(guard, rounds)
            print(f"  {name:26}{min(taken):7.1f}{statistics.median(taken):7.1f}")
        for pin in ("206714", None):
            times: dict[str, list[float]] = {name: [] for name in chosen}
            for name, guard in chosen.items():
                Enroller(bundle, store, guard=guard).enroll(f"{name} {pin}", images, pin=pin)
            for _ in range(rounds):
                for name, guard in random.sample(list(chosen.items()), len(chosen)):
                    started = time.perf_counter()
                    Verifier(bundle, store, guard=guard).verify(
                        f"{name} {pin}", images[:1], pin=pin
                    )
                    times[name].append(1000 * (time.perf_counter() - started))
            print(f"{'with' if pin else 'without'} a PIN: median ms, and median added in a round")
            for name, taken in times.items():
                added = statistics.median(a - b for a, b in zip(taken, times["none"], strict=True))
                print(f"  {name:26}{statistics.median(taken):7.1f}{added:+7.1f}")


def _exchanges(guard: Guard, rounds: int) -> list[float]:
    latch, _ = guard.create("ada", QUESTION, KEY, lambda _: None)
    return timeit.repeat(
        lambda: guard.answer(latch, lambda: QUESTION).confirm(KEY),
        timer=lambda: 1000 * time.perf_counter(),
        repeat=rounds,
        number=1,
    )


def load(folder: Path, seconds: int) -> None:
    """Evaluations a second, each counted and logged on disk before it is answered."""
    with guards.postgresql() as url:
        for name, where, replicas in ("SQLite", None, 1), ("PostgreSQL", url, 2):
            with ExitStack() as stack:
                rigs = [
                    stack.enter_context(guards.GuardServer(folder / f"{name}{n}", where))
                    for n in range(replicas)
                ]
                for size in (5_000, 100_000):
                    rate, given = _guess(rigs, _fill(rigs[0], size), seconds)
                    print(f"{name}, {replicas} x server, {size:,} enrolments: {rate:.0f} a second")
                if replicas > 1:
                    latches = _fill(rigs[0], 100_000)[:200]
                    _, given = _guess(rigs, latches, seconds, kill=True)
                    _check_limit(rigs[1], latches, given)


def _fill(rig: guards.GuardServer, size: int) -> list[Latch]:
    rig.wipe()
    rows = [{"id": os.urandom(32), "user": f"u{n}", "seed": os.urandom(32)} for n in range(size)]
    with closing(database.Database(rig.database)) as opened, opened.transaction() as db:
        db.execute(database.latches.insert(), rows)
    return [Latch(GuardKind.SERVER, opened.identity, row["id"]) for row in rows]


def _guess(
    rigs: list[guards.GuardServer], latches: list[Latch], seconds: int, kill: bool = False
) -> tuple[float, Counter[Latch]]:
    """The clients reuse one blinded value and check no proof, to leave the servers some CPU."""
    blinded, started = oprf.blind(QUESTION)[0].hex(), time.monotonic()

    def client(number: int) -> Counter[Latch]:
        guard, given = rigs[number % len(rigs)].guard(), Counter[Latch]()
        while time.monotonic() < started + seconds:
            with suppress(GuardLocked):
                try:
                    latch = random.choice(latches)
                    guard._call("POST", f"{server._path(latch)}/guesses", blinded=blinded)
                    given[latch] += 1
                except GuardUnavailable:
                    if not kill:
                        raise
                    guard = rigs[-1].guard()
        return given

    with ThreadPoolExecutor(CLIENTS) as pool:
        results = pool.map(client, range(CLIENTS))
        if kill:
            time.sleep(1)
            rigs[0].stop()
        given = sum(results, Counter[Latch]())
    return given.total() / (time.monotonic() - started), given


def _check_limit(rig: guards.GuardServer, latches: list[Latch], given: Counter[Latch]) -> None:
    counted = dict(rig.sql("SELECT id, guesses FROM latches"))
    assert all(given[it] <= counted[it.id] <= rules.FREE_GUESSES for it in latches)
    print(
        f"  {len(latches)} enrolments guessed at, a replica killed: {given.total():,} answered, "
        f"{sum(counted.values()):,} counted, at most {max(given.values())} for one"
    )


def room(folder: Path, _: int) -> None:
    with guards.SoftwareTpm(folder) as rig, suppress(GuardUnavailable):
        guard: Guard = rig.guard()
        for made in count():  # noqa: B007
            guard.create("ada", QUESTION, KEY, lambda _: None)
    print(f"swtpm holds {made} enrolments in {(folder / 'tpm2-00.permall').stat().st_size:,} bytes")


def main() -> None:
    runs = {"login": (login, 25), "load": (load, 5), "room": (room, 0)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", choices=runs)
    for name in parser.parse_args().runs:
        run, size = runs[name]
        with TemporaryDirectory() as folder:
            run(Path(folder), size)
        print(f"load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
