"""The FiveEyes extractor: learn to name irises, then learn a new head under a metric loss."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from glancekey.runtime import models
from glancekey_export.data.crops import Samples
from glancekey_export.train import losses, output
from glancekey_export.train.augment import IrisAugmentation
from glancekey_export.train.batches import Batches
from glancekey_export.train.cluster import join
from glancekey_export.train.loop import Stage, fit
from glancekey_export.train.networks import Network, iris_network
from glancekey_export.train.recipes import IrisRecipe, Run
from glancekey_export.train.splits import split

_STAGE_TWO_BLOCKS = 2  # with the head, about the paper's "last 20 layers"
_HEAD_SEEDS = 0x5EED_0000


class _Step(NamedTuple):
    name: str
    samples: Samples | None
    epochs: int
    loss: str = "cross-entropy"
    pace: float = 1  # times the recipe's learning rate


def _loss(name: str, features: int, identities: int) -> nn.Module:
    if name == "cross-entropy":
        return losses.CrossEntropy(features, identities)
    if name == "angular":
        return losses.CombinedMargin(features, identities, margins=(1.35, 0, 0), scale=32)
    return losses.five_eyes() if name == "fiveeyes" else losses.HardTriplets()


def first_weights(recipe: IrisRecipe) -> Path:
    """ImageNet's, as `glancekey models pull` left them, unless the recipe names others."""
    return recipe.start_from or models.published(recipe.network)


def train(
    recipe: IrisRecipe,
    run: Run,
    samples: Samples,
    validation: Samples | None = None,
    pretraining: Samples | None = None,
) -> list[output.Report]:
    """Write the extractor folders `run.out`/LOSS-SEED. They share stage one."""
    data = split(samples, validation, [recipe.start_from])
    if pretraining is not None:
        data.validation.require_apart(pretraining, "the pretraining set")
    height, width = recipe.size or data.training.crop(0).shape[:2]
    augment = IrisAugmentation(recipe.rotation, recipe.flip)

    def new_network(seed: int) -> Network:
        torch.manual_seed(seed)
        return iris_network(recipe.network, (height, width), recipe.features)

    with join(run) as cluster:

        def learn(step: _Step, network: Network, seed: int) -> dict[str, list[float]]:
            if step.samples is None or not step.epochs:
                return {}
            torch.manual_seed(seed)
            loss = _loss(step.loss, recipe.features, len(step.samples.identities))
            batches = Batches(
                step.samples, network.spec, augment, recipe.batch, step.epochs, seed, cluster,
                grouped=isinstance(loss, losses.HardTriplets),
            )  # fmt: skip
            adam = partial(torch.optim.Adam, lr=step.pace * recipe.learning_rate, fused=True)
            stage = Stage(
                f"{step.name}-{seed}",
                network,
                loss,
                batches,
                adam,
                decay=1,
                origin=network.trunk_hash(),
            )
            return {step.name: fit(stage, run)}

        base = new_network(run.seed)
        base.load_trunk(start := first_weights(recipe))
        history = learn(_Step("pretraining", pretraining, recipe.pretrain_epochs), base, run.seed)
        history |= learn(_Step("stage-one", data.training, recipe.stage_one_epochs), base, run.seed)

        two = _Step(recipe.loss, data.training, recipe.stage_two_epochs, recipe.loss, pace=0.2)
        reports = []
        for seed in run.seeds:
            network = new_network(seed + _HEAD_SEEDS)  # never the head that stage one began with
            network.trunk.load_state_dict(base.trunk.state_dict())
            network.train_only(_STAGE_TWO_BLOCKS)
            curves = history | learn(two, network, seed)
            facts = {"recipe": asdict(recipe), "seed": seed, "losses": curves}
            folder = run.out / f"{recipe.loss}-{seed}"
            save = partial(output.save, network, folder, data, facts, [start])
            reports.append(cluster.on_first(save))
        return reports
