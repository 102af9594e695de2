"""The iris, in a near-infrared image of one eye.

boundaries -> strip -> occlusion -> texture make a crop, quality refuses one, and rotation lines
several up. Stored records depend on every number that makes a crop: a change needs a new id.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from glancekey.basics.arrays import Pixels
from glancekey.pipeline.modality.interface import Crop, Pose
from glancekey.pipeline.modality.iris import (
    boundaries,
    occlusion,
    quality,
    rotation,
    strip,
    texture,
)

# Half a step costs 0.5% of the cosine near upright, where most probes are, and 4% at the ends.
_TURNS = (0.5, 1, 2, 3, 4.25, 5.5, 7, 8.5, 10)


@dataclass(frozen=True, eq=False, repr=False)
class _Strip(Crop):
    focus: float = 1.0


def _say(crop: Crop) -> float:
    """In the mean of the frames. A blurred one would spoil a sharp one."""
    return crop.weight * (crop.focus if isinstance(crop, _Strip) else 1)


class Iris:
    id = "iris/1"
    fewest_frames = 3
    enough_frames = 5
    has_head = crops_are_pictures = False
    poses: Sequence[Pose] = (
        Pose(0, 0),
        *(Pose(sign * turn, 1.5 * math.log2(1 + turn)) for turn in _TURNS for sign in (1, -1)),
    )

    def crop(self, image: Pixels) -> Crop:
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        eye = quality.first_eye(boundaries.candidates(np.asarray(grey, np.uint8)))
        shades = strip.unwrap(eye)
        visible = occlusion.visibility(shades)
        details = texture.detail(shades, visible)
        weight = quality.weigh(eye, visible, details)
        pixels = texture.to_pixels(texture.level(details, visible))
        return _Strip(pixels, weight, focus=quality.focus(eye))

    def views(
        self, crops: Sequence[Crop], degrees: float = 0, *, quick: bool = False
    ) -> list[Crop]:
        """One crop: the frames are averaged here, so a pose costs a single embedding."""
        if len(crops) == 1 and not degrees:
            return list(crops)
        textures = np.stack([texture.from_pixels(crop.pixels) for crop in crops])
        weights = np.array([_say(crop) for crop in crops], np.float32)
        return [Crop(texture.to_pixels(rotation.fuse(textures, weights, degrees)))]
