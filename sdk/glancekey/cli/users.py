"""Commands that need the store alone."""

import argparse
import sys
from dataclasses import asdict
from datetime import date

from glancekey.basics import text
from glancekey.cli import common, guard_options, stores, terminal
from glancekey.cli.common import Result, Runner
from glancekey.errors import Cancelled, RevocationPending
from glancekey.store import Enrolment, Store


def users(parser: argparse.ArgumentParser) -> Runner:
    """List the enrolled users and what each enrolment has."""
    common.add_store(parser)

    def run(args: argparse.Namespace) -> Result:
        enrolments = store.users() if (store := stores.existing(args)) else []
        lines = "\n".join(map(_describe, enrolments)) or "nobody is enrolled"
        return Result(lines, [asdict(enrolment) for enrolment in enrolments])

    return run


def _describe(entry: Enrolment) -> str:
    facts = {
        f"{entry.modality} {entry.profile}, instance {entry.instance}": True,
        f"enrolled {date.fromtimestamp(entry.enrolled_at or 0)}": entry.enrolled_at,
        "DAMAGED": entry.damaged,
        "PIN": entry.has_pin,
        "device secret": entry.has_device_secret,
        f"guard: {entry.guard}": entry.guard,
        "recovery code": entry.has_recovery_code,
        f"{entry.looks} looks": entry.looks > 1,
        f"secrets: {' '.join(entry.secrets)}": entry.secrets,
    }
    return f"{entry.user}\t{', '.join(fact for fact, holds in facts.items() if holds)}"


def revoke(parser: argparse.ArgumentParser) -> Runner:
    """Destroy a user's record and retire their instance. It needs no images and no PIN.

    The key is gone for good. To keep sealed secrets, use `glancekey rotate`.
    With a guard, every copy of the record ends too.
    """
    parser.add_argument("user", metavar="USER")
    parser.add_argument(
        "--discard-secrets", action="store_true", help="agree to lose the user's sealed secrets"
    )
    parser.add_argument(
        "--here-only", action="store_true", help="leave a guarded record's other copies working"
    )
    guard_options.add(parser)
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask on a terminal")
    parser.add_argument("--bundle", help="accepted so that scripts can pass it; not needed")
    common.add_store(parser)

    def run(args: argparse.Namespace) -> Result:
        store, kind = _to_revoke(args)
        try:
            store.revoke(
                args.user,
                discard_secrets=args.discard_secrets,
                guard=guard_options.read(args, kind) if kind and not args.here_only else None,
                here_only=args.here_only,
            )
        except RevocationPending:
            args.outcome.stored = False  # half of it was, but a script must not take that for all
            raise
        return Result(f"revoked {args.user}", {"user": args.user, "revoked": True})

    return run


def _to_revoke(args: argparse.Namespace) -> tuple[Store, str | None]:
    """The store, and the kind of guard to tell, once any question has been answered with yes."""
    user, kind = text.name(args.user), None
    if store := stores.existing(args):
        with store.transaction() as transaction:
            kind, enrolled = transaction.latches.kind(user), transaction.has(user)
        if kind and not enrolled:  # an earlier revocation is to be finished
            return store, kind
    store, entry = stores.with_user(args)
    possible = args.discard_secrets or not entry.secrets
    if possible and not args.yes and sys.stdin.isatty() and sys.stderr.isatty():
        secrets = f" and the secrets {', '.join(entry.secrets)}" if entry.secrets else ""
        question = f"Destroy the key of {entry.user}{secrets} for good?"
        if not terminal.confirm(question, default=False):
            raise Cancelled("nothing was revoked")
    return store, kind
