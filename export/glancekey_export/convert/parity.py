"""Key parity: enrol on the reference model, verify on the exported one."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.errors import BadInput
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.modality import Crop, Modality
from glancekey.pipeline.reading import Embedder, Views, whiten
from glancekey.pipeline.symbols import Instance, instance
from glancekey_export.data import dataset
from glancekey_export.estimate import counting, search_cost, strength
from glancekey_export.estimate.search_cost import LEAST_ACCEPTED

MOST_LOST = 0.01  # of the accept rate
IMAGES = 300
ATTEMPTS = 300
_ENROL, _PROBE = 5, 3
_IMAGES_EACH = 10
_STRANGERS = 64
_SEEDS = 4


@dataclass(frozen=True, repr=False)
class Crops:
    people: list[list[Crop]]  # two or more each: they make the attempts
    strangers: list[Crop]  # one each of other people

    @classmethod
    def read(cls, modality: Modality, folder: Path, images: int = IMAGES) -> Self:
        """About `images` of the people who have the most, and a few strangers."""
        waiting = sorted(dataset.people(folder).values(), key=len, reverse=True)
        people: list[list[Crop]] = []
        strangers: list[Crop] = []
        for paths in dataset.progress(waiting, "cropping", "people"):
            wanted = sum(map(len, people)) < images and len(paths) > 1
            if not wanted and len(strangers) >= min(_STRANGERS, images):
                break
            found = filter(None, (dataset.crop(modality, path) for path in paths))
            crops = list(islice(found, _IMAGES_EACH if wanted else 1))
            if len(crops) > 1:
                people.append(crops)
            else:
                strangers += crops
        if len(people) < 2 or len(people) + len(strangers) < 3:
            raise BadInput(
                f"{folder} needs usable {modality.id.partition('/')[0]} images of three people "
                "at the very least, two of them with several; thirty with eight each is good"
            )
        return cls(people, strangers)

    def for_ranges(self, count: int) -> list[Crop]:
        """Strangers first, so that the quantiser is not fitted to the images that judge it."""
        turns = (crops[n] for n in range(_IMAGES_EACH) for crops in self.people if n < len(crops))
        return [*self.strangers, *turns][:count]


class Parity(NamedTuple):
    """One profile's figures. Each pair is the reference's, then the export's."""

    cosine: float  # between the two models' readings of the same images: the mean
    lowest_cosine: float
    symbols_changed: float
    accept_rate: tuple[float, float]
    same_image_accept_rate: tuple[float, float]
    bits: tuple[float, float] | None  # None if the people are too few
    attempts: int

    @property
    def lost(self) -> float:
        """The same-image rate still catches a broken export when the reference accepts little."""
        return max(a - b for a, b in (self.accept_rate, self.same_image_accept_rate))


class _Readings(NamedTuple):
    probes: list[Views]  # one an attempt
    singles: list[Views]  # one image of everyone


class Gate:
    """Holds the reference's side, so that each candidate export costs only its own."""

    def __init__(
        self, reference: Embedder, schemes: Sequence[Scheme], crops: Crops, attempts: int = ATTEMPTS
    ) -> None:
        rng = np.random.default_rng(0)
        self._embedder, self._schemes = reference, schemes
        self._singles = [*(person[0] for person in crops.people), *crops.strangers]
        self._enrolments: list[Views] = []
        self._probes: list[list[Crop]] = []
        for person in dataset.progress(islice(cycle(crops.people), attempts), "enrolling", "tries"):
            shuffled = [person[index] for index in rng.permutation(len(person))]
            probes = min(_PROBE, len(person) // 2)
            self._probes.append(shuffled[:probes])
            self._enrolments.append(reference(shuffled[probes : probes + _ENROL]))
        self._reference = self._read(reference)
        self._rates = [self._accept_rates(scheme, self._reference) for scheme in schemes]

    def best_accept_rate(self) -> float:
        """Of the reference, in its kindest profile. One under LEAST_ACCEPTED is counted again
        with each probe at its best pose, as turned eyes are no fault of the model."""
        rate = max(rate for rate, _ in self._rates)
        poses = self._embedder.modality.poses
        if rate >= LEAST_ACCEPTED or len(poses) == 1:
            return rate
        turned = [
            _nearest(self._schemes[0], enrolled, [self._embedder(crops, p.degrees) for p in poses])
            for enrolled, crops in zip(self._enrolments, self._probes, strict=True)
        ]
        return max(_accept_rate(scheme, self._enrolments, turned) for scheme in self._schemes)

    def measure(self, exported: Embedder) -> dict[str, Parity]:
        readings = self._read(exported)
        return {
            scheme.profile: self._compare(scheme, rates, readings)
            for scheme, rates in zip(self._schemes, self._rates, strict=True)
        }

    def _read(self, embedder: Embedder) -> _Readings:
        probes = [embedder(crops) for crops in dataset.progress(self._probes, "reading", "tries")]
        return _Readings(probes, [embedder([crop]) for crop in self._singles])

    def _accept_rates(self, scheme: Scheme, readings: _Readings) -> tuple[float, float]:
        return (
            _accept_rate(scheme, self._enrolments, readings.probes),
            _accept_rate(scheme, self._reference.singles, readings.singles),
        )

    def _compare(self, scheme: Scheme, before: tuple[float, float], after: _Readings) -> Parity:
        old, new = (
            np.stack([whiten(scheme, *single) for single in side.singles])
            for side in (self._reference, after)
        )
        cosines, symbols = (old * new).sum(axis=1), instance(scheme, 0).symbols
        rates = self._accept_rates(scheme, after)
        was, now = (strength.strength(scheme, side) for side in (old, new))
        changed = [symbols(a) != symbols(b) for a, b in zip(old, new, strict=True)]
        return Parity(
            cosine=float(cosines.mean()),
            lowest_cosine=float(cosines.min()),
            symbols_changed=float(np.mean(changed)),
            accept_rate=(before[0], rates[0]),
            same_image_accept_rate=(before[1], rates[1]),
            bits=(was.bits, now.bits) if was and now else None,
            attempts=len(self._probes),
        )


def _nearest(scheme: Scheme, enrolled: Views, probes: list[Views]) -> Views:
    reading = whiten(scheme, *enrolled)
    return max(probes, key=lambda probe: float(whiten(scheme, *probe) @ reading))


def _accept_rate(scheme: Scheme, enrolments: list[Views], probes: list[Views]) -> float:
    pairs = dataset.progress(zip(enrolments, probes, strict=True), "counting", "tries", len(probes))
    chances = [
        _chance(instance(scheme, n % _SEEDS), whiten(scheme, *enrolled), whiten(scheme, *probe))
        for n, (enrolled, probe) in enumerate(pairs)
    ]
    return float(np.mean(chances))


def _chance(instance: Instance, enrolled: Floats, probe: Floats) -> float:
    """The chance that an attempt like this one opens a locker.

    An attempt that needs about the whole budget counts in part. Counted as all or nothing, such
    attempts would move the rate by a point either way on any change, however harmless.
    """
    budget = instance.scheme.budget
    if not budget:
        return float(search_cost.scan_opens(instance, [search_cost.Pair(enrolled, probe[None])])[0])
    excess = counting.hashes_needed(instance, enrolled, probe) - np.log2(budget)
    return float(np.clip(0.5 - excess / 4, 0, 1))
