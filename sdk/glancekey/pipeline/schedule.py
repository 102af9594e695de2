"""When a verification searches, with which frames, and with how much of its one budget."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from glancekey import limits
from glancekey.basics.arrays import Floats
from glancekey.errors import BadCapture
from glancekey.pipeline.capture import Capture
from glancekey.pipeline.frames import Frame
from glancekey.pipeline.guide import Guide
from glancekey.pipeline.quality import Use
from glancekey.pipeline.reading import Reader

_STREAM_WINDOW = 8  # the latest frames make a stream's reading
_EARLY_FRAMES = 30  # each of these gets a try
_QUICK_SHARE = 1 / 128  # takes about as long as one more frame would
_THOROUGH_SHARE, _THOROUGH_AT = 1 / 8, (3, 8, 16)
_BEST_SHARE, _STEADY_SHARE = 2 / 3, 1 / 2  # of what is left
_LAST_CHANCE = 2 / 3  # of the timeout: a long search still ends before the frames do
_LATE_STEP = 4  # frames between later tries
_SAME_VIEW = 0.95


class Try(NamedTuple):
    frames: list[Frame]
    share: float  # of the budget; the last try has all that is left
    quick: bool = False  # upright only, and without the views that add little

    def without_strays(self, reader: Reader) -> "Try":
        """Less any frame that is like no other, such as a passer-by's, if some are alike."""
        readings = np.stack([frame.reading for frame in self.frames])
        alike = (readings @ readings.T >= reader.scheme.agreement).sum(axis=1) > 1
        if alike.sum() < 2 or len(reader.modality.poses) > 1:  # one eye's frames differ if it turns
            return self
        return self._replace(frames=list(compress(self.frames, alike)))

    def readings(self, reader: Reader, *, tilted_too: bool) -> Iterable[tuple[float, Floats]]:
        """A reading for each pose, with the pose's cost. Frames that each pass the gate may still
        add up to an empty reading, and then there are none."""
        crops = [frame.crop for frame in self.frames]
        try:
            upright = reader.read(crops, quick=self.quick, use=Use.VERIFY)
        except BadCapture:
            return ()
        poses = () if self.quick else reader.modality.poses[1:]
        others = ((pose.cost, reader.read(crops, pose.degrees)) for pose in poses)
        return chain([(0, upright)], others, self._unstraightened(reader) if tilted_too else ())

    def _unstraightened(self, reader: Reader) -> Iterator[tuple[float, Floats]]:
        crops = [frame.crop for frame in self.frames]
        if any(crop.unstraightened for crop in crops):
            with suppress(BadCapture):
                tilted = [crop.unstraightened or crop for crop in crops]
                yield 0, reader.read(tilted, quick=self.quick, use=Use.VERIFY)


def login_guide(capture: Capture, reader: Reader) -> Guide | None:
    """Someone whom a look ahead has not let in is asked to turn, as that gives a better reading."""
    wanted = capture.may_prompt and reader.modality.has_head
    return Guide(limits.STREAM_FRAMES, quiet=_STREAM_WINDOW) if wanted else None


def tries(frames: Iterable[Frame], capture: Capture, guide: Guide | None) -> Iterator[Try]:
    """Short tries as the frames arrive, then the last. Liveness comes before each, or its error
    would confirm the face and the PIN to a forger."""
    window: deque[Frame] = deque(maxlen=_STREAM_WINDOW if capture.is_stream else None)
    pace, readable = _Pace(capture.is_stream), []
    for frame in frames:
        window.append(frame)
        readable = _readable(window, capture)
        if not capture.is_live(readable):
            continue
        if guide and guide.has_turned:
            yield pace.best_try(list(guide.posed))
            guide = None
        elif now := pace.next_try(readable, capture.elapsed):
            yield now
    capture.require_live(readable)
    yield Try(readable, 1)


def _readable(window: Iterable[Frame], capture: Capture) -> list[Frame]:
    """Only the head that met a challenge may open the key, and the frames that met it take part."""
    return list(dict.fromkeys([*capture.evidence(), *capture.vouched(window)])) or list(window)


class _Pace:
    """Makes the budget last until a stream's timeout, however long that is."""

    def __init__(self, is_stream: bool) -> None:
        self._is_stream = is_stream
        self._count = 0
        self._left = 1.0
        self._was_steady = self._was_long = False
        self._searched: list[Floats] = []

    def next_try(self, frames: list[Frame], elapsed: float) -> Try | None:
        self._count += 1
        if self._count == 1 and len(frames) > 2:  # all that a liveness check saw
            return self.best_try(frames)
        if elapsed > _LAST_CHANCE and len(frames) >= _STREAM_WINDOW and not self._was_long:
            return self.best_try(frames)
        now = self._early(frames) if self._count <= _EARLY_FRAMES else self._late(frames)
        return now and self._spend(now)

    def best_try(self, frames: list[Frame]) -> Try:
        """For frames that no later ones are likely to beat."""
        self._was_long = True
        return self._spend(Try(frames, self._left * _BEST_SHARE))

    def _spend(self, now: Try) -> Try:
        self._left -= now.share
        self._searched += [] if now.quick else [_mean(now.frames)]
        return now

    def _early(self, frames: list[Frame]) -> Try:
        if self._is_stream and self._count in _THOROUGH_AT:
            return Try(frames, min(_THOROUGH_SHARE, self._left / 4))
        return Try(frames, min(_QUICK_SHARE, self._left / 32), quick=True)

    def _late(self, frames: list[Frame]) -> Try | None:
        """A changed view is worth a little of what is left, and a steady one more, once."""
        if not self._is_stream or self._count % _LATE_STEP:
            return None
        if (np.stack(self._searched) @ _mean(frames)).max() < _SAME_VIEW:
            return Try(frames, self._left * _THOROUGH_SHARE)
        first_steady, self._was_steady = not self._was_steady, True
        self._was_long = True
        return Try(frames, self._left * _STEADY_SHARE) if first_steady else None


def _mean(frames: Sequence[Frame]) -> Floats:
    total = np.sum([frame.reading for frame in frames], axis=0)
    return np.asarray(total / (np.linalg.norm(total) + 1e-20), np.float32)
