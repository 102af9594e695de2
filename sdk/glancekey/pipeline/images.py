"""Paths, encoded bytes and arrays to upright 8-bit pixels."""

import io
import os
import struct
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from glancekey import limits
from glancekey.basics.arrays import Pixels
from glancekey.errors import BadCapture

Image = str | os.PathLike[str] | bytes | bytearray | memoryview | NDArray[Any]

FORMATS = ("JPEG", "PNG", "PPM", "BMP", "WEBP", "TIFF", "GIF")
# What Pillow's decoders raise on a damaged file.
_DAMAGED = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    LookupError,
    TypeError,
    OverflowError,
    struct.error,
)
_SHORT_SIDE = 720  # larger photos shrink by a whole factor, but never below this
_DARK = 24
_FLAT = 4
_filters = threading.Lock()  # overlapping catch_warnings would leave its filter in the app


def decode(image: Image) -> Pixels:
    """Grey (HxW) or RGB (HxWx3) pixels, or BadCapture if there is nothing to see."""
    pixels = _to_8_bits(image if isinstance(image, np.ndarray) else _read(image))
    factor = min(pixels.shape[:2]) // _SHORT_SIDE
    if factor > 1:
        pixels = resize(pixels, pixels.shape[1] // factor, pixels.shape[0] // factor)
    # The brightest patch counts, not the mean: a lit face may stand on a black background.
    step = max(1, min(pixels.shape[:2]) // 96)
    patches = resize(pixels[::step, ::step], 24, 24)
    if patches.max() < _DARK:
        raise BadCapture("too dark", "the image is too dark; add light or uncover the lens")
    if np.ptp(patches, axis=(0, 1)).max() < _FLAT:
        raise BadCapture("blank", "the image is blank")
    return pixels


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _read(image: Image) -> NDArray[Any]:
    from PIL import Image as Pillow
    from PIL import ImageOps, UnidentifiedImageError

    try:
        source = io.BytesIO(_encoded(image))
        quiet = warnings.catch_warnings(action="ignore", category=Pillow.DecompressionBombWarning)
        with _filters, quiet:  # the limit here is lower, and an error
            picture = Pillow.open(source, formats=FORMATS)
        with picture:
            _check_pixels(*picture.size)
            picture.draft(None, (_SHORT_SIDE, _SHORT_SIDE))
            picture.load()
            with suppress(*_DAMAGED):  # good pixels outweigh bad metadata
                picture.getexif()
            for raw in "exif", "Raw profile type exif":
                picture.info.pop(raw, None)  # or turning rewrites it, and fails on a mistyped tag
            ImageOps.exif_transpose(picture, in_place=True)
            plain = picture.mode in ("L", "RGB") or picture.mode.startswith("I")
            return np.asarray(picture if plain else picture.convert("RGB"))
    except Pillow.DecompressionBombError:
        raise _too_many_pixels() from None
    except UnidentifiedImageError:
        raise BadCapture("unreadable", f"not an image in one of {', '.join(FORMATS)}") from None
    except _DAMAGED as error:
        cause = getattr(error, "strerror", None) or error
        raise BadCapture("unreadable", f"cannot read the image: {cause}") from None


def _encoded(image: Image) -> bytes | bytearray | memoryview:
    if isinstance(image, str | os.PathLike):
        with Path(image).open("rb") as file:
            _check_bytes(size := os.fstat(file.fileno()).st_size)
            image = file.read((size or limits.IMAGE_BYTES) + 1)  # a pipe has no size
    if not isinstance(image, bytes | bytearray | memoryview):
        kind = type(image).__name__
        raise BadCapture("unreadable", f"an image is a path, bytes or an array, not {kind}")
    _check_bytes(memoryview(image).nbytes)
    return image


def _check_bytes(size: int) -> None:
    if size > limits.IMAGE_BYTES:
        raise BadCapture("too large", f"the image is over {limits.IMAGE_BYTES >> 20} MiB")


def _check_pixels(width: int, height: int) -> None:
    if width * height > limits.IMAGE_PIXELS:
        raise _too_many_pixels()
    if min(width, height) < 16:
        raise BadCapture("too small", f"the image is only {width}x{height} pixels")


def _too_many_pixels() -> BadCapture:
    return BadCapture("too large", f"the image is over {limits.IMAGE_PIXELS // 10**6} megapixels")


def _to_8_bits(array: NDArray[Any]) -> Pixels:
    if (
        array.dtype.kind not in "iu"
        or array.ndim < 2
        or array.shape[2:] not in ((), (1,), (3,), (4,))
    ):
        raise BadCapture(
            "unreadable",
            "an image array holds 8 to 16 bit integers as HxW, HxWx3 (RGB) or HxWx4, "
            f"not {array.dtype} of shape {array.shape}",
        )
    _check_pixels(array.shape[1], array.shape[0])
    if array.ndim == 3:
        array = array[..., 0] if array.shape[2] == 1 else array[..., :3]
    if array.dtype != np.uint8:
        # Sensors put 10 or 12 bits in a 16-bit frame and do not say so.
        used = int(array.max()).bit_length()
        if used > 16 or array.min() < 0:
            raise BadCapture("unreadable", "pixel values must be from 0 to 65535")
        array = array >> max(0, used + used % 2 - 8)
    return np.ascontiguousarray(array, np.uint8)
