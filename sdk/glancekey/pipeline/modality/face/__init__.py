"""Faces: find the main one, set it upright and align it to the five ArcFace points.

Stored records depend on the crop of an upright face: a change to that needs a new id.
"""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from glancekey.basics.arrays import Pixels
from glancekey.errors import BadCapture
from glancekey.pipeline.modality.face.crop import FaceCrop, has_glare
from glancekey.pipeline.modality.face.finder import Finder
from glancekey.pipeline.modality.interface import Crop, Pose

_DARK = 20
_BLURRED = 1.55  # below every photo of the calibration set


class Face:
    id = "face/1"
    fewest_frames = 3
    enough_frames = 5
    has_head = crops_are_pictures = True
    poses: Sequence[Pose] = (Pose(0, 0),)

    @cached_property
    def _find(self) -> Finder:
        return Finder()

    def crop(self, image: Pixels) -> Crop:
        rgb = image if image.ndim == 3 else np.repeat(image[..., None], 3, axis=2)
        try:
            crop = FaceCrop.of(rgb, *self._find(rgb))
        except BadCapture as fault:
            if fault.reason == "no face" and has_glare(_middle(rgb)):
                raise BadCapture("glare", "the image is washed out; turn from the light") from None
            raise
        if crop.pixels[40:100, 32:80].mean() < _DARK:
            raise BadCapture("too dark", "the face is too dark; add light")
        if _sharpness(crop.pixels) < _BLURRED:
            cause = crop.advice or "hold still"
            raise BadCapture(cause, f"the face is blurred; {cause}")
        return crop

    def views(
        self, crops: Sequence[Crop], degrees: float = 0, *, quick: bool = False
    ) -> list[Crop]:
        faces = [] if quick else [crop for crop in crops if isinstance(crop, FaceCrop)]
        moved = [view for face in faces for view in face.moved]
        return [*crops, *(face.mirrored for face in faces), *moved]


def _middle(rgb: Pixels) -> Pixels:
    height, width = rgb.shape[:2]
    return rgb[height // 3 : -height // 3 : 4, width // 3 : -width // 3 : 4]


def _sharpness(crop: Pixels) -> float:
    """Fine detail over coarse detail, in the direction that has less of it."""
    grey = cv2.cvtColor(crop[30:104, 24:88], cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 3))
    return min(
        float(np.diff(fine, 2, axis).std() / (np.diff(coarse, 2, axis).std() + 1e-6))
        for axis in (0, 1)
    )
