"""Paths, encoded bytes and arrays to upright 8-bit pixels."""

import io
import os
import struct
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from numpy.typing import NDArray

from glancekey import limits
from glancekey.basics.arrays import Pixels
from glancekey.errors import BadCapture

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

Image = str | os.PathLike[str] | bytes | bytearray | memoryview | NDArray[Any]

FORMATS = ("JPEG", "PNG", "PPM", "BMP", "WEBP", "TIFF", "GIF", "AVIF", "HEIF")
# What the decoders raise on a damaged file.
_DAMAGED = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    LookupError,
    TypeError,
    ArithmeticError,
    RuntimeError,
    struct.error,
)
_SHORT_SIDE = 720  # larger photos shrink by a whole factor, but never below this
_DARK = 24
_FLAT = 4
_settings = threading.Lock()  # overlapping changes to Pillow's and warnings' would stay in the app


def decode(image: Image) -> Pixels:
    """Grey (HxW) or RGB (HxWx3) pixels, or BadCapture if there is nothing to see."""
    array = _channels(image if isinstance(image, np.ndarray) else _read(image))
    deep = array.dtype != np.uint8
    pixels = _shrink(_to_8_bits(array) if deep else np.ascontiguousarray(array))
    # The brightest patch counts, not the mean: a lit face may stand on a black background.
    step = max(1, min(pixels.shape[:2]) // 96)
    patches = resize(pixels[::step, ::step], 24, 24)
    if patches.max() < _DARK or (deep and _only_black_level(pixels)):
        raise BadCapture("too dark", "the image is too dark; add light or uncover the lens")
    if np.ptp(patches, axis=(0, 1)).max() < _FLAT:
        raise BadCapture("blank", "the image is blank")
    return pixels


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _shrink(pixels: Pixels) -> Pixels:
    height, width = pixels.shape[:2]
    factor = min(height, width) // _SHORT_SIDE
    return resize(pixels, width // factor, height // factor) if factor > 1 else pixels


def _read(image: Image) -> NDArray[Any]:
    try:
        source = io.BytesIO(_encoded(image))
        head = source.read(64)
        source.seek(0)
        if head[4:8] == b"ftyp" and b"avif" not in head and b"avis" not in head:
            return _read_heif(source)
        with _open(source) as picture:
            _check_pixels(*picture.size, limits.PHOTO_PIXELS)
            picture.draft(None, (_SHORT_SIDE, _SHORT_SIDE))  # only a JPEG can decode small
            most = limits.AVIF_PIXELS if picture.format == "AVIF" else limits.IMAGE_PIXELS
            _check_pixels(*picture.size, most)
            return _upright(picture)
    except _DAMAGED as error:
        cause = str(getattr(error, "strerror", None) or error).strip()
        raise BadCapture("unreadable", f"cannot read the image: {cause}") from None


def _read_heif(source: io.BytesIO) -> Pixels:
    """libheif turns the picture as the container says. The EXIF tag only repeats that."""
    try:
        import pillow_heif
    except ImportError:
        raise BadCapture("unreadable", "HEIC needs `pip install pillow-heif`") from None
    picture = pillow_heif.open_heif(source, convert_hdr_to_8bit=True)
    width, height = picture.size
    _check_pixels(width, height, limits.PHOTO_PIXELS)
    return _shrink(np.asarray(picture))  # a view of the decoder's buffer: nothing copies it whole


def _open(source: io.BytesIO) -> "ImageFile":
    """Pillow's own limit is under a phone's largest photo, and is one setting for the whole app.
    It is raised only while a header is read."""
    from PIL import Image as Pillow
    from PIL import UnidentifiedImageError

    quiet = warnings.catch_warnings(action="ignore", category=Pillow.DecompressionBombWarning)
    with _settings, quiet:
        apps = Pillow.MAX_IMAGE_PIXELS  # Pillow refuses twice this
        try:
            Pillow.MAX_IMAGE_PIXELS = apps and max(apps, limits.PHOTO_PIXELS // 2)
            return Pillow.open(source, formats=[name for name in FORMATS if name != "HEIF"])
        except Pillow.DecompressionBombError:
            raise _too_many_pixels(limits.PHOTO_PIXELS) from None
        except UnidentifiedImageError:
            raise BadCapture("unreadable", f"not an image in one of {', '.join(FORMATS)}") from None
        finally:
            Pillow.MAX_IMAGE_PIXELS = apps


def _upright(picture: "ImageFile") -> NDArray[Any]:
    from PIL import ImageOps

    picture.load()
    with suppress(*_DAMAGED):  # good pixels outweigh bad metadata
        picture.getexif()
    for raw in "exif", "Raw profile type exif":
        picture.info.pop(raw, None)  # or turning rewrites it, and fails on a mistyped tag
    ImageOps.exif_transpose(picture, in_place=True)
    plain = picture.mode in ("L", "RGB") or picture.mode.startswith("I")
    return np.asarray(picture if plain else picture.convert("RGB"))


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


def _check_pixels(width: int, height: int, most: int) -> None:
    if width * height > most:
        raise _too_many_pixels(most)
    if min(width, height) < 16:
        raise BadCapture("too small", f"the image is only {width}x{height} pixels")


def _too_many_pixels(most: int) -> BadCapture:
    advice = "scale it down" + (", or save it as JPEG" if most < limits.PHOTO_PIXELS else "")
    return BadCapture("too large", f"the image is over {most // 10**6} megapixels; {advice}")


def _channels(array: NDArray[Any]) -> NDArray[Any]:
    """A view of the grey or the colours, without alpha."""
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
    _check_pixels(array.shape[1], array.shape[0], limits.IMAGE_PIXELS)
    if array.ndim == 2:
        return array
    return array[..., 0] if array.shape[2] == 1 else array[..., :3]


def _to_8_bits(array: NDArray[Any]) -> Pixels:
    """Sensors put 10 or 12 bits in a 16-bit frame and do not say so, and a hot pixel may read
    anything. So the depth is that of the brightest area, and what exceeds it is painted over."""
    if array.min() < 0 or int(array.max()) >> 16:
        raise BadCapture("unreadable", "pixel values must be from 0 to 65535")
    step = max(1, min(array.shape[:2]) // 240)
    used = int(_median(array[::step, ::step].astype(np.uint16)).max()).bit_length()
    scaled = array.astype(np.uint16, order="C")
    scaled >>= max(0, used + used % 2 - 8)
    hot = scaled > 255
    pixels = np.minimum(scaled, 255, out=scaled).astype(np.uint8)
    if hot.any():
        np.copyto(pixels, _median(pixels), where=hot)
    return pixels


def _median(pixels: NDArray[Any]) -> NDArray[Any]:
    """Without specks of up to 3x3 pixels and lines of up to two, at the edges too."""
    padded = cv2.copyMakeBorder(pixels, 2, 2, 2, 2, cv2.BORDER_WRAP)
    return np.asarray(cv2.medianBlur(padded, 5))[2:-2, 2:-2]


def _only_black_level(pixels: Pixels) -> bool:
    """A raw sensor's black is well above zero, and a covered one does not show its depth. So its
    frame is dark, at any level short of saturation, if nothing stands out from the darkest part."""
    patches = resize(pixels, 24, 24)
    return bool(patches.min() < 255 and np.ptp(patches, axis=(0, 1)).max() < _DARK)
