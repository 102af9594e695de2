"""Moving a face's five landmarks on to the ArcFace points."""

import cv2
import numpy as np

from glancekey.basics.arrays import Floats, Pixels
from glancekey.pipeline.images import resize

SIZE = 112
POINTS = np.array(
    [
        [38.2946, 51.6963],
        [73.5318, 51.5014],
        [56.0252, 71.7366],
        [41.5493, 92.3655],
        [70.7299, 92.2041],
    ],
    np.float32,
)


def shrink(rgb: Pixels, scale: float) -> Pixels:
    height, width = (max(1, round(side * scale)) for side in rgb.shape[:2])
    # OpenCV averages areas far faster by exactly two than by any other factor.
    while min(rgb.shape[0] // height, rgb.shape[1] // width) >= 2:
        rows, columns = rgb.shape[0] // 2, rgb.shape[1] // 2
        rgb = resize(rgb[: rows * 2, : columns * 2], columns, rows)
    return np.asarray(cv2.resize(rgb, (width, height)), np.uint8)


def similarity(source: Floats, target: Floats) -> Floats:
    """The least-squares rotation, scale and shift from one set of points to another."""
    before, after = (points @ np.array([1, 1j]) for points in (source, target))
    centred = before - before.mean()
    turn = np.vdot(centred, after) / np.vdot(centred, centred)
    shift = after.mean() - turn * before.mean()
    rows = [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]]
    return np.array(rows, np.float32)


def warp(rgb: Pixels, matrix: Floats, side: int) -> Pixels:
    """Sample a square. A large face is sampled finer and averaged, or it would alias."""
    finer = int(np.clip(round(1 / np.hypot(*matrix[0, :2])), 1, 4))
    matrix = matrix * np.float32(finer)
    matrix[:, 2] += (finer - 1) / 2
    square = np.asarray(cv2.warpAffine(rgb, matrix, (side * finer, side * finer)), np.uint8)
    return resize(square, side, side)
