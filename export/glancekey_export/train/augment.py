"""Random changes to a crop that leave its identity alone."""

from dataclasses import dataclass

import cv2
import numpy as np

from glancekey.basics.arrays import Pixels


@dataclass(frozen=True)
class IrisAugmentation:
    """FiveEyes' sharpening, rotation and flip, as they act on an unrolled iris."""

    rotation: float
    flip: bool

    def __call__(self, strip: Pixels, random: np.random.Generator) -> Pixels:
        if random.random() < 0.5:
            amount = random.uniform(0, 1)
            blurred = cv2.GaussianBlur(strip, (0, 0), 1)
            strip = np.asarray(cv2.addWeighted(strip, 1 + amount, blurred, -amount, 0))
        degrees = random.uniform(-self.rotation, self.rotation)
        strip = np.roll(strip, round(degrees / 360 * strip.shape[1]), axis=1)
        if self.flip and random.random() < 0.5:
            strip = np.ascontiguousarray(strip[:, ::-1])
        return strip


@dataclass(frozen=True)
class FaceAugmentation:
    """ArcFace's mirror image; with `jitter`, small errors of alignment and lighting too."""

    jitter: bool

    def __call__(self, face: Pixels, random: np.random.Generator) -> Pixels:
        if random.random() < 0.5:
            face = np.ascontiguousarray(face[:, ::-1])
        if not self.jitter:
            return face
        height, width = face.shape[:2]
        degrees, scale = random.uniform(-5, 5), random.uniform(0.95, 1.05)
        move = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, scale)
        move[:, 2] += random.uniform(-0.03, 0.03, 2) * width
        moved = cv2.warpAffine(face, move, (width, height), borderMode=cv2.BORDER_REPLICATE)
        gain = random.uniform(0.7, 1.3) * random.uniform(0.9, 1.1, face.shape[2:])
        return np.asarray(np.clip(moved * gain + random.uniform(-25, 25), 0, 255), np.uint8)
