"""The YuNet face detector: pixels to boxes and five landmarks."""

from typing import NamedTuple

import cv2
import numpy as np

from glancekey.basics.arrays import Floats, Pixels
from glancekey.runtime import models

_STRIDES = (8, 16, 32)
_CONFIDENCE = 0.6
_OVERLAP = 0.3


class Detection(NamedTuple):
    centre: Floats
    size: float
    landmarks: Floats  # 5x2: eyes, nose tip and mouth corners, each pair left to right
    score: float


class Detector:
    def __init__(self) -> None:
        self._model = models.detector()

    def __call__(self, rgb: Pixels) -> list[Detection]:
        """The faces in an image whose sides are multiples of 32."""
        outputs = self._model.run(rgb.transpose(2, 0, 1)[None, ::-1].astype(np.float32, order="C"))
        scores, boxes, landmarks = [], [], []
        for level, stride in enumerate(_STRIDES):
            is_face, is_object, box, points = (output[0] for output in outputs[level::3])
            score = np.sqrt(is_face[:, 0] * is_object[:, 0])
            cells = np.flatnonzero(score > _CONFIDENCE)
            row, column = np.divmod(cells, rgb.shape[1] // stride)
            corner = np.stack([column, row], axis=1)
            sides = np.exp(box[cells, 2:])
            scores.append(score[cells])
            boxes.append(np.hstack([corner + box[cells, :2] - sides / 2, sides]) * stride)
            landmarks.append((points[cells].reshape(-1, 5, 2) + corner[:, None]) * stride)
        return _merge(np.concatenate(scores), np.concatenate(boxes), np.concatenate(landmarks))


def _merge(scores: Floats, boxes: Floats, landmarks: Floats) -> list[Detection]:
    """One detection a face. Its landmarks are the mean over the cells that saw it, which moves
    less from frame to frame than the best cell's do."""
    centres = boxes[:, :2] + boxes[:, 2:] / 2
    found = []
    for best in cv2.dnn.NMSBoxes(boxes.tolist(), scores.tolist(), _CONFIDENCE, _OVERLAP):
        size = float(np.sqrt(boxes[best, 2:].prod()))
        near = np.linalg.norm(centres - centres[best], axis=1) < size / 5
        weights = (scores[near] / scores[best]) ** 8
        points = np.tensordot(weights / weights.sum(), landmarks[near], 1)
        found.append(Detection(centres[best], size, points.astype(np.float32), float(scores[best])))
    return found
