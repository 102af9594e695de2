"""Ways in which a camera or a scene can take a person out of a picture. The gate is fitted to what
an extractor makes of them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from glancekey.basics.arrays import Pixels

Values = NDArray[Any]
Spoiler = Callable[[Values], Values]


def spoil(pixels: Pixels, way: Spoiler, random: np.random.Generator) -> Pixels:
    """Grey or RGB pixels spoilt in some way, with a little of a sensor's noise."""
    spoilt = way(pixels.reshape(*pixels.shape[:2], -1)).reshape(pixels.shape)
    noisy = spoilt + random.normal(0, random.uniform(0, 4), pixels.shape)
    return np.asarray(noisy.clip(0, 255), np.uint8)


def _unit(pixels: Values) -> float:
    """Lengths here are hundredths of the picture's longer side."""
    return float(max(pixels.shape[:2])) / 100


def _grey(pixels: Values) -> Values:
    return np.broadcast_to(pixels.mean(axis=2, keepdims=True), pixels.shape)


def _blur(size: float, pixels: Values) -> Values:
    return cv2.GaussianBlur(pixels, (0, 0), size * _unit(pixels)).reshape(pixels.shape)


def _smear(length: float, degrees: float, pixels: Values) -> Values:
    side = int(length * _unit(pixels)) | 1
    kernel = np.zeros((side, side), np.float32)
    kernel[side // 2] = 1
    turn = cv2.getRotationMatrix2D((side // 2, side // 2), degrees, 1)
    turned = cv2.warpAffine(kernel, turn, (side, side))
    return cv2.filter2D(pixels, -1, turned / turned.sum())


def _coarsen(size: float, method: int, pixels: Values) -> Values:
    factor = 1 / (size * _unit(pixels))
    small = cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, pixels.shape[1::-1], interpolation=method)


def _compress(quality: int, pixels: Values) -> Values:
    encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))


def _flatten(size: float, pixels: Values) -> Values:
    return cv2.medianBlur(pixels, int(size * _unit(pixels)) | 1).reshape(pixels.shape)


def _stripes(period: float, axis: int, pixels: Values) -> Values:
    places = np.indices(pixels.shape)[axis] / _unit(pixels)
    return np.asarray(_blur(1.5, pixels) + 25 * np.sin(places * (2 * np.pi / period)))


def _dirty(size: float, pixels: Values) -> Values:
    """The same dirt on the lens for everyone."""
    pattern = _blur(size, np.random.default_rng(0).standard_normal((*pixels.shape[:2], 1)))
    return np.asarray(pixels + 30 * pattern / pattern.std())


def _double(shift: float, axis: int, pixels: Values) -> Values:
    step = round(shift * _unit(pixels) / 2)
    return np.asarray(np.roll(pixels, step, axis) / 2 + np.roll(pixels, -step, axis) / 2)


def _turn(degrees: float, zoom: float, pixels: Values) -> Values:
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, zoom)
    return cv2.warpAffine(pixels, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


def _bend(shift: Callable[[Values, Values], tuple[Any, Any]], pixels: Values) -> Values:
    """`shift` says how far across and down each place is taken from; places are from the middle."""
    unit, (rows, columns) = _unit(pixels), np.indices(pixels.shape[:2], np.float32)
    across, down = shift((columns - columns.mean()) / unit, (rows - rows.mean()) / unit)
    places = (columns + across * unit).astype(np.float32), (rows + down * unit).astype(np.float32)
    return cv2.remap(pixels, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _shake(pixels: Values, *moves: tuple[float, float]) -> Values:
    """The mean of the picture at several turns and zooms."""
    return np.asarray(np.mean([_turn(degrees, zoom, pixels) for degrees, zoom in moves], axis=0))


def _outline(size: float, pixels: Values) -> Values:
    return np.asarray(128 + 4.0 * pixels - 4.0 * _blur(size, pixels))


def _cover(patches: Sequence[tuple[int, int, int, int, int]], pixels: Values) -> Values:
    """Each patch is an ellipse: its centre's x and y, its two radii, and its shade."""
    covered = pixels.copy()
    for *shape, shade in patches:
        x, y, across, down = (round(length * _unit(pixels)) for length in shape)
        cv2.ellipse(covered, (x, y), (across, down), 0, 0, 360, (shade,) * 3, cv2.FILLED)
    return covered


_SHADES = [(34, 46, 15, 11, 20), (66, 46, 15, 11, 20)]
_PALE_MASK, _DARK_MASK = [(50, 84, 40, 28, 205)], [(50, 84, 40, 28, 35)]

# Each way is how the picture then looks, in words for the user, and how to make it so.
WAYS: list[tuple[str, Spoiler]] = [
    *(("out of focus", partial(_blur, size)) for size in (3, 4.5, 8)),
    *(
        ("smeared by movement", partial(_smear, length, degrees))
        for length in (14, 26)
        for degrees in (0, 45, 90, 135)
    ),
    *(("smeared by movement", partial(_double, 9, axis)) for axis in (0, 1)),
    *(("too coarse", partial(_coarsen, size, cv2.INTER_NEAREST)) for size in (4, 7)),
    *(("too coarse", partial(_coarsen, 9, how)) for how in (cv2.INTER_LINEAR, cv2.INTER_CUBIC)),
    ("compressed too hard", partial(_compress, 2)),
    *(("smoothed by a filter", partial(_flatten, size)) for size in (11, 18)),
    *(("striped", partial(_stripes, period, axis)) for period in (4, 7, 14) for axis in (0, 1)),
    *(("dirty", partial(_dirty, size)) for size in (1, 2, 4)),
    ("too dark", lambda pixels: pixels * 0.08),
    ("washed out", lambda pixels: pixels * 0.06 + 190),
    ("overexposed", lambda pixels: pixels * 4.0),
    ("too harsh in contrast", lambda pixels: 255 * (pixels > np.median(pixels))),
    ("like a negative", lambda pixels: 255 - pixels),
    *(("sharpened too hard", partial(_outline, size)) for size in (1, 2.5)),
    *(
        ("covered", partial(_cover, patches))
        for mask in (_PALE_MASK, _DARK_MASK)
        for patches in (mask, mask + _SHADES)
    ),
    ("covered", partial(_cover, [(50, 46, 45, 16, 20)])),
    *(("covered", partial(_cover, [(x, 62, 26, 55, 170)])) for x in (22, 78)),
    ("covered", partial(_cover, [(50, 22, 60, 32, 45)])),
    ("covered", partial(_cover, [(50, 60, 17, 22, 250)])),
    *(
        ("distorted", partial(_bend, shift))
        for shift in (
            lambda x, y: (5 * np.sin(y / 5), 0),
            lambda x, y: (0, 5 * np.sin(x / 5)),
            lambda x, y: (0.45 * x, -0.2 * y),
            lambda x, y: (-0.3 * x, 0.45 * y),
            lambda x, y: (0.5 * y, 0),
            lambda x, y: (x * (np.hypot(x, y) / 70 - 0.6), y * (np.hypot(x, y) / 70 - 0.6)),
        )
    ),
    ("smeared by movement", lambda pixels: _shake(pixels, *((d, 1) for d in range(-20, 21, 5)))),
    ("smeared by movement", lambda pixels: _shake(pixels, *((0, z / 20) for z in range(15, 28)))),
    *(("turned", partial(_turn, degrees, 1)) for degrees in (45, 90, 180, 270, 315)),
    *(("badly framed", partial(_turn, 0, zoom)) for zoom in (0.5, 1.8)),
]

# What sets one good camera apart from another. The gate must not take these for spoiling.
HARMLESS: list[Spoiler] = [
    _grey,
    partial(_blur, 1),
    lambda pixels: 255 * (pixels / 255) ** 0.55,
    lambda pixels: _grey(pixels) * 1.5,
]
