"""Every kernel against the Python reference: in the extension, under sanitizers and under qemu."""

import os
import platform
import shutil
import struct
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import reference
from glancekey import BadInput, DeviceUnavailable
from glancekey.formats.scheme import most_symbols
from glancekey.pipeline import kernels

ROOT = Path(__file__).parents[1]
# Around each lane count (1, 4, 8, 16) and the batch size (256).
COUNTS = [*range(1, 19), 31, 32, 33, 255, 256, 257, 513, 1030]
ALPHABETS = [2, 4, 6, 16, 30, 64, 100, 256, 404, 1024, 2000, 4096]


def make_case(number, lockers):
    random = np.random.default_rng(number)
    alphabet = ALPHABETS[number % len(ALPHABETS)]
    size = most_symbols(alphabet) if number % 5 == 0 else random.integers(1, most_symbols(alphabet))
    choices = (1, 64, 1, 5, 256, 1, 33)[number % 7]
    blocks, width = int(size) + 8 + choices, (1, 8, 16, 32)[number % 4]
    case = SimpleNamespace(
        alphabet=alphabet,
        subsets=random.integers(blocks - choices + 1, size=(lockers, size), dtype=np.uint16),
        chosen=random.integers(choices, size=lockers, dtype=np.uint8),
        symbols=random.integers(alphabet, size=blocks, dtype=np.uint16),
        values=random.standard_normal((blocks, width), np.float32),
        codebook=random.standard_normal((alphabet // 2, width), np.float32),
        secrets=(random.bytes(32), random.bytes(32), random.bytes(16)),
    )
    case.layout = kernels.Layout(case.subsets, blocks, alphabet, choices)
    case.expected = reference.lock(case.subsets, case.chosen, case.symbols, alphabet, *case.secrets)
    return case


CASES = [make_case(number, lockers) for number, lockers in enumerate(COUNTS)]


def assert_nearest(case, symbols):
    scores = case.values @ np.stack([case.codebook, -case.codebook], 1).reshape(case.alphabet, -1).T
    assert np.allclose(scores[np.arange(len(scores)), symbols], scores.max(axis=1), atol=1e-4)


@pytest.mark.parametrize("kernel", kernels.available())
def test_kernel_matches_the_reference(kernel):
    for case in CASES:
        key, salt, secret = case.secrets
        lockers = kernels.lock(case.layout, case.symbols, key, salt, secret, kernel, case.chosen)
        assert (lockers.data, lockers.commitment) == case.expected
        assert (
            kernels.Searcher(lockers, key, kernel=kernel).scan(case.layout, case.symbols) == secret
        )
        wrong = kernels.Searcher(lockers, salt, kernel=kernel)
        assert wrong.scan(case.layout, case.symbols) is None
        assert wrong.hashes == len(case.subsets) * case.layout.choices
        with kernels.Probe(case.layout, case.values, case.codebook, 1, kernel) as probe:
            assert_nearest(case, probe.symbols())


@pytest.mark.parametrize("kernel", kernels.available())
def test_each_lane_opens_its_own_locker(kernel):
    layout = kernels.Layout(np.arange(35, dtype=np.uint16)[:, None], 35, 4)
    key, secret = bytes(32), b"sixteen byte key"
    lockers = kernels.lock(layout, np.zeros(35, np.uint16), key, key, secret)
    for right in range(35):
        symbols = (np.arange(35) != right).astype(np.uint16)
        assert kernels.Searcher(lockers, key, kernel=kernel).scan(layout, symbols) == secret


def test_a_hit_on_the_check_alone_gives_no_key():
    case = CASES[5]
    lockers = kernels.lock(case.layout, case.symbols, *case.secrets, chosen=case.chosen)
    checks = 2 * len(case.subsets)
    masks = bytes(byte ^ 1 for byte in lockers.data[checks:])
    forged = lockers._replace(data=lockers.data[:checks] + masks)
    assert kernels.Searcher(forged, case.secrets[0]).scan(case.layout, case.symbols) is None


def test_the_environment_forces_a_kernel(monkeypatch):
    monkeypatch.setenv("GLANCEKEY_KERNEL", "portable")
    assert kernels.chosen() == "portable"
    monkeypatch.setenv("GLANCEKEY_KERNEL", "mmx")
    with pytest.raises(DeviceUnavailable, match="portable"):
        kernels.chosen()


@pytest.mark.parametrize(
    ("subsets", "symbols", "alphabet"),
    [
        ([[3]], [0, 0], 4),
        ([[0]], [4, 0], 4),
        ([[0]], [0, 0], 3),
        ([[0] * 15], [0, 0], 4096),
        ([[0]], [0], 4),
    ],
)
def test_misuse_is_an_error(subsets, symbols, alphabet):
    layout = kernels.Layout(np.array(subsets, np.uint16), 2, alphabet)
    with pytest.raises(BadInput):
        kernels.lock(layout, np.array(symbols), bytes(32), bytes(32), bytes(16))


@pytest.mark.parametrize(
    ("block", "choices", "chosen"), [(0, 2, None), (0, 2, 2), (2, 2, 0), (0, 0, 0), (0, 4, 0)]
)
def test_a_missing_or_impossible_choice_is_an_error(block, choices, chosen):
    layout = kernels.Layout(np.uint16([[block]]), 3, 4, choices)
    chosen = None if chosen is None else np.uint8([chosen])
    with pytest.raises(BadInput):
        kernels.lock(layout, np.zeros(3), bytes(32), bytes(32), bytes(16), chosen=chosen)


def tool(name):
    if not shutil.which(name):
        assert not os.environ.get("CI"), f"CI must have {name}"
        pytest.skip(f"{name} is not installed")
    return name


def build(folder, architecture, *flags):
    compiler = "gcc" if architecture == platform.machine() else f"{architecture}-linux-gnu-gcc"
    sources = [*sorted((ROOT / "native").glob("*.c")), ROOT / "tests/native/driver.c"]
    strict = ["-std=gnu11", "-Wall", "-Wextra", "-Werror", "-pthread", f"-I{ROOT / 'native'}"]
    command = [tool(compiler), *strict, *flags, *sources, "-lm", "-o", folder / "driver"]
    subprocess.run(command, check=True)
    return folder / "driver"


def check_driver(*command):
    """Runs all the cases, and returns the kernels that the driver found."""
    request = b"".join(
        struct.pack("<4I", *case.subsets.shape, len(case.symbols), case.alphabet)
        + struct.pack("<3I", case.layout.choices, case.values.shape[1], 60)
        + b"".join([*case.secrets, case.subsets, case.symbols, case.values, case.codebook])
        + case.chosen.tobytes()
        for case in CASES
    )
    done = subprocess.run(command, input=request, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    rows = [line.split() for line in done.stdout.decode().splitlines()]
    kernels = list(dict.fromkeys(row[0] for row in rows))
    assert len(rows) == len(kernels) * len(CASES)
    for number, (_, lockers, commitment, nearest, *results) in enumerate(rows):
        case = CASES[number // len(kernels)]
        scanned, _, secret, searched, hashes, nothing = results
        assert (bytes.fromhex(lockers), bytes.fromhex(commitment)) == case.expected
        assert_nearest(case, np.frombuffer(bytes.fromhex(nearest), "<u2"))
        assert (scanned, secret) == ("1", case.secrets[2].hex())
        assert (searched, nothing) == ("0", "00" * 16)
        assert 1 <= int(hashes) <= 20000
    return kernels


def test_kernels_under_address_and_undefined_behaviour_sanitizers(tmp_path):
    flags = ["-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    expected = set(kernels.available())
    if platform.machine() == "x86_64" and "avx512" not in expected:
        flags.append("-DGK_SIMULATE_AVX512")
        expected.add("avx512")
    assert set(check_driver(build(tmp_path, platform.machine(), *flags))) == expected


def test_arm_kernels_under_qemu(tmp_path):
    driver = build(tmp_path, "aarch64", "-O3", "-static")
    found = check_driver(tool("qemu-aarch64"), "-cpu", "max", driver)
    assert found == ["armv8-sha2", "neon", "portable"]


def test_x86_without_avx_falls_back_under_qemu(tmp_path):
    driver = build(tmp_path, "x86_64", "-O2", "-static")
    assert check_driver(tool("qemu-x86_64"), "-cpu", "Nehalem", driver) == ["portable"]
    assert check_driver(tool("qemu-x86_64"), "-cpu", "Haswell", driver) == ["avx2", "portable"]
