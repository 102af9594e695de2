"""Turn a strip into texture that is equally strong at every place and at every scale.

Each image is levelled against itself. That takes out the camera's light, gain and sharpening,
and leaves values that are close to white without a whitening fitted to anyone's eyes.
"""

import cv2
import numpy as np

from glancekey.basics.arrays import Floats, Pixels
from glancekey.pipeline.modality.iris.strip import HEIGHT, WIDTH, blur

NEUTRAL, UNIT = 128, 40  # the pixel that means "nothing known", and one standard deviation

CYCLES = np.arange(WIDTH // 2 + 1)  # around the eye
_WAVES = np.arange(HEIGHT)[:, None]  # half cycles from the first row to the last
# The orthonormal cosine transform down the rows.
COSINES = (
    np.cos(np.pi * _WAVES * (_WAVES.T + 0.5) / HEIGHT) * np.sqrt(np.where(_WAVES, 2, 1) / HEIGHT)
).astype(np.float32)
# Slower changes are lighting; faster ones do not survive a small error in the outlines.
_BAND = (
    np.exp(-((CYCLES / 56) ** 8) - (_WAVES / 8) ** 8) * (1 - np.exp(-((CYCLES / 4) ** 4)))
).astype(np.float32)


def _nearby(values: Floats, across: float, along: float) -> Floats:
    smooth = cv2.GaussianBlur(values, (0, 0), along, sigmaY=across, borderType=cv2.BORDER_REFLECT)
    return np.asarray(smooth, np.float32) + 1e-9


def detail(strip: Floats, visible: Floats) -> Floats:
    """Each visible place's log shade, less that of its visible surroundings."""
    shade = np.log(strip + 10)
    surroundings = blur(shade * visible, 6, 12) / (blur(visible, 6, 12) + 1e-4)
    return np.asarray((shade - surroundings) * visible, np.float32)


def level(details: Floats, visible: Floats) -> Floats:
    cover = blur(visible**2, 2, 8) + 0.02

    def even_contrast(values: Floats) -> Floats:
        power = values**2
        return np.asarray(
            values / np.sqrt(blur(power, 2, 8) / cover + 0.005 * power.mean() + 1e-12)
        )

    spectrum = COSINES @ np.fft.rfft(even_contrast(details)).astype(np.complex64)
    power = _nearby(np.abs(spectrum) ** 2 * _BAND, 1, 3) / _nearby(_BAND, 1, 3)
    rows = COSINES.T @ (spectrum * _BAND / np.sqrt(power))
    # Texture is finer near the pupil than far from it, so each row is levelled again.
    rows /= np.sqrt(_nearby(np.abs(rows) ** 2, 3, 4) / _nearby(_BAND[:1] ** 2, 3, 4))
    return even_contrast(np.fft.irfft(rows).astype(np.float32)) * np.sqrt(visible)


def to_pixels(texture: Floats) -> Pixels:
    return np.asarray(np.clip(np.rint(NEUTRAL + UNIT * texture), 0, 255), np.uint8)


def from_pixels(pixels: Pixels) -> Floats:
    return np.asarray((pixels.astype(np.float32) - NEUTRAL) / UNIT, np.float32)
