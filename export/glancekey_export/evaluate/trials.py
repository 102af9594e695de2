"""The attempts that a folder of people makes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from glancekey import limits
from glancekey.basics.arrays import Floats
from glancekey.cancel import Cancel
from glancekey.errors import BadCapture, BadInput
from glancekey.formats.scheme import Scheme
from glancekey.pipeline import engine
from glancekey.pipeline.capture import Capture
from glancekey.pipeline.frames import Frame
from glancekey.pipeline.modality import Crop
from glancekey.pipeline.owner import Owner
from glancekey.pipeline.quality import Use
from glancekey.pipeline.reading import Embedder, Reader, Views, whiten
from glancekey_export.data import dataset
from glancekey_export.estimate.search_cost import Pair
from glancekey_export.evaluate.replay import Outcome, Replay

T = TypeVar("T")

COUNTED = 400  # attempts behind a counted curve
_FEWEST_PEOPLE = 4


@dataclass(frozen=True, eq=False, repr=False)
class Person:
    name: str
    frames: list[Frame]  # the usable ones of the enrolment images
    sitter: Owner | None  # what they enrol as
    refusal: str | None  # or why they cannot
    probes: list[list[Frame]]  # the usable frames of each later group of images


class Attempts(NamedTuple):
    pairs: list[Pair]
    total: int  # with those whose capture was refused


class Remembering(Embedder):
    """An iris's frames are fused before they are embedded, so whole groups are remembered."""

    def __init__(self, embedder: Embedder) -> None:
        self.modality = embedder.modality
        self._embed = cache(embedder)

    def __call__(self, crops: Sequence[Crop], degrees: float = 0, *, quick: bool = False) -> Views:
        return self._embed(tuple(crops), degrees, quick=quick)


class Study:
    """A folder's attempts, embedded once for any number of schemes on one extractor.

    Each person's first `enroll` images enrol, and each later group of `probe` is an attempt.
    """

    def __init__(
        self, reader: Reader, folder: Path, enroll: int, probe: int, *, stream: bool = False
    ) -> None:
        if not (1 <= enroll <= limits.IMAGES and 1 <= probe <= limits.IMAGES):
            raise BadInput(f"enrol and probe with 1 to {limits.IMAGES} images")
        images = dataset.people(folder)
        if max(map(len, images.values())) < enroll + probe:
            raise BadInput(
                f"nobody in {folder} has the {enroll + probe} images that an attempt takes; "
                "lower --enroll or --probe"
            )
        self.enroll, self.probe, self.stream = enroll, probe, stream
        self.reader = replace(reader, embedder=Remembering(reader.embedder))
        self.people: list[Person] = []  # those with images enough for an attempt
        self.first_images: dict[str, Views] = {}  # of everyone with a usable one
        self.skipped_people, self.skipped_files = dataset.skipped(folder)
        for name, paths in dataset.progress(images.items(), "reading", "people"):
            # Crops are let go unless an attempt needs them.
            self._add(name, paths, self.reader if len(paths) >= enroll + probe else reader)
        if len(self.first_images) < _FEWEST_PEOPLE:
            raise BadInput(
                f"{folder} has usable images of {len(self.first_images)} people, and "
                f"{_FEWEST_PEOPLE} are the fewest; is the bundle for this kind of image?"
            )

    def _add(self, name: str, paths: list[Path], reader: Reader) -> None:
        enroll, probe = self.enroll, self.probe
        starts = range(enroll, len(paths) - probe + 1, probe)
        spare = paths[enroll + probe * len(starts) :]
        self.skipped_files |= dict.fromkeys(spare, "left over after the last whole attempt")
        outcomes = [self._frame(path, reader) for path in paths[: len(paths) - len(spare)]]
        if frames := _usable(outcomes[:enroll]):
            self.first_images[name] = reader.embedder(_crops(frames))
        if starts:
            probes = [_usable(outcomes[start : start + probe]) for start in starts]
            self.people.append(Person(name, frames, *self._sit(outcomes[:enroll]), probes))
        elif frames:
            self.skipped_people[name] = f"under {enroll + probe} images, so counted for bits only"
        else:
            self.skipped_people[name] = "no usable image"

    def _frame(self, path: Path, reader: Reader) -> Outcome:
        capture = Capture([path], 1, None, Cancel(), ())
        if frame := next(capture.frames(reader, Use.VERIFY), None):
            return frame
        self.skipped_files[path] = capture.faults[0].reason
        return capture.faults[0]

    def _sit(self, outcomes: Sequence[Outcome]) -> tuple[Owner | None, str | None]:
        """The Enroller's rules, but for as few as `enroll` images."""
        fewest = min(self.enroll, self.reader.modality.fewest_frames)
        try:
            return engine.sit(Replay(outcomes, self.stream), self.reader, None, fewest), None
        except BadCapture as fault:
            return None, fault.reason

    @property
    def pose_costs(self) -> list[float]:
        return [pose.cost for pose in self.reader.modality.poses]

    def population(self, scheme: Scheme) -> Floats:
        """One reading for each person."""
        return np.stack([whiten(scheme, *views) for views in self.first_images.values()])

    def single_images(self) -> list[Floats]:
        """Each person's raw embeddings, as calibration takes them. Someone who makes no attempt
        has one: the mean of their images."""
        found = {name: (w @ views)[None] for name, (views, w) in self.first_images.items()}
        for person in self.people:
            if crops := _crops(list(chain(person.frames, *person.probes))):
                found[person.name] = self.reader.embedder.each(crops)
        return list(found.values())

    def pair(self, scheme: Scheme, enrolled: Floats, frames: Sequence[Frame]) -> Pair:
        return Pair(enrolled, replace(self.reader, scheme=scheme).read_each_pose(_crops(frames)))

    def attempts(
        self, scheme: Scheme, enroll: int | None = None, probe: int | None = None
    ) -> Attempts:
        """Up to COUNTED attempts, evenly spread; with fewer of their images, if asked."""
        every = [(person, frames) for person in self.people for frames in person.probes]
        chosen = spread(every, COUNTED)
        pairs: list[Pair] = []
        for person, group in groupby(chosen, key=lambda attempt: attempt[0]):
            if not person.refusal:
                enrolled = whiten(scheme, *self.reader.embedder(_crops(person.frames[:enroll])))
                pairs += [self.pair(scheme, enrolled, f[:probe]) for _, f in group if f]
        return Attempts(pairs, len(chosen))


def spread(items: Sequence[T], most: int) -> list[T]:
    count = min(len(items), most)
    return [items[index * len(items) // count] for index in range(count)]


def _crops(frames: Sequence[Frame]) -> list[Crop]:
    return [frame.crop for frame in frames]


def _usable(outcomes: Sequence[Outcome]) -> list[Frame]:
    return [outcome for outcome in outcomes if isinstance(outcome, Frame)]
