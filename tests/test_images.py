"""Decoding: a file as people really save it gives the same pixels as a clean one."""

import io
import struct
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from glancekey import BadCapture, eyes
from glancekey.pipeline.image_files import image_files, skipped_files
from glancekey.pipeline.images import FORMATS, decode

GREY = eyes.generate(0, 0)
COLOUR = np.dstack([GREY, GREY // 2, 255 - GREY])
# The shape of what a file decodes to, the KiB that it took, and whether libheif was loaded.
MEASURE = """
import re, sys
from glancekey.pipeline.images import decode
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
print(*decode(sys.argv[1]).shape[:2], peak() - before, int("pillow_heif" in sys.modules))
"""

pillow_heif.register_heif_opener()  # for saving; `measured` shows that decoding needs no such call


def saved(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


@cache
def small(kind):
    return saved(Image.fromarray(GREY[::4, ::4]), kind)


def measured(path):
    return [int(n) for n in subprocess.check_output([sys.executable, "-c", MEASURE, path]).split()]


def assert_close(pixels, original):
    assert pixels.shape[:2] == original.shape[:2]
    assert np.abs(np.atleast_3d(pixels).astype(int) - np.atleast_3d(original)).mean() < 4


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "PPM"])
def test_lossless_formats_give_the_same_pixels(kind):
    assert np.array_equal(decode(saved(Image.fromarray(GREY), kind)), GREY)


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_pixels_are_scaled_to_their_own_depth(bits):
    deep = GREY.astype(np.uint16) << bits - 8
    assert np.array_equal(decode(deep), GREY)
    assert np.array_equal(decode(saved(Image.fromarray(deep), "PNG")), GREY)


@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, np.fliplr(GREY)), (3, np.rot90(GREY, 2)), (6, np.rot90(GREY)), (8, np.rot90(GREY, -1))],
)
def test_exif_orientation_is_applied(orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert np.array_equal(decode(saved(Image.fromarray(stored), "PNG", exif=exif)), GREY)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "odd",
    [(0x010F, 11, 1, b"\0\0\x80?"), (0x011A, 2, 3, b"72"), (0x0213, 4, 1, b"\xff\xff\xff")],
    ids=["a number for the make", "text for the resolution", "a long for a short"],
)
def test_a_tag_of_the_wrong_type_does_not_spoil_a_turned_photo(kind, odd):
    def photo(*tags):
        entries = b"".join(struct.pack("<HHI4s", *tag) for tag in sorted(tags))
        exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)
        return decode(saved(Image.fromarray(np.rot90(GREY)), kind, exif=exif))

    turned = 0x0112, 3, 1, b"\6"
    assert photo(turned).shape[:2] == GREY.shape
    assert np.array_equal(photo(turned, odd), photo(turned))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_unreadable_exif_counts_as_none(kind):
    picture = Image.fromarray(GREY)
    spoilt = saved(picture, kind, exif=b"Exif\0\0not a directory")
    assert np.array_equal(decode(spoilt), decode(saved(picture, kind)))


@pytest.mark.parametrize("kind", ["HEIF", "AVIF", "JPEG", "MPO"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_phone_photo_is_turned_exactly_once(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    picture = Image.fromarray(COLOUR[:200:2, :302:2])
    more = {"save_all": True, "append_images": [picture.rotate(180)]} if kind == "MPO" else {}
    photo = saved(picture, kind, exif=exif.tobytes(), quality=95, **more)
    assert_close(decode(photo), decode(saved(picture, "PNG", exif=exif)))


@pytest.mark.parametrize("kind", ["HEIF", "AVIF"])
@pytest.mark.parametrize("mode", ["L", "LA", "RGBA"])
def test_grey_and_alpha_in_the_newer_formats(kind, mode):
    assert_close(decode(saved(Image.fromarray(GREY).convert(mode), kind, quality=90)), GREY)


@pytest.mark.parametrize(("mode", "pixels"), [("RGB;16", COLOUR), ("I;16", GREY)])
def test_ten_bit_heic(mode, pixels):
    file, deep = io.BytesIO(), pixels.astype("<u2") * 257
    pillow_heif.from_bytes(mode, GREY.shape[::-1], deep.tobytes()).save(file, quality=90)
    assert pillow_heif.open_heif(file).info["bit_depth"] == 10
    assert_close(decode(file.getvalue()), pixels)


def test_heic_without_its_library_says_what_to_install(monkeypatch):
    photo = small("HEIF")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(BadCapture, match="pip install pillow-heif"):
        decode(photo)


@pytest.mark.parametrize("kind", FORMATS)
def test_only_heic_pays_for_loading_its_library(kind, tmp_path):
    (tmp_path / "photo").write_bytes(small(kind))
    assert measured(tmp_path / "photo")[3] == (kind == "HEIF")


def test_a_200_megapixel_jpeg_takes_little_more_memory_than_its_file(tmp_path):
    path, padding = tmp_path / "large.jpg", 80 << 20  # a motion photo has a video at its end
    Image.fromarray(GREY).resize((16320, 12240), Image.Resampling.NEAREST).save(path)
    with path.open("r+b") as file:
        file.truncate(padding)
    height, width, kib, _ = measured(path)
    assert (height, width) == (765, 1020)
    assert kib << 10 < padding + (48 << 20)


def test_a_tiled_heic_is_not_copied_at_full_size(tmp_path):
    path, size = tmp_path / "large.heic", (4096, 3072)
    picture = Image.fromarray(COLOUR).resize(size, Image.Resampling.NEAREST)
    picture.save(path, tile_size=512, enc_params={"preset": "ultrafast"})
    height, width, kib, _ = measured(path)
    assert (height, width) == (768, 1024)
    assert kib << 10 < 5 * size[0] * size[1] + (24 << 20)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from([10, 12, 14]), st.integers(0, 1 << 32), st.integers(1, 200))
def test_hot_pixels_leave_the_picture_as_it_was(bits, seed, count):
    random, frame = np.random.default_rng(seed), GREY.astype(np.uint16) << bits - 8
    hot = np.zeros(GREY.shape, bool)
    hot.flat[random.integers(hot.size, size=count)] = True
    frame[hot] = random.integers(1 << bits, 1 << 16, hot.sum())
    pixels = decode(frame)
    assert np.array_equal(pixels[~hot], GREY[~hot])
    assert np.abs(pixels.astype(int) - GREY)[hot].sum() < 10 * count + 60


@pytest.mark.parametrize(
    "stuck", [np.s_[0, 0], np.s_[:3, :3], np.s_[50:53, 50:53], np.s_[:2], np.s_[:, 77]], ids=str
)
def test_stuck_clusters_and_lines_do_not_darken_a_frame(stuck):
    frame = GREY.astype(np.uint16) << 2
    frame[stuck] = 65535
    assert_close(decode(frame), GREY)
    assert_close(decode(saved(Image.fromarray(frame), "PNG")), GREY)
    assert (frame[stuck] == 65535).all()


@pytest.mark.parametrize("hot", [0, 1023, 65535])
@pytest.mark.parametrize(
    ("black", "noise"), [(16, 2), (64, 1), (64, 6), (64, 20), (200, 9), (256, 16), (4096, 300)]
)
def test_a_covered_sensor_is_too_dark_at_any_black_level(black, noise, hot):
    frame = np.random.default_rng(0).normal(black, noise, (480, 640)).clip(0).astype(np.uint16)
    frame[::97, ::89] = hot
    with pytest.raises(BadCapture) as caught:
        decode(frame)
    assert caught.value.reason == "too dark"


def test_a_dim_picture_above_the_black_level_is_kept():
    frame = 64 + GREY.astype(np.uint16) // 2
    assert np.array_equal(decode(frame), frame)


def test_a_folders_files_are_images_or_skipped_or_litter(tmp_path):
    photos = ["a.HEIC", "b.heif", "c.avif", "d.jfif", "e.MPO", "f.pnm", "g.jpg"]
    for name in (*photos, "g.MOV", "notes", ".DS_Store", "._a.HEIC", "Thumbs.db", "desktop.ini"):
        (tmp_path / name).touch()
    (tmp_path / "more").mkdir()
    assert [path.name for path in image_files(tmp_path)] == photos
    assert {path.name: why for path, why in skipped_files(tmp_path).items()} == {
        "g.MOV": "not named as an image",
        "more": "a folder",
        "notes": "not named as an image",
    }


def test_decoding_leaves_the_callers_array_alone():
    rgba = np.dstack([GREY] * 4)
    rgba.flags.writeable = False
    assert np.array_equal(decode(rgba), rgba[..., :3])
    assert np.array_equal(decode(rgba[..., :1]), GREY)


@pytest.mark.parametrize(
    ("image", "reason"),
    [
        (b"", "unreadable"),
        (b"not an image", "unreadable"),
        (saved(Image.fromarray(GREY), "JPEG")[:2000], "unreadable"),
        (saved(Image.fromarray(GREY), "HEIF")[:2000], "unreadable"),
        (saved(Image.fromarray(GREY), "AVIF")[:1000], "unreadable"),
        (b"\0\0\0\x10ftypmp42" + bytes(100), "unreadable"),
        ("no such file.jpg", "unreadable"),
        ("nul\0.jpg", "unreadable"),
        (".", "unreadable"),
        (None, "unreadable"),
        (GREY / 255, "unreadable"),
        (GREY[None], "unreadable"),
        (GREY.astype(int) - 300, "unreadable"),
        (GREY[:8], "too small"),
        (b"P5 100000 100000 255 ", "too large"),
        (b"P5 9000 9000 255 ", "too large"),
        (GREY // 16, "too dark"),
        (np.full((100, 100), 1023, np.uint16), "blank"),
        (np.full((100, 100, 3), (200, 30, 90), np.uint8), "blank"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\0" not in value else "",
)
def test_each_fault_has_its_reason(image, reason):
    with pytest.raises(BadCapture) as caught:
        decode(image)
    assert caught.value.reason == reason


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(FORMATS),
    st.integers(0, 400),
    st.integers(0, 255),
)
def test_a_damaged_header_gives_pixels_or_a_capture_error(kind, place, byte):
    data = bytearray(small(kind))
    data[place % len(data)] = byte
    try:
        pixels = decode(data)
    except BadCapture as error:
        assert error.reason in ("unreadable", "too large", "too small", "too dark", "blank")
    else:
        assert pixels.dtype == np.uint8
        assert pixels.shape[2:] in ((), (3,))


def test_decoding_on_threads_leaves_the_apps_settings_alone():
    data = saved(Image.fromarray(GREY), "PNG")
    decode(data)
    before = list(warnings.filters), Image.MAX_IMAGE_PIXELS
    with ThreadPoolExecutor(8) as pool:
        for _ in range(10):
            assert all(np.array_equal(pixels, GREY) for pixels in pool.map(decode, [data] * 16))
            assert before == (warnings.filters, Image.MAX_IMAGE_PIXELS)
