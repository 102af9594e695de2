"""atheris targets. `python parsers.py TARGET [libFuzzer options]`, as campaign.py starts it.

A parser may only raise its own error. What it accepts must encode to the same bytes, and must be
safe to use.
"""

import json
import operator
import shutil
import sys
import warnings
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import atheris
import numpy as np
from atheris.version_dependent import CMP_OP_SHIFT_AMOUNT

if sys.argv[1] == "scheme":  # the only target that reaches the C, so it takes the sanitized build
    extension = spec_from_file_location("glancekey._native", "_native.so")
    sys.modules[extension.name] = module_from_spec(extension)

with atheris.instrument_imports(include=["glancekey"]):
    from glancekey import BadBundle, BadCapture, BadInput, Bundle, DamagedRecord, limits
    from glancekey.basics import text
    from glancekey.bundle import BUILT_IN
    from glancekey.daemon import protocol
    from glancekey.formats import recovery
    from glancekey.formats.manifest import FILE_NAME, Manifest
    from glancekey.formats.record import Binding, Head, Record
    from glancekey.formats.scheme import Scheme
    from glancekey.pipeline import images, lockers
    from glancekey.pipeline.factors import Factors
    from glancekey.pipeline.reading import whiten
    from glancekey.pipeline.symbols import Instance

import mending

SECRET = bytes(range(16))
BINDING = Binding("ada", bytes(32), bytes(32), 0, True, None)
RIGHT, WRONG = Factors(BINDING, None, b"right"), Factors(BINDING, None, b"wrong")
BUNDLE = Path("bundle")
MANIFESTS = [path.read_bytes() for path in sorted(BUILT_IN.glob(f"*/{FILE_NAME}"))]

COMPARISONS = operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge


def compare(traced, left, right, kind, *rest):
    """atheris 3.0 never frees a comparison's result, so arrays would fill the memory limit."""
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return COMPARISONS[kind >> CMP_OP_SHIFT_AMOUNT](left, right)
    return traced(left, right, kind, *rest)


def one_input(target, data):
    if not isinstance(atheris._trace_cmp, partial):  # Fuzz() sets it, so this cannot come earlier
        atheris._trace_cmp = partial(compare, atheris._trace_cmp)
    target(data)


def record(data):
    for variant in mending.variants(mending.record, data):
        with suppress(DamagedRecord):
            head = Head.parse(variant)
            assert variant.startswith(head.encode())
            assert not head.binding.stretch or head.binding.stretch.kib <= limits.ARGON2_KIB
            assert Record.parse(variant).encode() == variant
            assert head.record_bytes == len(variant)


def scheme(data):
    for variant in mending.variants(mending.scheme, data):
        with suppress(BadBundle, BadCapture):
            parsed = Scheme.parse(variant)
            assert parsed.encode() == variant
            scores = parsed.bases * parsed.variants * parsed.size * parsed.alphabet
            if (
                scores + parsed.lockers * parsed.size * parsed.choices < 1 << 17
            ):  # larger ones are only slow
                _lock_and_open(replace(parsed, budget=min(parsed.budget, 1 << 12)), data[-1])


def _lock_and_open(scheme, seed):
    views = np.random.default_rng(seed).standard_normal((3, len(scheme.mean)), np.float32)
    enrolled, probed = (whiten(scheme, views[n : n + 2], np.ones(2, np.float32)) for n in (0, 1))
    instance = Instance(scheme, seed)
    looks = [lockers.lock(instance, enrolled, RIGHT, SECRET)] * (1 + seed % 2)
    factors = WRONG if seed & 2 else RIGHT
    opener = lockers.Opener(instance, looks, factors, threads=1)
    found = opener.open([(0, probed), (seed / 16, enrolled)])
    assert found is None if factors is WRONG else found in (None, SECRET)
    assert opener.hashes <= scheme.budget if scheme.budget else found or factors is WRONG


def manifest(data):
    if 0 < len(data) < 32:  # too short to be a manifest, so it says how to change one
        data = mending.edited_json(MANIFESTS[data[0] % len(MANIFESTS)], data[1:])
    try:
        parsed = Manifest.parse(data)
        assert not any("/" in name or name.startswith(".") for name in parsed.files)
        written = json.dumps({"format": 1, **asdict(parsed)})
        assert repr(Manifest.parse(written.encode())) == repr(parsed)
        (BUNDLE / FILE_NAME).write_bytes(data)
        bundle = Bundle.load(BUNDLE, device="onnx-cpu")
        assert repr(bundle).isprintable() and isinstance(bundle.figures, dict)
    except BadBundle as error:
        str(error).encode()


def daemon(data):
    """The socket's messages, and the typed text that they carry."""
    with suppress(BadInput):
        assert protocol.encode_reply(protocol.parse_reply(data))[2:] == data
    with suppress(BadInput):
        assert 0 < protocol.body_size(data[:2]) <= protocol.BODY_BYTES
    with suppress(BadInput):
        request = protocol.parse_request(data)
        assert protocol.encode_request(request)[2:] == data
        user = text.name(request.user)
        assert text.name(user) == user
        assert len(text.pin(request.pin)) <= limits.PIN_BYTES
        wrapped = recovery.wrap(request.pin, bytes(32), SECRET)
        assert recovery.unwrap(request.pin, bytes(32), wrapped) == SECRET


def image(data):
    """Whatever a decoder makes of a file, the caller gets pixels or BadCapture."""
    with suppress(BadCapture):
        pixels = images.decode(data)
        assert pixels.dtype == np.uint8 and pixels.shape[2:] in ((), (3,))


if __name__ == "__main__":
    targets = record, scheme, manifest, daemon, image
    target = {each.__name__: each for each in targets}[sys.argv.pop(1)]
    if target is image:
        limits.IMAGE_PIXELS = limits.PHOTO_PIXELS = limits.AVIF_PIXELS = 1 << 18  # more is slow
        warnings.simplefilter("ignore")
        with atheris.instrument_imports(include=["PIL"]):
            for seed in Path("corpus").glob("seed-*"):  # Pillow imports each decoder on first use
                image(seed.read_bytes())
    if target is manifest:
        for folder in BUILT_IN.iterdir():
            shutil.copytree(folder, BUNDLE, dirs_exist_ok=True)
    atheris.Setup(sys.argv, partial(one_input, atheris.instrument_func(target)))
    atheris.Fuzz()
