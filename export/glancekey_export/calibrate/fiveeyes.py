"""Setup as in the FiveEyes paper: sign bits, their statistics, and subsets for everyone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glancekey import limits
from glancekey.basics.arrays import Floats, Indices
from glancekey.errors import BadInput
from glancekey.formats.scheme import Scheme, most_symbols
from glancekey.pipeline.reading import whiten
from glancekey_export.calibrate import shapes
from glancekey_export.calibrate import zeta as zetas
from glancekey_export.estimate.enttest import SubsetTest

SIGNS = ("auto", "own", "hyperplanes")
HYPERPLANES = 1024
_ENOUGH_OWN = 512  # with fewer, subsets overlap so much that they all fail together
_SHARPNESS = 1.0  # the plain scan ignores it; a guided search of sign bits is best near here


@dataclass(frozen=True)
class Recipe:
    subsets: int = 200_000  # that are kept
    size: int = 80
    zeta: float | None = 20.0  # 0 samples uniformly, and None estimates it
    weighting: str = "entropy"
    drop: float = 0.2  # the weakest share of the subsets drawn
    signs: str = "auto"

    def __post_init__(self) -> None:
        for name, value, least, most in (
            ("the number of subsets", self.subsets, 1, 500_000),
            ("a subset's size", self.size, shapes.FEWEST_BITS, most_symbols(2)),
            ("zeta", self.zeta or 0, 0, zetas.LARGEST),
            ("the share to drop", self.drop, 0, 0.9),
        ):
            if not least <= value <= most:
                raise BadInput(f"{name} must be from {least} to {most:g}, not {value}")
        if self.weighting not in zetas.WEIGHTINGS or self.signs not in SIGNS:
            raise BadInput(f"the weightings are {zetas.WEIGHTINGS}, and the signs {SIGNS}")


PROFILES = {"fiveeyes-mid": Recipe(), "fiveeyes-high": Recipe(400_000, 95, 10.0)}


class Setup:
    """`base` gives the extractor and a whitening, and `people` the raw embeddings of each
    person's images, of which the first `frames` make their enrolment."""

    def __init__(
        self, base: Scheme, people: Sequence[Floats], frames: int, signs: str = "auto"
    ) -> None:
        self._frames = frames
        negative = np.stack([person[0] < 0 for person in people])
        varying = np.flatnonzero(negative.any(axis=0) & ~negative.all(axis=0))
        self.own = signs == "own" or (signs == "auto" and len(varying) >= _ENOUGH_OWN)
        mean, matrix = _own_signs(len(base.mean)) if self.own else _hyperplanes(base)
        # The sign bits, as a scheme that only lacks its subsets.
        self.bits = replace(
            base,
            mean=mean,
            matrix=matrix,
            codebook=np.ones((1, 1), np.float32),
            bases=0,
            variants=0,
            choices=1,
            lockers=0,
            budget=0,
            sharpness=_SHARPNESS,
            subsets=np.empty((0, 0), np.uint16),
        )
        self._test = SubsetTest(self.readings(people) < 0)
        same = zetas.flip_rates([(person - mean) @ matrix.T < 0 for person in people])
        self.statistics = zetas.Statistics(same, self._test.disagreement)

    def readings(self, people: Sequence[Floats]) -> Floats:
        """Each person's enrolment, by majority vote."""
        firsts = [person[: self._frames] for person in people]
        return np.stack(
            [whiten(self.bits, f, np.full(len(f), 1 / len(f), np.float32)) for f in firsts]
        )

    def zeta(self, recipe: Recipe) -> float:
        return zetas.estimate(self.statistics, recipe.size) if recipe.zeta is None else recipe.zeta

    def subsets(self, recipe: Recipe) -> Indices:
        """More are drawn than are wanted, and those that EntTest rates lowest are dropped."""
        varying = self.statistics.varying.astype(np.uint16)
        if len(varying) <= recipe.size:
            raise BadInput(
                f"only {len(varying)} sign bits vary between people, too few for subsets of "
                f"{recipe.size}; use --signs hyperplanes"
            )
        weights = self.zeta(recipe) * self.statistics.log_steadiness(recipe.weighting)
        count = round(recipe.subsets / (1 - recipe.drop))
        drawn = varying[zetas.sample(weights, count, recipe.size, np.random.default_rng(0))]
        if count == recipe.subsets:
            return drawn
        return drawn[np.sort(np.argsort(-self._test(drawn))[: recipe.subsets])]

    def scheme(self, recipe: Recipe) -> Scheme:
        return replace(self.bits, lockers=recipe.subsets, subsets=self.subsets(recipe))

    def figures(self, recipe: Recipe) -> dict[str, Any]:
        same, different = (rates[self.statistics.varying] for rates in self.statistics)
        return {
            "signs": "own" if self.own else "hyperplanes",
            "sign_bits": self.bits.dimensions,
            "constant_bits": self.bits.dimensions - len(same),
            "same_person_error": round(float(same.mean()), 4),
            "same_person_error_range": [round(float(end), 4) for end in (same.min(), same.max())],
            "different_person_error": round(float(different.mean()), 4),
            "zeta": self.zeta(recipe),
            "estimated_zeta": zetas.estimate(self.statistics, recipe.size),
            "paper_zeta": zetas.paper_estimate(self.statistics, recipe.size),
        }


def _own_signs(features: int) -> tuple[Floats, Floats]:
    count = min(features, limits.DIMENSIONS)
    return np.zeros(features, np.float32), np.eye(count, features, dtype=np.float32)


def _hyperplanes(base: Scheme) -> tuple[Floats, Floats]:
    """The whitened axes, which differ in steadiness, then random orthonormal frames."""
    random, size = np.random.default_rng(0), base.dimensions
    turns = random.standard_normal((HYPERPLANES // size, size, size))
    normals = np.concatenate([np.eye(size), *np.linalg.qr(turns)[0]])[:HYPERPLANES]
    return base.mean, (normals @ base.matrix).astype(np.float32)
