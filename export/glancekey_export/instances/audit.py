"""The relationship matrix of a pool of trained instances, and the verdict on each."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.errors import BadInput
from glancekey_export.estimate.scores import Labels, Separation, same_identity, separation, unit

TOLERANCE = 0.1  # how far below the pool's median an instance's d-prime may lie
_RIDGES = (0.01, 0.1, 1, 10)  # times the mean variance; a map fitted on few images needs more
Matrix = list[list[float | None]]


class Embedded(NamedTuple):
    """What one instance gives, raw, for the images of two sets of different people."""

    name: str
    calibration: Floats
    test: Floats
    member: bool = True  # False for a candidate


@dataclass(frozen=True)
class Verdict:
    name: str
    member: bool
    separation: Separation
    problems: list[str]


@dataclass(frozen=True)
class Audit:
    """In each matrix the row is the instance that leaked, and the column the one now in use."""

    instances: list[Verdict]
    cross_genuine: Matrix  # the highest score; None where sizes differ
    mapped_accepted: Matrix  # genuine pairs accepted after a linear map
    mapped_cosine: Matrix  # mean, to the embedding that the map aims for

    @property
    def rejected(self) -> list[Verdict]:
        return [verdict for verdict in self.instances if verdict.problems]

    def spread(self) -> dict[str, dict[str, float]]:
        figures = {
            name: np.array([getattr(verdict.separation, name) for verdict in self.instances])
            for name in ("d_prime", "threshold", "accepted")
        }
        return {
            name: {"mean": float(values.mean()), "deviation": float(values.std())}
            for name, values in figures.items()
        }

    def report(self) -> dict[str, Any]:
        rejected = [verdict.name for verdict in self.rejected]
        return {**asdict(self), "spread": self.spread(), "rejected": rejected}


def _centred(instance: Embedded) -> Embedded:
    """Take the mean out, as a bundle does: it would raise every threshold and hide a likeness."""
    calibration, test = unit(instance.calibration), unit(instance.test)
    mean = calibration.mean(0)
    return instance._replace(calibration=unit(calibration - mean), test=unit(test - mean))


def _least_squares(source: Floats, target: Floats, ridge: float) -> Floats:
    gram = (source.T @ source).astype(np.float64)
    gram[np.diag_indices_from(gram)] += ridge * len(source) / len(gram)
    return np.asarray(np.linalg.solve(gram, source.T @ target), np.float32)


def _carry_over(leaked: Embedded, target: Embedded) -> Floats:
    """The test embeddings of `leaked` after a map to `target` fitted on the other people."""
    source, wanted = leaked.calibration, target.calibration
    most = max(1, len(source) * 4 // 5)  # images come person by person, so the rest are new people

    def likeness(ridge: float) -> float:
        mapped = unit(source[most:] @ _least_squares(source[:most], wanted[:most], ridge))
        return float((mapped * wanted[most:]).sum())

    return unit(leaked.test @ _least_squares(source, wanted, max(_RIDGES, key=likeness)))


def audit(pool: Sequence[Embedded], labels: Labels, tolerance: float = TOLERANCE) -> Audit:
    """Compare instances, members first. Of two that are compatible, the later is rejected."""
    if not 0 <= tolerance <= 1:
        raise BadInput(f"the tolerance must be from 0 to 1, not {tolerance}")
    pool = [_centred(instance) for instance in pool]
    own = [separation(instance.test, labels) for instance in pool]
    same = same_identity(labels)  # with the same image twice: it may be enrolled again
    other_image = same & ~np.eye(len(labels), dtype=bool)

    def blank() -> Matrix:
        return [[None] * len(pool) for _ in pool]

    result = Audit([], blank(), blank(), blank())
    for row, leaked in enumerate(pool):
        for column, target in enumerate(pool):
            if row == column:
                continue
            if leaked.test.shape == target.test.shape:
                result.cross_genuine[row][column] = float((leaked.test @ target.test.T)[same].max())
            mapped = _carry_over(leaked, target) @ target.test.T
            accepted = mapped[other_image] > own[column].threshold
            result.mapped_accepted[row][column] = float(accepted.mean())
            result.mapped_cosine[row][column] = float(mapped.diagonal().mean())

    for row, instance in enumerate(pool):
        problems = []
        peers = [own[i].d_prime for i, peer in enumerate(pool) if peer.member and i != row]
        if peers and own[row].d_prime < (usual := np.median(peers)) - tolerance * abs(usual):
            problems.append(
                f"less accurate than the pool: d-prime {own[row].d_prime:.2f} against {usual:.2f}"
            )
        for column, earlier in enumerate(result.instances):
            score = result.cross_genuine[row][column]
            threshold = min(own[row].threshold, own[column].threshold)
            stays = earlier.member or not earlier.problems
            if stays and score is not None and score >= threshold:
                problems.append(
                    f"compatible with {earlier.name}: a genuine score of {score:.2f} "
                    f"reaches the threshold of {threshold:.2f}"
                )
        result.instances.append(Verdict(instance.name, instance.member, own[row], problems))
    return result
