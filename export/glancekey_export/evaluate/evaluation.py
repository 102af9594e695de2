"""Accept rate, false accepts and bits of a bundle, through the real lockers."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from glancekey.bundle import Bundle
from glancekey.errors import BadInput
from glancekey.pipeline.reading import Reader
from glancekey_export.data import dataset
from glancekey_export.estimate import strength
from glancekey_export.evaluate.replay import Enrolled, Replay
from glancekey_export.evaluate.trials import Study


def evaluate(
    bundle: Bundle,
    folder: Path,
    *,
    enroll: int = 5,
    probe: int = 3,
    impostors: int = 100,
    stream: bool = False,
    probe_bundle: Bundle | None = None,
) -> dict[str, Any]:
    """A refused capture counts as a failure. `probe_bundle` (an export) reads the probes."""
    require_searches(impostors)
    study = Study(bundle.reader(bundle.schemes[0]), folder, enroll, probe, stream=stream)
    return headline(bundle, study, impostors, probe_bundle)


def require_searches(impostors: int) -> None:
    if impostors < 0:
        raise BadInput("the number of impostor searches cannot be negative")


def headline(
    bundle: Bundle, study: Study, impostors: int, probe_bundle: Bundle | None = None
) -> dict[str, Any]:
    scheme, prober = study.reader.scheme, probe_bundle or bundle
    probe_reader = probe_bundle.reader(scheme) if probe_bundle else study.reader
    readings = study.population(scheme)
    estimate = strength.strength(scheme, readings)
    return {
        "bundle": bundle.manifest.name,
        "modality": scheme.modality,
        "profile": bundle.profile,
        "device": prober.device.name,
        "model_file": prober.extractor(scheme.extractor).path.name,
        "mode": "streams" if study.stream else "lists",
        "construction": "symbols" if scheme.subsets is None else "sign bits",
        "enroll": study.enroll,
        "probe": study.probe,
        "people": len(readings),
        "enrolled_people": len(study.people),
        "bits": estimate.bits if estimate else None,
        "bits_interval": estimate.interval if estimate else None,
        "nominal_bits": strength.nominal_bits(scheme),
        "degrees_of_freedom": strength.degrees_of_freedom(readings),
        "dimensions": scheme.dimensions,
        "lockers": scheme.lockers,
        "budget": scheme.budget,
        **_genuine(study, probe_reader),
        **_impostors(study, probe_reader, impostors),
        "skipped_people": study.skipped_people,
        "skipped_files": {"/".join(p.parts[-2:]): why for p, why in study.skipped_files.items()},
    }


def _genuine(study: Study, probe_reader: Reader) -> dict[str, Any]:
    people, hashes, record_bytes = study.people, [], 0
    failures: Counter[str] = Counter()
    accepted: Counter[str] = Counter()
    for person in dataset.progress(people, "genuine attempts", "people"):
        if person.sitter is None:
            failures[f"enrolment refused: {person.refusal}"] += len(person.probes)
            continue
        enrolled = Enrolled(person.sitter)
        record_bytes = len(enrolled.record.encode())
        for frames in person.probes:
            spent = enrolled.hashes_to_open(probe_reader, Replay(frames, study.stream))
            if spent is not None:
                hashes.append(spent)
                accepted[person.name] += 1
            else:
                failures["no match" if frames else "probe refused"] += 1
    attempts = len(hashes) + failures.total()
    return {
        "attempts": attempts,
        "accepted": len(hashes),
        "accept_rate": len(hashes) / attempts,
        "accept_rate_interval": strength.interval_by_person(
            [accepted[person.name] for person in people], [len(person.probes) for person in people]
        ),
        "failures": dict(failures),
        "median_hashes": int(np.median(hashes)) if hashes else None,
        "record_bytes": record_bytes,
    }


def _impostors(study: Study, probe_reader: Reader, wanted: int) -> dict[str, Any]:
    """Distinct (enrolment, other person's probe) pairs, drawn with a fixed seed."""
    owners = [(person, person.sitter) for person in study.people if person.sitter]
    probes = [(person, frames) for person in study.people for frames in person.probes if frames]
    every = len(owners) * len(probes)
    drawn = np.random.default_rng(0).choice(every, min(every, wanted + len(probes)), replace=False)
    pairs = (divmod(int(pair), len(probes)) for pair in drawn)
    others = sorted([(o, p) for o, p in pairs if owners[o][0] is not probes[p][0]][:wanted])
    accepted, enrolled, current = [], None, None
    for owner, index in dataset.progress(others, "impostor searches", "searches"):
        if enrolled is None or owner != current:
            enrolled, current = Enrolled(owners[owner][1]), owner
        stranger, frames = probes[index]
        if enrolled.hashes_to_open(probe_reader, Replay(frames, study.stream)) is not None:
            accepted.append([owners[owner][0].name, stranger.name])
    return {
        "impostor_searches": len(others),
        "false_accepts": len(accepted),
        "false_accept_pairs": accepted,
        "false_accept_upper_bound": strength.upper_bound(len(accepted), len(others)),
    }
