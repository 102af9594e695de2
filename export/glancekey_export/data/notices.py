"""Licences and notices of change, which follow a model's weights from folder to folder.

They are plain files that no manifest pins, so whoever ships a bundle can add to them.
"""

import re
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from glancekey.basics.files import file_hash, replacing, sha256
from glancekey.formats.manifest import HUB, Backbone
from glancekey.runtime.models import PUBLISHED

Source = Path | str  # a bundle or extractor folder, a model's file, or a published model's name

NOTICE = "NOTICE.txt"
APACHE = "LICENSE-Apache-2.0.txt"
_PAPER = r"(?P<name>(licen[cs]e|copying|notice)([_-][\w-]+)?(\.\d+)*(\.(txt|md|rst))?)"
_IMAGENET = "It was trained on ImageNet-1k, whose terms allow non-commercial research only."
# These are all under Apache-2.0. YuNet is under MIT, and no folder ever holds it.
_ORIGINS = {
    "sface": ("SFace, by Yaoyao Zhong and the OpenCV Zoo", "Its training data is not disclosed."),
    "resnet18": ("timm's ResNet-18, by Ross Wightman", _IMAGENET),
    "resnet50": ("timm's ResNet-50, by Ross Wightman", _IMAGENET),
}


def of_backbone(bundle: Path, backbone: Backbone) -> list[Source]:
    model = backbone.extractor.model
    return [bundle, model.removeprefix(HUB)] if model.startswith(HUB) else [bundle]


def pass_on(sources: Iterable[Source], out: Path, change: str = "") -> None:
    """Give `out` the licences and notices of `sources`. If they have any, `change` is added to
    the notice, to say what was done to the weights."""
    found = [paper for source in sources for paper in _papers(source)]
    for name, text in found:
        if name == NOTICE:
            _add_notice(out, text)
        else:
            _add_licence(out / name, text)
    if found and change:
        _add_notice(out, change.encode(errors="replace"))


def _papers(source: Source) -> list[tuple[str, bytes]]:
    """Each licence and notice of a source, under the name that it takes in another folder."""
    if isinstance(source, str):
        return _of_published(source)
    if source.is_dir():
        return _named(source, "")
    size = source.stat().st_size
    for name in _ORIGINS:
        if size == PUBLISHED[name].size and file_hash(source) == PUBLISHED[name].sha256:
            return _of_published(name)
    own = _named(source.parent, rf"{re.escape(source.stem)}({re.escape(source.suffix)})?[._-]")
    return own or _named(source.parent, "")


def _of_published(name: str) -> list[tuple[str, bytes]]:
    (title, caveat), model = _ORIGINS[name], PUBLISHED[name]
    notice = (
        f"This folder holds weights that were made from {title}, published as "
        f"{model.name_on_hub or model.file} at huggingface.co/{model.repository}. That model is "
        f"licensed under the Apache License 2.0, which is in {APACHE}. {caveat}"
    )
    licence = files(__package__).joinpath("Apache-2.0.txt").read_bytes()
    return [(APACHE, licence), (NOTICE, notice.encode())]


def _named(folder: Path, prefix: str) -> list[tuple[str, bytes]]:
    return [
        (NOTICE if match["name"].upper().startswith("NOTICE") else match["name"], path.read_bytes())
        for path in sorted(folder.iterdir())
        if (match := re.fullmatch(prefix + _PAPER, path.name, re.IGNORECASE)) and path.is_file()
    ]


def _add_licence(path: Path, text: bytes) -> None:
    if path.exists() and path.read_bytes() != text:  # another model's, under the same name
        path = path.with_name(f"LICENSE-{sha256(text).hex()[:8]}.txt")
    with replacing(path) as file:
        file.write(text)


def _add_notice(folder: Path, text: bytes) -> None:
    """Paragraphs that the notice has already are not repeated."""
    path = folder / NOTICE
    before = path.read_bytes() if path.exists() else b""
    paragraphs = (part.strip() for part in b"\n\n".join([before, text]).split(b"\n\n"))
    with replacing(path) as file:
        file.write(b"\n\n".join(dict.fromkeys(filter(None, paragraphs))) + b"\n")
