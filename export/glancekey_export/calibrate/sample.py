"""The calibration people, as an extractor sees them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from glancekey.basics.arrays import Floats, Pixels
from glancekey.bundle import BUILT_IN
from glancekey.formats.manifest import HUB, ExtractorSpec, Manifest
from glancekey.pipeline import modality as modalities
from glancekey.pipeline.extractor import Extractor
from glancekey.pipeline.images import decode
from glancekey.pipeline.modality import Crop, Modality
from glancekey.pipeline.reading import Embedder, Views, undistorted
from glancekey.runtime import backends, devices, models
from glancekey_export.calibrate import cameras, shapes
from glancekey_export.data import dataset, extractor_folder, trained_on

SFACE = ExtractorSpec("sface-2021dec", f"{HUB}sface", 112, 112, "rgb", 0.0, 1.0, 128)
_PICTURES = 256
_SPOILT_PEOPLE = 3000


@dataclass(frozen=True, repr=False)
class Sample:
    embedder: Embedder
    extractor: ExtractorSpec
    model: Path | None  # None for a hub model
    people: list[Floats] = field(default_factory=list)  # images x features, for each
    spoilt: list[Floats] = field(default_factory=list)  # copies x features, for each
    enrolments: list[Views] = field(
        default_factory=list
    )  # of each one's first images, for the gate
    pictures: list[Pixels] = field(default_factory=list)  # of some of them, to be spoilt

    @property
    def modality(self) -> Modality:
        return self.embedder.modality


def embed(folder: Path, modality_name: str, extractor: Path | None, lockers: int) -> Sample:
    """Without `extractor`, a folder from `train` or `import`, the built-in bundle's is used."""
    modality = modalities.load(modality_name)
    spec, model = extractor_folder.read(extractor) if extractor else _built_in(modality)
    runner = Extractor(spec, model or models.prepared("sface"), backends.resolve(devices.BASE))
    embedder = Embedder(modality, runner, distorted=shapes.choices_for(modality, lockers) > 1)
    sample = Sample(embedder, spec, model)
    random = np.random.default_rng(0)
    for crops in _people(modality, folder):
        path, first = next(iter(crops.items()))
        sample.people.append(sample.embedder.each(list(crops.values())))
        enrolling = list(crops.values())[: modality.enough_frames]
        sample.enrolments.append(undistorted(sample.embedder(enrolling), len(enrolling)))
        wanted = modality.crops_are_pictures and len(sample.spoilt) < _SPOILT_PEOPLE
        sample.spoilt.append(runner(cameras.copies(first.pixels, random) if wanted else []))
        if len(sample.pictures) < _PICTURES:
            sample.pictures.append(first.pixels if modality.crops_are_pictures else decode(path))
    return sample


def embed_people(embedder: Embedder, folder: Path) -> list[Floats]:
    return [embedder.each(list(crops.values())) for crops in _people(embedder.modality, folder)]


def _people(modality: Modality, folder: Path) -> Iterator[dict[Path, Crop]]:
    for paths in dataset.progress(dataset.people(folder).values(), "embedding", "people"):
        if crops := {path: crop for path in paths if (crop := dataset.crop(modality, path))}:
            yield crops


def trained_images(folder: Path, extractor: Path | None) -> int:
    """How many of the folder's images the extractor is known to have been trained on."""
    if not (marks := set(trained_on.read(extractor).tolist())):
        return 0
    paths = (path for person in dataset.people(folder).values() for path in person)
    return sum(trained_on.mark(path) in marks for path in paths)


def _built_in(modality: Modality) -> tuple[ExtractorSpec, Path | None]:
    if modality.id.startswith("face"):
        return SFACE, None
    manifest = Manifest.read(BUILT_IN / "iris")
    spec = manifest.backbones[0].extractor
    return spec, manifest.path(BUILT_IN / "iris", spec.model)
