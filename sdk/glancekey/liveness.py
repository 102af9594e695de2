"""Telling a head from a picture of one."""

import secrets
from collections.abc import Sequence
from weakref import WeakSet

import numpy as np

from glancekey.pipeline.frames import LOOK_AHEAD, TURN_LEFT, TURN_RIGHT, Frame
from glancekey.pipeline.guide import AHEAD
from glancekey.pipeline.modality.face.crop import FaceCrop
from glancekey.pipeline.modality.face.flatness import flatness

__all__ = ["HeadTurn"]

# Turns are in eye distances, as FaceCrop.turn gives them.
_EACH_WAY, _BOTH_WAYS, _WRONG_WAY = 0.13, 0.3, 0.25
_SOLID = 0.3, 0.92  # flatness: a picture has 0.97 or more, and a fit that went astray very little
# From one usable frame to the next, between which a head may move 15 degrees:
_LONGEST_GAP = 5  # unusable frames
_WIDEST_STEP, _WIDEST_TURN = 0.33, 0.35  # beyond the second, the landmarks leap by themselves
_FARTHEST_MOVE = 0.6  # in widths of the face
_LIKE_LAST, _LIKE_FIRST = 0.6, 0.45  # cosines


class HeadTurn:
    """A liveness check for faces: it asks for a turn to each side, in a random order.

    A flat picture cannot make them. A recording of the user can; see docs/liveness.md.
    """

    def begin(self) -> "_Turns":
        return _Turns(secrets.choice((1, -1)))


class _Turns:
    """One attempt. Whenever the head is lost it starts again, with the same order."""

    def __init__(self, first_side: int) -> None:
        self._sides = first_side, -first_side  # 1 is the person's left
        self._refused = False
        self._start_again()

    def _start_again(self) -> None:
        self.evidence: list[Frame] = []  # ahead, then each turn
        self._track: WeakSet[Frame] = WeakSet()
        self._last: Frame | None = None
        self._gap, self._is_back = 0, False
        self._breadth = self._first_reach = 0.0

    @property
    def prompt(self) -> str | None:
        if len(self.evidence) in (1, 2):
            return TURN_LEFT if self._sides[len(self.evidence) - 1] > 0 else TURN_RIGHT
        return None if self._is_back else LOOK_AHEAD

    @property
    def progress(self) -> float:
        return len(self.evidence) / 3

    def verdict(self) -> bool | None:
        if self._refused:
            return False
        return True if len(self.evidence) == 3 else None

    def vouched(self, frames: Sequence[Frame]) -> list[Frame]:
        return [frame for frame in frames if frame in self._track]

    def see(self, frame: Frame | None) -> None:
        if frame is None:
            self._gap += 1
            return
        if not self._follows(frame):
            self._start_again()
        if not self.evidence and abs(_face(frame).turn) > AHEAD:
            return
        self._track.add(frame)
        self._last, self._gap = frame, 0
        if not self.evidence or (len(self.evidence) < 3 and self._answers_prompt(frame)):
            self.evidence.append(frame)
        if abs(self._turn(frame)) < _EACH_WAY / 2:
            self._breadth = max(self._breadth, _face(frame).breadth)
        self._is_back |= len(self.evidence) == 3 and abs(self._turn(frame)) < _EACH_WAY

    def _turn(self, frame: Frame) -> float:
        return _face(frame).turn - _face(self.evidence[0]).turn

    def _follows(self, frame: Frame) -> bool:
        """Whether this is the same head, a moment later."""
        if (last := self._last) is None:
            return True
        before, now = np.clip([self._turn(last), self._turn(frame)], -_WIDEST_TURN, _WIDEST_TURN)
        moments = 1 + self._gap / 2
        return bool(
            self._gap <= _LONGEST_GAP
            and abs(now - before) <= _WIDEST_STEP * moments
            and _distance(last, frame) <= _FARTHEST_MOVE * moments
            and frame.reading @ last.reading >= _LIKE_LAST
            and frame.reading @ self.evidence[0].reading >= _LIKE_FIRST
        )

    def _answers_prompt(self, frame: Frame) -> bool:
        is_first = len(self.evidence) == 1
        reach = self._turn(frame) * self._sides[0 if is_first else 1]
        if is_first:
            self._refused |= reach < -_WRONG_WAY
        self._first_reach = max(self._first_reach, reach if is_first else -reach)
        needed = _EACH_WAY if is_first else max(_EACH_WAY, _BOTH_WAYS - self._first_reach)
        return reach >= needed and self._is_solid(_face(frame), reach)

    def _is_solid(self, turned: FaceCrop, reach: float) -> bool:
        """Landmarks slip on a picture that is swung far, but it narrows more than a head does."""
        if turned.breadth < self._breadth * max(0.7, 0.9 - 0.6 * reach):
            return False
        found = flatness(_face(self.evidence[0]), turned)
        return found is not None and _SOLID[0] <= found <= _SOLID[1]


def _face(frame: Frame) -> FaceCrop:
    assert isinstance(frame.crop, FaceCrop)  # Capture refuses any other modality
    return frame.crop


def _distance(first: Frame, second: Frame) -> float:
    """How far the edges of the face's box have moved, in its widths."""
    boxes = np.array([first.crop.box, second.crop.box], np.float32)
    return float(np.abs(boxes[0] - boxes[1]).max() / boxes[:, 2].mean())
