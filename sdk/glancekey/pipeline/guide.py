"""Asking someone at a camera for the poses that make the best reading."""

from collections import defaultdict, deque
from collections.abc import Iterable
from functools import partial

import numpy as np

from glancekey.pipeline.frames import LOOK_AHEAD, TURN_LEFT, TURN_RIGHT, Frame
from glancekey.pipeline.modality.face.crop import FaceCrop

AHEAD = 0.2  # the most that a face turns by itself, as few are symmetrical
_POSES = (-0.45, -0.22, -0.07, 0.07, 0.22, 0.45)  # edges of five poses; beyond is too far round
_TURNED, _BACK = 0.15, 0.1
_EACH = 2  # frames of a pose
_RECENT = 40


class Guide:
    """Ahead, a little to each side, and ahead again. Nods and wider turns add nothing."""

    def __init__(self, patience: int, quiet: int = 0) -> None:
        """It is silent for `quiet` usable frames, and gives up after `patience` with no step."""
        self._quiet = quiet
        self._steps = deque([LOOK_AHEAD, TURN_LEFT, TURN_RIGHT, LOOK_AHEAD])
        self._all, self._patience, self._waited = len(self._steps), patience, 0
        self._ahead: float | None = None
        self._poses: defaultdict[int, deque[Frame]] = defaultdict(partial(deque, maxlen=_EACH))
        self.recent: deque[Frame] = deque(maxlen=_RECENT)

    @property
    def done(self) -> bool:
        return not self._steps or self._waited >= self._patience

    @property
    def has_turned(self) -> bool:
        return not {TURN_LEFT, TURN_RIGHT} & set(self._steps)

    @property
    def prompt(self) -> str | None:
        return None if self.done or len(self.recent) <= self._quiet else self._steps[0]

    @property
    def progress(self) -> float:
        return 1 - len(self._steps) / self._all

    @property
    def posed(self) -> Iterable[Frame]:
        """The latest frames of each pose."""
        return (frame for frames in self._poses.values() for frame in frames)

    def see(self, frame: Frame | None) -> None:
        if frame is None or not isinstance(crop := frame.crop, FaceCrop):
            return
        self.recent.append(frame)
        self._waited += 1
        if self._ahead is None and abs(crop.turn) < AHEAD:
            self._ahead = crop.turn
        if self._ahead is not None:
            self._note(frame, crop.turn - self._ahead)

    def _note(self, frame: Frame, turn: float) -> None:
        if 0 < (pose := int(np.searchsorted(_POSES, turn))) < len(_POSES):
            self._poses[pose].append(frame)
        side = TURN_LEFT if turn > 0 else TURN_RIGHT
        shown = side if abs(turn) > _TURNED else LOOK_AHEAD if abs(turn) < _BACK else None
        # Either side counts whenever it comes, but looking ahead only in its turn.
        if shown in self._steps and (shown == side or shown == self._steps[0]):
            self._steps.remove(shown)
            self._waited = 0
