"""Setup: from a folder of people to a bundle."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from glancekey import limits
from glancekey.basics.files import replacing
from glancekey.errors import BadBundle, BadInput
from glancekey.formats.gate import Gate
from glancekey.formats.manifest import Backbone, ExtractorSpec, Manifest
from glancekey.formats.scheme import Scheme
from glancekey_export.calibrate import fitting, gate, shapes
from glancekey_export.calibrate.fiveeyes import Recipe
from glancekey_export.calibrate.sample import Sample, embed
from glancekey_export.calibrate.shapes import Target
from glancekey_export.data import extractor_folder, notices

# A better extractor gets more bits. The upper bounds are for images from one sitting, which promise
# more than later logins keep. The difficulties are SFace's on LFW, at 76 and 90 bits.
TARGETS = {
    "face": {"default": Target(64, 80, 21.1), "strong": Target(80, 94, 27.3)},
    "iris": {"default": Target(105, 128, 21.1), "strong": Target(128)},
}
LOCKERS = 72_000  # a record of 1.3 MB
_FEWEST_LOCKERS = 64


def write_backbone(
    out: Path,
    extractor: ExtractorSpec,
    model: Path | None,
    schemes: Sequence[Scheme],
    figures: dict[str, Any],
    fitted_gate: Gate,
) -> Backbone:
    """Put a backbone's files in a bundle's folder, under names that no other backbone has."""
    out.mkdir(parents=True, exist_ok=True)
    stem = extractor.id[:16]
    if model:
        extractor = replace(extractor, model=f"{stem}.onnx")
        with model.open("rb") as source, replacing(out / extractor.model) as file:
            shutil.copyfileobj(source, file)
        notices.pass_on([model.parent], out)
    names = {scheme.profile: f"{stem}.{scheme.profile}.scheme" for scheme in schemes}
    for scheme in schemes:
        with replacing(out / names[scheme.profile]) as file:
            file.write(scheme.encode())
    with replacing(out / f"{stem}.gate") as file:
        file.write(fitted_gate.encode())
    return Backbone(extractor, names, figures=figures, gate=f"{stem}.gate")


def _fit_backbone(
    out: Path,
    sample: Sample,
    targets: Mapping[str, Target],
    lockers: int,
    recipes: Mapping[str, Recipe] | None,
) -> Backbone:
    schemes, figures, clean = fitting.fit(sample, targets, lockers, recipes)
    fitted_gate = gate.fit(sample, clean)
    return write_backbone(out, sample.extractor, sample.model, schemes, figures, fitted_gate)


def require_new(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise BadInput(f"{out} is in use; give a new or empty folder")


def calibrate(
    folder: Path,
    out: Path,
    *,
    modality: str = "face",
    extractor: Path | None = None,
    targets: Mapping[str, float] | None = None,
    lockers: int | None = None,
    recipes: Mapping[str, Recipe] | None = None,
    made_with: str = "",
) -> Manifest:
    """Make a bundle in `out`. `targets` gives each profile's bits; `recipes` adds profiles
    that follow the FiveEyes paper."""
    require_new(out)
    for target in (targets or {}).values():
        shapes.require_target(target)
    if lockers is not None and not _FEWEST_LOCKERS <= lockers <= limits.LOCKERS:
        raise BadInput(f"a record holds {_FEWEST_LOCKERS} to {limits.LOCKERS} lockers")
    sample = embed(folder, modality, extractor, lockers or LOCKERS)
    name = sample.modality.id.partition("/")[0]
    wanted = {profile: Target(bits) for profile, bits in (targets or {}).items()} or TARGETS[name]
    backbone = _fit_backbone(out, sample, wanted, lockers or LOCKERS, recipes)
    return Manifest(out.resolve().name, sample.modality.id, (backbone,), made_with=made_with).write(
        out
    )


def _target(figures: dict[str, Any]) -> Target:
    return Target(*map(float, figures.get("wanted") or [figures["target_bits"]]))


def add_backbone(bundle: Path, extractor: Path, images: Path) -> Manifest:
    """Calibrate another extractor to the bundle's targets. No other backbone's files change."""
    manifest = Manifest.read(bundle)
    for name in manifest.files:
        manifest.path(bundle, name)  # writing the manifest would bless a changed file
    new_id = extractor_folder.read(extractor)[0].id
    if any(backbone.extractor.id == new_id for backbone in manifest.backbones):
        raise BadInput(f"{bundle} already has the extractor in {extractor}")
    first = manifest.backbones[0]
    try:
        known = {profile: first.figures[profile] for profile in first.schemes}
        recipes = {
            name: Recipe(**made["recipe"]) for name, made in known.items() if "recipe" in made
        }
        targets = {name: _target(known[name]) for name in known if name not in recipes}
        lockers = max(int(known[name]["lockers"]) for name in targets)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise BadBundle(
            f"the figures of {bundle} do not say what its profiles were calibrated to; "
            "add to a bundle as `glancekey calibrate` made it"
        ) from None
    sample = embed(images, manifest.modality, extractor, lockers)
    backbone = _fit_backbone(bundle, sample, targets, lockers, recipes)
    return replace(manifest, backbones=(*manifest.backbones, backbone)).write(bundle)
