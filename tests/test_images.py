"""Decoding: a file as people really save it gives the same pixels as a clean one."""

import io
import struct
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from glancekey import BadCapture, eyes
from glancekey.pipeline.images import decode

GREY = eyes.generate(0, 0)


def saved(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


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
    st.sampled_from(["JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM"]),
    st.integers(0, 200),
    st.integers(0, 255),
)
def test_a_damaged_header_gives_pixels_or_a_capture_error(kind, place, byte):
    data = bytearray(saved(Image.fromarray(GREY[::4, ::4]), kind))
    data[place] = byte
    try:
        pixels = decode(data)
    except BadCapture as error:
        assert error.reason in ("unreadable", "too large", "too small", "too dark", "blank")
    else:
        assert pixels.dtype == np.uint8
        assert pixels.shape[2:] in ((), (3,))


def test_decoding_on_threads_leaves_the_apps_warning_filters_alone():
    data = saved(Image.fromarray(GREY), "PNG")
    decode(data)
    before = list(warnings.filters)
    with ThreadPoolExecutor(8) as pool:
        for _ in range(10):
            assert all(np.array_equal(pixels, GREY) for pixels in pool.map(decode, [data] * 16))
            assert warnings.filters == before
