"""A bundle's manifest: what it holds, with every file pinned by hash."""

import json
import math
import re
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from glancekey import limits
from glancekey.basics.files import file_hash, replacing, sha256
from glancekey.errors import BadBundle

FORMAT = 2  # format 1 is the same without gates
FILE_NAME = "manifest.json"
HUB = "hub:"  # a model named like this comes from `glancekey models pull`, not from the bundle
COLOURS = ("rgb", "bgr", "grey")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,127}")


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise BadBundle(problem)


def _is_text(value: object) -> bool:
    """Short and safe to print, since messages quote it."""
    return (
        isinstance(value, str) and value.isprintable() and len(value.encode()) <= limits.NAME_BYTES
    )


def _is_text_map(value: object) -> bool:
    return isinstance(value, dict) and all(map(_is_text, [*value, *value.values()]))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON readers disagree on which of two equal keys wins."""
    members = dict(pairs)
    _require(len(members) == len(pairs), "the manifest repeats a key")
    return members


@dataclass(frozen=True)
class ExtractorSpec:
    """An extractor takes NCHW float32 `(pixel - mean) / scale` and gives N x `features`.

    `id` names what decides the symbols, so an export for another runtime keeps it.
    """

    id: str
    model: str
    height: int
    width: int
    colour: str
    mean: float
    scale: float
    features: int

    def __post_init__(self) -> None:
        _require(
            _is_text(self.id) and _is_text(self.model),
            "an extractor's id and model must be short, printable text",
        )
        _require(self.colour in COLOURS, f"an extractor's colour must be one of {COLOURS}")
        for name, most in (("height", 2048), ("width", 2048), ("features", limits.FEATURES)):
            value = getattr(self, name)
            _require(
                type(value) is int and 1 <= value <= most,
                f"an extractor's {name} must be a whole number from 1 to {most}",
            )
        _require(
            math.isfinite(self.mean) and math.isfinite(self.scale) and self.scale != 0,
            "an extractor's mean and scale must be finite, and its scale not zero",
        )

    @property
    def preprocessing(self) -> str:
        """How crops become the input. A scheme pins this beside the id."""
        numbers = f"{float(self.mean)!r} {float(self.scale)!r}"
        return f"{self.height}x{self.width} {self.colour} {numbers}"

    @classmethod
    def for_file(
        cls,
        path: Path,
        *,
        height: int,
        width: int,
        colour: str,
        mean: float,
        scale: float,
        features: int,
    ) -> Self:
        """Describe a reference ONNX file; the id is a hash of it and of its preprocessing."""
        spec = cls("", path.name, height, width, colour, mean, scale, features)
        return replace(spec, id=spec.id_with(file_hash(path)))

    def id_with(self, model_hash: str) -> str:
        return sha256(f"{model_hash} {self.preprocessing}".encode()).hex()[:32]


@dataclass(frozen=True)
class Backbone:
    """One trained extractor: a scheme file per profile, and a model file per export device."""

    extractor: ExtractorSpec
    schemes: dict[str, str]
    exports: dict[str, str] = field(default_factory=dict)
    figures: dict[str, Any] = field(default_factory=dict)
    gate: str = ""

    def __post_init__(self) -> None:
        _require(
            _is_text_map(self.schemes) and _is_text_map(self.exports) and _is_text(self.gate),
            "a backbone's schemes and exports must map names to files, and its gate name one",
        )
        _require(
            isinstance(self.figures, dict)
            and all(isinstance(entry, dict) for entry in self.figures.values()),
            "a backbone's figures must map names to objects",
        )

    def file_names(self) -> list[str]:
        own_model = [] if self.extractor.model.startswith(HUB) else [self.extractor.model]
        gate = [self.gate] if self.gate else []
        return [*own_model, *gate, *self.schemes.values(), *self.exports.values()]


@dataclass(frozen=True)
class Manifest:
    name: str
    modality: str
    backbones: tuple[Backbone, ...]
    files: dict[str, str] = field(default_factory=dict)
    made_with: str = ""

    def __post_init__(self) -> None:
        _require(
            all(map(_is_text, (self.name, self.modality)))
            and isinstance(self.made_with, str)
            and _is_text_map(self.files),
            "name, modality, made_with and the file hashes must be printable text",
        )
        _require(
            1 <= len(self.backbones) <= limits.BACKBONES,
            f"a bundle holds 1 to {limits.BACKBONES} backbones",
        )
        ids = {backbone.extractor.id for backbone in self.backbones}
        _require(len(ids) == len(self.backbones), "the same extractor is listed twice")
        for name in self.file_names():
            _require(bool(_PLAIN_NAME.fullmatch(name)), f"{name!r} is not a plain file name")

    def file_names(self) -> list[str]:
        return sorted({name for backbone in self.backbones for name in backbone.file_names()})

    @classmethod
    def parse(cls, data: bytes) -> Self:
        _require(len(data) <= limits.MANIFEST_BYTES, "the manifest is too large")
        try:
            fields = {**json.loads(data.decode(), object_pairs_hook=_object)}
            version = fields.pop("format")
            _require(
                type(version) is int and 1 <= version <= FORMAT,
                f"this release reads bundle formats 1 to {FORMAT} only; upgrade glancekey",
            )
            fields["backbones"] = tuple(
                Backbone(**{**entry, "extractor": ExtractorSpec(**entry["extractor"])})
                for entry in fields["backbones"]
            )
            manifest = cls(**fields)
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise BadBundle(f"the manifest is malformed ({error!r})") from None
        _require(
            sorted(manifest.files) == manifest.file_names(),
            "the manifest does not pin exactly the files that it names",
        )
        # Otherwise a swapped model with a fresh pin would look like a wrong face.
        for spec in (backbone.extractor for backbone in manifest.backbones):
            _require(
                spec.model.startswith(HUB) or spec.id == spec.id_with(manifest.files[spec.model]),
                f"model {spec.model} or its preprocessing has changed since the bundle was made; "
                "restore the bundle",
            )
        return manifest

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            with (folder / FILE_NAME).open("rb") as file:
                return cls.parse(file.read(limits.MANIFEST_BYTES + 1))
        except OSError as error:
            raise BadBundle(
                f"{folder} is not a bundle ({FILE_NAME}: {error.strerror}); "
                "use face, iris or a folder made by `glancekey calibrate`"
            ) from None
        except BadBundle as error:
            raise BadBundle(f"bundle {folder}: {error}") from None

    def path(self, folder: Path, name: str) -> Path:
        """Where a file of the bundle is, once its hash has been checked."""
        path = folder / name
        is_parsed = any(name in (one.gate, *one.schemes.values()) for one in self.backbones)
        most_bytes = limits.SCHEME_BYTES if is_parsed else limits.BUNDLE_FILE_BYTES
        try:
            _require(path.is_file(), f"bundle file {path} is missing; restore the bundle")
            _require(
                path.stat().st_size <= most_bytes and file_hash(path) == self.files[name],
                f"bundle file {path} has changed since the bundle was made; restore the bundle",
            )
        except OSError as error:
            raise BadBundle(f"cannot read bundle file {path}: {error.strerror}") from None
        return path

    def write(self, folder: Path) -> Self:
        """Pin the named files as they now are in `folder`, and save the manifest there."""
        pinned = replace(self, files={name: file_hash(folder / name) for name in self.file_names()})
        with replacing(folder / FILE_NAME) as file:
            file.write(json.dumps({"format": FORMAT, **asdict(pinned)}, indent=2).encode() + b"\n")
        return pinned
