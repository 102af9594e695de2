"""A scheme for each profile: the whitening and shape that reach its bits with least search."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.errors import BadInput
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.symbols import Instance
from glancekey_export.calibrate import fiveeyes, shapes, whitening
from glancekey_export.calibrate.fiveeyes import Recipe
from glancekey_export.calibrate.sample import Sample
from glancekey_export.calibrate.shapes import Quality, Target
from glancekey_export.calibrate.whitening import Whitening
from glancekey_export.estimate import search_cost, strength

Fit = Callable[[Sequence[Floats], Sequence[Floats]], Whitening]  # as whitening.fit

_FOLDS = 5
_PEOPLE_A_FEATURE = 5  # with more, a whitening needs no caution
_FEWEST_FOR_SIGNS = 4 * strength.FEWEST_PEOPLE  # a quarter of them are set aside
_HEADROOM = 0.2  # over the root of the people: another sample may show that much less freedom
_GATE_DIMENSIONS = 112  # in fewer, clear readings lie near a void by chance
_POOR = 0.07  # shapes are chosen for the attempts that only just get in
_PREDICTED = 200  # attempts


class Fitted(NamedTuple):
    schemes: list[Scheme]
    figures: dict[str, Any]
    clean: Whitening  # fitted without spoilt copies, so it keeps what the gate looks for


def _cautious_fit(people: Sequence[Floats], spoilt: Sequence[Floats]) -> Whitening:
    """A whitening drawn towards leaving the features as they are, by two imagined people along
    each axis. Few real ones would make the directions that they happen to lack look tiny."""
    firsts = np.stack([person[0] for person in people])
    mean = np.mean([person.mean(axis=0) for person in people], axis=0)
    axes = np.eye(len(mean), dtype=np.float32)[:, None] * np.sqrt(firsts.var(axis=0).sum())
    return whitening.fit([*people, *(mean + axes), *(mean - axes)], spoilt)


def _best_fit(
    sample: Sample, targets: Iterable[float], choices: int
) -> tuple[Fit, dict[int, Quality]]:
    """The way of whitening that leaves least to search for, and what `held_out` says of it."""
    few = len(sample.people) < _PEOPLE_A_FEATURE * sample.extractor.features
    fits: list[Fit] = [whitening.fit, _cautious_fit] if few else [whitening.fit]

    def search(qualities: dict[int, Quality]) -> list[float]:
        return [
            shapes.least_difficulty(qualities, t, choices) for t in sorted(targets, reverse=True)
        ]

    tried = [(fit, held_out(sample, fit)) for fit in fits]
    return min(tried, key=lambda result: search(result[1]))


def held_out(sample: Sample, fit: Fit = whitening.fit) -> dict[int, Quality]:
    """By cross-validation over people: the quality at each number of dimensions."""
    people, spoilt = sample.people, sample.spoilt
    if len(people) < strength.FEWEST_PEOPLE or sum(len(person) > 1 for person in people) < _FOLDS:
        raise BadInput(
            f"calibration needs usable images of {strength.FEWEST_PEOPLE} people at the very "
            f"least, {_FOLDS} of them with several; hundreds give a strong key. "
            "Is --modality right?"
        )
    order = sorted(range(len(people)), key=lambda index: -len(people[index]))
    count = min(_FOLDS, len(people) // 5)
    folds = []
    for fold in range(count):
        seen = [index for place, index in enumerate(order) if place % count != fold]
        fitted = fit([people[i] for i in seen], [spoilt[i] for i in seen if spoilt])
        folds.append((fitted, [people[i] for i in order[fold::count]]))
    frames = sample.modality.enough_frames
    qualities = {}
    for dimensions in range(8, min(len(fitted.matrix) for fitted, _ in folds) + 1, 8):
        variances, pairs = [], []
        for fitted, unseen in folds:
            enrolled = np.stack([person[:frames].mean(axis=0) for person in unseen])
            variances.append(1 / strength.degrees_of_freedom(fitted.apply(enrolled, dimensions)))
            two = fitted.apply(np.stack([p[:2] for p in unseen if len(p) > 1]), dimensions)
            pairs.append((two[:, 0] * two[:, 1]).sum(axis=1))
        cosines = np.concatenate(pairs)
        poor = float(_averaged(np.quantile(cosines, [_POOR]), frames)[0])
        qualities[dimensions] = Quality(float(1 / np.mean(variances)), poor, cosines)
    return qualities


def _averaged(single: Floats, frames: int) -> Floats:
    """The cosine between an enrolment of `frames` images and a probe of two fewer, from that
    between two single images, if each image's noise is its own."""
    noise = 1 / np.maximum(single, 0.01) - 1
    return np.asarray(1 / np.sqrt((1 + noise / frames) * (1 + noise / max(1, frames - 2))))


def predicted_accept_rate(scheme: Scheme, quality: Quality, frames: int) -> float:
    """By counting the search's candidates, for random readings at the people's own cosines."""
    singles = np.quantile(quality.pairs, (np.arange(_PREDICTED) + 0.5) / _PREDICTED)
    random, pairs = np.random.default_rng(0), []
    for cosine in _averaged(singles, frames).clip(0, 1):
        enrolled, across = np.linalg.qr(random.standard_normal((scheme.dimensions, 2)))[0].T
        probe = cosine * enrolled + np.sqrt(1 - cosine**2) * across
        pairs.append(search_cost.Pair(enrolled.astype(np.float32), probe[None].astype(np.float32)))
    work = search_cost.search_work(Instance(scheme, 0), pairs, [0])
    return float(np.mean(work <= np.log2(scheme.budget)))


def fit(
    sample: Sample,
    targets: Mapping[str, Target],
    lockers: int,
    recipes: Mapping[str, Recipe] | None = None,
) -> Fitted:
    """A scheme for each profile's target and for each FiveEyes recipe, with figures."""
    choices = shapes.choices_for(sample.modality, lockers)
    whiten, qualities = _best_fit(sample, [target.least for target in targets.values()], choices)
    fitted = whiten(sample.people, sample.spoilt)
    schemes, figures, headroom = [], {}, 1 + _HEADROOM / math.sqrt(len(sample.people))
    for profile, wanted in targets.items():
        target = shapes.suited(qualities, wanted, headroom, choices)
        shape = shapes.choose(qualities, target, headroom, choices)
        quality = qualities[shape.dimensions]
        budget = shapes.safe_budget(target, shapes.budget_for(sample.modality))
        scheme = shapes.scheme(
            sample.modality.id,
            sample.extractor,
            profile,
            *fitted,
            shape,
            lockers=min(lockers, budget // 4),
            agreement=agreement(quality.freedom, qualities[max(qualities)].pairs),
            budget=budget,
        )
        schemes.append(scheme)
        method = f"estimated by cross-validation over {len(sample.people)} people"
        rate = predicted_accept_rate(scheme, quality, sample.modality.enough_frames)
        figures[profile] = profile_figures(scheme, target, quality.freedom, method)
        figures[profile] |= {"predicted_accept_rate": rate, "wanted": list(wanted)}
    _require_useful(max(entry["predicted_accept_rate"] for entry in figures.values()))
    for profile, recipe in (recipes or {}).items():
        scheme, figures[profile] = _fit_signs(sample, whiten, schemes[0], profile, recipe)
        schemes.append(scheme)
    mean, matrix = whiten(sample.people, ())
    dimensions = max(schemes[0].dimensions, _GATE_DIMENSIONS)
    return Fitted(schemes, figures, Whitening(mean, matrix[:dimensions]))


def _require_useful(accept_rate: float) -> None:
    if accept_rate < search_cost.LEAST_ACCEPTED:
        raise BadInput(
            f"this bundle would accept about {accept_rate:.0%} of genuine attempts; check that the "
            "model is trained and was imported with its own --colour, --mean and --scale, and that "
            "each folder holds one person; or lower --target-bits"
        )


def profile_figures(scheme: Scheme, target: float, freedom: float, method: str) -> dict[str, Any]:
    """What a manifest records about a profile of symbols."""
    return {
        "target_bits": target,
        "bits": round(strength.bits(scheme, freedom), 1),
        "nominal_bits": round(strength.nominal_bits(scheme), 1),
        "degrees_of_freedom": round(freedom, 1),
        "dimensions": scheme.dimensions,
        "lockers": scheme.lockers,
        "method": method,
    }


def _fit_signs(
    sample: Sample, whiten: Fit, base: Scheme, profile: str, recipe: Recipe
) -> tuple[Scheme, dict[str, Any]]:
    """Subsets are picked for testing well, so their figure needs people who had no say in that."""
    if len(sample.people) < _FEWEST_FOR_SIGNS:
        raise BadInput(f"FiveEyes profiles need usable images of {_FEWEST_FOR_SIGNS} people")
    people = sorted(sample.people, key=len, reverse=True)
    unseen, seen = people[3::4], [p for index, p in enumerate(people) if index % 4 != 3]
    mean, matrix = whiten(seen, ())
    white = replace(base, mean=mean, matrix=matrix[: base.dimensions], profile=profile)
    setup = fiveeyes.Setup(white, seen, sample.modality.enough_frames, recipe.signs)
    scheme, readings = setup.scheme(recipe), setup.readings(unseen)
    estimate = strength.strength(scheme, readings)
    bits = estimate.bits if estimate else 0.0
    if bits < shapes.FEWEST_BITS:
        raise BadInput(
            f"the weakest subset of {profile} has {bits:.0f} bits, and {shapes.FEWEST_BITS} "
            "are the fewest; use more people, a larger --subset-size or a lower --zeta"
        )
    first, second = (setup.readings([p[n : n + 1] for p in unseen if len(p) > 1]) for n in (0, 1))
    cosine = agreement(strength.degrees_of_freedom(readings), (first * second).sum(axis=1))
    figures = {
        "bits": round(bits, 1),
        "nominal_bits": scheme.size,
        "dimensions": scheme.dimensions,
        "lockers": scheme.lockers,
        "method": f"EntTest, the minimum over all subsets, on {len(unseen)} people set aside",
        "recipe": asdict(recipe),
        **setup.figures(recipe),
    }
    return Scheme.parse(replace(scheme, agreement=cosine).encode(), BadInput), figures


def agreement(freedom: float, genuine: Floats) -> float:
    """A cosine that two people seldom reach, and that two images of one seldom miss."""
    return float(min(2.6 / np.sqrt(freedom), np.quantile(genuine, 0.02)))
