"""Hashes a second: each kernel's plain scan and guided search, and other libraries' HMAC."""

import ctypes
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from cryptography.hazmat.primitives import hashes, hmac

from glancekey.basics.threads import cores
from glancekey.errors import GlancekeyError
from glancekey.formats.scheme import Scheme
from glancekey.pipeline import kernels, search
from glancekey.pipeline.symbols import Instance

Work = Callable[[], int]  # hashes for a moment, and says how many it did

PEERS = {"OpenSSL": ["-DPEER_OPENSSL", "-lcrypto"], "intel-ipsec-mb": ["-lIPSec_MB"]}
_KEY = bytes(range(32))
_PEER_HASHES = 1 << 19


def rates(works: dict[str, Work], rounds: int) -> dict[str, float]:
    """The best of several rounds, taken in turn so that all see the same machine."""
    best = dict.fromkeys(works, 0.0)
    for _ in range(rounds):
        for name, work in works.items():
            start = time.perf_counter()
            best[name] = max(best[name], work() / (time.perf_counter() - start))
    return best


class Workload:
    """A stranger's reading against real lockers, so nothing ends early."""

    def __init__(self, scheme: Scheme) -> None:
        self._instance = Instance(scheme, 0)
        vectors = np.random.default_rng(0).standard_normal((2, scheme.dimensions), np.float32)
        owner, self._stranger = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        symbols, chosen = self._instance.pick(owner)
        layout = self._instance.layout
        self._lockers = kernels.lock(layout, symbols, _KEY, _KEY, _KEY[:16], chosen=chosen)
        self._symbols = self._instance.symbols(self._stranger)

    def scan(self, kernel: str) -> int:
        searcher = kernels.Searcher(self._lockers, _KEY, kernel=kernel, threads=1)
        while searcher.hashes < _PEER_HASHES:
            searcher.scan(self._instance.layout, self._symbols)
        return searcher.hashes

    def guided(self, kernel: str, threads: int, budget: int) -> int:
        """Scoring the symbols and making the candidates are part of the time."""
        searcher = kernels.Searcher(self._lockers, _KEY, kernel=kernel, threads=threads)
        layout, scheme = self._instance.layout, self._instance.scheme
        blocks = self._instance.blocks(self._stranger)
        probe = kernels.Probe(layout, blocks, scheme.codebook, scheme.sharpness, kernel, threads)
        search.guided([searcher], [(0, probe)], budget)
        return searcher.hashes


def peer(name: str) -> Work | None:
    """None unless a C compiler and the library's development files are installed."""
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/peer.so"
        source = str(Path(__file__).with_name("peers.c"))
        command = [os.environ.get("CC", "cc"), "-O2", "-shared", "-fPIC", "-o", library, source]
        try:
            subprocess.run([*command, *PEERS[name]], check=True, capture_output=True)
            function = ctypes.CDLL(library).peer
        except (OSError, subprocess.CalledProcessError):
            return None
    digest = ctypes.create_string_buffer(32)

    def work() -> int:
        function(_KEY, ctypes.c_uint64(_PEER_HASHES), digest)
        return _PEER_HASHES

    expected = hmac.HMAC(_KEY, hashes.SHA256())
    expected.update((work() - 1).to_bytes(8, sys.byteorder) + bytes(24))
    if digest.raw != expected.finalize():
        raise GlancekeyError(f"{name} gives a wrong HMAC, so its speed would mean nothing")
    return work


def measure(scheme: Scheme, rounds: int) -> dict[str, dict[str, float]]:
    """For each kernel "scan", "guided" and "guided_all_cores"; for each peer, "scan"."""
    load, works = Workload(scheme), dict[str, Work]()
    for kernel in kernels.available():
        # The kernel in use gets a long search; the others would only take longer.
        budget = max(scheme.budget, 1 << 24) if kernel == kernels.chosen() else 1 << 21
        works[f"{kernel} scan"] = partial(load.scan, kernel)
        works[f"{kernel} guided"] = partial(load.guided, kernel, 1, budget)
        works[f"{kernel} guided_all_cores"] = partial(load.guided, kernel, cores(), budget)
    works |= {f"{name} scan": work for name in PEERS if (work := peer(name))}
    table: dict[str, dict[str, float]] = {}
    for label, rate in rates(works, rounds).items():
        name, kind = label.split()
        table.setdefault(name, {})[kind] = rate
    return table
