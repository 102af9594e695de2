"""Faces: find the main one and align it to the five ArcFace points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from glancekey.basics.arrays import Floats, Pixels
from glancekey.errors import BadCapture
from glancekey.pipeline.images import resize
from glancekey.pipeline.modality import Crop, Pose
from glancekey.pipeline.modality.yunet import Detection, Detector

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
# Long sides of the images in which a face is looked for. The first finds nearly every one.
_OVERVIEWS = (192, 512)
_CLOSE_UP = 128  # side of the upright view in which the landmarks are then placed
_CLOSE_UP_POINTS = ((POINTS - SIZE / 2) * 0.8 + _CLOSE_UP / 2).astype(np.float32)
_SMALLEST = 28  # pixels across
_RIVAL = 0.85  # a second face this prominent makes the image ambiguous
_DARK = 20
_BLURRED = 1.55  # below every photo of the calibration set


@dataclass(frozen=True, eq=False, repr=False)
class _FaceCrop(Crop):
    @cached_property
    def mirrored(self) -> Crop:
        return Crop(np.ascontiguousarray(self.pixels[:, ::-1]), self.weight)


class Face:
    id = "face/1"
    fewest_frames = 3
    enough_frames = 5
    poses: Sequence[Pose] = (Pose(0, 0),)

    @cached_property
    def _detect(self) -> Detector:
        return Detector()

    def crop(self, image: Pixels) -> Crop:
        rgb = image if image.ndim == 3 else np.repeat(image[..., None], 3, axis=2)
        landmarks = self._landmarks(rgb)
        pixels = _warp(rgb, _similarity(landmarks, POINTS), SIZE)
        if pixels[40:100, 32:80].mean() < _DARK:
            raise BadCapture("too dark", "the face is too dark; add light")
        if _sharpness(pixels) < _BLURRED:
            raise BadCapture("hold still", "the face is blurred; hold still")
        return _FaceCrop(pixels)

    def views(
        self, crops: Sequence[Crop], degrees: float = 0, *, quick: bool = False
    ) -> list[Crop]:
        mirrored = [crop.mirrored for crop in crops if isinstance(crop, _FaceCrop) and not quick]
        return [*crops, *mirrored]

    def _landmarks(self, rgb: Pixels) -> Floats:
        for overview in _OVERVIEWS:
            rough = self._main_face(rgb, overview)
            if rough is not None and (landmarks := self._refine(rgb, rough)) is not None:
                return landmarks
        raise BadCapture("no face", "no face in the image; face the camera from nearby")

    def _main_face(self, rgb: Pixels, overview: int) -> Floats | None:
        """Rough landmarks of the face that is largest and nearest the centre."""
        height, width = rgb.shape[:2]
        scale = min(1.0, overview / max(height, width))
        small = _shrink(rgb, scale)
        rows, columns = small.shape[:2]
        canvas = np.zeros((-(-rows // 32) * 32, -(-columns // 32) * 32, 3), np.uint8)
        canvas[:rows, :columns] = small
        middle = np.array([columns, rows]) / 2

        def prominence(face: Detection) -> float:
            offset = np.linalg.norm(face.centre - middle) / max(rows, columns)
            return float(face.size * np.exp(-0.5 * (offset / 0.3) ** 2))

        faces = sorted(self._detect(canvas), key=prominence, reverse=True)
        if not faces:
            return None
        if len(faces) > 1 and prominence(faces[1]) > _RIVAL * prominence(faces[0]):
            raise BadCapture("several faces", "two faces are equally prominent; show only one")
        if faces[0].size / scale < _SMALLEST:
            raise BadCapture("too far", "the face is too small; move closer")
        return faces[0].landmarks * np.array([width / columns, height / rows], np.float32)

    def _refine(self, rgb: Pixels, rough: Floats) -> Floats | None:
        """Look again at one size and upright, so that resolution and tilt do not move the crop."""
        matrix = _similarity(rough, _CLOSE_UP_POINTS)
        faces = self._detect(_warp(rgb, matrix, _CLOSE_UP))

        def distance(face: Detection) -> float:
            return float(np.abs(face.landmarks - _CLOSE_UP_POINTS).mean())

        face = min(faces, key=distance, default=None)
        if face is None or distance(face) > _CLOSE_UP / 6:
            return None
        points = (face.landmarks - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
        return np.asarray(points, np.float32)


def _sharpness(crop: Pixels) -> float:
    """Fine detail over coarse detail, in the direction that has less of it."""
    grey = cv2.cvtColor(crop[30:104, 24:88], cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 3))
    return min(
        float(np.diff(fine, 2, axis).std() / (np.diff(coarse, 2, axis).std() + 1e-6))
        for axis in (0, 1)
    )


def _shrink(rgb: Pixels, scale: float) -> Pixels:
    height, width = (max(1, round(side * scale)) for side in rgb.shape[:2])
    # OpenCV averages areas far faster by exactly two than by any other factor.
    while min(rgb.shape[0] // height, rgb.shape[1] // width) >= 2:
        rows, columns = rgb.shape[0] // 2, rgb.shape[1] // 2
        rgb = resize(rgb[: rows * 2, : columns * 2], columns, rows)
    return np.asarray(cv2.resize(rgb, (width, height)), np.uint8)


def _similarity(source: Floats, target: Floats) -> Floats:
    """The least-squares rotation, scale and shift from one set of points to another."""
    before, after = (points @ np.array([1, 1j]) for points in (source, target))
    centred = before - before.mean()
    turn = np.vdot(centred, after) / np.vdot(centred, centred)
    shift = after.mean() - turn * before.mean()
    rows = [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]]
    return np.array(rows, np.float32)


def _warp(rgb: Pixels, matrix: Floats, side: int) -> Pixels:
    """Sample a square. A large face is sampled finer and averaged, or it would alias."""
    finer = int(np.clip(round(1 / np.hypot(*matrix[0, :2])), 1, 4))
    matrix = matrix * np.float32(finer)
    matrix[:, 2] += (finer - 1) / 2
    square = np.asarray(cv2.warpAffine(rgb, matrix, (side * finer, side * finer)), np.uint8)
    return resize(square, side, side)
