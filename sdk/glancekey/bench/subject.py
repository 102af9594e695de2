"""Generated images to time a login with, when the user gives none."""

import cv2
import numpy as np

from glancekey import eyes
from glancekey.basics.arrays import Pixels


def generated(modality: str, count: int) -> list[bytes]:
    """JPEG files of one generated person."""
    draw = _face if modality.startswith("face") else lambda capture: eyes.generate(0, capture)
    return [cv2.imencode(".jpg", draw(capture))[1].tobytes() for capture in range(count)]


def _face(capture: int) -> Pixels:
    """A 640x480 drawing that is just enough of a face for the detector."""
    random = np.random.default_rng(capture)
    picture = np.full((480, 640), 90, np.uint8)
    middle = np.array([320, 240]) + random.integers(-12, 13, 2)
    shapes = [((0, -25), (112, 135), 35), ((0, 8), (98, 130), 185), ((0, 36), (19, 7), 120)]
    shapes += [((0, 10), (8, 26), 205), ((0, 76), (36, 11), 125), ((0, 76), (36, 2), 55)]
    for side in (-42, 42):
        shapes += [((side, -22), (29, 17), 150), ((side, -46), (28, 6), 55)]
        shapes += [((side, -20), (20, 9), 225), ((side, -20), (9, 9), 30)]
    for offset, axes, grey in shapes:
        cv2.ellipse(picture, (middle + offset).tolist(), axes, 0, 0, 360, (grey,), cv2.FILLED)
    noisy = cv2.GaussianBlur(picture, (0, 0), 2) + random.normal(0, 3, picture.shape)
    return np.repeat(noisy.clip(0, 255).astype(np.uint8)[..., None], 3, axis=2)
