"""Which frames make an enrolment, and whether they show one person."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.errors import BadCapture
from glancekey.pipeline.capture import Capture
from glancekey.pipeline.frames import Frame
from glancekey.pipeline.guide import Guide
from glancekey.pipeline.modality import Crop
from glancekey.pipeline.quality import Use
from glancekey.pipeline.reading import Reader

_SAME_VIEW = 0.95  # a stream's frame this close to a chosen one adds nothing
_ALIKE, _ALWAYS_ALIKE = 0.47, 0.4
_BLINKS = "no eye", "eye covered", "out of focus"  # what a blink or a twitch makes of an eye
_PATIENCE = 8  # usable frames that a stream may take for each one that is wanted
_PROMPTED_PATIENCE = 120  # usable frames for each prompt; not everyone can turn their head


def choose_frames(capture: Capture, reader: Reader, fewest: int) -> list[Frame]:
    """At least `fewest` live frames of one person, or BadCapture."""
    enough = reader.modality.enough_frames
    if capture.is_stream and reader.modality.has_head:
        frames = _guided(capture, reader)
    elif capture.is_stream:
        frames = _varied(capture.frames(reader, Use.ENROL), enough)
    else:
        # One weak photo among good ones does no harm: it is their mean that must be clear.
        frames = capture.vouched(list(capture.frames(reader, Use.VERIFY)))
        if len(frames) < enough:
            _require_no_fault(capture, _blinks(capture, frames))
    if len(frames) + len(_blinks(capture, frames)) < fewest:
        raise capture.shortage(len(frames), fewest)
    capture.require_live(frames)
    if len(frames) > 1:
        _require_several_images(frames)
        _require_one_person(frames, reader)
    return frames


def _guided(capture: Capture, reader: Reader) -> list[Frame]:
    """The guide's frames, once they are live and clear, or else what the stream ends with."""
    enough = reader.modality.enough_frames
    guide = Guide(_PROMPTED_PATIENCE if capture.feedback else enough * _PATIENCE)

    def chosen() -> list[Frame]:
        posed = capture.vouched(guide.posed)
        others = [frame for frame in capture.vouched(reversed(guide.recent)) if frame not in posed]
        return posed + _varied(others, enough)[: max(0, enough - len(posed))]

    for _ in capture.frames(reader, Use.VERIFY, guide):
        frames = chosen()
        if frames and capture.is_live(frames) and guide.done and _is_clear(frames, reader):
            break
    return chosen()


def _is_clear(frames: Sequence[Frame], reader: Reader) -> bool:
    with suppress(BadCapture):
        reader.read([frame.crop for frame in frames], use=Use.ENROL)
        return len(frames) >= reader.modality.enough_frames
    return False


def _blinks(capture: Capture, frames: Sequence[Frame]) -> list[BadCapture]:
    """The faults to forgive. Two images of an eye read almost as well as three, so blinks do no
    harm while the good images outnumber them."""
    blinks = [fault for fault in capture.faults if fault.reason in _BLINKS]
    return blinks if len(blinks) < len(frames) else []


def _require_no_fault(capture: Capture, forgiven: Sequence[BadCapture]) -> None:
    """With images to spare a bad one is dropped; without, the user should replace it."""
    for fault in capture.faults:
        if fault.reason != "too dark" and fault not in forgiven:
            raise fault


def _require_several_images(frames: Sequence[Frame]) -> None:
    if all(np.array_equal(frame.crop.pixels, frames[0].crop.pixels) for frame in frames[1:]):
        raise BadCapture(
            "too few images", f"all {len(frames)} images are the same one; give different ones"
        )


def _require_one_person(frames: Sequence[Frame], reader: Reader) -> None:
    cosines = pairwise_cosines(reader, [frame.crop for frame in frames])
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


def _varied(stream: Iterable[Frame], wanted: int) -> list[Frame]:
    """Frames that differ from one another, topped up with repeats if the person sits very still."""
    chosen: list[Frame] = []
    repeats: list[Frame] = []
    for frame in islice(stream, wanted * _PATIENCE):
        (repeats if _is_repeat(frame, chosen) else chosen).append(frame)
        if len(chosen) == wanted:
            break
    return (chosen + _spread_from_latest(repeats, wanted))[:wanted]


def _is_repeat(frame: Frame, chosen: Iterable[Frame]) -> bool:
    return any(frame.reading @ other.reading > _SAME_VIEW for other in chosen)


def _spread_from_latest(frames: list[Frame], count: int) -> list[Frame]:
    """About `count` frames, as far apart in time as they can be."""
    return frames[:: -max(1, len(frames) // count)]


def pairwise_cosines(reader: Reader, crops: Sequence[Crop]) -> Floats:
    """Between each two crops, at the pose that suits them best."""
    posed = np.stack([reader.read_each_pose([crop]) for crop in crops])
    cosines = np.einsum("ad,bpd->abp", posed[:, 0], posed).max(axis=2)
    return np.asarray(np.maximum(cosines, cosines.T))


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
