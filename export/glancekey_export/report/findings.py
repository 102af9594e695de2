"""Everything that the report shows, as plain data."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from glancekey import __version__
from glancekey.bundle import Bundle
from glancekey.formats.scheme import Scheme
from glancekey_export import curves
from glancekey_export.calibrate.fiveeyes import Recipe, Setup
from glancekey_export.calibrate.sample import embed_people
from glancekey_export.data import dataset
from glancekey_export.data.groups import Groups
from glancekey_export.estimate import search_cost, strength
from glancekey_export.evaluate import attacks, evaluation
from glancekey_export.evaluate.trials import Attempts, Study, spread

RATES = (0.95, 0.9, 0.5)
_SIZES = (24, 32, 40, 50, 60, 70, 80, 95, 120, 150)  # EntTest's work grows with the square
_COSINES = np.linspace(-1, 1, 101)
_FRAME_COUNTS = 5


def gather(
    bundle: Bundle,
    folder: Path,
    *,
    enroll: int = 5,
    probe: int = 3,
    impostors: int = 100,
    stream: bool = False,
    calibration: Path | None = None,
    subsets: int = Recipe.subsets,
    groups: Groups | None = None,
) -> dict[str, Any]:
    """`evaluate`'s figures, and the counted ones. The paper's method gets `subsets` lockers and
    takes its statistics from `calibration`, or else from the very people that it is tested on.

    Where the people are too few for an estimate of bits, nothing that rests on one is counted:
    `methods`, `paper` and `subset_entropy` are None.
    """
    evaluation.require_searches(impostors)
    recipe = Recipe(subsets)
    if calibration:
        dataset.people(calibration)  # a mistyped folder should not be found minutes later
    scheme = base = bundle.schemes[0]
    if scheme.subsets is not None:
        base = Bundle.load(bundle.folder, "default", bundle.device).schemes[0]
    study = Study(bundle.reader(scheme), folder, enroll, probe, stream=stream)
    attempts, readings = study.attempts(scheme), study.population(scheme)
    found = evaluation.headline(bundle, study, impostors, groups=groups)
    methods, paper, entropies = None, None, None
    if found["bits"] is not None:
        people = (
            embed_people(bundle.reader(scheme).embedder, calibration)
            if calibration
            else study.single_images()
        )
        setup = Setup(base, people, enroll)
        methods, entropies = _methods(study, base, setup, recipe)
        if scheme.subsets is not None:
            entropies["profile"] = _entropies(strength.subset_bits(readings, scheme.subsets))
        paper = {
            "subsets": recipe.subsets,
            "size": recipe.size,
            "statistics_from": "calibration" if calibration else "evaluated",
            "statistics_people": len(people),
            **setup.figures(recipe),
        }
    claimed = bundle.figures.get("bits")  # a manifest may hold anything there
    return {
        **found,
        "version": __version__,
        "folder": "/".join(folder.resolve().parts[-2:]),  # a report is shared; a home is not
        "calibrated_bits": claimed if isinstance(claimed, int | float) else None,
        "mean_cosine": strength.mean_cosine(readings),
        "attack_work": attacks.attack_work(study, scheme),
        "cosines": _cosines(attempts),
        "counted": {
            "attempts": attempts.total,
            "accept_rate": curves.accepted(study, scheme, attempts, scheme.budget),
            "methods": methods,
            "symbol_lockers": base.lockers,
            "guided_budget": base.budget,
            "frames": _frames(study, scheme),
            "budget": _budgets(curves.work(study, scheme, attempts), attempts.total),
        },
        "paper": paper,
        "subset_entropy": entropies,
    }


def _methods(
    study: Study, base: Scheme, setup: Setup, recipe: Recipe
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each method's curve, and the entropies of the paper's subsets at the recipe's size."""
    readings, entropies = study.population(setup.bits), {}

    def ladder(name: str, made: Recipe) -> Iterator[tuple[float, Scheme]]:
        for size in _SIZES:
            scheme = setup.scheme(replace(made, size=size))
            assert scheme.subsets is not None
            bits = strength.subset_bits(readings, scheme.subsets)
            if size == recipe.size:
                entropies[name] = _entropies(bits)
            yield float(bits.min()), scheme

    attempts, points = study.attempts(setup.bits), {}
    for name, made in (("uniform", replace(recipe, zeta=0.0, drop=0.0)), ("zeta", recipe)):
        points[name] = curves.against_bits(study, attempts, ladder(name, made), base.budget)
        if name not in entropies:  # the curve ended before that size
            entropies[name] = _entropies(strength.subset_bits(readings, setup.subsets(made)))
    points["symbols"] = curves.symbols(study, base)
    return {name: _method(curve) for name, curve in points.items()}, entropies


def _method(points: Sequence[curves.Point]) -> dict[str, Any]:
    searches = {
        "plain": [(point.bits, point.plain) for point in points],
        "guided": [(point.bits, point.guided) for point in points if point.guided is not None],
    }
    return {
        search: {"points": curve, "bits_at": {str(r): curves.bits_at(curve, r) for r in RATES}}
        for search, curve in searches.items()
    }


def _histogram(values: NDArray[Any], edges: NDArray[Any]) -> dict[str, Any]:
    counts = np.histogram(np.clip(values, edges[0], edges[-1]), edges)[0]
    return {"edges": edges.round(3).tolist(), "counts": counts.tolist()}


def _entropies(bits: NDArray[np.float64]) -> dict[str, Any]:
    top = min(float(bits.max()), 2 * float(np.median(bits)))  # a few people give wild outliers
    edges = np.arange(math.floor(bits.min()), math.ceil(top) + 1, 0.25)
    summary = {"lowest": float(bits.min()), "median": float(np.median(bits))}
    return summary | _histogram(bits, edges)


def _cosines(attempts: Attempts) -> dict[str, Any]:
    """Between each counted probe, at its best pose, and each counted enrolment."""
    enrolments = {id(pair.enrolled): pair.enrolled for pair in attempts.pairs}
    numbers = {key: number for number, key in enumerate(enrolments)}
    enrolled = np.array(list(enrolments.values()))
    genuine: list[float] = []
    impostor: list[float] = []
    for pair in attempts.pairs:
        cosines = (enrolled @ pair.readings.T).max(axis=1)
        genuine.append(cosines[numbers[id(pair.enrolled)]])
        impostor.extend(np.delete(cosines, numbers[id(pair.enrolled)]))
    return {
        "genuine": _histogram(np.array(genuine), _COSINES),
        "impostor": _histogram(np.array(impostor), _COSINES),
    }


def _frames(study: Study, scheme: Scheme) -> list[dict[str, Any]]:
    """The same attempts with fewer enrolment images, and with fewer probe images."""

    def counts(most: int) -> list[int]:
        return [*spread(range(1, most), _FRAME_COUNTS - 1), most]

    cases = list(product(counts(study.enroll), counts(study.probe)))
    return [
        {
            "enroll": enroll,
            "probe": probe,
            "accept_rate": curves.accepted(
                study, scheme, study.attempts(scheme, enroll, probe), scheme.budget
            ),
        }
        for enroll, probe in dataset.progress(cases, "counting", "cases")
    ]


def _budgets(work: search_cost.Work, attempts: int) -> list[tuple[int, float]]:
    return [(power, float((work <= power).sum() / attempts)) for power in range(8, 33)]
