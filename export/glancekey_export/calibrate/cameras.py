"""A crop as other cameras would show it: grey, tinted, soft, dim or plain bad."""

from functools import partial

import cv2
import numpy as np

from glancekey.basics.arrays import Pixels
from glancekey.pipeline.spoiling import WAYS, Values, spoil


def copies(crop: Pixels, random: np.random.Generator) -> list[Pixels]:
    """One through an everyday camera, and one spoilt in one of the gate's ways."""
    ways = partial(_everyday, random), WAYS[random.integers(len(WAYS))][1]
    return [spoil(crop, way, random) for way in ways]


def _everyday(random: np.random.Generator, pixels: Values) -> Values:
    if random.random() < 0.5:  # a grey sensor, with its own response to each colour
        seen = np.repeat(pixels @ random.dirichlet([3, 3, 1])[:, None], 3, axis=2)
    else:
        seen = pixels * random.uniform(0.75, 1.15, 3)
    soft = cv2.GaussianBlur(seen, (0, 0), random.uniform(0.3, 2.2))
    return np.asarray(255 * (soft / 255) ** random.uniform(0.6, 1.6) * random.uniform(0.35, 1.2))
