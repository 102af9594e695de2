"""The attempts that a folder of people makes, and running one through the real lockers."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from glancekey import limits
from glancekey.basics.arrays import Floats
from glancekey.cancel import Cancel
from glancekey.errors import BadCapture, BadInput
from glancekey.formats.record import Binding, Record
from glancekey.formats.scheme import Scheme
from glancekey.keys import SECRET_BYTES
from glancekey.pipeline.capture import Capture, Frame
from glancekey.pipeline.enrolment import require_one_person, require_usable
from glancekey.pipeline.factors import Factors
from glancekey.pipeline.lockers import Opener, lock
from glancekey.pipeline.modality import Crop
from glancekey.pipeline.reading import Embedder, Reader, whiten
from glancekey.pipeline.schedule import tries
from glancekey.pipeline.symbols import Instance, instance
from glancekey_export.data import dataset
from glancekey_export.estimate.search_cost import Pair

T = TypeVar("T")
Views = tuple[Floats, Floats]  # raw embeddings and their weights

COUNTED = 400  # attempts behind a counted curve
_FEWEST_PEOPLE = 4


@dataclass(frozen=True, eq=False, repr=False)
class Person:
    name: str
    frames: list[Frame]  # the usable ones of the enrolment images
    refusal: str | None  # why the enrolment is refused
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

    def __init__(self, reader: Reader, folder: Path, enroll: int, probe: int) -> None:
        if not (1 <= enroll <= limits.IMAGES and 1 <= probe <= limits.IMAGES):
            raise BadInput(f"enrol and probe with 1 to {limits.IMAGES} images")
        images = dataset.people(folder)
        if max(map(len, images.values())) < enroll + probe:
            raise BadInput(
                f"nobody in {folder} has the {enroll + probe} images that an attempt takes; "
                "lower --enroll or --probe"
            )
        self.enroll, self.probe = enroll, probe
        self.reader = Reader(Remembering(reader.embedder), reader.scheme)
        self.people: list[Person] = []  # those with images enough for an attempt
        self.first_images: dict[str, Views] = {}  # of everyone with a usable one
        for name, paths in dataset.progress(images.items(), "reading", "people"):
            frames, faults = self._usable(paths[:enroll])
            starts = range(enroll, len(paths) - probe + 1, probe)
            if frames:  # crops are let go unless an attempt needs them
                embedder = (self.reader if starts else reader).embedder
                self.first_images[name] = embedder(_crops(frames))
            if starts:
                probes = [self._usable(paths[start : start + probe])[0] for start in starts]
                refusal = _refusal(reader, frames, faults, enroll)
                self.people.append(Person(name, frames, refusal, probes))
        if len(self.first_images) < _FEWEST_PEOPLE:
            raise BadInput(
                f"{folder} has usable images of {len(self.first_images)} people, and "
                f"{_FEWEST_PEOPLE} are the fewest; is the bundle for this kind of image?"
            )

    def _usable(self, paths: Sequence[Path]) -> tuple[list[Frame], list[BadCapture]]:
        capture = Capture(paths, 1, None, Cancel(), ())
        frames = list(capture.frames(self.reader.modality))
        return frames, capture.faults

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
        reader, crops = Reader(self.reader.embedder, scheme), _crops(frames)
        return Pair(
            enrolled, np.stack([reader.read(crops, pose.degrees) for pose in reader.modality.poses])
        )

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


def _refusal(
    reader: Reader, frames: list[Frame], faults: list[BadCapture], enroll: int
) -> str | None:
    """The Enroller's rules, but for as few as `enroll` images."""
    try:
        require_usable(frames, faults, reader)
        if len(frames) < min(enroll, reader.modality.fewest_frames):
            return "too few images"
        if len(frames) > 1:
            require_one_person(frames, reader)
    except BadCapture as fault:
        return fault.reason
    return None


class Enrolled:
    """A record that lives in memory only. It has no PIN: that would not change what opens it."""

    def __init__(self, reader: Reader, person: Person, seed: int = 0) -> None:
        self.instance: Instance = instance(reader.scheme, seed)
        self.reading = reader.read(_crops(person.frames))
        self._secret = os.urandom(SECRET_BYTES)
        binding = Binding("evaluate", os.urandom(32), reader.scheme.id, seed, False, None)
        self._factors = Factors(binding, None, None)
        look = lock(self.instance, self.reading, self._factors, self._secret)
        self.record = Record(binding, (look,), mac=bytes(32))

    def verify(self, reader: Reader, frames: Sequence[Frame]) -> tuple[bool, int]:
        """Whether the Verifier's tries give the secret back, and the hashes that they took."""
        opener = Opener(self.instance, self.record.looks, self._factors)
        found = (opener.open(t.readings(reader), t.share) for t in tries(frames, stream=False))
        return next(filter(None, found), None) == self._secret, opener.hashes
