"""The daemon's speed and stamina, in the tests' throwaway PAM rig. Run as root.

make tools
python bench/daemon.py latency     a warm PAM login against the same verify in Python
python bench/daemon.py timeouts    how long each failure takes to reach the password prompt
python bench/daemon.py soak        memory and open files over 10,000 requests from 8 clients
"""

import argparse
import multiprocessing
import os
import random
import signal
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from glancekey import Bundle, Store, Verifier
from glancekey.camera import Camera
from glancekey.daemon import client, protocol
from glancekey.daemon.protocol import Request, Verb
from login_rig import PASSWORD, PIN, Rig, connect, missing, sitting

CLIENTS = 8


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return (time.perf_counter() - start) * 1000


def latency(rig: Rig, args: argparse.Namespace) -> None:
    verifier = Verifier(Bundle.load("face"), Store(rig.store))

    def in_python() -> None:
        with Camera(rig.video) as camera:
            verifier.verify("ada", camera, pin=PIN)

    def pamtester(module: str) -> None:
        accepted, output = rig.pamtester(
            f"auth required {module}\n", ["test", "ada", "authenticate"], [PIN]
        )
        assert accepted, output

    ways = {
        "verify in Python": in_python,
        "PAM login": partial(pamtester, f"{rig.module} socket={rig.socket}"),
        "pamtester alone": partial(pamtester, "pam_permit.so"),
    }
    rounds = [[milliseconds(way) for way in ways.values()] for _ in range(args.logins + 3)]
    medians = [statistics.median(column) for column in zip(*rounds[3:], strict=True)]
    for name, median in zip(ways, medians, strict=True):
        print(f"{name:18} {median:7.1f} ms (median of {args.logins})")
    python, pam, harness = medians
    print(f"ratio {pam / python:.2f}, or {(pam - harness) / python:.2f} less pamtester's start-up")


def timeouts(rig: Rig, args: argparse.Namespace) -> None:
    def report(case: str, *typed: str) -> None:
        def attempt() -> None:
            assert rig.login("ada", *typed, PASSWORD, options="").fell_through

        print(f"{case:16} {milliseconds(attempt) / 1000:5.2f} s")

    # Long videos, which stand for a camera that never runs out.
    rig.show(sitting(args.shared, stranger=True) * 100)
    report("wrong face", PIN)
    rig.show(sitting(args.shared) * 100)
    report("wrong PIN", "000000")
    rig.daemon.send_signal(signal.SIGSTOP)
    try:
        report("hung daemon")
    finally:
        rig.daemon.send_signal(signal.SIGCONT)
    rig.stop()
    report("stopped daemon")


def requests(path: Path, uid: int, count: int, seed: int) -> Counter[str]:
    """One client's share. Half of the clients are root, and half are the users themselves."""
    dice, seen = random.Random(seed), Counter[str]()
    user = f"user{seed % CLIENTS}"
    caller = uid if seed % 2 else 0
    login = protocol.encode_request(Request(Verb.LOGIN, user, PIN))
    for _ in range(count):
        junk = dice.randbytes(dice.randrange(1, 600))
        kinds = {
            "login": (3, Request(Verb.LOGIN, user, PIN)),
            "seal": (0.3, Request(Verb.SEAL, user, PIN, PASSWORD.encode())),
            "wrong PIN": (0.1, Request(Verb.LOGIN, user, "000000")),
            "password as PIN": (1, Request(Verb.LOGIN, user, PASSWORD)),
            "status": (35, Request(Verb.STATUS, user)),
            "unknown user": (10, Request(Verb.LOGIN, junk[:20].hex(), PIN)),
            "hang-up": (0.6, login),
            "cut short": (10, login[: dice.randrange(len(login))]),
            "random body": (20, len(junk).to_bytes(2) + junk),
            "random bytes": (15, junk),
            "oversized": (5, b"\xff" * 70_000),
        }
        (kind,) = dice.choices(list(kinds), [weight for weight, _ in kinds.values()])
        message = kinds[kind][1]
        with connect(path, caller) as connection:
            if isinstance(message, Request):
                reply = client.exchange(connection, message)
                cause = reply.text.decode().partition(";")[0] if reply.status == "refused" else ""
                kind += f": {cause or reply.status}"
            else:
                with suppress(ConnectionError):
                    connection.sendall(message)
        seen[kind] += 1
    return seen


def usage(rig: Rig) -> str:
    time.sleep(1)  # for the daemon to notice the last hang-ups
    process = Path(f"/proc/{rig.daemon.pid}")
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    mebibytes = int(status["VmRSS"].split()[0]) / 1024
    files, threads = (len(list((process / name).iterdir())) for name in ("fd", "task"))
    return f"{mebibytes:7.1f} MiB resident, {files} open files, {threads} threads"


def soak(rig: Rig, args: argparse.Namespace) -> None:
    for number in range(CLIENTS):
        rig.set_password(f"user{number}", PASSWORD)
        rig.enrol(f"user{number}", sitting(args.shared))
    step, seen = args.requests // 10 // CLIENTS, Counter[str]()
    print(f"{0:6} {usage(rig)}", flush=True)
    # Processes, because a client's user id belongs to its whole process.
    with multiprocessing.get_context("spawn").Pool(CLIENTS) as pool:
        for batch in range(10):
            seeds = range(batch * CLIENTS, (batch + 1) * CLIENTS)
            calls = [(rig.socket, rig.uid(f"user{seed % CLIENTS}"), step, seed) for seed in seeds]
            seen = sum(pool.starmap(requests, calls, chunksize=1), seen)
            print(f"{seen.total():6} {usage(rig)}", flush=True)
    for kind, count in sorted(seen.items()):
        print(f"{count:6} {kind}")
    assert "while answering" not in rig.log.read_text(), "the daemon hit an internal error"
    assert rig.login("ada", PIN).token == PASSWORD


def main() -> None:
    benches = {"latency": latency, "timeouts": timeouts, "soak": soak}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("bench", choices=benches)
    parser.add_argument("--logins", type=int, default=30)
    parser.add_argument("--requests", type=int, default=10_000)
    shared = os.environ.get("GLANCEKEY_TEST_DATA", ROOT.parent / "shared")
    parser.add_argument("--shared", type=Path, default=shared, help="the tests' data folder")
    args = parser.parse_args()
    if reason := missing():
        sys.exit(reason)
    os.environ.setdefault("GLANCEKEY_MODELS", str(args.shared / "models"))
    with Rig() as rig:
        rig.set_password("ada", PASSWORD)
        rig.start()
        rig.enrol("ada", sitting(args.shared))
        benches[args.bench](rig, args)


if __name__ == "__main__":
    main()
