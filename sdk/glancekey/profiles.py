"""What a bundle offers and whether a record is weaker than that, with no model and no numpy."""

import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from glancekey.errors import BadBundle
from glancekey.formats.manifest import Manifest
from glancekey.formats.scheme_summary import Summary

if TYPE_CHECKING:
    from glancekey.formats.scheme import Scheme

Offered = TypeVar("Offered", "Scheme", Summary)

BUILT_IN = Path(__file__).parent / "bundles"
_ALIKE = 0.97  # two calibrations to one target differ by less than this share of bits


def bundle_folder(source: str | os.PathLike[str]) -> Path:
    """`source` is the name of a built-in bundle, or a folder."""
    built_in = {folder.name: folder for folder in BUILT_IN.iterdir()}
    return built_in.get(source if isinstance(source, str) else "") or Path(source).absolute()


def defaults(source: str | os.PathLike[str]) -> list[Summary]:
    """The default scheme of each model of a bundle."""
    manifest = Manifest.read(folder := bundle_folder(source))
    names = filter(None, (backbone.schemes.get("default") for backbone in manifest.backbones))
    return [Summary.parse(manifest.path(folder, name).read_bytes(), BadBundle) for name in names]


def counterpart(scheme: "Scheme | Summary", offered: Iterable[Offered]) -> Offered | None:
    """The offered scheme that reads images with the same model, if there is one."""
    return next((other for other in offered if _model(other) == _model(scheme)), None)


def is_weaker(scheme: "Scheme | Summary", than: "Scheme | Summary") -> bool:
    """Whether it surely is, by the bits that a locker's symbols can hold.

    How many of those are real depends on the model, so two models cannot be compared. Sign bits
    overlap and hold far fewer than their number, so they never outrank blocks.
    """
    comparable = _model(scheme) == _model(than) and (than.bases > 0 or scheme.bases == 0)
    return comparable and _bits(scheme) < _ALIKE * _bits(than)


def _model(scheme: "Scheme | Summary") -> tuple[str, str, str]:
    return scheme.modality, scheme.extractor, scheme.preprocessing


def _bits(scheme: "Scheme | Summary") -> float:
    return scheme.size * math.log2(max(scheme.alphabet, 1)) + math.log2(scheme.choices)
