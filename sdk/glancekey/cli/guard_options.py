"""Naming a guard on the command line. Nothing of one is imported until it is wanted."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING

from glancekey.errors import BadInput

if TYPE_CHECKING:
    from glancekey.guard import Guard

_CHOICES = "tpm, tpm:TCTI, a server's URL, or none"


def add(parser: argparse.ArgumentParser, default: str = "the TPM, if the user has it") -> None:
    parser.add_argument(
        "--guard",
        default=os.environ.get("GLANCEKEY_GUARD") or None,
        help=f"{_CHOICES} (default: $GLANCEKEY_GUARD, or {default})",
    )
    for name, summary in (
        ("token", "a file with this device's token for the server, or the TPM's owner password"),
        ("ca", "the certificates to trust for the server, in place of the system's"),
    ):
        variable = f"GLANCEKEY_GUARD_{name.upper()}_FILE"
        parser.add_argument(
            f"--guard-{name}",
            type=Path,
            metavar="FILE",
            default=os.environ.get(variable) or None,
            help=f"{summary} (default: ${variable})",
        )


def add_new(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--new-guard", required=True, metavar="GUARD", help=_CHOICES)
    for name in ("token", "ca"):
        parser.add_argument(
            f"--new-guard-{name}",
            type=Path,
            metavar="FILE",
            help=f"as --guard-{name}, for that one",
        )


def read(args: argparse.Namespace, enrolled: str | None = None) -> "Guard | None":
    """`enrolled` is the kind of guard that the user has."""
    name = args.guard or ("tpm" if enrolled == "tpm" else "none")
    return _guard(name, args.guard_token, args.guard_ca)


def read_new(args: argparse.Namespace) -> "Guard | None":
    """Two servers never share a token, or one would learn the other's."""
    from_a_server = (args.guard or "").startswith("http")
    token = args.new_guard_token or (None if from_a_server else args.guard_token)
    if token is None and args.new_guard.startswith("http"):
        raise BadInput("a guard server needs this device's token; pass --new-guard-token FILE")
    return _guard(args.new_guard, token, args.new_guard_ca or args.guard_ca)


def _guard(name: str, token_file: Path | None, ca: Path | None) -> "Guard | None":
    if name == "none":
        return None
    from glancekey.guard import Server, Tpm, protocol

    kind, _, rest = name.partition(":")
    if kind not in ("tpm", "http", "https"):
        raise BadInput(f"a guard is {_CHOICES}")
    if protocol.TOKEN.fullmatch(str(token_file)):
        raise BadInput("anyone can read a command line; give a file that holds the token")
    token = _first_line(token_file) if token_file else b""
    if kind == "tpm":
        for_a_server = protocol.TOKEN.fullmatch(token.decode(errors="replace"))
        return Tpm(rest or None, owner_password=b"" if for_a_server else token)
    if token_file is None:
        raise BadInput("a guard server needs this device's token; pass --guard-token FILE")
    return Server(name, token.decode(errors="replace"), ca=ca)


def _first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.readline(256).removeprefix(b"\xef\xbb\xbf").rstrip(b"\r\n")
