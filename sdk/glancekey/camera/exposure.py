"""Waiting for a camera's automatic exposure."""

import time
from collections import deque
from contextlib import closing

from glancekey.camera.stream import Frames

_LONGEST_WAIT = 1.0
_STEADY = 0.03  # the relative change in brightness, over two frames, that counts as none


def settled(frames: Frames, patience: float) -> Frames:
    """Drops frames while the brightness is on the move, during the first second at most.

    A camera may hold its first setting for some frames, so one steady frame does not end the watch.
    Frames are compared two apart, because an infrared emitter may light every second one.
    """
    levels: deque[float] = deque(maxlen=3)
    end = None
    with closing(frames):
        for frame in frames:
            end = end or time.monotonic() + min(patience, _LONGEST_WAIT)
            if time.monotonic() < end:
                levels.append(float(frame[::8, ::8].mean()))
                if len(levels) < 3 or abs(levels[2] - levels[0]) > _STEADY * levels[0]:
                    continue
            yield frame
