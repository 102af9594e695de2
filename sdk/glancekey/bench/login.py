"""The time of each stage of a login, and of whole logins, on one device."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from glancekey.basics.files import memory_file
from glancekey.bundle import Bundle
from glancekey.enroller import Enroller
from glancekey.errors import GlancekeyError, NoMatch
from glancekey.formats.record import Binding
from glancekey.pipeline.factors import Factors, new_stretch, stretched
from glancekey.pipeline.images import decode
from glancekey.pipeline.lockers import Opener, lock
from glancekey.pipeline.symbols import instance
from glancekey.store import Store
from glancekey.verifier import Verifier

# The kernel's own high-water mark: a child's ru_maxrss would start from its parent's.
_COLD = """
import sys
from glancekey.cli import main
status = main()
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
sys.exit(status)
"""


def timed(work: Callable[[], object]) -> float:
    """In milliseconds."""
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def _summary(times: Sequence[float]) -> dict[str, float]:
    return {"median_ms": float(np.median(times)), "p95_ms": float(np.percentile(times, 95))}


def stages(
    bundle: Bundle, enrol: Sequence[bytes], probe: Sequence[bytes], rounds: int
) -> dict[str, dict[str, float]]:
    """The first four are for one image; the search is for all the probe's."""
    scheme = bundle.schemes[0]
    reader, first = bundle.reader(scheme), instance(scheme, 0)
    enrolled, reading = (
        reader.read([bundle.modality.crop(decode(image)) for image in images])
        for images in (enrol, probe)
    )
    pixels = decode(probe[0])
    crop = bundle.modality.crop(pixels)
    binding, stretch = Binding("bench", bytes(32), scheme.id, 0, False, None), new_stretch()
    factors = Factors(binding, None, None)
    look = lock(first, enrolled, factors, os.urandom(16))
    works: dict[str, Callable[[], object]] = {
        "decode": lambda: decode(probe[0]),
        "detect": lambda: bundle.modality.crop(pixels),
        "embed": lambda: bundle.reader(scheme).read([crop], quick=True),
        "symbols": lambda: first.symbols(reading),
        "argon2id": lambda: stretched(b"pin", stretch),
        "search": lambda: Opener(first, [look], factors).open([(0, reading)]),
    }
    return {name: _summary([timed(work) for _ in range(rounds)]) for name, work in works.items()}


def cold_verify(
    bundle: Bundle, device: str, store: Store, user: str, images: Sequence[bytes], secret: bytes
) -> tuple[float, float]:
    """Milliseconds and peak megabytes of `glancekey verify` in a new process."""
    with ExitStack() as stack:
        files = [
            stack.enter_context(os.fdopen(memory_file("bench"), "wb"))
            for _ in range(len(images) + 1)
        ]
        for file, data in zip(files, [secret, *images], strict=True):
            file.write(data)
            file.flush()
        command = [sys.executable, "-c", _COLD, "verify", user, "--device-secret"]
        command += [f"/dev/fd/{file.fileno()}" for file in files]
        command += ["--bundle", str(bundle.folder), "--profile", bundle.profile]
        command += ["--device", device, "--store", str(store.folder)]
        start = time.perf_counter()
        done = subprocess.run(
            command, pass_fds=[file.fileno() for file in files], capture_output=True, text=True
        )
        elapsed = (time.perf_counter() - start) * 1000
    if done.returncode:
        raise GlancekeyError(f"the cold start failed: {done.stderr.strip()}")
    return elapsed, int(done.stdout.split()[-1]) * 1024 / 1e6


def measure(
    bundle: Bundle, device: str, enrol: Sequence[bytes], probe: Sequence[bytes], rounds: int
) -> dict[str, Any]:
    """Logins have no PIN, which would add at most the Argon2id stage. A device secret that is
    never saved makes the records in the scratch store worthless."""
    secret = os.urandom(32)
    times: dict[str, list[float]] = {"enrol": [], "accept": [], "refuse": []}
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        enroller = Enroller(bundle, store, device_secret=secret)
        verifier = Verifier(bundle, store, device_secret=secret)
        stranger = Verifier(bundle, store, device_secret=os.urandom(32))

        def refuse() -> None:
            with suppress(NoMatch):
                stranger.verify("bench", probe)

        for _ in range(rounds + 1):
            if store.users():
                enroller.revoke("bench")
            times["enrol"].append(timed(lambda: enroller.enroll("bench", enrol, pin=None)))
            times["refuse"].append(timed(refuse))
            times["accept"].append(timed(lambda: verifier.verify("bench", probe)))
        colds = [
            cold_verify(bundle, device, store, "bench", probe, secret)
            for _ in range(min(rounds, 3))
        ]
    return {
        "model_file": bundle.extractor(bundle.schemes[0].extractor).path.name,
        "exported": bundle.device.name in bundle.manifest.backbones[0].exports,
        "includes_pin": False,
        "stages": stages(bundle, enrol, probe, rounds),
        # The first round loads the models, which is what the cold start shows.
        "logins": {name: _summary(values[1:]) for name, values in times.items()}
        | {"cold start": _summary([elapsed for elapsed, _ in colds])},
        "peak_memory_mb": max(peak for _, peak in colds),
    }
