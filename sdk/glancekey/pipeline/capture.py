"""Images, from a list or an endless stream, to usable frames."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from glancekey import limits
from glancekey.basics import text
from glancekey.basics.arrays import Floats, Pixels
from glancekey.cancel import Cancel
from glancekey.errors import BadCapture, BadInput, NotLive
from glancekey.pipeline.images import Image, decode
from glancekey.pipeline.modality import Crop, Modality
from glancekey.pipeline.quality import Use
from glancekey.pipeline.reading import Reader

Feedback = Callable[[str], object]
Liveness = Callable[[list[Pixels]], bool | None]


@dataclass(frozen=True)
class Frame:
    name: str
    crop: Crop = field(repr=False)
    reading: Floats = field(repr=False)  # of this frame alone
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
    usable: int = field(default=0, init=False)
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
                    raise BadCapture("unreadable", f"there is no file {text.shown(image)}")

    @property
    def is_stream(self) -> bool:
        return self.length is None

    def frames(self, reader: Reader, use: Use) -> Iterator[Frame]:
        """The images that are clear enough for `use`. The others' faults are noted."""
        deadline = time.monotonic() + self.timeout
        self.cancel.check()
        for number, image in enumerate(islice(self.images, limits.STREAM_FRAMES), 1):
            self.cancel.check()
            is_path = isinstance(image, str | os.PathLike)
            name = text.shown(image) if is_path else f"image {number}"
            try:
                crop, pixels = self._crop(image, reader.modality)
                frame = Frame(name, crop, reader.read([crop], quick=True, use=use), pixels)
            except BadCapture as fault:
                self.faults.append(BadCapture(fault.reason, f"{name}: {fault}"))
                self._tell(fault.reason)
            else:
                self.usable += 1
                self._tell("ok")
                yield frame
            if self.is_stream and time.monotonic() > deadline:
                self.timed_out = True
                return

    def _crop(self, image: Image, modality: Modality) -> tuple[Crop, Pixels | None]:
        pixels = decode(image)
        # A camera may reuse its buffer for the next frame.
        return modality.crop(pixels), pixels.copy() if self.liveness else None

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
        """True if every check says so, and False while one says None: not yet. Any other answer,
        or a check that breaks, ends the attempt."""
        pixels = [frame.pixels for frame in frames if frame.pixels is not None]
        try:
            answers = [check(list(pixels)) for check in self.liveness]
        except Exception as error:
            raise NotLive(f"a liveness check failed with {type(error).__name__}") from error
        decided = [answer for answer in answers if answer is not None]
        if not all(isinstance(answer, bool | np.bool_) and answer for answer in decided):
            raise NotLive("a liveness check refused these frames")
        return len(decided) == len(answers)

    def require_live(self, frames: Iterable[Frame]) -> None:
        if not self.is_live(frames):
            raise NotLive("the frames ended before a liveness check was satisfied")


def checks(liveness: Liveness | Iterable[Liveness]) -> tuple[Liveness, ...]:
    return (liveness,) if callable(liveness) else tuple(liveness)
