"""`glancekey guard`: running a guard server, and administering it."""

import argparse
import os
import re
import resource
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from glancekey.basics.files import replacing
from glancekey.cli import common, guard_options, stores, terminal
from glancekey.cli.common import Result, Runner
from glancekey.errors import BadInput, RevocationPending
from glancekey.guard import interface, protocol

if TYPE_CHECKING:
    from glancekey.guard.service.admin import Admin, Rows
    from glancekey.guard.service.database import Database

_VARIABLE = "GLANCEKEY_GUARD_DATABASE"
_TIMES = ("added", "revoked", "made", "time")


def guard(parser: argparse.ArgumentParser) -> Runner:
    """Run a guard server, and administer it through its database.

    example: glancekey guard serve
             glancekey guard add-device kiosk-1 kiosk-1.token
    """
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, run: Runner, *names: str) -> argparse.ArgumentParser:
        sub = actions.add_parser(
            name, help=run.__doc__, description=run.__doc__, allow_abbrev=False
        )
        sub.set_defaults(run=run)
        for positional in names:
            sub.add_argument(positional, metavar=positional.upper())
        if run is not _sweep:
            sub.add_argument(
                "--database",
                metavar="PATH|URL",
                help=f"an SQLite file or a postgresql:// URL (default: ${_VARIABLE} or "
                "~/.local/share/glancekey/guard/guard.db)",
            )
        return sub

    serve = action("serve", _serve)
    serve.add_argument("--host", default="127.0.0.1", help="(default: %(default)s)")
    serve.add_argument("--port", type=int, default=protocol.PORT, help="(default: %(default)s)")
    serve.add_argument("--cert", type=Path, metavar="FILE", help="a PEM chain, to serve HTTPS")
    serve.add_argument("--key", type=Path, metavar="FILE", help="its private key")
    action("add-device", _add_device, "name", "file")
    action("devices", _devices)
    action("revoke-device", _revoke_device, "name")
    action("users", _users)
    action("revoke-user", _revoke_user, "user")
    audit = action("audit", _audit)
    audit.add_argument("--last", type=int, default=100, metavar="N", help="(default: %(default)s)")
    audit.add_argument("--user")
    audit.add_argument("--device")
    sweep = action("sweep", _sweep)
    guard_options.add(sweep, "none")
    sweep.add_argument(
        "--abandon", action="store_true", help="then give up on guards that are gone for good"
    )
    common.add_store(sweep)
    return lambda args: args.run(args)


def _serve(args: argparse.Namespace) -> Result:
    """answer devices until stopped"""
    if (args.cert is None) != (args.key is None):
        raise BadInput("--cert and --key go together")
    if not 0 <= args.port < 2**16:
        raise BadInput("a port is 0 to 65535")
    with _extra():
        from glancekey.guard.service.serving import serve

    def announce(url: str) -> None:
        terminal.write(sys.stdout, f"serving on {url}\n")

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold seeds
    tls = (args.cert, args.key) if args.cert else None
    serve(lambda: _database(args, create=True), args.host, args.port, tls, announce)
    return Result("", None)


def _add_device(args: argparse.Namespace) -> Result:
    """write a new device's token to a new private FILE"""
    if (path := Path(args.file)).exists():
        raise BadInput(f"{path} exists; name a new file")

    def deliver(token: str) -> None:
        with replacing(path, 0o600) as file:
            file.write(f"{token}\n".encode())

    _administer(args, lambda admin: admin.add_device(args.name, deliver), create=True)
    return Result(f"the token of {args.name} is in {path}", {"name": args.name, "file": args.file})


def _devices(args: argparse.Namespace) -> Result:
    """list the devices"""
    return _table(_administer(args, lambda admin: admin.devices()), "there are no devices")


def _revoke_device(args: argparse.Namespace) -> Result:
    """shut a device out; its users go on at the others"""
    _administer(args, lambda admin: admin.revoke_device(args.name))
    return Result(f"revoked the device {args.name}", {"name": args.name, "revoked": True})


def _users(args: argparse.Namespace) -> Result:
    """list the guarded records, where each was made, and its failures in a row"""
    return _table(_administer(args, lambda admin: admin.users()), "there are no users")


def _revoke_user(args: argparse.Namespace) -> Result:
    """end a user's records on every device; only their recovery code still opens them"""
    count = _administer(args, lambda admin: admin.revoke_user(args.user))
    return Result(f"revoked {args.user}", {"user": args.user, "records": count})


def _audit(args: argparse.Namespace) -> Result:
    """show the end of the audit log"""
    if not 0 < args.last < 2**31:
        raise BadInput("--last is a positive number")
    rows = _administer(args, lambda admin: admin.audit(args.last, args.user, args.device))
    return _table(rows, "the log has nothing")


def _sweep(args: argparse.Namespace) -> Result:
    """on a device: tell a guard of revocations that it has missed"""
    if store := stores.existing(args):
        if chosen := guard_options.read(args):
            store.sweeper.sweep(chosen)
        if args.abandon:
            store.sweeper.abandon()
        if users := store.pending():
            raise RevocationPending(
                f"old records of {', '.join(users)} wait for a guard that was not given (--guard)"
            )
    return Result("no revocation is pending", {"pending": []})


def _administer(
    args: argparse.Namespace, act: Callable[["Admin"], Any], *, create: bool = False
) -> Any:
    with _extra():
        from glancekey.guard.service.admin import Admin

    with closing(_database(args, create=create)) as database:
        return act(Admin(database))


def _database(args: argparse.Namespace, *, create: bool) -> "Database":
    from glancekey.guard.service.database import Database

    if re.search(r"://[^/]*:[^/]*@|password=", args.database or ""):
        raise BadInput(f"anyone can read a command line; put the password in ${_VARIABLE}")
    default = common.data_folder() / "guard" / "guard.db"
    where = args.database or os.environ.get(_VARIABLE) or str(default)
    if not create and "://" not in where and not Path(where).exists():
        raise BadInput(f"there is no guard database at {where}; pass --database")
    with _extra():
        return Database(where)


@contextmanager
def _extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise interface.lacks("guard-server", error) from None


def _table(rows: "Rows", if_empty: str) -> Result:
    def cell(name: str, value: Any) -> str:
        if value is not None and name in _TIMES:
            return datetime.fromtimestamp(value, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return "-" if value is None else str(value)

    lines = ["\t".join(cell(*item) for item in row.items()) for row in rows]
    return Result("\n".join(["\t".join(rows[0]), *lines]) if rows else if_empty, rows)
