"""What every modality gives the rest of the pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from glancekey.basics.arrays import Pixels


class Box(NamedTuple):
    """In pixels. It may reach beyond the image."""

    left: int
    top: int
    width: int
    height: int


@dataclass(frozen=True, eq=False, repr=False)
class Crop:
    """An extractor's input (HxW grey or HxWx3 RGB) and its weight in the mean of the frames."""

    pixels: Pixels
    weight: float = 1.0
    box: Box | None = None  # where it is in its image
    unstraightened: "Crop | None" = None  # as release 0.1.0 would have enrolled it, if that differs

    @property
    def advice(self) -> str | None:
        """What would make a better picture, as a short fixed phrase. The crop is still of use."""
        return None


class Pose(NamedTuple):
    """A way in which a probe may sit differently from its enrolment, for the search to try."""

    degrees: float
    cost: float  # -log2 of its likelihood, relative to the first pose


class Modality(Protocol):
    """Implementations are safe to share between threads."""

    id: str  # name and preprocessing version, such as "face/1"; stored records depend on it
    fewest_frames: int  # an enrolment needs this many usable images
    enough_frames: int  # and takes this many from a stream
    has_head: bool  # its crops are FaceCrops, which show how the head is turned
    crops_are_pictures: bool  # so that a crop can be spoilt in place of its image
    poses: Sequence[Pose]  # by rising cost; the first is Pose(0, 0)

    def crop(self, image: Pixels) -> Crop:
        """Find and normalise the biometric in a grey or RGB image, or raise BadCapture."""

    def views(
        self, crops: Sequence[Crop], degrees: float = 0, *, quick: bool = False
    ) -> list[Crop]:
        """What to embed and average for one reading of `crops`, brought to a common pose.

        Embeddings are cached by Crop object. `quick` leaves out views that add little.
        Any beyond two a crop may be distorted, so the gate does not judge them.
        """
