"""Simulated faults of a camera or a scene, applied to whole photos of about 250 pixels.

They are written apart from the SDK's own ways of spoiling, which the gate is fitted to. The SDK
has nothing like those in UNFITTED.
"""

import cv2
import numpy as np

random = np.random.default_rng(0)


def clip(values):
    return np.clip(values, 0, 255).astype(np.uint8)


def add(pixels, pattern):
    return clip(pixels + np.atleast_3d(pattern) if pixels.ndim == 3 else pixels + pattern)


def noise(pixels, sigma=4):
    return add(pixels, random.normal(0, sigma, pixels.shape[:2]))


def blur(pixels, sigma):
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def jpeg(pixels, quality):
    encoded = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED)


def upscaled(pixels, factor, method):
    small = cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    return cv2.resize(small, pixels.shape[1::-1], interpolation=method)


def tilted(pixels, degrees):
    height, width = pixels.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, 1)
    return cv2.warpAffine(pixels, matrix, (width, height))


def moved(pixels, shift):
    """`shift(rows, columns)` gives how far each pixel is taken from, down and across."""
    rows, columns = np.indices(pixels.shape[:2], np.float32)
    down, across = shift(rows, columns)
    places = np.float32(columns + across), np.float32(rows + down)
    return cv2.remap(pixels, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def covered(pixels, *patches):
    """Each patch is an ellipse: its offset from the middle, its radii and its colour."""
    pixels, middle = pixels.copy(), np.array(pixels.shape[1::-1]) // 2
    for offset, radii, colour in patches:
        cv2.ellipse(pixels, (middle + offset).tolist(), radii, 0, 0, 360, colour, cv2.FILLED)
    return pixels


def banded(pixels, period, depth):
    return add(pixels, depth * np.sin(np.indices(pixels.shape[:2])[0] * 2 * np.pi / period))


def veiled(pixels):
    rows, columns = np.indices(pixels.shape[:2])
    return noise(
        add(pixels * 0.25, 230 * np.exp(-((rows - 100) ** 2 + (columns - 110) ** 2) / 9e3))
    )


def printed_lens(pixels):
    """One pattern in place of every eye's own."""
    pattern = blur(np.random.default_rng(1).standard_normal(pixels.shape[:2]), 2.5)
    return add(cv2.medianBlur(pixels, 21), 14 * pattern / pattern.std())


MASK = (0, 38), (46, 34), (170, 200, 230)
SUNGLASSES = [((side, -11), (19, 14), (15, 15, 15)) for side in (-21, 21)]

FITTED = {
    "upside down": lambda x: np.rot90(x, 2),
    "blur 4, noise": lambda x: noise(blur(x, 4)),
    "blur 8, noise": lambda x: noise(blur(x, 8)),
    "blur 8, JPEG 30": lambda x: jpeg(blur(x, 8), 30),
    "smeared across": lambda x: noise(cv2.blur(x, (21, 1))),
    "smeared down": lambda x: noise(cv2.blur(x, (1, 15))),
    "upscaled 6x, blocks": lambda x: upscaled(x, 6, cv2.INTER_NEAREST),
    "upscaled 10x, smooth": lambda x: noise(upscaled(x, 10, cv2.INTER_CUBIC)),
    "JPEG 3": lambda x: jpeg(x, 3),
    "dim, noise": lambda x: noise(x * 0.2, 5),
    "overexposed": lambda x: clip(x * 2.6),
    "denoised to wax": lambda x: noise(cv2.medianBlur(x, 17), 2),
    "wax, banding": lambda x: banded(cv2.medianBlur(x, 17), 14, 12),
    "rolling shutter": lambda x: moved(x, lambda r, _: (0, 7 * np.sin(r / 7))),
    "hand on one side": lambda x: covered(x, ((-32, 10), (34, 70), (200, 160, 135))),
    "mask, sunglasses": lambda x: covered(x, MASK, *SUNGLASSES),
}
UNFITTED = {
    "frosted glass": lambda x: moved(x, lambda r, _: random.uniform(-5, 5, (2, *r.shape))),
    "torn lines": lambda x: moved(x, lambda r, _: (0, 7 * (-1) ** (r // 2))),
    "four shades": lambda x: x // 64 * 64 + 16,
    "solarised": lambda x: clip(2 * np.minimum(x, 255 - x).astype(int)),
    "dead pixels": lambda x: add(
        x, random.choice([0, 255, -255], x.shape[:2], p=[0.9, 0.05, 0.05])
    ),
    "veiling glare": veiled,
    "wire fence": lambda x: add(x, -255.0 * ((np.indices(x.shape[:2]) % 14 < 3).any(axis=0))),
    "halftone": lambda x: add(
        (x - 128.0) * 4 + 128, 250 * np.sin(np.indices(x.shape[:2]) * 1.6).prod(0)
    ),
}
