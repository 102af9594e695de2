"""A usable image, what an app hears of each image, and what may watch and prompt the person."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self, runtime_checkable

from glancekey.basics.arrays import Floats, Pixels
from glancekey.pipeline.modality import Box, Crop

LOOK_AHEAD, TURN_LEFT, TURN_RIGHT = PROMPTS = "look ahead", "turn left", "turn right"


@dataclass(frozen=True, eq=False)
class Frame:
    name: str
    crop: Crop = field(repr=False)
    reading: Floats = field(repr=False)  # of this frame alone
    pixels: Pixels | None = field(repr=False)  # kept only for liveness functions


class Hint(str):
    """What `feedback` hears: a short fixed phrase, which also carries what a screen needs."""

    image: Pixels | None  # grey or RGB; None if it could not be decoded
    box: Box | None  # of the face, in that image
    progress: float  # from 0 to 1
    usable: bool

    def __new__(
        cls,
        phrase: str,
        image: Pixels | None = None,
        box: Box | None = None,
        progress: float = 0,
        usable: bool = False,
    ) -> Self:
        hint = super().__new__(cls, phrase)
        hint.image, hint.box, hint.progress, hint.usable = image, box, progress, usable
        return hint

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        """Pickled or copied it is the phrase alone, so that no image reaches a log or a disk."""
        return str, (str.__str__(self),)


class Director(Protocol):
    """Follows one capture, and says what the person should do next."""

    @property
    def prompt(self) -> str | None: ...

    @property
    def progress(self) -> float: ...

    def see(self, frame: Frame | None) -> None:
        """None is an image that could not be used."""


class Challenge(Director, Protocol):
    def verdict(self) -> bool | None:
        """Live, a spoof, or not yet."""

    def vouched(self, frames: Sequence[Frame]) -> list[Frame]:
        """Those of the frames that show the head that is being tested."""

    @property
    def evidence(self) -> Sequence[Frame]:
        """The frames that decided it."""


@runtime_checkable
class Challenger(Protocol):
    def begin(self) -> Challenge: ...


Feedback = Callable[[Hint], object]
Liveness = Callable[[list[Pixels]], bool | None] | Challenger
