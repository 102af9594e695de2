"""When a verification searches, with which frames, and with how much of its budget."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from glancekey.basics.arrays import Floats
from glancekey.pipeline.capture import Frame
from glancekey.pipeline.reading import Reader

_EARLY_TRIES = 30  # and a stream has had its chance after this many usable frames
_STREAM_WINDOW = 8  # the latest frames make a stream's reading
_THOROUGH_AT = (3, 8, 16)
_QUICK_SHARE = 1 / 128  # takes about as long as one more frame would
_THOROUGH_SHARE = 1 / 8


class Try(NamedTuple):
    frames: list[Frame]
    share: float  # of the budget; the last try has all that is left

    @property
    def quick(self) -> bool:
        return self.share == _QUICK_SHARE

    @property
    def last(self) -> bool:
        return self.share == 1

    def readings(self, reader: Reader) -> Iterator[tuple[float, Floats]]:
        """A reading for each pose, with the pose's cost."""
        crops = [frame.crop for frame in self.frames]
        for pose in reader.modality.poses[: 1 if self.quick else None]:
            yield pose.cost, reader.read(crops, pose.degrees, quick=self.quick)


def tries(frames: Iterable[Frame], *, stream: bool) -> Iterator[Try]:
    """A quick try as each frame arrives, a few longer ones on a stream, then the last."""
    window: deque[Frame] = deque(maxlen=_STREAM_WINDOW if stream else None)
    for count, frame in enumerate(islice(frames, _EARLY_TRIES if stream else None), 1):
        window.append(frame)
        if count <= _EARLY_TRIES:
            thorough = stream and count in _THOROUGH_AT
            yield Try(list(window), _THOROUGH_SHARE if thorough else _QUICK_SHARE)
    if window:
        yield Try(list(window), 1)
