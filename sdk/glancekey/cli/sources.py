"""Where a command's images come from: files, folders of them, or a camera."""

import argparse
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from glancekey import limits
from glancekey.cli import common, terminal
from glancekey.errors import BadCapture, BadInput, CameraError
from glancekey.pipeline.frames import Feedback, Hint, Liveness
from glancekey.pipeline.image_files import image_files, is_image_name, skipped_files
from glancekey.pipeline.images import Image


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="*", type=Path, metavar="IMAGE", help="files or folders")
    parser.add_argument(
        "--camera",
        nargs="?",
        const="/dev/video0",
        metavar="SOURCE",
        help="take frames from a V4L2 device or a video file (default: /dev/video0)",
    )
    parser.add_argument(
        "--head-turn",
        action="store_true",
        help="ask for a turn of the head, which no photo can make",
    )


def liveness(args: argparse.Namespace) -> list[Liveness]:
    if not args.head_turn:
        return []
    if args.camera is None:
        raise BadInput("--head-turn takes --camera")
    from glancekey.liveness import HeadTurn

    return [HeadTurn()]


def expand(paths: Iterable[Path]) -> list[Path]:
    """The files, and the images in the folders. What else a folder holds is named."""
    files = []
    for path in paths:
        if not path.exists():
            raise BadCapture("unreadable", f"there is no file {path}")
        for skipped, reason in skipped_files(path).items() if path.is_dir() else ():
            terminal.note(f"skipping {skipped}: {reason}")
        files += image_files(path) if path.is_dir() else [path]
    return files


def require_name(word: str, what: str) -> None:
    """If a name is forgotten, the first image stands in its place."""
    path = Path(word)
    if ("/" in word or is_image_name(path)) and os.path.exists(word):  # noqa: PTH110
        raise BadInput(f"{word} is a file or folder, not a name; give the {what} first")


class Opened(NamedTuple):
    images: Iterable[Image]
    feedback: Feedback


class Source:
    """Making one checks all that can be checked before the camera starts."""

    def __init__(self, paths: Sequence[Path], camera: str | None = None) -> None:
        if bool(paths) == (camera is not None):
            raise BadInput("give either image files or --camera")
        self._camera, self.files = camera, expand(paths)
        if camera is not None:
            from glancekey.camera import Camera

            if not camera.startswith("libcamera:") and not (path := Camera(camera).path).exists():
                raise CameraError("no camera", f"cannot find a camera or video at {path}")
        elif not self.files:
            raise BadCapture("too few images", f"there is no image in {paths[0]}")
        elif len(self.files) > limits.IMAGES:
            raise BadInput(f"{len(self.files)} images are too many; give at most {limits.IMAGES}")

    def require_enough(self, fewest: int) -> None:
        if 0 < len(self.files) < fewest:
            problem = f"an enrolment takes at least {fewest} images, not {len(self.files)}"
            raise BadCapture("too few images", problem)

    @contextmanager
    def open(self) -> Iterator[Opened]:
        if self._camera is None:
            yield Opened(self.files, partial(_name_if_faulty, iter(self.files)))
        else:
            from glancekey.camera import Camera

            with Camera(self._camera) as camera:
                yield Opened(camera, common.hints())


def _name_if_faulty(files: Iterator[Path], hint: Hint) -> None:
    path = next(files)
    if hint != "ok":
        terminal.note(f"{path}: {hint}" if hint.usable else f"skipping {path}: {hint}")
