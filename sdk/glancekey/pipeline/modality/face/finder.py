"""The main face's five landmarks, whichever way up the camera or the head is."""

from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from glancekey.basics.arrays import Floats, Pixels
from glancekey.errors import BadCapture
from glancekey.pipeline.modality.face.alignment import POINTS, SIZE, shrink, similarity, warp
from glancekey.pipeline.modality.face.yunet import Detection, Detector

# Long sides of the images in which a face is looked for. The first finds nearly every one.
_OVERVIEWS = (192, 512)
_TURNED_LOOKS = [(192, d) for d in (180, 90, 270, 45, 315)] + [(512, d) for d in (180, 90, 270)]
_CLOSE_UP = 128  # side of the upright view in which the landmarks are then placed
_CLOSE_UP_POINTS = ((POINTS - SIZE / 2) * 0.8 + _CLOSE_UP / 2).astype(np.float32)
_SMALLEST = 28  # pixels across
_RIVAL = 0.85  # a second face this prominent makes the image ambiguous

# YuNet also reports faces that are not upright, with upright landmarks but a lower score.
_NOT_UPSIDE_DOWN, _NOT_SIDEWAYS = 0.91, 0.87
_CLEARLY_BETTER = 0.015
# Its landmarks follow about half of a tilt at each look. In degrees:
_PERHAPS_TILTED, _TILTED = 8, 16
_STILL_TURNING, _SETTLED = 6.5, 1.5  # from one look to the next
_SIDE = 35
_MOST_LOOKS = 6


class _CloseUp(NamedTuple):
    landmarks: Floats  # in the image's own pixels
    score: float


class _Sighting(NamedTuple):
    landmarks: Floats
    score: float
    overview: int
    upright: bool  # neither turned nor straightened
    unstraightened: Floats

    def rules_out(self, degrees: int) -> bool:
        """Whether the face cannot really be turned by so many degrees."""
        return self.score >= (
            _NOT_SIDEWAYS if self.upright and degrees != 180 else _NOT_UPSIDE_DOWN
        )


class Finder:
    def __init__(self) -> None:
        self._detect = Detector()

    def __call__(self, rgb: Pixels) -> tuple[Floats, Floats | None]:
        """The landmarks, and those of the first look if they differ; or BadCapture. The image is
        turned only if the face is in doubt."""
        try:
            upright = self._upright(rgb)
        except BadCapture:  # it may be about things that only look like faces from this side
            turned = self._turned(rgb, None)
            if turned is None or turned.score < _NOT_UPSIDE_DOWN:
                raise
            return turned.landmarks, None
        if best := self._turned(rgb, upright):
            return best.landmarks, upright.unstraightened if upright and not best.upright else None
        raise BadCapture("no face", "no face in the image; face the camera from nearby")

    def _upright(self, rgb: Pixels) -> _Sighting | None:
        return next(filter(None, (self._look(rgb, overview, 0) for overview in _OVERVIEWS)), None)

    def _turned(self, rgb: Pixels, best: _Sighting | None) -> _Sighting | None:
        """`best`, unless the face is clearly better seen with the image turned."""
        for overview, degrees in _TURNED_LOOKS:
            if best and (best.rules_out(degrees) or best.overview < overview):
                break
            with suppress(BadCapture):
                other = self._look(rgb, overview, degrees)
                if other and (best is None or other.score > best.score + _CLEARLY_BETTER):
                    best = other
        return best

    def _look(self, rgb: Pixels, overview: int, degrees: int) -> _Sighting | None:
        """The main face with the image turned anticlockwise by so many degrees."""
        rough = self._main_face(rgb, overview, degrees)
        if rough is None or (seen := self._close_up(rgb, rough)) is None:
            return None
        tilt = (_angle(POINTS, seen.landmarks) - degrees + 180) % 360 - 180
        tilted = abs(tilt) > _TILTED or abs(_angle(rough, seen.landmarks)) > _STILL_TURNING
        if tilted or abs(tilt) > _PERHAPS_TILTED or seen.score < _NOT_SIDEWAYS:
            straight = self._straighten(rgb, seen)
            far = abs(_angle(seen.landmarks, straight.landmarks)) > _TILTED
            if tilted or (far and straight.score > seen.score):
                return _Sighting(*straight, overview, False, seen.landmarks)
        return _Sighting(*seen, overview, not degrees, seen.landmarks)

    def _main_face(self, rgb: Pixels, overview: int, degrees: int) -> Floats | None:
        """Rough landmarks of the face that is largest and nearest the centre."""
        height, width = rgb.shape[:2]
        scale = min(1.0, overview / max(height, width))
        shrunk = shrink(rgb, scale)
        small, back = _turn_image(shrunk, degrees)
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
        zoom = np.array([width / shrunk.shape[1], height / shrunk.shape[0]], np.float32)
        return np.asarray((faces[0].landmarks @ back[:, :2].T + back[:, 2]) * zoom, np.float32)

    def _close_up(self, rgb: Pixels, rough: Floats) -> _CloseUp | None:
        """Landmarks and score from a look at one size, so that resolution does not move them."""
        matrix = similarity(rough, _CLOSE_UP_POINTS)
        faces = self._detect(warp(rgb, matrix, _CLOSE_UP))

        def distance(face: Detection) -> float:
            return float(np.abs(face.landmarks - _CLOSE_UP_POINTS).mean())

        face = min(faces, key=distance, default=None)
        if face is None or distance(face) > _CLOSE_UP / 6:
            return None
        points = (face.landmarks - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
        return _CloseUp(np.asarray(points, np.float32), face.score)

    def _straighten(self, rgb: Pixels, seen: _CloseUp) -> _CloseUp:
        """Start again from either side, then look until the landmarks stop turning."""
        sides = (self._close_up(rgb, _rotated(seen.landmarks, turn)) for turn in (_SIDE, -_SIDE))
        seen = max([seen, *filter(None, sides)], key=lambda look: look.score)
        for _ in range(_MOST_LOOKS):
            before, seen = seen, self._close_up(rgb, seen.landmarks) or seen
            if abs(_angle(before.landmarks, seen.landmarks)) < _SETTLED:
                break
        return seen


def _turn_image(rgb: Pixels, degrees: int) -> tuple[Pixels, Floats]:
    """The image turned anticlockwise, and the affine map from its pixels back to the original's."""
    if not degrees:
        return rgb, np.eye(2, 3, dtype=np.float32)
    size = np.array(rgb.shape[1::-1])
    turned_size = size[::-1] if degrees % 180 == 90 else size
    matrix = cv2.getRotationMatrix2D(((size - 1) / 2).tolist(), degrees, 1)
    matrix[:, 2] += (turned_size - size) / 2
    turned = np.asarray(cv2.warpAffine(rgb, matrix, turned_size.tolist()), np.uint8)
    return turned, np.asarray(cv2.invertAffineTransform(matrix), np.float32)


def _rotated(points: Floats, degrees: float) -> Floats:
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    centre = points.mean(axis=0)
    return np.asarray((points - centre) @ [[cosine, sine], [-sine, cosine]] + centre, np.float32)


def _angle(before: Floats, after: Floats) -> float:
    """The clockwise turn from one set of points to another, in degrees."""
    (cosine, _, _), (sine, _, _) = similarity(before, after)
    return float(np.degrees(np.arctan2(sine, cosine)))
