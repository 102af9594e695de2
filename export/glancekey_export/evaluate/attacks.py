"""The hashes that our own search would cost someone who has stolen a record and knows its PIN."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.symbols import Instance
from glancekey_export.estimate import search_cost, strength
from glancekey_export.estimate.search_cost import Pair
from glancekey_export.evaluate.trials import Study, spread

_VICTIMS = 128
_REHEARSALS = 16  # victims on whom the attacker finds the best sharpness
_SHARPNESSES = (0.25, 0.5, 1.0, 1.5, 2.25, 3.0, 4.5)
_SLACK = 0.08  # far from the enrolment, a start that is less like it may still be the lucky one


def attack_work(study: Study, scheme: Scheme) -> dict[str, dict[str, Any]]:
    """For an attacker with the others' `mean`, their images as a `collection`, or one other
    `photo` of the victim. An attack that no victim's images allow is left out."""
    everyone = study.population(scheme)
    rows = {name: row for row, name in enumerate(study.first_images)}
    mean, collection, photo = [], [], []
    for victim in spread([person for person in study.people if not person.refusal], _VICTIMS):
        enrolled, others = everyone[rows[victim.name]], np.delete(everyone, rows[victim.name], 0)
        mean.append(Pair(enrolled, _unit(others.mean(axis=0))[None]))
        collection.append(Pair(enrolled, search_cost.nearest(enrolled, others)))
        if frames := next(filter(None, victim.probes), None):
            photo.append(study.pair(scheme, enrolled, frames[:1]))
    attacks = {
        "mean": (mean, [0.0]),
        "collection": (collection, [0.0] * (len(everyone) - 1)),
        "photo": (photo, study.pose_costs),
    }
    return {name: _attack(scheme, *attack) for name, attack in attacks.items() if attack[0]}


def _unit(vector: Floats) -> Floats:
    return np.asarray(vector / max(float(np.linalg.norm(vector)), 1e-12), np.float32)


def _attack(scheme: Scheme, pairs: Sequence[Pair], costs: Sequence[float]) -> dict[str, Any]:
    def work(sharpness: float, victims: Sequence[Pair]) -> search_cost.Work:
        instance = Instance(replace(scheme, sharpness=sharpness), 0)
        searched = search_cost.search_work(instance, victims, costs, _SLACK)
        # A search from a useless start is no match for trying every value of one locker.
        return np.minimum(searched, min(strength.nominal_bits(scheme), strength.MOST_BITS))

    rehearsals = spread(pairs, _REHEARSALS)
    sharpness = min(_SHARPNESSES, key=lambda sharpness: work(sharpness, rehearsals).mean())
    needed = work(sharpness, pairs)
    return {
        "victims": len(pairs),
        "starts": len(costs),
        "sharpness": sharpness,
        "median": float(np.median(needed)),
        "median_interval": strength.resampled(len(pairs), lambda d: float(np.median(needed[d]))),
        "tenth_percentile": float(np.quantile(needed, 0.1)),
        "lowest": float(needed.min()),
        "log2_hashes": np.sort(needed).round(1).tolist(),
    }
