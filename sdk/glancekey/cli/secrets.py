"""Commands for sealed secrets."""

import argparse
import io
import sys
from pathlib import Path
from typing import BinaryIO

from glancekey import limits, vault
from glancekey.basics import text
from glancekey.cli import common, session, sources, terminal
from glancekey.cli.common import Result, Runner
from glancekey.cli.session import Session
from glancekey.errors import BadInput
from glancekey.vault import Vault


def _add_arguments(parser: argparse.ArgumentParser) -> None:
    session.add_arguments(parser, ("name", "the secret's name"))
    session.add_recovery(parser)


def _session_with_secret(args: argparse.Namespace) -> Session:
    """A mistyped name is reported before it costs an attempt."""
    login = Session(args)
    if text.name(args.name, "secret's name") not in login.enrolment.secrets:
        sources.require_name(args.name, "secret's name")
        raise vault.unknown(login.user, args.name)
    return login


def seal(parser: argparse.ArgumentParser) -> Runner:
    """Verify a user, and store the bytes on standard input under their key.

    example: head -c 64 /dev/urandom | glancekey seal ada disk --camera
    """
    _add_arguments(parser)
    parser.add_argument("--file", type=Path, help="read the secret from here instead")
    parser.add_argument("--replace", action="store_true", help="overwrite a secret of this name")

    def run(args: argparse.Namespace) -> Result:
        login = Session(args)
        name, data = text.name(args.name, "secret's name"), b""
        if name not in login.enrolment.secrets:
            sources.require_name(name, "secret's name")
        elif not args.replace:
            raise vault.taken(login.user, name)
        if args.file:
            with args.file.open("rb") as file:
                data = _read_secret(file)
        key = login.key()  # before standard input, as the PIN may be its first line
        if not data and sys.stdin.isatty():
            typed = common.read_hidden("Secret", None, "pipe it in", confirm=True)
            data = _read_secret(io.BytesIO(typed.encode()))
        data = data or _read_secret(sys.stdin.buffer)
        Vault(login.store).seal(login.user, args.name, data, key=key, replace=args.replace)
        report = {"user": login.user, "name": args.name, "bytes": len(data)}
        return Result(f"sealed {args.name} for {login.user}", report)

    return run


def _read_secret(stream: BinaryIO) -> bytes:
    data = stream.read(limits.SEALED_BYTES + 1)
    if not data:  # most likely the command before the pipe failed
        raise BadInput("the secret is empty; nothing was sealed")
    return vault.check_data(data)


def unseal(parser: argparse.ArgumentParser) -> Runner:
    """Verify a user, and write a sealed secret's bytes to standard output, with nothing added.

    example: glancekey unseal ada disk --camera | cryptsetup open /dev/sdb1 data --key-file -
    """
    _add_arguments(parser)

    def run(args: argparse.Namespace) -> Result:
        login = _session_with_secret(args)
        data = Vault(login.store).unseal(login.user, args.name, key=login.key())
        if not args.json:
            terminal.write(sys.stdout, data)
        return Result("", {"user": login.user, "name": args.name, "hex": data.hex()})

    return run


def forget(parser: argparse.ArgumentParser) -> Runner:
    """Verify a user, and delete one of their sealed secrets for good."""
    _add_arguments(parser)

    def run(args: argparse.Namespace) -> Result:
        login = _session_with_secret(args)
        Vault(login.store).delete(login.user, args.name, key=login.key())
        return Result(f"deleted {args.name}", {"user": login.user, "name": args.name})

    return run
