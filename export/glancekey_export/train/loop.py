"""One stage of training, with its progress bar and its checkpoint."""

import hashlib
import math
import pickle
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from tqdm import tqdm

from glancekey.basics.files import replacing
from glancekey.errors import BadInput, ModelError
from glancekey_export.train.batches import Batches
from glancekey_export.train.networks import Network
from glancekey_export.train.recipes import Run

_LONGEST_GRADIENT = 5.0


@dataclass(frozen=True)
class Stage:
    name: str  # of its checkpoint
    network: Network
    loss: nn.Module
    batches: Batches
    optimiser: Callable[[Iterable[Tensor]], torch.optim.Optimizer]
    decay: float  # the learning rate falls as (1 - progress) to this power
    origin: str = ""  # names what the seed does not decide: loaded weights, a teacher


class _Learner(nn.Module):
    """A network and its loss as one module, as the loss may have weights to train and save."""

    def __init__(self, network: Network, loss: nn.Module, precision: torch.dtype) -> None:
        super().__init__()
        self.network, self.loss, self.precision = network, loss, precision
        self.train()
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d) and not module.weight.requires_grad:
                module.eval()  # a frozen layer keeps its statistics too

    def forward(self, images: Tensor, targets: Tensor) -> Tensor:
        mixed = self.precision != torch.float32
        with torch.autocast(images.device.type, self.precision, enabled=mixed):
            features = self.network(images.contiguous(memory_format=torch.channels_last))
        loss: Tensor = self.loss(features.float(), targets)
        return loss


def _fingerprint(stage: Stage, learner: _Learner, optimiser: torch.optim.Optimizer) -> str:
    """A hash of all that decides the stage's result. It takes in no computed value, as those
    differ in their last bits between machines and a run may resume on another."""
    trained = [name for name, value in learner.named_parameters() if value.requires_grad]
    batches, rate = stage.batches, optimiser.defaults["lr"]
    settings = (
        stage.origin,
        learner,
        trained,
        batches,
        batches.cluster.size,
        learner.precision,
        rate,
    )
    return hashlib.sha256(repr(settings).encode()).hexdigest()


def _resume(path: Path, fingerprint: str) -> dict[str, Any] | None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        return None
    try:
        saved: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        same = saved["fingerprint"] == fingerprint
    except (OSError, RuntimeError, EOFError, LookupError, TypeError, pickle.UnpicklingError):
        raise BadInput(f"{path} is damaged; delete it to train that stage again") from None
    if not same:
        raise BadInput(
            f"{path} was made with other data, settings or a different number of processes; "
            "repeat that command to resume it, or choose another output folder"
        )
    return saved


def fit(stage: Stage, run: Run) -> list[float]:
    """Train the stage's network in place, from its checkpoint if any. Gives each epoch's loss."""
    batches, cluster = stage.batches, stage.batches.cluster
    learner = _Learner(stage.network, stage.loss, cluster.precision).to(cluster.device)
    learner.to(memory_format=torch.channels_last)  # convolutions train up to 1.5 times as fast
    parameters = [value for value in learner.parameters() if value.requires_grad]
    optimiser = stage.optimiser(parameters)
    scaler = torch.GradScaler(cluster.device.type, enabled=cluster.precision == torch.float16)
    path = run.out / f"{stage.name}.checkpoint"
    fingerprint = _fingerprint(stage, learner, optimiser)
    parts: dict[str, Any] = {
        "network": stage.network,
        "loss": stage.loss,
        "optimiser": optimiser,
        "scaler": scaler,
    }
    losses: list[float] = []  # one for each step taken
    if saved := cluster.on_first(lambda: _resume(path, fingerprint)):
        losses = saved["losses"]
        for name, state in saved["parts"].items():
            parts[name].load_state_dict(state)

    def checkpoint() -> None:
        # A classifier's weights are templates of the training identities: keep none past the end.
        kept = parts if len(losses) < len(batches) else ["network"]
        states = {name: parts[name].state_dict() for name in kept}
        with replacing(path, 0o600) as file:
            torch.save({"fingerprint": fingerprint, "losses": losses, "parts": states}, file)

    forward = DistributedDataParallel(learner) if cluster.size > 1 else learner
    steps = range(len(losses), len(batches))
    loader = DataLoader(batches, batch_size=None, sampler=steps, num_workers=run.workers)
    with tqdm(
        desc=stage.name,
        initial=steps.start,
        total=steps.stop,
        disable=cluster.rank > 0,
        mininterval=0.2 if sys.stderr.isatty() else 30,
    ) as bar:
        for step, (images, targets) in zip(steps, loader, strict=True):
            for group in optimiser.param_groups:
                group["lr"] = optimiser.defaults["lr"] * (1 - step / steps.stop) ** stage.decay
            loss = forward(images.to(cluster.device), targets.to(cluster.device))
            losses.append(cluster.mean(loss.detach().clone()))
            if not math.isfinite(losses[-1]):
                raise ModelError(
                    f"the loss of {stage.name} is not finite at step {step}; "
                    "lower the learning rate or train in float32"
                )
            optimiser.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(optimiser)
            nn.utils.clip_grad_norm_(parameters, _LONGEST_GRADIENT)
            scaler.step(optimiser)
            scaler.update()
            bar.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
            bar.update()
            if len(losses) % run.checkpoint_every == 0 or len(losses) == steps.stop:
                cluster.on_first(checkpoint)
    learner.cpu().to(memory_format=torch.contiguous_format)
    return torch.tensor(losses).reshape(batches.epochs, -1).mean(1).tolist()
