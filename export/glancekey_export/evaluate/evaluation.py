"""Accept rate, false accepts and bits of a bundle, through the real lockers."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from glancekey.basics.arrays import Floats
from glancekey.bundle import Bundle
from glancekey.errors import BadInput
from glancekey.formats.scheme import Scheme
from glancekey.pipeline.reading import Reader
from glancekey_export.data import dataset
from glancekey_export.data.groups import Groups
from glancekey_export.estimate import strength
from glancekey_export.evaluate.replay import Enrolled, Replay
from glancekey_export.evaluate.trials import Person, Study


def evaluate(
    bundle: Bundle,
    folder: Path,
    *,
    enroll: int = 5,
    probe: int = 3,
    impostors: int = 100,
    stream: bool = False,
    probe_bundle: Bundle | None = None,
    groups: Groups | None = None,
) -> dict[str, Any]:
    """A refused capture counts as a failure. `probe_bundle` (an export) reads the probes."""
    require_searches(impostors)
    study = Study(bundle.reader(bundle.schemes[0]), folder, enroll, probe, stream=stream)
    return headline(bundle, study, impostors, probe_bundle, groups)


def require_searches(impostors: int) -> None:
    if impostors < 0:
        raise BadInput("the number of impostor searches cannot be negative")


def headline(
    bundle: Bundle,
    study: Study,
    impostors: int,
    probe_bundle: Bundle | None = None,
    groups: Groups | None = None,
) -> dict[str, Any]:
    scheme, prober = study.reader.scheme, probe_bundle or bundle
    probe_reader = probe_bundle.reader(scheme) if probe_bundle else study.reader
    readings = study.population(scheme)
    accepted, genuine = _genuine(study, probe_reader)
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
        "enrolled_people": len(study.people),
        **_bits(scheme, readings),
        "nominal_bits": strength.nominal_bits(scheme),
        "degrees_of_freedom": strength.degrees_of_freedom(readings),
        "dimensions": scheme.dimensions,
        "lockers": scheme.lockers,
        "budget": scheme.budget,
        **_rate(study.people, accepted),
        **genuine,
        "groups": _by_group(groups, study, readings, accepted) if groups else None,
        "group_notes": groups.notes if groups else [],
        **_impostors(study, probe_reader, impostors),
        "skipped_people": study.skipped_people,
        "skipped_files": {"/".join(p.parts[-2:]): why for p, why in study.skipped_files.items()},
    }


def _bits(scheme: Scheme, readings: Floats) -> dict[str, Any]:
    bits, interval = strength.strength(scheme, readings) or (None, None)
    return {"people": len(readings), "bits": bits, "bits_interval": interval}


def _rate(people: Sequence[Person], accepted: Counter[str]) -> dict[str, Any]:
    hits, tries = [accepted[p.name] for p in people], [len(p.probes) for p in people]
    return {
        "attempts": sum(tries),
        "accepted": sum(hits),
        "accept_rate": sum(hits) / sum(tries) if people else None,
        "accept_rate_interval": strength.interval_by_person(hits, tries) if people else None,
    }


def _by_group(
    groups: Groups, study: Study, readings: Floats, accepted: Counter[str]
) -> dict[str, dict[str, Any]]:
    def figures(members: set[str]) -> dict[str, Any]:
        own = readings[[name in members for name in study.first_images]]
        people = [person for person in study.people if person.name in members]
        return _bits(study.reader.scheme, own) | _rate(people, accepted)

    return {
        column: {group: figures(set(members)) for group, members in each.items()}
        for column, each in groups.columns.items()
    }


def _genuine(study: Study, probe_reader: Reader) -> tuple[Counter[str], dict[str, Any]]:
    """How often each person was accepted, and the other figures."""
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
    return accepted, {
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
