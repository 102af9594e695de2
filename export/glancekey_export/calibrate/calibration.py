"""Setup: from a folder of people to a bundle."""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from glancekey import limits
from glancekey.basics.arrays import Floats
from glancekey.basics.files import file_hash, replacing
from glancekey.errors import BadBundle, BadInput
from glancekey.formats.manifest import HUB, Backbone, ExtractorSpec, Manifest
from glancekey.formats.scheme import Scheme
from glancekey.pipeline import modality as modalities
from glancekey.pipeline.extractor import Extractor
from glancekey.pipeline.modality import Modality
from glancekey.pipeline.reading import Embedder
from glancekey.runtime import backends, devices, models
from glancekey_export.calibrate import fiveeyes, shapes, whitening
from glancekey_export.calibrate.fiveeyes import Recipe
from glancekey_export.calibrate.shapes import Quality
from glancekey_export.calibrate.whitening import Whitening
from glancekey_export.data import dataset, extractor_folder, trained_on
from glancekey_export.estimate import strength

Fit = Callable[[Sequence[Floats]], Whitening]

SFACE = ExtractorSpec("sface-2021dec", f"{HUB}sface", 112, 112, "rgb", 0.0, 1.0, 128)
TARGETS = {"face": {"default": 64.0, "strong": 80.0}, "iris": {"default": 105.0, "strong": 128.0}}
LOCKERS = {"face": 17_600, "iris": 66_000}  # records of 317 KB and 1.19 MB
_FOLDS = 5
_PEOPLE_A_FEATURE = 5  # with more, a whitening needs no caution
_FEWEST_PEOPLE = 10
_FEWEST_FOR_SIGNS = 4 * strength.FEWEST_PEOPLE  # a quarter of them are set aside
_FEWEST_LOCKERS = 64
_HEADROOM = 1.02  # another sample of people may show a little less freedom than this one


@dataclass(frozen=True)
class Sample:
    """The raw embeddings (images x features) of each calibration person."""

    modality: Modality
    extractor: ExtractorSpec
    model: Path | None  # None for a hub model
    people: list[Floats]


def embed(folder: Path, modality_name: str, extractor: Path | None = None) -> Sample:
    """Without `extractor`, a folder from `train` or `import`, the built-in bundle's is used."""
    modality = modalities.load(modality_name)
    spec, model = extractor_folder.read(extractor) if extractor else _built_in(modality)
    runner = Extractor(spec, model or models.prepared("sface"), backends.resolve(devices.BASE))
    return Sample(modality, spec, model, embed_people(Embedder(modality, runner), folder))


def embed_people(embedder: Embedder, folder: Path) -> list[Floats]:
    people = []
    for paths in dataset.progress(dataset.people(folder).values(), "embedding", "people"):
        if crops := [crop for path in paths if (crop := dataset.crop(embedder.modality, path))]:
            people.append(embedder.each(crops))
    return people


def trained_images(folder: Path, extractor: Path | None) -> int:
    """How many of the folder's images the extractor is known to have been trained on."""
    if not (marks := set(trained_on.read(extractor).tolist())):
        return 0
    paths = (path for person in dataset.people(folder).values() for path in person)
    return sum(int(file_hash(path)[:16], 16) in marks for path in paths)


def _built_in(modality: Modality) -> tuple[ExtractorSpec, Path | None]:
    from glancekey.bundle import BUILT_IN

    if modality.id.startswith("face"):
        return SFACE, None
    manifest = Manifest.read(BUILT_IN / "iris")
    spec = manifest.backbones[0].extractor
    return spec, manifest.path(BUILT_IN / "iris", spec.model)


def _cautious_fit(people: Sequence[Floats]) -> Whitening:
    """A whitening drawn towards leaving the features as they are, by two imagined people along
    each axis. Few real ones would make the directions that they happen to lack look tiny."""
    firsts = np.stack([person[0] for person in people])
    mean = np.mean([person.mean(axis=0) for person in people], axis=0)
    axes = np.eye(len(mean), dtype=np.float32)[:, None] * np.sqrt(firsts.var(axis=0).sum())
    return whitening.fit([*people, *(mean + axes), *(mean - axes)])


def _best_fit(sample: Sample, targets: Iterable[float]) -> tuple[Fit, dict[int, Quality], Floats]:
    """The way of whitening that leaves least to search for, and what `held_out` says of it."""
    few = len(sample.people) < _PEOPLE_A_FEATURE * sample.extractor.features
    fits: list[Fit] = [whitening.fit, _cautious_fit] if few else [whitening.fit]

    def search(qualities: dict[int, Quality]) -> list[float]:
        costs = ([cost for cost, _ in shapes.shapes(qualities, t)] for t in sorted(targets))
        return [min(each, default=np.inf) for each in costs][::-1]

    tried = [(fit, *held_out(sample, fit)) for fit in fits]
    return min(tried, key=lambda result: search(result[1]))


def held_out(sample: Sample, fit: Fit = whitening.fit) -> tuple[dict[int, Quality], Floats]:
    """By cross-validation over people: the quality at each number of dimensions, and the
    cosines between two images of one person."""
    people = sample.people
    if len(people) < _FEWEST_PEOPLE or sum(len(person) > 1 for person in people) < _FOLDS:
        raise BadInput(
            f"calibration needs usable images of {_FEWEST_PEOPLE} people at the very least, "
            f"{_FOLDS} of them with several; hundreds give a strong key. Is --modality right?"
        )
    people = sorted(people, key=len, reverse=True)
    count = min(_FOLDS, len(people) // 5)
    folds = [
        (fit([p for i, p in enumerate(people) if i % count != fold]), people[fold::count])
        for fold in range(count)
    ]
    frames = sample.modality.enough_frames
    qualities, cosines = {}, np.empty(0, np.float32)
    for dimensions in range(8, min(len(fitted.matrix) for fitted, _ in folds) + 1, 8):
        variances, pairs = [], []
        for fitted, unseen in folds:
            enrolled = np.stack([person[:frames].mean(axis=0) for person in unseen])
            variances.append(1 / strength.degrees_of_freedom(fitted.apply(enrolled, dimensions)))
            two = fitted.apply(np.stack([p[:2] for p in unseen if len(p) > 1]), dimensions)
            pairs.append((two[:, 0] * two[:, 1]).sum(axis=1))
        cosines = np.concatenate(pairs)
        noise = 1 / max(float(np.quantile(cosines, 0.25)), 0.01) - 1
        averaged = 1 / np.sqrt((1 + noise / frames) * (1 + noise / max(1, frames - 2)))
        qualities[dimensions] = Quality(float(1 / np.mean(variances)), float(averaged))
    return qualities, cosines


def fit(
    sample: Sample,
    targets: Mapping[str, float],
    lockers: int,
    recipes: Mapping[str, Recipe] | None = None,
) -> tuple[list[Scheme], dict[str, Any]]:
    """A scheme for each profile's target in bits and for each FiveEyes recipe, with figures."""
    whiten, qualities, cosines = _best_fit(sample, targets.values())
    fitted = whiten(sample.people)
    schemes, figures = [], {}
    for profile, target in targets.items():
        shape = shapes.choose(qualities, target, _HEADROOM)
        freedom = qualities[shape.dimensions].freedom
        budget = shapes.safe_budget(target)
        scheme = shapes.scheme(
            sample.modality.id,
            sample.extractor,
            profile,
            *fitted,
            shape,
            lockers=min(lockers, budget // 4),
            agreement=agreement(freedom, cosines),
            budget=budget,
        )
        schemes.append(scheme)
        method = f"estimated by cross-validation over {len(sample.people)} people"
        figures[profile] = profile_figures(scheme, target, freedom, method)
    for profile, recipe in (recipes or {}).items():
        scheme, figures[profile] = _fit_signs(sample, whiten, schemes[0], profile, recipe)
        schemes.append(scheme)
    return schemes, figures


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
    mean, matrix = whiten(seen)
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


def write_backbone(
    out: Path,
    extractor: ExtractorSpec,
    model: Path | None,
    schemes: Sequence[Scheme],
    figures: dict[str, Any],
) -> Backbone:
    """Put a backbone's files in a bundle's folder, under names that no other backbone has."""
    out.mkdir(parents=True, exist_ok=True)
    stem = extractor.id[:16]
    if model:
        extractor = replace(extractor, model=f"{stem}.onnx")
        with model.open("rb") as source, replacing(out / extractor.model) as file:
            shutil.copyfileobj(source, file)
    names = {scheme.profile: f"{stem}.{scheme.profile}.scheme" for scheme in schemes}
    for scheme in schemes:
        with replacing(out / names[scheme.profile]) as file:
            file.write(scheme.encode())
    return Backbone(extractor, names, figures=figures)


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
    sample = embed(folder, modality, extractor)
    name = sample.modality.id.partition("/")[0]
    schemes, figures = fit(sample, targets or TARGETS[name], lockers or LOCKERS[name], recipes)
    backbone = write_backbone(out, sample.extractor, sample.model, schemes, figures)
    return Manifest(out.resolve().name, sample.modality.id, (backbone,), made_with=made_with).write(
        out
    )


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
        targets = {name: float(known[name]["target_bits"]) for name in known if name not in recipes}
        lockers = max(int(known[name]["lockers"]) for name in targets)
    except (KeyError, TypeError, ValueError, OverflowError):
        raise BadBundle(
            f"the figures of {bundle} do not say what its profiles were calibrated to; "
            "add to a bundle as `glancekey calibrate` made it"
        ) from None
    sample = embed(images, manifest.modality, extractor)
    schemes, figures = fit(sample, targets, lockers, recipes)
    backbone = write_backbone(bundle, sample.extractor, sample.model, schemes, figures)
    return replace(manifest, backbones=(*manifest.backbones, backbone)).write(bundle)
