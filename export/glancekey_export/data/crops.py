"""Labelled crops to train on or to test on, and the rule that keeps the two apart."""

import hashlib
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from glancekey import eyes
from glancekey.basics.arrays import Floats, Pixels
from glancekey.errors import BadCapture, BadInput
from glancekey.pipeline import images, modality
from glancekey_export.data import dataset, trained_on

CAPTURES = 4  # of each generated eye
MOST_SCORED = 5000  # images; scoring takes memory for every pair
# Far from the small numbers under which the demo, the tests and calibration draw their eyes.
_FIRST_GENERATED = 1 << 32


class Sample(NamedTuple):
    identity: str
    mark: int  # see trained_on.mark
    crop: Pixels | Path  # a path is an image that is already a crop, read when it is needed


@dataclass(frozen=True, eq=False)
class Samples:
    items: Sequence[Sample] = field(repr=False)

    @classmethod
    def read(cls, folder: Path, kind: str, *, aligned: bool = False) -> Self:
        """The usable images of FOLDER/IDENTITY/IMAGE. Crops are kept in memory only."""
        people = dataset.people(folder)
        finder, items = None if aligned else modality.load(kind), []
        for name, paths in dataset.progress(people.items(), "reading", "people"):
            for path in paths:
                with suppress(BadCapture):
                    pixels = images.decode(path)
                    crop = finder.crop(pixels).pixels if finder else path
                    items.append(Sample(name, trained_on.mark(path), crop))
        if not items:
            raise BadInput(f"no image in {folder} shows a usable {kind}")
        if unusable := sum(map(len, people.values())) - len(items):
            print(f"{folder}: {len(items)} usable images, {unusable} left out", file=sys.stderr)
        return cls(items)

    @classmethod
    def generated_eyes(cls, count: int) -> Self:
        if not 1 <= count <= 1_000_000:
            raise BadInput(f"the number of generated eyes must be from 1 to 1,000,000, not {count}")
        iris, items = modality.load("iris"), []
        for eye in dataset.progress(
            range(_FIRST_GENERATED, _FIRST_GENERATED + count), "drawing", "eyes"
        ):
            for capture in range(CAPTURES):
                with suppress(BadCapture):
                    crop = iris.crop(eyes.generate(eye, capture)).pixels
                    items.append(Sample(f"generated eye {eye}", eye * CAPTURES + capture, crop))
        return cls(items)

    def __len__(self) -> int:
        return len(self.items)

    def __repr__(self) -> str:
        digest = hashlib.sha256(self.labels.tobytes() + self.marks.tobytes())
        return f"Samples({len(self)} images, hash {digest.hexdigest()})"

    @cached_property
    def identities(self) -> list[str]:
        return sorted({item.identity for item in self.items})

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        numbers = {name: number for number, name in enumerate(self.identities)}
        return np.array([numbers[item.identity] for item in self.items], np.int64)

    @cached_property
    def marks(self) -> NDArray[np.uint64]:
        return np.array([item.mark for item in self.items], np.uint64)

    def groups(self) -> list[NDArray[np.int64]]:
        """The indices of each identity's images, in the order of `identities`."""
        return np.split(
            np.argsort(self.labels, stable=True), np.bincount(self.labels).cumsum()[:-1]
        )

    def crop(self, index: int) -> Pixels:
        crop = self.items[index].crop
        return images.decode(crop) if isinstance(crop, Path) else crop

    def embed(self, extractor: Callable[[Sequence[Pixels]], Floats]) -> Floats:
        chunks = np.array_split(np.arange(len(self)), -(-len(self) // 64))
        bar = dataset.progress(chunks, "embedding", "batches")
        return np.concatenate([extractor([self.crop(int(i)) for i in chunk]) for chunk in bar])

    def only(self, identities: Iterable[str]) -> Self:
        wanted = set(identities)
        return type(self)([item for item in self.items if item.identity in wanted])

    def hold_out(self) -> tuple[Self, Self]:
        """Split off a tenth of the identities that have several images; the same for any seed."""
        groups = zip(self.identities, self.groups(), strict=True)
        several = [name for name, group in groups if len(group) > 1]
        if len(several) < 6:
            raise BadInput(
                f"training needs at least 6 identities with two or more usable images, "
                f"and there are {len(several)}"
            )
        several.sort(key=lambda name: hashlib.sha256(name.encode(errors="replace")).digest())
        held = several[: min(max(3, len(several) // 10), MOST_SCORED // 10)]
        return self.only(set(self.identities) - set(held)), self.only(held)

    def at_most_scored(self) -> Self:
        """At most MOST_SCORED images; a larger set gives up to ten of each identity in turn."""
        if len(self) <= MOST_SCORED:
            return self
        kept = np.concatenate([group[:10] for group in self.groups()])[:MOST_SCORED]
        return type(self)([self.items[index] for index in kept])

    def for_scoring(self) -> Self:
        scored = self.at_most_scored()
        if not 3 <= len(scored.identities) < len(scored):
            raise BadInput("scoring needs three or more identities, and two usable images of one")
        return scored

    def require_unseen(self, marks: NDArray[np.uint64], where: str) -> None:
        """Refuse to be a test set if any image is among `marks`."""
        if len(copies := np.flatnonzero(np.isin(self.marks, marks))):
            raise BadInput(
                f"an image of {self.items[copies[0]].identity!r} is also in {where}; "
                "figures count only on identities that were not trained or fitted on"
            )

    def require_apart(self, other: "Samples", where: str) -> None:
        """Refuse to be a test set if `other` has any of these identities, by name or by image."""
        if both := sorted(set(self.identities) & set(other.identities)):
            raise BadInput(
                f"{both[0]!r} is also in {where} ({len(both)} identities are); "
                "move each to one side, or rename it if it is another person"
            )
        self.require_unseen(other.marks, where)
