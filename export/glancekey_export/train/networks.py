"""The two families of ResNet: ImageNet's for the iris, and ArcFace's for the face."""

import hashlib
import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from glancekey.errors import BadInput
from glancekey.formats.manifest import ExtractorSpec

WEIGHTS = "trunk.safetensors"
_DEPTHS = {"resnet18": (2, 2, 2, 2), "resnet50": (3, 4, 6, 3)}
_FACE_DEPTHS = {**_DEPTHS, "resnet50": (3, 4, 14, 3), "resnet100": (3, 13, 30, 3)}
_WIDTHS = (64, 128, 256, 512)
_SECTORS = 6


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out")
    return conv


def _named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


class Residual(nn.Module):
    """`finish(layers(x) + x)`. Parameters are named as in timm, so that its weights load."""

    def __init__(
        self, inputs: int, outputs: int, stride: int, finish: nn.Module, **layers: nn.Module
    ) -> None:
        super().__init__()
        self.outputs, self.finish, self.order = outputs, finish, tuple(layers)
        for name, layer in layers.items():
            self.add_module(name, layer)
        self.downsample = (
            nn.Identity()
            if stride == 1 and inputs == outputs
            else nn.Sequential(_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))
        )

    def forward(self, x: Tensor) -> Tensor:
        shortcut = self.downsample(x)
        for name in self.order:
            x = getattr(self, name)(x)
        output: Tensor = self.finish(x + shortcut)
        return output


def _basic(inputs: int, width: int, stride: int) -> Residual:
    return Residual(
        inputs, width, stride, nn.ReLU(),
        conv1=_conv(inputs, width, 3, stride), bn1=nn.BatchNorm2d(width), act1=nn.ReLU(),
        conv2=_conv(width, width, 3), bn2=nn.BatchNorm2d(width),
    )  # fmt: skip


def _bottleneck(inputs: int, width: int, stride: int) -> Residual:
    return Residual(
        inputs, 4 * width, stride, nn.ReLU(),
        conv1=_conv(inputs, width, 1), bn1=nn.BatchNorm2d(width), act1=nn.ReLU(),
        conv2=_conv(width, width, 3, stride), bn2=nn.BatchNorm2d(width), act2=nn.ReLU(),
        conv3=_conv(width, 4 * width, 1), bn3=nn.BatchNorm2d(4 * width),
    )  # fmt: skip


def _arcface(inputs: int, width: int, stride: int) -> Residual:
    return Residual(
        inputs, width, stride, nn.Identity(), bn1=nn.BatchNorm2d(inputs),
        conv1=_conv(inputs, width, 3), bn2=nn.BatchNorm2d(width), prelu=nn.PReLU(width),
        conv2=_conv(width, width, 3, stride), bn3=nn.BatchNorm2d(width),
    )  # fmt: skip


def _add_stages(
    trunk: nn.Sequential,
    block: Callable[[int, int, int], Residual],
    depths: Sequence[int],
    widths: Sequence[int],
    first_stride: int,
) -> int:
    """Append the residual stages to a stem, and give the channels that come out."""
    channels = widths[0]
    for number, (depth, width) in enumerate(zip(depths, widths, strict=True), 1):
        blocks: list[Residual] = []
        for _ in range(depth):
            stride = 1 if blocks else first_stride if number == 1 else 2
            blocks.append(block(channels, width, stride))
            channels = blocks[-1].outputs
        trunk.add_module(f"layer{number}", nn.Sequential(*blocks))
    return channels


class Network(nn.Module):
    """A trunk that can be carried from run to run, and a head that each run makes anew."""

    def __init__(self, spec: ExtractorSpec, trunk: nn.Sequential, head: nn.Sequential) -> None:
        super().__init__()
        self.spec, self.trunk, self.head = spec, trunk, head

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.head(self.trunk(images))
        return features

    def train_only(self, last_blocks: int) -> None:
        """Freeze everything before the head and the last residual blocks."""
        self.trunk.requires_grad_(False)
        blocks = [module for module in self.trunk.modules() if isinstance(module, Residual)]
        for block in blocks[::-1][:last_blocks]:
            block.requires_grad_(True)

    def trunk_hash(self) -> str:
        return hashlib.sha256(save(self.trunk.state_dict())).hexdigest()

    def load_trunk(self, source: Path) -> None:
        """Take the trunk from a trained extractor's folder, or from timm's safetensors file."""
        try:
            weights = load_file(source / WEIGHTS if source.is_dir() else source)
        except (OSError, SafetensorError) as error:
            raise BadInput(
                f"cannot read weights from {source} ({error}); "
                "give a safetensors file or an extractor folder made by `glancekey train`"
            ) from None
        weights = {name: value for name, value in weights.items() if not name.startswith("fc.")}
        stem = weights.get("conv1.weight")
        if self.spec.colour == "grey" and stem is not None and stem.ndim == 4:
            weights["conv1.weight"] = stem.sum(1, keepdim=True)  # as if red = green = blue
        try:
            self.trunk.load_state_dict(weights)
        except RuntimeError:
            raise BadInput(
                f"the weights in {source} are for another network; name the one they are for"
            ) from None


def iris_network(name: str, size: tuple[int, int], features: int) -> Network:
    trunk = _named(
        conv1=_conv(1, 64, 7, 2),
        bn1=nn.BatchNorm2d(64),
        act1=nn.ReLU(),
        maxpool=nn.MaxPool2d(3, 2, 1),
    )
    block = _basic if name == "resnet18" else _bottleneck
    channels = _add_stages(trunk, block, _DEPTHS[name], _WIDTHS, first_stride=1)
    # Where on the circle a mark lies is most of what tells irises apart, so the head sees
    # sectors where ImageNet's sees one mean.
    rows, columns = (math.ceil(side / 32) for side in size)
    step = max(1, columns // _SECTORS)
    head = nn.Sequential(
        nn.AvgPool2d((rows, step)), nn.Flatten(), nn.Linear(channels * (columns // step), features)
    )
    return Network(ExtractorSpec("", "", *size, "grey", 127.5, 57.6, features), trunk, head)


def face_network(name: str, features: int | None = None) -> Network:
    depths: Sequence[int]
    widths: Sequence[int]
    if name == "small":
        side, stride, depths, widths, features = 64, 2, (1, 1, 1), (32, 64, 128), features or 128
    else:
        side, stride, depths, widths, features = (
            112,
            1,
            _FACE_DEPTHS[name],
            _WIDTHS,
            features or 512,
        )
    trunk = _named(
        conv1=_conv(3, widths[0], 3, stride),
        bn1=nn.BatchNorm2d(widths[0]),
        prelu=nn.PReLU(widths[0]),
    )
    channels = _add_stages(trunk, _arcface, depths, widths, first_stride=2)
    cells = (side // stride >> len(depths)) ** 2
    head = nn.Sequential(
        nn.BatchNorm2d(channels),
        nn.Flatten(),
        nn.Linear(channels * cells, features, bias=False),
        nn.BatchNorm1d(features, affine=False),
    )
    return Network(ExtractorSpec("", "", side, side, "rgb", 127.5, 127.5, features), trunk, head)
