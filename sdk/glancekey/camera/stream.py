"""One opening of a source, on a thread of its own, since a driver can block for ever."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from glancekey.cancel import Cancel
from glancekey.errors import CameraError

Frame = NDArray[np.uint8] | NDArray[np.uint16]
Frames = Generator[Frame, None, None]  # closing it releases the source
Size = tuple[int, int]
Source = Callable[[Callable[[], bool]], Frames]  # it is given a way to ask whether to stop

POLL_SECONDS = 0.05
_RELEASE_WAIT = 1.0


class Stream:
    def __init__(self, name: str, source: Source, *, live: bool) -> None:
        self._name = name
        self._source = source
        self._live = live
        self._changed = threading.Condition()
        # A device drops old frames. Two are kept, so that one is lit when an emitter alternates.
        self._frames: deque[Frame] = deque(maxlen=2)
        self._error: CameraError | None = None
        self._finished = False
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name="glancekey-camera", daemon=True)
        self._thread.start()

    def take(self, timeout: float, cancel: Cancel) -> Frame:
        deadline = time.monotonic() + timeout
        with self._changed:
            while True:
                cancel.check()
                if self._frames:
                    self._changed.notify_all()
                    return self._frames.popleft()
                if self._finished:
                    raise self._error or StopIteration
                if time.monotonic() >= deadline:
                    raise CameraError(
                        "camera stopped", f"{self._name} gave no frame for {timeout:g} s"
                    )
                self._changed.wait(POLL_SECONDS)

    def stop(self) -> None:
        with self._changed:
            self._stopping = True
            self._frames.clear()
            self._changed.notify_all()
        # Wait for the release, or the next attempt would find the device busy. A hung thread
        # releases it whenever the driver lets go.
        self._thread.join(_RELEASE_WAIT)

    def _run(self) -> None:
        try:
            with closing(self._source(lambda: self._stopping)) as frames:
                for frame in frames:
                    with self._changed:
                        self._frames.append(frame)
                        self._changed.notify_all()
                        # A file loses no frames: it waits for the reader.
                        self._changed.wait_for(self._may_read_on)
                    if self._stopping:
                        return
        except CameraError as error:
            self._error = error
        finally:
            with self._changed:
                self._finished = True
                self._changed.notify_all()

    def _may_read_on(self) -> bool:
        return self._live or self._stopping or not self._frames
