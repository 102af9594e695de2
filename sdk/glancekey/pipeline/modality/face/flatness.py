"""Whether two views of a face could be of one flat picture."""

from contextlib import suppress

import cv2
import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.pipeline.images import resize
from glancekey.pipeline.modality.face.alignment import SIZE
from glancekey.pipeline.modality.face.crop import FaceCrop

_LEFT, _TOP, _RIGHT, _BOTTOM = 13, 18, 43, 52  # eyes to mouth, in a crop of half the size
_NARROWINGS = (1.0, 0.8)


def flatness(first: FaceCrop, second: FaceCrop) -> float | None:
    """The correlation of their fine detail under the perspective map that fits best, or None if
    none is found. Any two views of a plane differ by such a map, and those of a head do not."""
    template, image = _detail(first)[_TOP:_BOTTOM, _LEFT:_RIGHT], _detail(second)
    found = []
    for narrowing in _NARROWINGS:
        shift = _LEFT + (1 - narrowing) * (_RIGHT - _LEFT) / 2
        start = np.array([[narrowing, 0, shift], [0, 1, _TOP], [0, 0, 1]], np.float32)
        with suppress(cv2.error):  # it did not converge
            rough = _fit(template, image, start, steps=25, smoothing=5)[1]
            found.append(_fit(template, image, rough, steps=15, smoothing=1)[0])
    return max(found, default=None)


def _detail(crop: FaceCrop) -> Floats:
    grey = resize(crop.pixels, SIZE // 2, SIZE // 2).mean(axis=2, dtype=np.float32)
    return np.asarray(grey - cv2.GaussianBlur(grey, (0, 0), 3), np.float32)


def _fit(
    template: Floats, image: Floats, start: Floats, *, steps: int, smoothing: int
) -> tuple[float, Floats]:
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, steps, 1e-3
    everywhere = np.ones(image.shape, np.uint8)
    correlation, matrix = cv2.findTransformECC(
        template, image, start, cv2.MOTION_HOMOGRAPHY, stop, everywhere, smoothing
    )
    return float(correlation), np.asarray(matrix, np.float32)
