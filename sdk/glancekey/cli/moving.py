"""Commands that carry one user to another device."""

import argparse
from dataclasses import asdict
from pathlib import Path

from glancekey import limits
from glancekey.basics.files import replacing
from glancekey.cli import common, guard_options, stores, terminal
from glancekey.cli.common import Result, Runner
from glancekey.errors import BadInput
from glancekey.formats.export import Export


def export_user(parser: argparse.ArgumentParser) -> Runner:
    """Write a user's record, scheme and sealed secrets to a file. It needs no images and no PIN.

    The file is a copy of the store, for this user: keep it as safe.
    """
    parser.add_argument("user", metavar="USER")
    parser.add_argument("file", metavar="FILE", type=Path, help="a new file")
    common.add_store(parser)

    def run(args: argparse.Namespace) -> Result:
        store, entry = stores.with_user(args)
        if args.file.exists():
            raise BadInput(f"{args.file} exists; name a new file")
        data = store.export_user(entry.user)
        with replacing(args.file, 0o600) as file:
            file.write(data)
        if entry.guard == "tpm":
            terminal.note("Away from this TPM, only the recovery code opens it.")
        report = {"user": entry.user, "file": str(args.file), "bytes": len(data)}
        return Result(f"exported {entry.user} to {args.file}", report)

    return run


def import_user(parser: argparse.ArgumentParser) -> Runner:
    """Take in a user from a file that `glancekey export-user` wrote."""
    parser.add_argument("file", metavar="FILE", type=Path)
    parser.add_argument(
        "--replace", action="store_true", help="in place of the user's older record and secrets"
    )
    parser.add_argument(
        "--discard-secrets", action="store_true", help="agree to lose secrets that the file lacks"
    )
    guard_options.add(parser, "none")
    common.add_store(parser)

    def run(args: argparse.Namespace) -> Result:
        with args.file.open("rb") as file:
            data = file.read(limits.EXPORT_BYTES + 1)
        Export.parse(data)  # before a store is made for it
        entry = stores.CommandStore(args).import_user(
            data,
            replace=args.replace,
            discard_secrets=args.discard_secrets,
            guard=guard_options.read(args) if args.replace else None,
        )
        return Result(f"imported {entry.user}", asdict(entry))

    return run
