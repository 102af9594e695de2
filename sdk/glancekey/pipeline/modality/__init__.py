"""Image to aligned crop: the one stage that knows what a face or an iris looks like."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from glancekey.basics.arrays import Pixels
from glancekey.errors import BadBundle

NAMES = ("face", "iris")


@dataclass(frozen=True, eq=False, repr=False)
class Crop:
    """An extractor's input (HxW grey or HxWx3 RGB) and its weight in the mean of the frames."""

    pixels: Pixels
    weight: float = 1.0


class Pose(NamedTuple):
    """A way in which a probe may sit differently from its enrolment, for the search to try."""

    degrees: float
    cost: float  # -log2 of its likelihood, relative to the first pose


class Modality(Protocol):
    """Implementations are safe to share between threads."""

    id: str  # name and preprocessing version, such as "face/1"; stored records depend on it
    fewest_frames: int  # an enrolment needs this many usable images
    enough_frames: int  # and takes this many from a stream
    poses: Sequence[Pose]  # by rising cost; the first is Pose(0, 0)

    def crop(self, image: Pixels) -> Crop:
        """Find and normalise the biometric in a grey or RGB image, or raise BadCapture."""

    def views(
        self, crops: Sequence[Crop], degrees: float = 0, *, quick: bool = False
    ) -> list[Crop]:
        """What to embed and average for one reading of `crops`, brought to a common pose.

        Embeddings are cached by Crop object. `quick` leaves out views that add little.
        """


def load(name: str) -> Modality:
    """The modality with this name ("face") or id ("face/1")."""
    modality: Modality
    if name in ("face", "face/1"):
        from glancekey.pipeline.modality.face import Face

        modality = Face()
    elif name in ("iris", "iris/1"):
        from glancekey.pipeline.modality.iris import Iris

        modality = Iris()
    else:
        raise BadBundle(f"this release has no modality {name!r}; it has {' and '.join(NAMES)}")
    return modality
