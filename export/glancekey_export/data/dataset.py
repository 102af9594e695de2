"""Folders of labelled images: a folder per person."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from glancekey.errors import BadCapture, BadInput
from glancekey.pipeline.image_files import image_files
from glancekey.pipeline.images import decode
from glancekey.pipeline.modality import Crop, Modality

T = TypeVar("T")


def people(folder: Path) -> dict[str, list[Path]]:
    """Each person's images, all in order of name."""
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder")
    folders = sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith("."))
    found = {person.name: files for person in folders if (files := image_files(person))}
    if len(found) < 2:
        raise BadInput(f"{folder} must hold a folder of images for each of several people")
    return found


def progress(items: Iterable[T], doing: str, unit: str, total: int | None = None) -> Iterable[T]:
    """A progress bar on standard error, if that is a terminal."""
    return tqdm(items, doing, total, leave=False, unit=f" {unit}", disable=None)


def crop(modality: Modality, path: Path) -> Crop | None:
    try:
        return modality.crop(decode(path))
    except BadCapture:
        return None
