"""Each stated limit is enforced before the work or the memory is spent."""

import io
import math
import struct
import subprocess
import sys
import tracemalloc
import zlib
from dataclasses import replace
from itertools import repeat

import numpy as np
import pillow_heif
import pytest
from PIL import Image

import damage
import stand_in
from glancekey import BadBundle, BadCapture, BadInput, DamagedRecord, limits
from glancekey.basics import text
from glancekey.formats.record import Record
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.images import decode
from stand_in import PIN

CAPPED = """
import resource, sys
import pillow_heif
from PIL import Image
from glancekey import BadCapture
from glancekey.pipeline import images
Image.init()
cap = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (32 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for path in sys.argv[1:]:
    try:
        images.decode(path)
    except BadCapture as error:
        print(error.reason)
"""


@pytest.fixture
def victim(tmp_path):
    return damage.Victim(tmp_path)


def claiming(kind, side):
    """A small image whose header says that it is `side` pixels square."""
    file = io.BytesIO()
    pillow_heif.register_heif_opener()
    Image.new("L", (64, 64) if kind in ("HEIF", "AVIF") else (23, 23)).save(file, kind)
    data = file.getvalue()
    if kind in ("HEIF", "AVIF"):
        return data.replace(struct.pack(">II", 64, 64), struct.pack(">II", side, side))
    if kind == "PNG":
        header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
        return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
    if kind == "PPM":
        return data.replace(b"23 23", b"%d %d" % (side, side))
    code = {"JPEG": ">HH", "GIF": "<HH", "BMP": "<II", "TIFF": "<I"}[kind]
    old, new = (struct.pack(code, *[n] * (len(code) - 1)) for n in (23, side))
    return data.replace(old, new)


def test_images_that_claim_gigapixels_are_refused_under_a_memory_cap(tmp_path):
    paths = []
    for kind in ("PNG", "JPEG", "GIF", "BMP", "TIFF", "PPM", "HEIF", "AVIF"):
        most = limits.PHOTO_PIXELS if kind in ("JPEG", "HEIF") else limits.IMAGE_PIXELS
        most = limits.AVIF_PIXELS if kind == "AVIF" else most
        for side in (math.isqrt(most) + 1, 16000 if kind in ("HEIF", "AVIF") else 65000):
            paths.append(tmp_path / f"{side}.{kind}")
            paths[-1].write_bytes(claiming(kind, side))
    paths.append(tmp_path / "sparse")
    with paths[-1].open("wb") as file:
        file.truncate(limits.IMAGE_BYTES + 1)
    reasons = subprocess.check_output([sys.executable, "-c", CAPPED, *paths], text=True)
    assert reasons.splitlines() == ["too large"] * len(paths)


def test_arrays_and_bytes_have_the_same_limits():
    for image in (np.broadcast_to(np.uint16(9), (65000, 65000)), bytes(limits.IMAGE_BYTES + 1)):
        with pytest.raises(BadCapture, match="is over"):
            decode(image)


def test_frame_counts(victim):
    verify, heard = victim.site.verifier.verify, []
    assert verify("ada", victim.images[:1] * limits.IMAGES, pin=PIN) == victim.key
    with pytest.raises(BadInput):
        verify("ada", victim.images[:1] * (limits.IMAGES + 1), pin=PIN)
    with pytest.raises(BadCapture):
        verify("ada", repeat(None), pin=PIN, timeout=3600, feedback=heard.append)
    assert len(heard) == limits.STREAM_FRAMES


@pytest.mark.parametrize("value", ["", "a\0", "a\n", "\ud800", "\U000e0fff", b"ada", None])
def test_what_is_not_a_name_or_a_pin(value):
    with pytest.raises(BadInput):
        text.name(value)
    with pytest.raises(BadInput):
        text.pin(value)


def test_lengths_are_counted_in_bytes_after_composing():
    assert text.name("e\u0301" * 127 + "e") == "\u00e9" * 127 + "e"
    assert len(text.pin("7" * limits.PIN_BYTES)) == limits.PIN_BYTES
    for name in ("\u00e9" * 128, "a" + "\u0301\u0316" * 10**6):
        with pytest.raises(BadInput):
            text.name(name)
    with pytest.raises(BadInput, match=r"^the PIN is longer than 1024 bytes$"):
        text.pin("7" * (limits.PIN_BYTES + 1))


def test_secret_lengths(victim):
    for data in (bytes(limits.SEALED_BYTES + 1), "text"):
        with pytest.raises(BadInput):
            victim.site.vault.seal("ada", "big", data, key=victim.key)
    for secret in (bytes(15), bytes(1025), "sixteen letters."):
        with pytest.raises(BadInput):
            replace(victim.site, device_secret=secret).enrol("cy")


@pytest.mark.parametrize(
    "settings",
    [{"kib": limits.ARGON2_KIB + 1}, {"kib": 7}, {"passes": 9}, {"lanes": 0}, {"lanes": 5}],
)
def test_a_record_cannot_ask_much_of_argon2(victim, settings):
    record = Record.parse(victim.record)
    stretch = record.binding.stretch._replace(**{"kib": 64} | settings)
    forged = replace(record, binding=replace(record.binding, stretch=stretch))
    damage.overwrite(victim.site, "ada", forged.encode())
    with pytest.raises(DamagedRecord, match="Argon2"):
        victim.verify()


def test_oversized_rows_are_not_loaded(victim):
    damage.overwrite(victim.site, "ada", victim.record + bytes(8 << 20))
    damage.execute(victim.site, "UPDATE secrets SET data = zeroblob(8 << 20)")
    tracemalloc.start()
    try:
        with pytest.raises(DamagedRecord):
            victim.verify()
        with pytest.raises(DamagedRecord):
            victim.site.vault.unseal("ada", "disk", key=victim.key)
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "changes",
    [
        {"lockers": limits.LOCKERS + 1, "bases": 1, "variants": 2000},
        {"lockers": 0},
        {"budget": limits.BUDGET + 1},
        {"bases": 2**32 - 1},
        {"variants": 2**32 - 1},
        {"variants": 0},
        {"sharpness": float("nan")},
        {"mean": np.full(256, np.inf)},
        {"codebook": np.ones((2049, 16))},
        {"matrix": np.ones((81, 256))},
        {"profile": ""},
        {
            "matrix": np.ones((512, 256)),
            "codebook": np.ones((1, 8)),
            "lockers": 1 << 20,
            "bases": 1,
            "variants": 1024,
        },
    ],
    ids=",".join,
)
def test_a_scheme_cannot_ask_for_unbounded_work(changes):
    with pytest.raises(BadBundle):
        Scheme.parse(replace(stand_in.scheme(), **changes).encode())
