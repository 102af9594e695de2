"""A bundle's pool of trained instances: listing it, auditing it and adding to it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glancekey.bundle import BUILT_IN
from glancekey.errors import BadInput
from glancekey.formats.manifest import Manifest
from glancekey.pipeline.extractor import Extractor
from glancekey.runtime import backends, devices
from glancekey_export.calibrate.calibration import add_backbone
from glancekey_export.data import extractor_folder, trained_on
from glancekey_export.data.crops import Samples
from glancekey_export.instances import audit as audits
from glancekey_export.instances.audit import TOLERANCE, Audit, Embedded


def short(extractor_id: str) -> str:
    return extractor_id[:8]


def members(bundle: Path) -> list[dict[str, Any]]:
    """In the order in which revocation moves a user through them."""
    return [
        {
            "extractor": backbone.extractor.id,
            "input": backbone.extractor.preprocessing,
            "features": backbone.extractor.features,
            "profiles": {name: backbone.figures.get(name, {}) for name in backbone.schemes},
            "exports": sorted(backbone.exports),
        }
        for backbone in Manifest.read(bundle).backbones
    ]


def audit(
    bundle: Path,
    candidates: Sequence[Path] = (),
    *,
    calibration: Path,
    test: Path,
    tolerance: float = TOLERANCE,
) -> Audit:
    """Score the members and the extractor folders `candidates` on `test`. Changes nothing.

    The means and the linear maps are fitted on `calibration`, which must hold other people.
    """
    manifest, device = Manifest.read(bundle), backends.resolve(devices.BASE)
    known = {backbone.extractor.id: "in the bundle" for backbone in manifest.backbones}
    models = [extractor_folder.read(folder) for folder in candidates]
    for folder, (spec, _) in zip(candidates, models, strict=True):
        if spec.id in known:
            raise BadInput(f"the extractor in {folder} is already {known[spec.id]}")
        known[spec.id] = f"given as {folder}"

    others, unseen = (Samples.read(folder, manifest.modality) for folder in (calibration, test))
    unseen.require_apart(others, str(calibration))
    for folder in candidates:
        unseen.require_unseen(trained_on.read(folder), f"what {folder} was trained on")
    others, unseen = others.at_most_scored(), unseen.for_scoring()

    def embedded(name: str, extractor: Extractor, member: bool) -> Embedded:
        return Embedded(name, others.embed(extractor), unseen.embed(extractor), member)

    pool = [
        embedded(short(member.extractor.id), Extractor.load(manifest, bundle, member, device), True)
        for member in manifest.backbones
    ]
    for folder, model in zip(candidates, models, strict=True):
        pool.append(embedded(str(folder), Extractor(*model, device), False))
    return audits.audit(pool, unseen.labels, tolerance)


def add(
    bundle: Path,
    candidates: Sequence[Path],
    *,
    calibration: Path,
    test: Path,
    tolerance: float = TOLERANCE,
    force: bool = False,
) -> Audit:
    """Audit the candidates, then calibrate them into the bundle. One rejection stops them all."""
    if bundle.resolve().is_relative_to(BUILT_IN.resolve()):
        raise BadInput(
            f"an upgrade would replace a built-in bundle; copy {bundle} and add to the copy"
        )
    result = audit(bundle, candidates, calibration=calibration, test=test, tolerance=tolerance)
    problems = [
        f"{verdict.name} is {problem}"
        for verdict in result.rejected
        if not verdict.member
        for problem in verdict.problems
    ]
    if problems and not force:
        raise BadInput(f"{'; '.join(problems)}. Nothing was added; --force overrides the audit")
    for folder in candidates:
        add_backbone(bundle, folder, calibration)
    return result
