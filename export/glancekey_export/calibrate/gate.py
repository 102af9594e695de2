"""Fitting the gate: where an extractor's voids are, and how near them clear pictures come."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from glancekey.formats.gate import Gate
from glancekey.pipeline import voids
from glancekey.pipeline.quality import emptiness
from glancekey.pipeline.reading import Views
from glancekey.pipeline.voids import Void
from glancekey_export.calibrate.sample import Sample
from glancekey_export.calibrate.whitening import Whitening
from glancekey_export.data import dataset

_EACH = 40  # pictures for each way of spoiling; a third as many where each needs a new crop
_LENGTH_WEIGHTS = (0.0, 0.4, 0.8)
_CLEAR_REFUSED = 0.005  # the most, of the calibration people's enrolments
_ENOUGH_PEOPLE = 100


def fit(sample: Sample, whitening: Whitening) -> Gate:
    length = np.median([w @ np.linalg.norm(views, axis=1) for views, w in sample.enrolments])
    blank = replace(voids.blank_gate(*whitening), length=float(length))
    each = _EACH if sample.modality.crops_are_pictures else _EACH // 3
    search = voids.find(sample.embedder, blank, sample.pictures, each)
    found = list(dataset.progress(search, "spoiling", "voids"))
    gate, clear = voids.with_voids(blank, found), _typical_enrolments(sample)
    options = [_limited(replace(gate, length_weight=w), clear) for w in _LENGTH_WEIGHTS]
    return min(options, key=lambda option: _let_through(option, found))


def _typical_enrolments(sample: Sample) -> Sequence[Views]:
    """Single images are noisier than enrolments, so they count only if little else is there."""
    fewest = sample.modality.fewest_frames
    pairs = zip(sample.people, sample.enrolments, strict=True)
    full = [enrolment for person, enrolment in pairs if len(person) >= fewest]
    return full if len(full) >= _ENOUGH_PEOPLE else sample.enrolments


def _limited(gate: Gate, clear: Sequence[Views]) -> Gate:
    """With the usual limits, or higher ones if those would refuse too many clear enrolments."""
    highest = np.quantile([emptiness(gate, *views) for views in clear], 1 - _CLEAR_REFUSED)
    limit = float(np.clip(highest, voids.ENROL_LIMIT, 1))
    return replace(gate, enrol_limit=limit, verify_limit=limit + voids.VERIFY_MARGIN)


def _let_through(gate: Gate, found: Sequence[Void]) -> float:
    """How much harm would enrol if the gate had never been shown its kind, as with a new fault."""
    harm = 0.0
    for void in found:
        others = voids.with_voids(gate, [other for other in found if other.cause != void.cause])
        scores = [emptiness(others, one[None], np.ones(1, np.float32)) for one in void.embeddings]
        harm += void.likeness * float(np.mean(np.less_equal(scores, gate.enrol_limit)))
    return harm
