"""Which frames make an enrolment, and whether they show one person."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.errors import BadCapture
from glancekey.pipeline.capture import Capture, Frame
from glancekey.pipeline.modality import Crop
from glancekey.pipeline.reading import Reader

_SAME_VIEW = 0.95  # a stream's frame this close to a chosen one adds nothing
_ALIKE, _ALWAYS_ALIKE = 0.47, 0.4
_PATIENCE = 8  # usable frames that a stream may take for each one that is wanted


def enrolment_reading(capture: Capture, reader: Reader) -> Floats:
    usable = capture.frames(reader.modality)
    frames = _varied(usable, reader) if capture.length is None else list(usable)
    if capture.length is not None:
        require_usable(frames, capture.faults, reader)
    if len(frames) < reader.modality.fewest_frames:
        raise capture.shortage(len(frames), reader.modality.fewest_frames)
    capture.require_live(frames)
    require_one_person(frames, reader)
    return reader.read([frame.crop for frame in frames])


def require_usable(frames: Sequence[Frame], faults: Sequence[BadCapture], reader: Reader) -> None:
    """With images to spare a bad one is dropped; without, the user should replace it."""
    for fault in faults:
        if fault.reason != "too dark" and len(frames) < reader.modality.enough_frames:
            raise fault


def require_one_person(frames: Sequence[Frame], reader: Reader) -> None:
    cosines = _cosines(reader, [frame.crop for frame in frames])
    odd, across = weakest_split(cosines)
    rest = np.delete(np.delete(cosines, odd, axis=0), odd, axis=1)
    within = rest[np.triu_indices(len(rest), 1)].mean() if len(rest) > 1 else 0
    # One camera makes strangers more alike, but it makes one person's images more alike too.
    if across < max(reader.scheme.agreement, min(_ALIKE * within, _ALWAYS_ALIKE)):
        names = ", ".join(frames[index].name for index in odd)
        raise BadCapture(
            "different people",
            f"{names} and the other images do not show the same person; use images of one",
        )


def _varied(stream: Iterable[Frame], reader: Reader) -> list[Frame]:
    """Frames that differ from one another, topped up with repeats if the person sits very still."""
    wanted = reader.modality.enough_frames
    chosen: list[Frame] = []
    repeats: list[Frame] = []
    readings: list[Floats] = []
    for frame in islice(stream, wanted * _PATIENCE):
        reading = reader.read([frame.crop], quick=True)
        if any(reading @ other > _SAME_VIEW for other in readings):
            repeats.append(frame)
            continue
        chosen.append(frame)
        readings.append(reading)
        if len(chosen) == wanted:
            break
    return (chosen + repeats[:: -max(1, len(repeats) // wanted)])[:wanted]


def _cosines(reader: Reader, crops: Sequence[Crop]) -> Floats:
    """Between each two crops, at the pose that suits them best."""
    upright = np.stack([reader.read([crop]) for crop in crops])
    cosines = upright @ upright.T
    for pose in reader.modality.poses[1:]:
        turned = upright @ np.stack([reader.read([crop], pose.degrees) for crop in crops]).T
        cosines = np.maximum(cosines, np.maximum(turned, turned.T))
    return cosines


def weakest_split(cosines: Floats) -> tuple[list[int], float]:
    """Join the closest groups until two are left: the smaller one, and their mean cosine."""
    groups = [[index] for index in range(len(cosines))]
    links = cosines.astype(np.float64)
    np.fill_diagonal(links, -np.inf)
    while len(groups) > 2:
        keep, drop = sorted(divmod(int(links.argmax()), len(groups)))
        sizes = len(groups[keep]), len(groups[drop])
        links[keep] = links[:, keep] = np.average(links[[keep, drop]], axis=0, weights=sizes)
        links = np.delete(np.delete(links, drop, axis=0), drop, axis=1)
        groups[keep] += groups.pop(drop)
    smaller = min(reversed(groups), key=len)
    return sorted(smaller), float(links[0, 1])
