import argparse
import os
from collections.abc import Callable
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from glancekey.cli.common import Result, Runner
from glancekey.errors import BadInput
from glancekey_export.train import recipes
from glancekey_export.train.recipes import FaceRecipe, IrisRecipe, Run

Settings = TypeVar("Settings", Run, IrisRecipe, FaceRecipe)


def _size(text: str) -> tuple[int, int]:
    height, _, width = text.partition("x")
    if not (height.isdecimal() and width.isdecimal()):
        raise argparse.ArgumentTypeError("give HEIGHTxWIDTH, such as 32x128")
    return int(height), int(width)


def _options(parser: argparse.ArgumentParser, settings: type) -> Callable[..., None]:
    """A function that adds the option for a field of `settings`, with that field's default."""

    def add(name: str, text: str, **how: Any) -> None:
        default = getattr(settings, name)
        if isinstance(default, bool):
            how["action"] = argparse.BooleanOptionalAction
        elif default is not None:
            how.setdefault("type", type(default))
            text += " (default: %(default)s)"
        if how.get("type") in (int, float):
            how.setdefault("metavar", "N")
        parser.add_argument(f"--{name.replace('_', '-')}", default=default, help=text, **how)

    return add


def _add_shared(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR",
        help="for checkpoints and extractor folders; repeat a command to resume it",
    )  # fmt: skip
    parser.add_argument(
        "--validate", type=Path, metavar="FOLDER",
        help="other identities to report on (default: a tenth of those given, held out)",
    )  # fmt: skip
    parser.add_argument(
        "--aligned", action="store_true",
        help="the images are crops already; they are then read as needed, not kept in memory",
    )  # fmt: skip
    add = _options(parser, Run)
    add("instances", "how many separately seeded extractors to train")
    add("seed", "the first instance's seed")
    add("device", "where to train", choices=recipes.DEVICES)
    add("precision", "auto is float16 on CUDA and float32 on a CPU", choices=recipes.PRECISIONS)
    add("workers", "processes that read and augment batches")
    add("checkpoint_every", "steps between checkpoints")


def _add_iris(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, nargs="?", help="FOLDER/EYE/IMAGE")
    parser.add_argument(
        "--generated", type=int, metavar="N",
        help="pretrain on N generated eyes; with no folder, train on them alone",
    )  # fmt: skip
    add = _options(parser, IrisRecipe)
    add("network", "the ResNet", choices=recipes.IRIS_NETWORKS)
    add("loss", "of stage two", choices=recipes.IRIS_LOSSES)
    add("features", "values that the head gives")
    add("size", "resize crops to this", type=_size, metavar="HxW")
    add("start_from", "a timm safetensors file or a trained extractor's folder", type=Path)
    add("pretrain_epochs", "passes over the generated eyes, when there is a folder too")
    add("stage_one_epochs", "passes with cross-entropy")
    add("stage_two_epochs", "passes with the new head")
    add("batch", "images a step, in each process")
    add("learning_rate", "Adam's first; stage two takes a fifth of it", metavar="RATE")
    add("rotation", "turn eyes by up to this much, either way", type=float, metavar="DEGREES")
    add("flip", "mirror half of the eyes (default: yes)")


def _add_face(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="FOLDER/PERSON/IMAGE")
    add = _options(parser, FaceRecipe)
    add("network", "the ResNet", choices=recipes.FACE_NETWORKS)
    add("epochs", "passes over the images")
    add("batch", "images a step, in each process")
    add("learning_rate", "SGD's first", metavar="RATE")
    add("jitter", "vary position and lighting too, for a small data set")
    add("start_from", "fine-tune this trained extractor, with a new head", type=Path, metavar="DIR")
    add("train_blocks", "with --start-from: train only the head and the last N blocks", type=int)
    add("teacher", "distil from this extractor folder or bundle, instead of using ArcFace")


def _settings(kind: type[Settings], args: argparse.Namespace) -> Settings:
    return kind(**{field.name: getattr(args, field.name) for field in fields(kind)})


def _train(args: argparse.Namespace) -> list[dict[str, Any]]:
    from glancekey_export.data.crops import Samples

    def read(folder: Path) -> Samples:
        return Samples.read(folder, args.modality, aligned=args.aligned)

    def validation() -> Samples | None:
        return None if args.validate is None else read(args.validate)

    run = _settings(Run, args)
    if args.modality == "face":
        from glancekey_export.train import face

        return face.train(_settings(FaceRecipe, args), run, read(args.folder), validation())

    from glancekey_export.train import iris

    recipe = _settings(IrisRecipe, args)
    if args.folder is None and args.generated is None:
        raise BadInput("give a folder of eyes, or --generated N")
    iris.first_weights(recipe)  # cropping can take long: learn first that they are missing
    generated = None if args.generated is None else Samples.generated_eyes(args.generated)
    if generated is not None and args.folder is None:
        return iris.train(recipe, run, generated, validation())
    return iris.train(recipe, run, read(args.folder), validation(), pretraining=generated)


def _line(report: dict[str, Any]) -> str:
    return (
        "{folder}: on {identities} unseen identities, d-prime {d_prime:.2f}; as sign bits, "
        "like mean {like_mean:.3f}, entropy {entropy:.0f}, FEqual {fe_qual:.0f}"
    ).format(folder=report["folder"], **report["validation"])


def train(parser: argparse.ArgumentParser) -> Runner:
    """Train iris or face extractors on your own images. Repeat a command to resume it.

    example: glancekey train iris eyes/ --network resnet18 --out run
    """
    kinds = parser.add_subparsers(dest="modality", required=True)
    for name, add, text in (
        ("iris", _add_iris, "the FiveEyes extractor, or one of its baselines"),
        ("face", _add_face, "separately seeded ArcFace ResNets"),
    ):
        kind = kinds.add_parser(name, help=text, description=f"Train {text}.")
        add(kind)
        _add_shared(kind)

    def run(args: argparse.Namespace) -> Result:
        if not all(map(find_spec, ("torch", "onnxscript", "safetensors"))):
            raise BadInput('training needs the train extra: pip install ".[train]"')
        reports = _train(args)
        if os.environ.get("RANK", "0") != "0":  # torchrun's processes share one terminal
            return Result("", None)
        return Result("\n".join(map(_line, reports)), {"extractors": reports})

    return run
