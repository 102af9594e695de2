"""Arguments that several commands share."""

import argparse
import getpass
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from glancekey import limits
from glancekey.errors import BadInput
from glancekey.pipeline.image_files import image_files

if TYPE_CHECKING:
    from glancekey.bundle import Bundle
    from glancekey.pipeline.images import Image
    from glancekey.store import Enrolment, Store


class Result(NamedTuple):
    """Printed as `text`, or as `data` under --json."""

    text: str
    data: Any


Runner = Callable[[argparse.Namespace], Result]


def add_bundle(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bundle",
        default=os.environ.get("GLANCEKEY_BUNDLE"),
        help="face, iris or a folder (default: $GLANCEKEY_BUNDLE, the user's modality, or face)",
    )
    parser.add_argument("--profile", help="default, strong or another that the bundle has")
    parser.add_argument("--device", default="auto", help="see `glancekey devices` (default: auto)")


def load_bundle(args: argparse.Namespace, enrolment: "Enrolment | None" = None) -> "Bundle":
    from glancekey.bundle import Bundle

    source = args.bundle or (enrolment.modality.partition("/")[0] if enrolment else "face")
    return Bundle.load(source, args.profile or "default", args.device)


def add_store(parser: argparse.ArgumentParser) -> None:
    data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser()
    parser.add_argument(
        "--store",
        type=Path,
        default=os.environ.get("GLANCEKEY_STORE") or data / "glancekey" / "store",
        help="the store's folder (default: $GLANCEKEY_STORE or ~/.local/share/glancekey/store)",
    )


def open_store(args: argparse.Namespace) -> "Store":
    from glancekey.store import Store

    return Store(args.store)


def add_pin(parser: argparse.ArgumentParser, prefix: str = "") -> None:
    """`prefix` is "" or "new-"."""
    what = f"the {prefix.replace('-', ' ')}PIN"
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        f"--{prefix}pin-fd",
        type=int,
        metavar="N",
        help=f"read {what} as one line from this file descriptor, instead of asking",
    )
    group.add_argument(
        f"--no-{prefix}pin", action="store_true", help=f"do without {what}: biometric only"
    )


def read_pin(args: argparse.Namespace, prefix: str = "", *, confirm: bool = False) -> str | None:
    stem = prefix.replace("-", "_")
    if getattr(args, f"no_{stem}pin"):
        return None
    return read_hidden(
        f"{prefix.replace('-', ' ').capitalize()}PIN",
        getattr(args, f"{stem}pin_fd"),
        f"pass --{prefix}pin-fd N or --no-{prefix}pin",
        confirm=confirm,
    )


def read_hidden(what: str, descriptor: int | None, advice: str, *, confirm: bool = False) -> str:
    """One line from `descriptor`, or else from the terminal without echo."""
    if descriptor is not None:
        return _read_line(what, descriptor)
    try:
        os.close(os.open("/dev/tty", os.O_RDWR | os.O_NOCTTY))  # getpass would fall back to stdin
        typed = getpass.getpass(f"{what}: ")
        if confirm and getpass.getpass(f"{what} again: ") != typed:
            raise BadInput("the two entries differ; nothing was changed")
    except (OSError, EOFError):
        raise BadInput(f"cannot ask for the {what} on a terminal; {advice}") from None
    return typed


def _read_line(what: str, descriptor: int) -> str:
    try:
        # Unbuffered, so that what follows the line stays there for the next reader.
        with os.fdopen(descriptor, "rb", buffering=0, closefd=False) as file:
            return file.readline(4 * limits.PIN_BYTES).decode("utf-8-sig").rstrip("\r\n")
    except UnicodeDecodeError:
        raise BadInput(f"the {what} is not UTF-8 text") from None
    except (OSError, ValueError, OverflowError, TypeError):
        raise BadInput(f"the file descriptor for the {what} is not open for reading") from None


def add_device_secret(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device-secret", type=Path, metavar="FILE", help="a file or pipe with the device secret"
    )


def read_device_secret(args: argparse.Namespace) -> bytes | None:
    if args.device_secret is None:
        return None
    with args.device_secret.open("rb") as file:
        return bytes(file.read(limits.DEVICE_SECRET_BYTES.stop))


def add_images(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("images", nargs="*", type=Path, metavar="IMAGE", help="files or folders")
    parser.add_argument(
        "--camera",
        nargs="?",
        const="/dev/video0",
        metavar="SOURCE",
        help="take frames from a V4L2 device or a video file (default: /dev/video0)",
    )


def expand(paths: Iterable[Path]) -> list[Path]:
    return [file for path in paths for file in (image_files(path) if path.is_dir() else [path])]


@contextmanager
def open_images(args: argparse.Namespace) -> Iterator[Iterable["Image"]]:
    if bool(args.images) == (args.camera is not None):
        raise BadInput("give either image files or --camera")
    if args.images:
        yield expand(args.images)
    else:
        from glancekey.camera import Camera

        with Camera(args.camera) as camera:
            yield camera


def hints() -> Callable[[str], None]:
    """A feedback callback that tells the person at the terminal what changes."""
    last = "ok"

    def show(state: str) -> None:
        nonlocal last
        if state not in ("ok", last):
            print(f"skipping a frame: {state}", file=sys.stderr)
            last = state

    return show
