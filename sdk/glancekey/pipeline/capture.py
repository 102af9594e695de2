"""Images, from a list or an endless stream, to usable frames."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from glancekey import limits
from glancekey.basics.arrays import Pixels
from glancekey.cancel import Cancel
from glancekey.errors import BadCapture, BadInput, NotLive
from glancekey.pipeline.images import Image, decode
from glancekey.pipeline.modality import Crop, Modality

Feedback = Callable[[str], object]
Liveness = Callable[[list[Pixels]], bool]


@dataclass(frozen=True)
class Frame:
    name: str
    crop: Crop = field(repr=False)
    pixels: Pixels | None = field(repr=False)  # kept only for liveness checks


@dataclass
class Capture:
    """Iterates over the usable frames. Images with no length are a stream, ended by `timeout`."""

    images: Iterable[Image] = field(repr=False)
    timeout: float
    feedback: Feedback | None
    cancel: Cancel
    liveness: Sequence[Liveness]
    faults: list[BadCapture] = field(default_factory=list, init=False)
    timed_out: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        images = self.images
        one_array = isinstance(images, np.ndarray) and images.shape[2:] in ((), (1,), (3,), (4,))
        if one_array or isinstance(images, str | bytes | bytearray | os.PathLike):
            self.images = images = [images]  # type: ignore[list-item]
        if not isinstance(images, Iterable):
            raise BadInput("images must be a list or a stream of paths, bytes or arrays")
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise BadInput("the timeout must be a positive number of seconds")
        self.length = len(images) if isinstance(images, Sized) else None
        if self.length is not None:
            if self.length > limits.IMAGES:
                raise BadInput(f"{self.length} images are too many; give at most {limits.IMAGES}")
            for image in images:  # now, or an early match would hide a mistyped path
                if isinstance(image, str | os.PathLike) and not os.path.exists(image):  # noqa: PTH110
                    raise BadCapture("unreadable", f"there is no file {Path(image)}")

    def frames(self, modality: Modality) -> Iterator[Frame]:
        deadline = time.monotonic() + self.timeout
        self.cancel.check()
        for number, image in enumerate(islice(self.images, limits.STREAM_FRAMES), 1):
            self.cancel.check()
            name = os.fspath(image) if isinstance(image, str | os.PathLike) else f"image {number}"
            try:
                pixels = decode(image)
                # A camera may reuse its buffer for the next frame.
                frame = Frame(name, modality.crop(pixels), pixels.copy() if self.liveness else None)
            except BadCapture as fault:
                self.faults.append(BadCapture(fault.reason, f"{name}: {fault}"))
                self._tell(fault.reason)
            else:
                self._tell("ok")
                yield frame
            if self.length is None and time.monotonic() > deadline:
                self.timed_out = True
                return

    def _tell(self, state: str) -> None:
        if self.feedback:
            self.feedback(state)

    def shortage(self, usable: int, needed: int) -> BadCapture:
        """The error for too few usable frames, named after the commonest fault."""
        problem = (
            f"{usable} usable images, and {needed} are needed" if usable else "no usable image"
        )
        if self.timed_out:
            problem += f" within {self.timeout:g} s"
        if not self.faults:
            return BadCapture("too few images", problem)
        # An emitter that lights every second frame must not hide what is wrong with the lit ones.
        counts = Counter(fault.reason for fault in self.faults)
        counts["too dark"] //= 3
        fault = max(self.faults, key=lambda fault: counts[fault.reason])
        return BadCapture(fault.reason, f"{problem}; {fault}")

    def is_live(self, frames: Iterable[Frame]) -> bool:
        """Whether every check says True. One that breaks ends the login."""
        pixels = [frame.pixels for frame in frames if frame.pixels is not None]
        try:
            answers = [check(list(pixels)) for check in self.liveness]
        except Exception as error:
            raise NotLive(f"a liveness check failed with {type(error).__name__}") from error
        return all(isinstance(answer, bool | np.bool_) and answer for answer in answers)

    def require_live(self, frames: Iterable[Frame]) -> None:
        if not self.is_live(frames):
            raise NotLive("a liveness check refused these frames")


def checks(liveness: Liveness | Iterable[Liveness]) -> tuple[Liveness, ...]:
    return (liveness,) if callable(liveness) else tuple(liveness)
