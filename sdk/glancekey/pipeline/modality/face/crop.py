"""An aligned face, and what it shows of the head's pose and of the picture's faults."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from glancekey.basics.arrays import Floats, Pixels
from glancekey.pipeline.modality.face.alignment import POINTS, SIZE, similarity, warp
from glancekey.pipeline.modality.interface import Box, Crop

_BOX_SIDES = np.array([86, 112])  # in the crop's pixels
_NEAREST, _FARTHEST = 1.55, 56  # the crop's side: in short sides of the image, and in its pixels
# No calibration face has a mouth so much flatter than its eyes, or cheeks so unlike its brow.
_FLAT_MOUTH, _OTHER_COLOUR = 0.3, 0.2
_PIVOT = 55.5, 66
_MOVES = [(6, 1.03, 2, -2), (6, 0.95, -2, 2), (-6, 0.95, -2, -1), (-6, 1.03, 2, 1)]


@dataclass(frozen=True, eq=False, repr=False)
class FaceCrop(Crop):
    landmarks: Floats = field(kw_only=True)  # in the crop: eyes, nose tip and mouth corners
    framing: str | None = field(kw_only=True)  # what is wrong with its place in the image

    @classmethod
    def of(cls, rgb: Pixels, landmarks: Floats, first_look: Floats | None = None) -> Self:
        matrix = similarity(landmarks, POINTS)
        zoom = float(np.hypot(*matrix[0, :2]))
        centre = np.linalg.solve(matrix[:, :2], SIZE / 2 - matrix[:, 2])
        corner, sides = centre - _BOX_SIDES / zoom / 2, _BOX_SIDES / zoom
        return cls(
            warp(rgb, matrix, SIZE),
            box=Box(*map(round, corner), *map(round, sides)),
            unstraightened=None if first_look is None else cls.of(rgb, first_look),
            landmarks=landmarks @ matrix[:, :2].T + matrix[:, 2],
            framing=_framing(rgb, landmarks, SIZE / zoom),
        )

    @cached_property
    def mirrored(self) -> Crop:
        return Crop(np.ascontiguousarray(self.pixels[:, ::-1]), self.weight)

    @cached_property
    def moved(self) -> list[Crop]:
        """Views that are a little misaligned, half of them mirrored. The extractor's errors differ
        between them, and partly cancel."""
        views = [_moved(self.pixels, *move) for move in _MOVES]
        views[1::2] = [np.ascontiguousarray(view[:, ::-1]) for view in views[1::2]]
        return [Crop(pixels, self.weight) for pixels in views]

    @cached_property
    def advice(self) -> str | None:
        if self.framing:
            return self.framing
        if has_glare(self.pixels[40:100, 32:80]):
            return "glare"
        return "mask" if _has_mask(self.pixels) else None

    @cached_property
    def turn(self) -> float:
        """How far the nose is from the line between eyes and mouth, in eye distances; positive
        to the person's own left. Fifteen degrees are about 0.14. No view of a flat picture moves
        it, as far as the landmarks are right."""
        nose = self.landmarks[2] - self.landmarks[:2].mean(axis=0)
        return float(np.linalg.lstsq(np.stack(self._axes, axis=1), nose, rcond=None)[0][0])

    @cached_property
    def breadth(self) -> float:
        """The distance between the eyes, over that from eyes to mouth."""
        across, down = np.linalg.norm(self._axes, axis=1)
        return float(across / max(down, 1e-6))

    @property
    def _axes(self) -> tuple[Floats, Floats]:
        eyes, mouth = self.landmarks[:2], self.landmarks[3:]
        return eyes[1] - eyes[0], mouth.mean(axis=0) - eyes.mean(axis=0)


def _moved(crop: Pixels, degrees: float, zoom: float, right: float, down: float) -> Pixels:
    move = cv2.getRotationMatrix2D(_PIVOT, degrees, zoom)
    move = move + np.array([[0, 0, right], [0, 0, down]])
    moved = cv2.warpAffine(crop, move, (SIZE, SIZE), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
    return np.asarray(moved, np.uint8)


def has_glare(patch: Pixels) -> bool:
    """Whether it is burnt out, or pale and with hardly any contrast."""
    grey = patch.mean(axis=2)
    return bool(np.mean(grey >= 245) > 0.3 or (grey.mean() > 170 and grey.std() < 12))


def _framing(rgb: Pixels, landmarks: Floats, side: float) -> str | None:
    if side > _NEAREST * min(rgb.shape[:2]):
        return "too close"
    if side < _FARTHEST:
        return "too far"
    return "off centre" if (landmarks < 0).any() or (landmarks > rgb.shape[1::-1]).any() else None


def _has_mask(crop: Pixels) -> bool:
    grey = cv2.GaussianBlur(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), 1.2)
    edges = np.abs(np.diff(grey, axis=0))
    mouth, eyes = (_ninth_decile(part) for part in (edges[80:102, 42:70], edges[42:60, 30:82]))
    lower, brow = (part.mean(axis=(0, 1)) + 1 for part in (crop[74:100, 34:78], crop[44:58, 50:62]))
    tint = np.abs(lower / lower.sum() - brow / brow.sum()).sum()
    return bool(mouth < _FLAT_MOUTH * eyes or tint > _OTHER_COLOUR)


def _ninth_decile(values: Floats) -> float:
    """np.quantile would import all of numpy.ma, for which a cold login has no time."""
    ordered = np.sort(values, axis=None)
    return float(np.interp(0.9 * (len(ordered) - 1), np.arange(len(ordered)), ordered))
