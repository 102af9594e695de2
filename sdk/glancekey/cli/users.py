"""Commands that need the store alone."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import date
from functools import cache
from itertools import starmap

from glancekey import profiles
from glancekey.basics import text
from glancekey.cli import common, guard_options, stores, terminal
from glancekey.cli.common import Result, Runner
from glancekey.errors import BadBundle, Cancelled, DamagedRecord, RevocationPending, UnknownUser
from glancekey.formats.scheme_summary import Summary
from glancekey.store import Enrolment, Store


def users(parser: argparse.ArgumentParser) -> Runner:
    """List the enrolled users, what each has, and who is weaker than the bundle's default."""
    common.add_bundle_name(parser)
    common.add_store(parser)

    def run(args: argparse.Namespace) -> Result:
        rows = list(_judged(args, store)) if (store := stores.existing(args)) else []
        lines = "\n".join(starmap(_describe, rows)) or "nobody is enrolled"
        return Result(lines, [asdict(entry) | {"weaker": weaker} for entry, weaker in rows])

    return run


def _judged(args: argparse.Namespace, store: Store) -> Iterator[tuple[Enrolment, bool | None]]:
    """Each enrolment, and whether it is weaker than the default. None if there is no telling."""
    defaults, summaries = cache(_defaults), {}
    for entry in store.users():
        weaker = None
        with suppress(DamagedRecord, UnknownUser), store.transaction() as transaction:
            binding = transaction.head(entry.user).binding
            if binding.scheme not in summaries:
                summaries[binding.scheme] = transaction.scheme_summary(binding)
            own = summaries[binding.scheme]
            if default := profiles.counterpart(own, defaults(common.bundle_name(args, entry))):
                weaker = profiles.is_weaker(own, default)
        yield entry, weaker


def _defaults(bundle: str) -> list[Summary]:
    """A missing bundle must not hide who is enrolled."""
    try:
        return profiles.defaults(bundle)
    except BadBundle as error:
        terminal.note(f"cannot tell who is weaker than the default: {error}")
        return []


def _describe(entry: Enrolment, weaker: bool | None) -> str:
    facts = {
        f"{entry.modality} {entry.profile}, instance {entry.instance}": True,
        f"enrolled {date.fromtimestamp(entry.enrolled_at or 0)}": entry.enrolled_at,
        "DAMAGED": entry.damaged,
        "weaker than the default (see `glancekey upgrade`)": weaker,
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
