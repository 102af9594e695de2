"""Separately seeded ArcFace networks, and two cheaper ways to a new instance."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch
from torch import nn

from glancekey.basics.arrays import Floats
from glancekey.bundle import Bundle
from glancekey.errors import BadInput
from glancekey.pipeline.extractor import Extractor
from glancekey.runtime import backends, devices
from glancekey_export.data import extractor_folder, notices
from glancekey_export.data.crops import Samples
from glancekey_export.estimate import scores
from glancekey_export.train import losses, output
from glancekey_export.train.augment import FaceAugmentation
from glancekey_export.train.batches import Batches
from glancekey_export.train.cluster import join
from glancekey_export.train.loop import Stage, fit
from glancekey_export.train.networks import face_network
from glancekey_export.train.recipes import FaceRecipe, Run
from glancekey_export.train.splits import split

_SCALE = 64


def _teacher(source: str) -> tuple[Extractor, list[notices.Source]]:
    if ((folder := Path(source)) / extractor_folder.SPEC).is_file():
        return Extractor(*extractor_folder.read(folder), backends.resolve(devices.BASE)), [folder]
    bundle = Bundle.load(source, device=devices.BASE)
    if bundle.manifest.modality.partition("/")[0] != "face":
        raise BadInput(f"the teacher {source} is not a face bundle")
    first = bundle.manifest.backbones[0]
    return bundle.extractor(first.extractor.id), notices.of_backbone(bundle.folder, first)


def _taught(teacher: Extractor, samples: Samples) -> Floats:
    """The teacher's embeddings, centred as the student's last layer centres its own."""
    embeddings = scores.unit(samples.embed(teacher))
    return scores.unit(embeddings - embeddings.mean(0))


def train(
    recipe: FaceRecipe, run: Run, samples: Samples, validation: Samples | None = None
) -> list[output.Report]:
    """Write the extractor folders `run.out`/face-SEED."""
    earlier = [recipe.start_from, Path(recipe.teacher) if recipe.teacher else None]
    data = split(samples, validation, earlier)
    teacher, sources = _teacher(recipe.teacher) if recipe.teacher else (None, [])
    sources += [recipe.start_from] if recipe.start_from else []
    taught = _taught(teacher, data.training) if teacher else None
    augment = FaceAugmentation(recipe.jitter)
    optimiser = partial(torch.optim.SGD, lr=recipe.learning_rate, momentum=0.9, weight_decay=5e-4)
    reports = []
    with join(run) as cluster:
        for seed in run.seeds:
            torch.manual_seed(seed)
            network = face_network(recipe.network, None if taught is None else taught.shape[1])
            origin = teacher.spec.id if teacher else ""
            if recipe.start_from is not None:
                network.load_trunk(recipe.start_from)
                origin += network.trunk_hash()
            if recipe.train_blocks is not None:
                network.train_only(recipe.train_blocks)
            features, identities = network.spec.features, len(data.training.identities)
            loss: nn.Module = (
                losses.CombinedMargin(features, identities, margins=(1, 0, 0.4), scale=_SCALE)
                if taught is None
                else losses.Imitation(features, _SCALE)
            )
            batches = Batches(
                data.training, network.spec, augment, recipe.batch, recipe.epochs, seed, cluster,
                targets=taught,
            )  # fmt: skip
            name = f"face-{seed}"
            stage = Stage(name, network, loss, batches, optimiser, decay=2, origin=origin)
            facts = {"recipe": asdict(recipe), "seed": seed, "losses": {"face": fit(stage, run)}}
            save = partial(output.save, network, run.out / name, data, facts, sources)
            reports.append(cluster.on_first(save))
    return reports
