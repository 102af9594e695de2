"""Folders of labelled images: a folder per person."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from tqdm import tqdm

from glancekey.errors import BadCapture, BadInput
from glancekey.pipeline.image_files import image_files, skipped_files
from glancekey.pipeline.images import decode
from glancekey.pipeline.modality import Crop, Modality

T = TypeVar("T")


def people(folder: Path) -> dict[str, list[Path]]:
    """Each person's images, all in order of name."""
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder")
    found = {person.name: files for person in _folders(folder) if (files := image_files(person))}
    if len(found) < 2:
        raise BadInput(f"{folder} must hold a folder of images for each of several people")
    return found


def skipped(folder: Path) -> tuple[dict[str, str], dict[Path, str]]:
    """The people and the files that `people` leaves out, each with the reason."""
    loose = [*image_files(folder), *(path for path in skipped_files(folder) if not path.is_dir())]
    files = dict.fromkeys(sorted(loose), "in nobody's folder")
    for person in _folders(folder):
        files |= skipped_files(person)
    return {one.name: "no images" for one in _folders(folder) if not image_files(one)}, files


def _folders(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith("."))


def progress(items: Iterable[T], doing: str, unit: str, total: int | None = None) -> Iterable[T]:
    """A progress bar on standard error, if that is a terminal."""
    return tqdm(items, doing, total, leave=False, unit=f" {unit}", disable=None)


def crop(modality: Modality, path: Path) -> Crop | None:
    try:
        return modality.crop(decode(path))
    except BadCapture:
        return None
