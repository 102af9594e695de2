"""Image to aligned crop: the one stage that knows what a face or an iris looks like."""

from glancekey.errors import BadBundle
from glancekey.pipeline.modality.interface import Box, Crop, Modality, Pose

__all__ = ["NAMES", "Box", "Crop", "Modality", "Pose", "load"]

NAMES = ("face", "iris")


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
