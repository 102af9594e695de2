"""Which parts of a strip show iris, and not lid, lashes or a reflection."""

import cv2
import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.pipeline.modality.iris.outline import quantile
from glancekey.pipeline.modality.iris.strip import ELEVATION, blur

# The columns from the sides down to the lower lid, which nearly always show iris.
CLEAR = np.flatnonzero((ELEVATION[-1] < 0.1) & (ELEVATION[-1] > -0.75))
# How far the log of the shade may stray from its row's: less where a lid is likely.
_TOLERANCE = np.interp(ELEVATION, [-0.7, -0.4, 0, 0.3], [0.27, 0.75, 0.75, 0.27]).astype(np.float32)


def _usual_shades(strip: Floats) -> Floats:
    """The iris's shade in each row, even in one that a squint fills mostly with skin."""
    overall = quantile(strip[(ELEVATION > -0.45) & (ELEVATION < 0.1)])
    shades = strip[:, CLEAR]
    likeness = 1 / (1 + (np.log((shades + 10) / (overall + 10)) / 0.25) ** 2) ** 3
    return np.asarray(np.average(shades, axis=1, weights=likeness, keepdims=True), np.float32)


def _within(values: Floats, limits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.square(np.square(np.square(values / limits)))), np.float32)


def visibility(strip: Floats) -> Floats:
    """From 0 (hidden) to 1 (iris). Soft, so that a borderline pixel cannot flip a reading."""
    usual = _usual_shades(strip)
    glare = np.clip(((strip - usual) / (256 - usual) - 0.6) / 0.2, 0, 1)
    matt = 1 - np.asarray(cv2.dilate(glare, np.ones((3, 3), np.uint8)), np.float32)
    strangeness = blur(matt * np.abs(np.log((strip + 10) / (usual + 10))), 1, 3)
    # A lid that starts at one row covers every row farther out, however iris-like its skin.
    outwards = np.minimum.accumulate(_within(strangeness, _TOLERANCE))
    # And one seen in the last row reaches in for as long as it looks the same, as in a squint.
    inwards = np.maximum.accumulate(_within(strangeness, _TOLERANCE[-1])[::-1])[::-1]
    return np.asarray(matt * np.minimum(outwards, inwards), np.float32)
