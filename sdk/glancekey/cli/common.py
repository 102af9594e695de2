"""Arguments that several commands share."""

import argparse
import getpass
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from glancekey import limits
from glancekey.cli import terminal
from glancekey.cli.terminal import Result as Result
from glancekey.errors import BadInput

if TYPE_CHECKING:
    from glancekey.bundle import Bundle
    from glancekey.store import Enrolment, Store


Runner = Callable[[argparse.Namespace], Result]


def add_bundle_name(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bundle",
        default=os.environ.get("GLANCEKEY_BUNDLE"),
        help="face, iris or a folder (default: $GLANCEKEY_BUNDLE, the user's modality, or face)",
    )


def bundle_name(args: argparse.Namespace, enrolment: "Enrolment | None" = None) -> str:
    return args.bundle or (enrolment.modality.partition("/")[0] if enrolment else "face")


def add_bundle(parser: argparse.ArgumentParser) -> None:
    add_bundle_name(parser)
    parser.add_argument("--profile", help="default, strong or another that the bundle has")
    parser.add_argument("--device", default="auto", help="see `glancekey devices` (default: auto)")


def load_bundle(args: argparse.Namespace, enrolment: "Enrolment | None" = None) -> "Bundle":
    from glancekey.bundle import Bundle

    return Bundle.load(bundle_name(args, enrolment), args.profile or "default", args.device)


def data_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share").expanduser() / "glancekey"


def add_store(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store",
        type=Path,
        default=os.environ.get("GLANCEKEY_STORE") or data_folder() / "store",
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


def read_device_secret(args: argparse.Namespace, option: str = "device_secret") -> bytes | None:
    from glancekey.pipeline.factors import check_device_secret

    if (path := getattr(args, option)) is None:
        return None
    with path.open("rb") as file:
        return check_device_secret(file.read(limits.DEVICE_SECRET_BYTES.stop))


def hints() -> Callable[[str], None]:
    """A feedback callback that tells the person at the terminal what changes."""
    from glancekey.pipeline.frames import PROMPTS

    last = "ok"

    def show(state: str) -> None:
        nonlocal last
        if state not in ("ok", last):
            terminal.note(state)
        if state != "ok" or last in PROMPTS:  # a fault that comes and goes is told once
            last = str(state)

    return show
