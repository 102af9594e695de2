"""Images, from a list or an endless stream, to usable frames."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from glancekey import limits
from glancekey.basics import text
from glancekey.basics.arrays import Pixels
from glancekey.basics.threads import cores, side_by_side
from glancekey.cancel import Cancel
from glancekey.errors import BadCapture, BadInput, NotLive
from glancekey.pipeline.frames import Challenger, Director, Feedback, Frame, Hint, Liveness
from glancekey.pipeline.images import Image, decode
from glancekey.pipeline.modality import Crop, Modality
from glancekey.pipeline.quality import Use
from glancekey.pipeline.reading import Reader

_ADVICE_FRAMES = 15
_TOGETHER = 2


class _Seen(NamedTuple):
    """As far as one image got."""

    name: str
    pixels: Pixels | None = None
    crop: Crop | None = None
    frame: Frame | None = None
    fault: BadCapture | None = None

    def failed(self, fault: BadCapture) -> "_Seen":
        reason = (self.crop.advice if self.crop else None) or fault.reason
        return self._replace(fault=BadCapture(reason, f"{self.name}: {fault}"))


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
    elapsed: float = field(default=0, init=False)  # the share of a stream's timeout that has passed

    def __post_init__(self) -> None:
        images = self.images
        one_array = isinstance(images, np.ndarray) and images.shape[2:] in ((), (1,), (3,), (4,))
        if one_array or isinstance(images, str | bytes | bytearray | os.PathLike):
            self.images = images = [images]  # type: ignore[list-item]
        if not isinstance(images, Iterable):
            raise BadInput("images must be a list or a stream of paths, bytes or arrays")
        if not (isinstance(self.timeout, int | float) and self.timeout > 0):
            raise BadInput("the timeout must be a positive number of seconds")
        self._challenges = [one.begin() for one in self.liveness if isinstance(one, Challenger)]
        self._functions = [one for one in self.liveness if not isinstance(one, Challenger)]
        self._waiting: list[_Seen] = []
        self._advised = 0  # frames in a row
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

    def frames(
        self, reader: Reader, use: Use, guide: Director | None = None, busy_cores: int = 0
    ) -> Iterator[Frame]:
        """The images that are clear enough for `use`. The others' faults are noted."""
        if self._challenges and not reader.modality.has_head:
            raise BadInput(f"a head cannot be seen to turn in {reader.modality.id} images")
        directors = [*self._challenges, *([guide] if guide else [])]
        start = time.monotonic()
        self.cancel.check()
        for number, seen in enumerate(self._each_seen(reader, use, cores() - busy_cores), 1):
            self.elapsed = (time.monotonic() - start) / self.timeout if self.is_stream else 0
            self.faults += [seen.fault] if seen.fault else []
            for director in directors:
                director.see(seen.frame)
            if self.feedback:
                self.feedback(self._hint(seen, directors, number))
            if seen.frame:
                self.usable += 1
                yield seen.frame
            if self.is_stream and time.monotonic() > start + self.timeout:
                self.timed_out = True
                return

    def _each_seen(self, reader: Reader, use: Use, free_cores: int) -> Iterator[_Seen]:
        """A list's images are read two at a time, as most logins need two. They are decoded one
        at a time, which bounds the memory that large photos take."""
        together = _TOGETHER if free_cores >= _TOGETHER and not self.is_stream else 1
        numbered = enumerate(islice(self.images, limits.STREAM_FRAMES), 1)
        while images := list(islice(numbered, together)):
            self.cancel.check()
            opened = [self._open(*image) for image in images]
            self._waiting = side_by_side(partial(self._see, reader, use), opened, together)
            while self._waiting:
                yield self._waiting.pop(0)

    @property
    def is_ahead(self) -> bool:
        """Whether the next usable frame has been read already."""
        return any(seen.frame for seen in self._waiting)

    def _open(self, number: int, image: Image) -> _Seen:
        name = text.shown(image) if isinstance(image, str | os.PathLike) else f"image {number}"
        try:
            return _Seen(name, self._decode(image))
        except BadCapture as fault:
            return _Seen(name).failed(fault)

    def _see(self, reader: Reader, use: Use, seen: _Seen) -> _Seen:
        if (pixels := seen.pixels) is None:
            return seen
        try:
            seen = seen._replace(crop=(crop := self._crop(pixels, reader.modality)))
            reading = reader.read([crop], quick=True, use=use)
        except BadCapture as fault:
            return seen.failed(fault)
        frame = Frame(seen.name, crop, reading, pixels if self._functions else None)
        return seen._replace(frame=frame)

    def _decode(self, image: Image) -> Pixels:
        pixels = decode(image)
        # A camera may reuse its buffer for the next frame.
        return pixels.copy() if self.feedback or self._functions else pixels

    def _crop(self, pixels: Pixels, modality: Modality) -> Crop:
        return modality.crop(pixels)

    def _hint(self, seen: _Seen, directors: Sequence[Director], number: int) -> Hint:
        """A fault comes first, then advice, then a prompt. Advice may be wrong, so it gives way."""
        prompt = next(filter(None, (director.prompt for director in directors)), None)
        if seen.frame is None:
            phrase = self.faults[-1].reason
        else:
            advice = seen.frame.crop.advice
            self._advised = self._advised + 1 if advice else 0
            if prompt and self._advised > _ADVICE_FRAMES:
                advice = None
            phrase = advice or prompt or "ok"
        listed = number / self.length if self.length else 0
        progress = float(np.mean([director.progress for director in directors] or [listed]))
        box = seen.crop.box if seen.crop else None
        return Hint(phrase, seen.pixels, box, progress, bool(seen.frame))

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

    @property
    def may_prompt(self) -> bool:
        """Whether someone is listening, and no liveness check decides which frames count."""
        return bool(self.feedback) and self.is_stream and not self.liveness

    def vouched(self, frames: Iterable[Frame]) -> list[Frame]:
        """The frames, less any that are not of the head that is meeting the challenges."""
        kept = list(frames)
        for challenge in self._challenges:
            kept = challenge.vouched(kept)
        return kept

    def evidence(self) -> list[Frame]:
        return [frame for challenge in self._challenges for frame in challenge.evidence]

    def is_live(self, frames: Iterable[Frame]) -> bool:
        """True if every check says so, and False while one says None: not yet. Any other answer,
        or a check that breaks, ends the attempt."""
        pixels = [frame.pixels for frame in frames if frame.pixels is not None]
        try:
            answers = [check(list(pixels)) for check in self._functions]
        except Exception as error:
            raise NotLive(f"a liveness check failed with {type(error).__name__}") from error
        answers += [challenge.verdict() for challenge in self._challenges]
        decided = [answer for answer in answers if answer is not None]
        if not all(isinstance(answer, bool | np.bool_) and answer for answer in decided):
            raise NotLive("a liveness check refused these frames")
        return len(decided) == len(answers)

    def require_live(self, frames: Iterable[Frame]) -> None:
        if not self.is_live(frames):
            raise NotLive("the frames ended before a liveness check was satisfied")


def checks(liveness: Liveness | Iterable[Liveness]) -> tuple[Liveness, ...]:
    given = tuple(liveness) if isinstance(liveness, Iterable) else (liveness,)
    for check in given:
        if isinstance(check, type) or not (callable(check) or isinstance(check, Challenger)):
            raise BadInput("a liveness check is a function, or an object such as HeadTurn()")
    return given
